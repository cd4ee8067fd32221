"""PersistentVolumes: which nodes can reach each."""

from placement.engine.cluster import labels, objects, rules
from placement.engine.cluster.selectors import Requirement, Selector
from placement.kube import wire
from placement.kube.mirrored import Resource

_ANY_NODE = Requirement(labels.NODE_NAME, "Exists")


class VolumeSpec(wire.Wire, frozen=True):
    node_affinity: wire.Json | None = None


class Volume(wire.Object, frozen=True):
    spec: VolumeSpec = VolumeSpec()


def _node_terms(source: Volume) -> tuple[Selector, ...] | None:
    """The scheduler holds a volume's terms against a node's labels alone, so any node meets their matchFields."""
    terms = rules.node_terms((source.spec.node_affinity or {}).get("required"))
    return None if terms is None else tuple(map(_without_node_names, terms))


def _without_node_names(term: Selector) -> Selector:
    return tuple(_ANY_NODE if requirement.key == labels.NODE_NAME else requirement for requirement in term)


def volume(source: Volume) -> objects.Volume:
    zone_labels = []
    for key, value in sorted((source.metadata.labels or {}).items()):
        if key in (*labels.ZONE_KEYS, *labels.REGION_KEYS):
            # A regional disk's label joins its zones with two underscores.
            zone_labels.append(Requirement(key, "In", tuple(value.split("__"))))
    return objects.Volume(
        namespace="", name=source.metadata.name, node_terms=_node_terms(source), zone_labels=tuple(zone_labels)
    )


RESOURCE = Resource(
    field="volumes",
    kind="PersistentVolume",
    api_version="v1",
    plural="persistentvolumes",
    wire_type=Volume,
    convert=volume,
    namespaced=False,
    needed_for="which zone a volume pins its pod to",
)
