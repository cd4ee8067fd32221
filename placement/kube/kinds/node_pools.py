"""Karpenter's NodePools: which nodes it may add, and how many."""

from typing import Literal

from placement.engine.cluster import objects, pools
from placement.engine.cluster.selectors import Requirement
from placement.kube import decode_pods, shapes, wire
from placement.kube.kinds.nodes import Taint
from placement.kube.mirrored import Resource

# Karpenter has two operators that Kubernetes lacks. Each is a strict one, with its bound moved by one.
_STRICT_FORMS = {"Gte": ("Gt", -1), "Lte": ("Lt", 1)}


class NodeRequirement(wire.Wire, frozen=True):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt", "Gte", "Lte"]
    values: list[shapes.LabelValue] | None = None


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
    weight: shapes.Int32 = 0
    replicas: int | None = None


class NodePoolStatus(wire.Wire, frozen=True):
    resources: wire.Quantities | None = None
    conditions: list[wire.Condition] | None = None


class NodePool(wire.Object, frozen=True):
    spec: NodePoolSpec = NodePoolSpec()
    status: NodePoolStatus = NodePoolStatus()


def _requirement(source: NodeRequirement) -> Requirement:
    values = tuple(source.values or ())
    if source.operator not in _STRICT_FORMS:
        return Requirement(source.key, source.operator, values)
    operator, step = _STRICT_FORMS[source.operator]
    return Requirement(source.key, operator, tuple(str(int(value) + step) for value in values if value.isdecimal()))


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
    limits = decode_pods.amounts(source.spec.limits)
    used = decode_pods.amounts(source.status.resources)
    return objects.NodePool(
        namespace="",
        name=source.metadata.name,
        requirements=tuple(map(_requirement, template.spec.requirements or ())),
        labels=template.metadata.labels or {},
        taints=tuple(objects.Taint(taint.key, taint.effect, taint.value) for taint in template.spec.taints or ()),
        limits=limits,
        # A change to a NodePool has every workload assessed again, so what no limit applies to is not kept.
        used={resource: amount for resource, amount in used.items() if resource in limits},
        weight=source.spec.weight,
        stopped=_why_stopped(source),
    )


RESOURCE = Resource(
    field=pools.NODE_POOLS,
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
