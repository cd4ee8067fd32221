{{/* What every container shares. Takes the root. */}}
{{- define "zonewise.container" -}}
{{- $name := include "zonewise.name" . }}
{{- $url := include "zonewise.url" . }}
{{- $service := printf "%s.%s" $name .Release.Namespace }}
{{- /* Probes and scrapers send the pod's address as the Host. */}}
{{- $hosts := concat (list "$(POD_IP)" $name $service (printf "%s.svc" $service) (printf "%s.svc.cluster.local" $service)) .Values.allowedHosts }}
{{- if .Values.ingress.enabled }}{{ $hosts = append $hosts .Values.ingress.host }}{{ end }}
{{- $env := dict "HOME" "/tmp" "ZONEWISE_HEARTBEAT_FILE" "/tmp/heartbeat" "ZONEWISE_LOG_FORMAT" "json" }}
{{- if $url }}
{{- $hosts = append $hosts (urlParse $url).hostname }}
{{- $_ := set $env "ZONEWISE_URL" $url }}
{{- $_ := set $env "ZONEWISE_HTTPS" (hasPrefix "https:" $url) }}
{{- end }}
{{- if .Values.tlsAtLoadBalancer }}
{{- if not (hasPrefix "https:" $url) }}{{ fail "tlsAtLoadBalancer needs an https:// url, or ingress.enabled." }}{{ end }}
{{- $_ := set $env "ZONEWISE_ASSUME_HTTPS" true }}
{{- end }}
{{- range $key, $value := .Values.env }}
{{- if eq $key "ALLOWED_HOSTS" }}{{ fail "Use allowedHosts, not env.ALLOWED_HOSTS, so that the pod's own names stay allowed." }}{{ end }}
{{- $_ := set $env $key $value }}
{{- end }}
{{- $_ := set $env "ALLOWED_HOSTS" ($hosts | uniq | join ",") -}}
image: {{ printf "%s:%s" (required "image.repository is needed: build the Dockerfile and push it." .Values.image.repository) (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
envFrom:
  - secretRef: {name: {{ .Values.secretName | quote }}}
  {{- with .Values.envFrom }}{{ toYaml . | nindent 2 }}{{ end }}
env:
  - name: POD_IP
    valueFrom: {fieldRef: {fieldPath: status.podIP}}
  {{- /* Named one by one, so that a pod cannot start without them and fall back on SQLite or a broker of its own. */}}
  {{- range list "DATABASE_URL" "REDIS_URL" "SECRET_KEY" }}
  {{- $key := . }}
  {{- $given := hasKey $env $key }}
  {{- range $.Values.extraEnv }}{{ if eq .name $key }}{{ $given = true }}{{ end }}{{ end }}
  {{- if not $given }}
  - name: {{ $key }}
    valueFrom: {secretKeyRef: {name: {{ $.Values.secretName | quote }}, key: {{ $key }}}}
  {{- end }}
  {{- end }}
  {{- range $key, $value := $env }}
  - name: {{ $key | quote }}
    value: {{ ternary $value (toJson $value) (kindIs "string" $value) | quote }}
  {{- end }}
  {{- with .Values.extraEnv }}{{ toYaml . | nindent 2 }}{{ end }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
volumeMounts:
  - {name: tmp, mountPath: /tmp}
  {{- if .Values.kubeconfigSecret }}
  - {name: kube, mountPath: /kube, readOnly: true}
  {{- end }}
  {{- with .Values.extraVolumeMounts }}{{ toYaml . | nindent 2 }}{{ end }}
{{- end }}

{{/* A pod template up to its containers. Takes a dict of root, component and resources. */}}
{{- define "zonewise.pod" -}}
{{- $values := .root.Values -}}
metadata:
  labels:
    {{- merge (include "zonewise.selector" . | fromYaml) $values.podLabels | toYaml | nindent 4 }}
  {{- with $values.podAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  serviceAccountName: {{ include "zonewise.serviceAccount" .root | quote }}
  automountServiceAccountToken: {{ ne .component "beat" }}
  {{- /* A Service called zonewise or redis would otherwise add variables that look like settings. */}}
  enableServiceLinks: false
  {{- $security := $values.podSecurityContext }}
  {{- if $values.openshift }}{{ $security = omit $security "runAsUser" "runAsGroup" "fsGroup" }}{{ end }}
  securityContext: {{- toYaml $security | nindent 4 }}
  {{- with $values.image.pullSecrets }}
  imagePullSecrets:
    {{- range . }}
    - name: {{ quote . }}
    {{- end }}
  {{- end }}
  {{- range $field := list "nodeSelector" "tolerations" "priorityClassName" }}
  {{- with get $values $field }}
  {{ $field }}: {{ toJson . }}
  {{- end }}
  {{- end }}
  volumes:
    - name: tmp
      emptyDir: {sizeLimit: 1Gi}
    {{- with $values.kubeconfigSecret }}
    - name: kube
      secret: {secretName: {{ quote . }}}
    {{- end }}
    {{- with $values.extraVolumes }}{{ toYaml . | nindent 4 }}{{ end }}
  initContainers:
    - name: migrate
      command: [zonewise, prepare, --wait, "300"]
      resources: {{- toYaml .resources | nindent 8 }}
      {{- include "zonewise.container" .root | nindent 6 }}
{{- end }}

{{/* The rules that Zonewise itself would write. Takes a dict of root and component. */}}
{{- define "zonewise.spread" -}}
{{- $spread := .root.Values.spread }}
{{- $rules := list (list "kubernetes.io/hostname" "soft") }}
{{- if ne $spread.zones "none" }}{{ $rules = prepend $rules (list $spread.zoneLabel $spread.zones) }}{{ end -}}
topologySpreadConstraints:
  {{- range $rules }}
  - topologyKey: {{ first . | quote }}
    whenUnsatisfiable: {{ ternary "DoNotSchedule" "ScheduleAnyway" (eq (last .) "hard") }}
    maxSkew: 1
    nodeTaintsPolicy: Honor
    matchLabelKeys: [pod-template-hash]
    labelSelector:
      matchLabels: {{- include "zonewise.selector" $ | nindent 8 }}
  {{- end }}
{{- end }}
