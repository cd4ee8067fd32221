image:
  # Required. Build the repository's Dockerfile, and push it where the cluster can pull it.
  repository: ""
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# A Secret with DATABASE_URL, REDIS_URL and SECRET_KEY. Any other key in it becomes a setting too.
secretName: zonewise
# The address that people open, such as https://zonewise.example.com. Default: the ingress's, if there is one.
url: ""
# A load balancer in front ends TLS, whether or not it sends X-Forwarded-Proto. Needs an https url, or the ingress.
tlsAtLoadBalancer: false
# Listens on IPv6 as well as IPv4, for IPv6 and dual-stack clusters.
ipv6: false
# Leaves the user and group ids in podSecurityContext out, because OpenShift assigns its own.
openshift: false
# Host names besides the url's, the Service's and the pod's own.
allowedHosts: []
# Settings by name (docs/settings.md), and the same in Kubernetes' own forms.
env: {}
extraEnv: []
envFrom: []

cluster:
  # Registers the cluster that the chart is installed in, under this name.
  register: true
  name: local
# A Secret of kubeconfigs for other clusters, mounted at /kube.
kubeconfigSecret: ""

rbac:
  create: true
  # read-only or read-write; see roles/.
  access: read-only
  # With read-write: also allow creating pods, which Zonewise does only in dry runs, to ask admission control about them
  # before it stops a pod. RBAC cannot limit the permission to dry runs.
  dryRunPods: false
  # Custom kinds that own pods, so that their wanted counts can be read: [{group: apps.kruise.io, resource: clonesets}].
  customOwners: []
serviceAccount:
  create: true
  name: ""
  annotations: {}

web:
  replicas: 2
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 2Gi}
worker:
  replicas: 2
  # Each running job and poll takes a thread, and up to two database connections.
  threads: 16
  resources:
    requests: {cpu: 250m, memory: 512Mi}
    limits: {memory: 4Gi}
# Due work is claimed in the database, so a second beat repeats nothing and covers for the first one's zone.
beat:
  replicas: 2
  resources:
    requests: {cpu: 20m, memory: 128Mi}
    limits: {memory: 256Mi}

spread:
  # hard, soft or none. With hard, a pod runs only on a node that has the zone label.
  zones: hard
  zoneLabel: topology.kubernetes.io/zone

service:
  type: ClusterIP
  port: 80
  # Default: the cluster's first family. Asking for IPv6 or both here implies ipv6.
  ipFamilyPolicy: ""
  ipFamilies: []
  annotations: {}
ingress:
  enabled: false
  className: ""
  host: ""
  tlsSecret: ""
  annotations: {}

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  seccompProfile: {type: RuntimeDefault}
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
priorityClassName: ""
extraVolumes: []
extraVolumeMounts: []
