{{/* What differs between the three Deployments' containers. */}}

{{- define "zonewise.web" -}}
{{- $service := .Values.service -}}
{{- $ipv6 := or .Values.ipv6 (has "IPv6" (default list $service.ipFamilies)) (hasSuffix "DualStack" (default "" $service.ipFamilyPolicy)) -}}
command: [zonewise, serve, --web-only, --host, {{ if $ipv6 }}"::"{{ else }}0.0.0.0{{ end }}, --port, "8470"]
ports:
  - {name: http, containerPort: 8470}
startupProbe:
  httpGet: {path: /healthz, port: http}
  periodSeconds: 2
  timeoutSeconds: 5
  failureThreshold: 60
readinessProbe:
  httpGet: {path: /readyz, port: http}
  timeoutSeconds: 5
livenessProbe:
  httpGet: {path: /healthz, port: http}
  timeoutSeconds: 5
  failureThreshold: 6
lifecycle:
  {{- /* Requests keep coming until every proxy has heard that the pod is going. */}}
  preStop:
    exec: {command: [sleep, "5"]}
{{- end }}

{{- define "zonewise.worker" -}}
command: [celery, --app, dashboard.celery, --quiet, worker, --without-gossip, --without-heartbeat,
  --concurrency, {{ .Values.worker.threads | quote }}]
{{ include "zonewise.heartbeat" . }}
{{- end }}

{{- define "zonewise.beat" -}}
command: [celery, --app, dashboard.celery, --quiet, beat]
{{ include "zonewise.heartbeat" . }}
{{- end }}

{{/* The file is touched only while Redis answers. A restart cures no outage, so liveness is patient. */}}
{{- define "zonewise.heartbeat" -}}
{{- $fresh := list "sh" "-c" "find \"$ZONEWISE_HEARTBEAT_FILE\" -mmin -1 | grep -q ." | toJson -}}
readinessProbe:
  exec: {command: {{ $fresh }}}
  timeoutSeconds: 5
livenessProbe:
  exec: {command: {{ $fresh }}}
  timeoutSeconds: 5
  periodSeconds: 30
  failureThreshold: 10
{{- end }}
