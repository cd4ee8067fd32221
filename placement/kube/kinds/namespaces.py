"""Namespaces, whose labels pod affinity terms can select."""

from placement.engine.cluster import objects
from placement.kube import wire
from placement.kube.mirrored import Resource


def namespace(source: wire.Object) -> objects.Namespace:
    return objects.Namespace("", source.metadata.name, source.metadata.labels or {})


RESOURCE = Resource(
    field="namespaces",
    kind="Namespace",
    api_version="v1",
    plural="namespaces",
    wire_type=wire.Object,
    convert=namespace,
    namespaced=False,
    needed_for="pod affinity terms with a namespace selector",
)
