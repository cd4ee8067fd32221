{{/* Short enough for the longest suffix, "-register". */}}
{{- define "zonewise.name" -}}
{{- ternary .Release.Name (printf "%s-zonewise" .Release.Name) (contains "zonewise" .Release.Name) | trunc 54 | trimSuffix "-" -}}
{{- end }}

{{- define "zonewise.serviceAccount" -}}
{{- if .Values.serviceAccount.create -}}
{{- .Values.serviceAccount.name | default (include "zonewise.name" .) -}}
{{- else -}}
{{- required "serviceAccount.name is needed when serviceAccount.create is false." .Values.serviceAccount.name -}}
{{- end -}}
{{- end }}

{{- define "zonewise.url" -}}
{{- if .Values.url -}}
{{- trimSuffix "/" .Values.url -}}
{{- else if .Values.ingress.enabled -}}
{{- printf "%s://%s" (ternary "http" "https" (empty (or .Values.ingress.tlsSecret .Values.tlsAtLoadBalancer))) .Values.ingress.host -}}
{{- end -}}
{{- end }}

{{- define "zonewise.labels" -}}
app.kubernetes.io/name: zonewise
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Takes a dict of root and component. */}}
{{- define "zonewise.selector" -}}
app.kubernetes.io/name: zonewise
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
app.kubernetes.io/component: {{ .component }}
{{- end }}
