"""Karpenter's NodePools: which nodes it may add, and how many."""

from placement.engine.cluster import objects
from placement.engine.cluster.selectors import Requirement
from placement.kube import decode_pods, shapes, wire
from placement.kube.kinds.nodes import Taint
from placement.kube.mirrored import Resource


class NodeRequirement(wire.Wire, frozen=True):
    key: str
    operator: str
    values: list[str] | None = None


class ClaimSpec(wire.Wire, frozen=True):
    requirements: list[NodeRequirement] | None = None
    taints: list[Taint] | None = None


class ClaimMetadata(wire.Wire, frozen=True):
    labels: shapes.Labels | None = None


class ClaimTemplate(wire.Wire, frozen=True):
    metadata: ClaimMetadata = ClaimMetadata()
    spec: ClaimSpec = ClaimSpec()


class NodePoolSpec(wire.Wire, frozen=True):
    template: ClaimTemplate = ClaimTemplate()
    limits: wire.Quantities | None = None
    weight: int = 0
    replicas: int | None = None


class NodePoolStatus(wire.Wire, frozen=True):
    resources: wire.Quantities | None = None
    conditions: list[wire.Condition] | None = None


class NodePool(wire.Object, frozen=True):
    spec: NodePoolSpec = NodePoolSpec()
    status: NodePoolStatus = NodePoolStatus()


def _requirement(source: NodeRequirement) -> Requirement:
    values = tuple(source.values or ())
    # Karpenter has two operators that Kubernetes lacks.
    if source.operator in ("Gte", "Lte") and values and values[0].isdecimal():
        return Requirement(
            source.key, source.operator[:2], (str(int(values[0]) + (-1 if source.operator == "Gte" else 1)),)
        )
    return Requirement(source.key, source.operator, values)


def _why_stopped(source: NodePool) -> str:
    if source.metadata.deletion_timestamp:
        return "it is being deleted"
    if source.spec.replicas is not None:
        return "it has a fixed number of nodes"
    conditions = source.status.conditions or ()
    is_unready = any(condition.type == "Ready" and condition.status != "True" for condition in conditions)
    return "it is not ready" if is_unready else ""


def node_pool(source: NodePool) -> objects.NodePool:
    template = source.spec.template
    return objects.NodePool(
        namespace="",
        name=source.metadata.name,
        requirements=tuple(map(_requirement, template.spec.requirements or ())),
        labels=template.metadata.labels or {},
        taints=tuple(objects.Taint(taint.key, taint.effect, taint.value) for taint in template.spec.taints or ()),
        limits=decode_pods.amounts(source.spec.limits),
        used=decode_pods.amounts(source.status.resources),
        weight=source.spec.weight,
        stopped=_why_stopped(source),
    )


RESOURCE = Resource(
    field="node_pools",
    kind="NodePool",
    api_version="karpenter.sh/v1",
    plural="nodepools",
    wire_type=NodePool,
    convert=node_pool,
    namespaced=False,
    optional=True,
    needed_for="the nodes that Karpenter may add",
    rarely_needed=True,
)
