"""StorageClasses: when and where a new volume is made."""

from placement.engine.cluster import objects
from placement.engine.cluster.selectors import Requirement, Selector
from placement.kube import wire
from placement.kube.mirrored import Resource


class StorageClass(wire.Object, frozen=True):
    provisioner: str = ""
    volume_binding_mode: str = ""
    allowed_topologies: list[wire.Json] | None = None


def _topology(term: wire.Json) -> Selector:
    expressions = term.get("matchLabelExpressions") or ()
    return tuple(Requirement(expression["key"], "In", tuple(expression["values"])) for expression in expressions)


def storage_class(source: StorageClass) -> objects.StorageClass:
    topologies = tuple(map(_topology, source.allowed_topologies or ()))
    return objects.StorageClass(
        namespace="",
        name=source.metadata.name,
        provisioner=source.provisioner,
        waits_for_consumer=source.volume_binding_mode == "WaitForFirstConsumer",
        allowed_topologies=topologies or None,
        default=(source.metadata.annotations or {}).get("storageclass.kubernetes.io/is-default-class") == "true",
    )


RESOURCE = Resource(
    field="storage_classes",
    kind="StorageClass",
    api_version="storage.k8s.io/v1",
    plural="storageclasses",
    wire_type=StorageClass,
    convert=storage_class,
    namespaced=False,
    needed_for="where new volumes can be created, and their binding mode",
)
