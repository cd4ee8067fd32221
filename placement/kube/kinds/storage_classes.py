"""StorageClasses: when and where a new volume is made."""

from placement.engine.cluster import objects
from placement.engine.cluster.selectors import Requirement, Selector
from placement.kube import wire
from placement.kube.mirrored import Resource
from placement.kube.numbering import numbered

_DEFAULT_MARKS = ("storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class")


@numbered(key=1, values=2)
class TopologyRequirement(wire.Wire, frozen=True):
    key: str
    values: list[str]


@numbered(match_label_expressions=1)
class TopologyTerm(wire.Wire, frozen=True):
    match_label_expressions: list[TopologyRequirement] | None = None


@numbered(provisioner=2, volume_binding_mode=7, allowed_topologies=8)
class StorageClass(wire.Object, frozen=True):
    provisioner: str = ""
    volume_binding_mode: str = ""
    allowed_topologies: list[TopologyTerm] | None = None


def _topology(term: TopologyTerm) -> Selector:
    expressions = term.match_label_expressions or ()
    return tuple(Requirement(expression.key, "In", tuple(expression.values)) for expression in expressions)


def storage_class(source: StorageClass) -> objects.StorageClass:
    created = source.metadata.creation_timestamp
    topologies = tuple(map(_topology, source.allowed_topologies or ()))
    return objects.StorageClass(
        namespace="",
        name=source.metadata.name,
        provisioner=source.provisioner,
        waits_for_consumer=source.volume_binding_mode == "WaitForFirstConsumer",
        allowed_topologies=topologies or None,
        default=any((source.metadata.annotations or {}).get(mark) == "true" for mark in _DEFAULT_MARKS),
        created=created.timestamp() if created else 0,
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
