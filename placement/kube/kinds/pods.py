"""Pods. Their spec is decoded by `decode_pods`, which workloads' templates share."""

from placement.kube import decode_pods, wire
from placement.kube.mirrored import Resource

RESOURCE = Resource(
    field="pods",
    kind="Pod",
    api_version="v1",
    plural="pods",
    wire_type=wire.Pod,
    convert=decode_pods.pod,
    needed_for="where workloads run and how much room is left",
)
