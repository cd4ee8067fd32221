{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "zonewise.serviceAccount" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "zonewise.labels" . | nindent 4 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- if .Values.rbac.create }}
{{- /* Cluster-wide, so the name holds the namespace. A binding's role cannot change, so it holds the access too. */}}
{{- $name := printf "%s:%s:%s" .Release.Namespace (include "zonewise.name" .) .Values.rbac.access }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ quote $name }}
  labels: {{- include "zonewise.labels" . | nindent 4 }}
rules: {{- (printf "roles/%s.yaml" .Values.rbac.access | .Files.Get | fromYaml).rules | toYaml | nindent 2 }}
  {{- if .Values.rbac.dryRunPods }}
  {{- if ne .Values.rbac.access "read-write" }}{{ fail "rbac.dryRunPods needs rbac.access=read-write." }}{{ end }}
  - apiGroups: [""]
    resources: [pods]
    verbs: [create]
  {{- end }}
  {{- range .Values.rbac.customOwners }}
  - apiGroups: [{{ quote .group }}]
    resources: [{{ quote .resource }}]
    verbs: [get, list, watch]
  - apiGroups: [{{ quote .group }}]
    resources: [{{ printf "%s/scale" .resource | quote }}]
    verbs: [get]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ quote $name }}
  labels: {{- include "zonewise.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ quote $name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "zonewise.serviceAccount" . | quote }}
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
