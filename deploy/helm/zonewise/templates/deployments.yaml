{{- range $component := list "web" "worker" "beat" }}
{{- $own := get $.Values $component }}
{{- $part := dict "root" $ "component" $component "resources" $own.resources }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "zonewise.name" $ }}-{{ $component }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "zonewise.labels" $ | nindent 4 }}
spec:
  replicas: {{ $own.replicas }}
  selector:
    matchLabels: {{- include "zonewise.selector" $part | nindent 6 }}
  template:
    {{- include "zonewise.pod" $part | nindent 4 }}
      {{- include "zonewise.spread" $part | nindent 6 }}
      {{- /* Long enough for a call to a silent cluster to time out, and its job to be handed over. */}}
      terminationGracePeriodSeconds: 60
      containers:
        - name: {{ $component }}
          {{- include (printf "zonewise.%s" $component) $ | nindent 10 }}
          resources: {{- toYaml $own.resources | nindent 12 }}
          {{- include "zonewise.container" $ | nindent 10 }}
{{- end }}
