"""StatefulSets."""

from placement.engine.cluster import kinds, objects
from placement.kube import decode, wire
from placement.kube.mirrored import Resource


def stateful_set(source: wire.Workload) -> objects.Workload:
    return decode.workload(kinds.STATEFUL_SET, source)


RESOURCE = Resource(
    field="stateful_sets",
    kind=kinds.STATEFUL_SET,
    api_version="apps/v1",
    plural="statefulsets",
    wire_type=wire.Workload,
    convert=stateful_set,
    needed_for="rollouts and edits of StatefulSets",
)
