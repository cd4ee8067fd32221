"""Namespaces, whose labels pod affinity terms can select."""

from placement.engine.cluster import labels, objects
from placement.kube import wire
from placement.kube.mirrored import Resource


def namespace(source: wire.Object) -> objects.Namespace:
    return objects.Namespace(
        namespace="",
        name=source.metadata.name,
        labels=source.metadata.labels or {},
        assigns_users=labels.OPENSHIFT_USER_RANGE in (source.metadata.annotations or {}),
        objective=(source.metadata.annotations or {}).get(labels.OBJECTIVE),
    )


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
