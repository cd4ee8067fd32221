"""What people have told Zonewise about a cluster: objectives, exemptions, and how its node controller is set up."""

from placement.engine.cluster.rules import Value
from placement.engine.cluster.selectors import Selector

# The kind of a scope that names a group of StatefulSets.
GROUP = "Group"


class Scope(Value, frozen=True):
    """A workload or a group if it has a kind. Otherwise all that the namespace, the selector or both cover."""

    namespace: str = ""
    kind: str = ""
    name: str = ""
    selector: Selector = ()


class DeclaredObjective(Value, frozen=True):
    scope: Scope
    line: str


class Exemption(Value, frozen=True, omit_defaults=False):
    """A snapshot holds only those that have not ended."""

    scope: Scope
    reason: str
    author: str
    # When it ends, in ISO 8601.
    until: str


class NodeController(Value, frozen=True, omit_defaults=False):
    """The flags of kube-controller-manager that time an outage, each with Kubernetes' default."""

    # None is the default of the cluster's version.
    node_monitor_grace_period: float | None = None
    node_monitor_period: float = 5
    node_eviction_rate: float = 0.1
    secondary_node_eviction_rate: float = 0.01
    unhealthy_zone_threshold: float = 0.55
    large_cluster_size_threshold: int = 50
