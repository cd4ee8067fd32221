{{- range $component := list "web" "worker" "beat" }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "zonewise.name" $ }}-{{ $component }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "zonewise.labels" $ | nindent 4 }}
spec:
  maxUnavailable: 1
  {{- /* Pods that wait for a database must not hold up the node drain that would bring it back. */}}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "zonewise.selector" (dict "root" $ "component" $component) | nindent 6 }}
{{- end }}
