"""What people have told Zonewise about a cluster: objectives, exemptions, pools and the node controller's flags."""

from typing import NamedTuple

from placement.engine.cluster.objects import Key, Taint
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


class Target(NamedTuple):
    """A scope as text, the way people give it and rows store it."""

    namespace: str = ""
    kind: str = ""
    name: str = ""
    selector: str = ""

    @property
    def key(self) -> Key:
        return Key(self.namespace, self.kind, self.name)

    def __str__(self) -> str:
        if self.kind:
            return str(self.key)
        where = f"namespace {self.namespace}" if self.namespace else "all namespaces"
        return f"the labels {self.selector} in {where}" if self.selector else where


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


class StatedPool(Value, frozen=True):
    """What an admin knows of a pool, and the cluster does not show. What is left out is taken from its nodes."""

    name: str
    zones: tuple[str, ...] = ()
    # Over all its zones. A Karpenter NodePool has its own limits instead.
    max_nodes: int | None = None
    max_per_zone: int | None = None
    arrival_seconds: int | None = None
    # Whether the autoscaler can choose a new node's zone. None is what the cloud usually does.
    per_zone: bool | None = None
    # For a pool with no node to go by: a node to copy, or else what a new one has.
    like: str = ""
    allocatable: dict[str, int] = {}
    labels: dict[str, str] = {}
    taints: tuple[Taint, ...] = ()
