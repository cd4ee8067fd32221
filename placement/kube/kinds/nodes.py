"""Nodes: their labels, taints, room and readiness."""

from datetime import datetime

from msgspec import field

from placement.engine.cluster import labels, node_groups, objects
from placement.kube import decode_pods, wire
from placement.kube.mirrored import Resource
from placement.kube.numbering import numbered

# A kubelet registers its Node with a Ready condition, whose time is from the kubelet's own clock.
_REGISTRATION_SECONDS = 30


@numbered(key=1, value=2, effect=3)
class Taint(wire.Wire, frozen=True):
    key: str
    effect: str
    value: str = ""


@numbered(provider_id=3, unschedulable=4, taints=5)
class NodeSpec(wire.Wire, frozen=True):
    unschedulable: bool = False
    taints: list[Taint] | None = None
    provider_id: str = field(default="", name="providerID")


@numbered(allocatable=2, conditions=4)
class NodeStatus(wire.Wire, frozen=True):
    allocatable: wire.Quantities | None = None
    conditions: list[wire.Condition] | None = None


@numbered(spec=2, status=3)
class Node(wire.Object, frozen=True):
    spec: NodeSpec = NodeSpec()
    status: NodeStatus = NodeStatus()


def _looks_new(readiness: wire.Condition | None, created: datetime | None) -> bool:
    if readiness is None:
        return True
    if readiness.status != "False":
        return readiness.reason == "NodeStatusNeverUpdated"
    changed = readiness.last_transition_time
    return changed is None or created is None or changed.timestamp() - created.timestamp() <= _REGISTRATION_SECONDS


def _labels(metadata: wire.Metadata) -> dict[str, str]:
    annotations = metadata.annotations or {}
    owner = (annotations.get(name, "") for name in (labels.CLUSTER_API_OWNER_KIND, labels.CLUSTER_API_OWNER_NAME))
    own = metadata.labels or {}
    group = node_groups.cluster_api_group(*owner)
    return own | {labels.CLUSTER_API_GROUP: group} if group else own


def node(source: Node) -> objects.Node:
    readiness = next((condition for condition in source.status.conditions or () if condition.type == "Ready"), None)
    return objects.Node(
        namespace="",
        name=source.metadata.name,
        labels=_labels(source.metadata),
        taints=tuple(objects.Taint(taint.key, taint.effect, taint.value) for taint in source.spec.taints or ()),
        allocatable=decode_pods.amounts(source.status.allocatable),
        cordoned=source.spec.unschedulable,
        ready=readiness is not None and readiness.status == "True",
        uid=source.metadata.uid,
        looks_new=_looks_new(readiness, source.metadata.creation_timestamp),
        provider=source.spec.provider_id.partition("://")[0],
    )


RESOURCE = Resource(
    field="nodes",
    kind="Node",
    api_version="v1",
    plural="nodes",
    wire_type=Node,
    convert=node,
    namespaced=False,
    needed_for="zones, room and every prediction",
)
