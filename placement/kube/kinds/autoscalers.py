"""HorizontalPodAutoscalers: the range within which each scales its workload."""

from placement.engine.cluster import objects
from placement.engine.cluster.rules import Natural
from placement.kube import decode_pods, wire
from placement.kube.mirrored import Resource
from placement.kube.numbering import numbered


@numbered(name=2, api_version=3)
class Target(wire.OwnerReference, frozen=True):
    """It has an owner reference's fields, under other numbers."""


@numbered(scale_target_ref=1, min_replicas=2, max_replicas=3)
class AutoscalerSpec(wire.Wire, frozen=True):
    scale_target_ref: Target
    max_replicas: Natural
    min_replicas: Natural = 1


@numbered(spec=2)
class Autoscaler(wire.Object, frozen=True):
    spec: AutoscalerSpec


def autoscaler(source: Autoscaler) -> objects.HorizontalPodAutoscaler:
    return objects.HorizontalPodAutoscaler(
        namespace=source.metadata.namespace,
        name=source.metadata.name,
        target=decode_pods.owner(source.spec.scale_target_ref),
        min_replicas=source.spec.min_replicas,
        max_replicas=source.spec.max_replicas,
    )


RESOURCE = Resource(
    field="autoscalers",
    kind="HorizontalPodAutoscaler",
    api_version="autoscaling/v1",
    plural="horizontalpodautoscalers",
    wire_type=Autoscaler,
    convert=autoscaler,
    needed_for="drills at the autoscalers' maximum",
)
