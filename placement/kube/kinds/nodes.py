"""Nodes: their labels, taints, room and readiness."""

from msgspec import field

from placement.engine.cluster import objects
from placement.kube import decode_pods, wire
from placement.kube.mirrored import Resource


class Taint(wire.Wire, frozen=True):
    key: str
    effect: str
    value: str = ""


class NodeSpec(wire.Wire, frozen=True):
    unschedulable: bool = False
    taints: list[Taint] | None = None
    provider_id: str = field(default="", name="providerID")


class NodeStatus(wire.Wire, frozen=True):
    allocatable: wire.Quantities | None = None
    conditions: list[wire.Condition] | None = None


class Node(wire.Object, frozen=True):
    spec: NodeSpec = NodeSpec()
    status: NodeStatus = NodeStatus()


def node(source: Node) -> objects.Node:
    return objects.Node(
        namespace="",
        name=source.metadata.name,
        labels=source.metadata.labels or {},
        taints=tuple(objects.Taint(taint.key, taint.effect, taint.value) for taint in source.spec.taints or ()),
        allocatable=decode_pods.amounts(source.status.allocatable),
        cordoned=source.spec.unschedulable,
        ready=any(
            condition.type == "Ready" and condition.status == "True" for condition in source.status.conditions or ()
        ),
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
