"""PersistentVolumes: which nodes can reach each, and which driver attaches it."""

from typing import Annotated

from msgspec.structs import replace

from placement.engine.cluster import labels, objects, rules
from placement.engine.cluster.selectors import Requirement, Selector
from placement.engine.scheduler.attachments import SUCCEEDING_DRIVERS
from placement.kube import shapes, wire
from placement.kube.mirrored import Resource
from placement.kube.numbering import numbered

_ANY_NODE = Requirement(labels.NODE_NAME, "Exists")
# By its field in a volume's spec, each in-tree plugin and the zone label of the CSI driver that succeeds it.
# The other plugins, Azure's among them, keep their node affinity as it is when they are migrated.
_MIGRATIONS = {
    "aws_elastic_block_store": ("kubernetes.io/aws-ebs", "topology.ebs.csi.aws.com/zone"),
    "gce_persistent_disk": ("kubernetes.io/gce-pd", "topology.gke.io/zone"),
    "cinder": ("kubernetes.io/cinder", "topology.cinder.csi.openstack.org/zone"),
}


@numbered(required=1)
class VolumeAffinity(wire.Wire, frozen=True):
    required: Annotated[wire.Json, shapes.Shaped(shapes.NodeSelector)] | None = None


@numbered(driver=1, volume_handle=2)
class CSISource(wire.Wire, frozen=True):
    driver: shapes.Name = ""
    volume_handle: str = ""


@numbered(
    gce_persistent_disk=(2, 1),
    aws_elastic_block_store=(2, 2),
    cinder=(2, 8),
    azure_disk=(2, 16),
    csi=(2, 22),
    node_affinity=9,
)
class VolumeSpec(wire.Wire, frozen=True):
    node_affinity: VolumeAffinity | None = None
    aws_elastic_block_store: wire.Wire | None = None
    gce_persistent_disk: wire.Wire | None = None
    cinder: wire.Wire | None = None
    azure_disk: wire.Wire | None = None
    csi: CSISource | None = None


@numbered(spec=2)
class Volume(wire.Object, frozen=True):
    spec: VolumeSpec = VolumeSpec()


def _node_terms(source: Volume) -> tuple[Selector, ...] | None:
    """The scheduler holds a volume's terms against a node's labels alone, so any node meets their matchFields."""
    required = (source.spec.node_affinity or VolumeAffinity()).required
    shapes.require(required, shapes.NodeSelector)
    terms = rules.node_terms(required)
    return None if terms is None else tuple(map(_without_node_names, terms))


def _without_node_names(term: Selector) -> Selector:
    return tuple(_ANY_NODE if requirement.key == labels.NODE_NAME else requirement for requirement in term)


def _renamed(terms: tuple[Selector, ...], old_key: str, new_key: str) -> tuple[Selector, ...]:
    def rename(requirement: Requirement) -> Requirement:
        return replace(requirement, key=new_key) if requirement.key == old_key else requirement

    return tuple(tuple(map(rename, term)) for term in terms)


def _migrated_terms(in_tree: objects.Volume, driver_label: str) -> tuple[Selector, ...] | None:
    """The node affinity that the scheduler gives the volume as a CSI driver's: its zone goes by the driver's label."""
    terms = in_tree.node_terms or ()
    in_affinity: set[str] = set()
    for term in terms:
        in_affinity.update(requirement.key for requirement in term)
    in_labels = {label.key: label.values for label in in_tree.zone_labels}
    # Only one zone key is translated. The affinity comes before the labels, and the current key before the old one.
    found = [key for key in labels.ZONE_KEYS if key in in_affinity]
    found += [key for key in labels.ZONE_KEYS if key in in_labels]
    if not found:
        return in_tree.node_terms
    zone_key = found[0]
    if zone_key in in_affinity:
        terms = _renamed(terms, zone_key, driver_label)
    else:
        in_its_zones = Requirement(driver_label, "In", in_labels[zone_key])
        terms = tuple((*term, in_its_zones) for term in terms or [()])
    return _renamed(terms, labels.LEGACY_REGION, labels.REGION) if zone_key == labels.LEGACY_ZONE else terms


def volume(source: Volume) -> objects.Volume:
    zone_labels = []
    for key, value in sorted((source.metadata.labels or {}).items()):
        if key in (*labels.ZONE_KEYS, *labels.REGION_KEYS):
            # A regional disk's label joins its zones with two underscores.
            zone_labels.append(Requirement(key, "In", tuple(value.split("__"))))
    as_written = objects.Volume(
        namespace="", name=source.metadata.name, node_terms=_node_terms(source), zone_labels=tuple(zone_labels)
    )
    for field, (plugin, driver_label) in _MIGRATIONS.items():
        if getattr(source.spec, field) is not None:
            terms = _migrated_terms(as_written, driver_label)
            return replace(as_written, plugin=plugin, migrated_terms=terms, driver=SUCCEEDING_DRIVERS[plugin])
    if source.spec.azure_disk is not None:
        return replace(as_written, driver=SUCCEEDING_DRIVERS["kubernetes.io/azure-disk"])
    csi = source.spec.csi or CSISource()
    return replace(as_written, driver=csi.driver, handle=csi.volume_handle)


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
