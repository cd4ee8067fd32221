{{- /* A Job of its own, so that a name that is taken fails the release and keeps no pod from starting. */}}
{{- if .Values.cluster.register }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "zonewise.name" . }}-register
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "zonewise.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: post-install,post-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 3
  template:
    {{- include "zonewise.pod" (dict "root" . "component" "register" "resources" .Values.web.resources) | nindent 4 }}
      restartPolicy: Never
      containers:
        - name: register
          command: [zonewise, cluster, add, {{ .Values.cluster.name | quote }}, --in-cluster]
          resources: {{- toYaml .Values.web.resources | nindent 12 }}
          {{- include "zonewise.container" . | nindent 10 }}
{{- end }}
