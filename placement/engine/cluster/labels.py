"""Label and annotation names that Kubernetes, its add-ons and Zonewise give a meaning to."""

ZONE = "topology.kubernetes.io/zone"
REGION = "topology.kubernetes.io/region"
LEGACY_ZONE = "failure-domain.beta.kubernetes.io/zone"
LEGACY_REGION = "failure-domain.beta.kubernetes.io/region"
ZONE_KEYS = (ZONE, LEGACY_ZONE)
REGION_KEYS = (REGION, LEGACY_REGION)
HOSTNAME = "kubernetes.io/hostname"
NAMESPACE_NAME = "kubernetes.io/metadata.name"
ARCH = "kubernetes.io/arch"
OS = "kubernetes.io/os"
# Cluster API names a node's owner in annotations. The mirror keeps the group as this label, which no pod can select.
CLUSTER_API_GROUP = "@cluster-api-group"
CLUSTER_API_OWNER_KIND = "cluster.x-k8s.io/owner-kind"
CLUSTER_API_OWNER_NAME = "cluster.x-k8s.io/owner-name"
TEMPLATE_HASH = "pod-template-hash"
ROLLOUT_HASH = "rollouts-pod-template-hash"
REVISION_HASH = "controller-revision-hash"

# No label can be spelled like this, so a node's name can be selected as if it were one (matchFields).
NODE_NAME = "@name"

# AKS gives this zone to most nodes that are in no availability zone, so it is never taken for a real one.
NON_ZONAL = "0"
AKS_PREFIX = "kubernetes.azure.com/"
NO_ZONE = ""

UNSCHEDULABLE_TAINT = "node.kubernetes.io/unschedulable"
UNREACHABLE_TAINT = "node.kubernetes.io/unreachable"
NOT_READY_TAINT = "node.kubernetes.io/not-ready"
# Cluster Autoscaler and Karpenter put these on a node that they are about to remove.
REMOVAL_TAINTS = ("ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted", "karpenter.sh/disruption")

# On a node: the node controller leaves it out when it judges a zone's health.
EXCLUDE_DISRUPTION = "node.kubernetes.io/exclude-disruption"

CONTROL_PLANE = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")
# On a Service.
TOPOLOGY_MODE = "service.kubernetes.io/topology-mode"
LEGACY_TOPOLOGY_MODE = "service.kubernetes.io/topology-aware-hints"
CALLER = "zonewise.io/caller"

DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
MIRROR_POD = "kubernetes.io/config.mirror"
ARGO_TRACKING = "argocd.argoproj.io/tracking-id"
HELM_RELEASE = "meta.helm.sh/release-name"
INDEX_FAILURES = "batch.kubernetes.io/job-index-failure-count"
OPENSHIFT_USER_RANGE = "openshift.io/sa.scc.uid-range"
# On a pod: the security context constraint that admitted it.
OPENSHIFT_CONSTRAINT = "openshift.io/scc"

SCALE_DOWN = "zonewise.io/scale-down"
TOPOLOGY_KEY = "zonewise.io/topology-key"
OWN_DELETION_COST = "zonewise.io/deletion-cost"
SURGE = "zonewise.io/surge"
# Each names an installation: the one that raised a surge, and the one that keeps up a workload's pods.
SURGED_BY = "zonewise.io/surged-by"
KEPT_BY = "zonewise.io/kept-by"
GROUP = "zonewise.io/group"
OBJECTIVE = "zonewise.io/objective"
# Names the installation that cordoned the node. Earlier releases wrote "true", which is nobody's.
CORDONED = "zonewise.io/cordoned"
CORDONED_BY_ANYONE = "true"
# On a pod template: its pods are to be told their zone. The value is the image that waits for it.
EXPOSE_ZONE = "zonewise.io/expose-zone"
# Beside it, when the container that waits names no user of its own.
EXPOSE_ZONE_USER = "zonewise.io/expose-zone-user"
POD_ZONE = "zonewise.io/zone"
POD_REGION = "zonewise.io/region"
OPT_OUT = "zonewise.io/do-not-move"

# The value that asks for a pod to be left in place; None where the annotation's presence is enough.
DO_NOT_EVICT: dict[str, str | None] = {
    OPT_OUT: "true",
    "descheduler.alpha.kubernetes.io/prefer-no-eviction": None,
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
    "karpenter.sh/do-not-disrupt": None,
    "karpenter.sh/do-not-evict": "true",
}
