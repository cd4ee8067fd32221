"""Deployments."""

from placement.engine.cluster import kinds, objects
from placement.kube import decode, wire
from placement.kube.mirrored import Resource


def deployment(source: wire.Workload) -> objects.Workload:
    return decode.workload(kinds.DEPLOYMENT, source)


RESOURCE = Resource(
    field="deployments",
    kind=kinds.DEPLOYMENT,
    api_version="apps/v1",
    plural="deployments",
    wire_type=wire.Workload,
    convert=deployment,
    needed_for="rollouts and edits of Deployments",
)
