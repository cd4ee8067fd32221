"""CSINodes: how many volumes each node can attach, and on which an in-tree volume is treated as a CSI driver's."""

from placement.engine.cluster import objects
from placement.engine.cluster.rules import Natural
from placement.kube import shapes, wire
from placement.kube.mirrored import Resource
from placement.kube.numbering import numbered

_MIGRATED_PLUGINS = "storage.alpha.kubernetes.io/migrated-plugins"


@numbered(count=1)
class Allocatable(wire.Wire, frozen=True):
    count: Natural | None = None


@numbered(name=1, allocatable=4)
class Driver(wire.Wire, frozen=True):
    name: shapes.Name = ""
    allocatable: Allocatable | None = None


@numbered(drivers=1)
class CSINodeSpec(wire.Wire, frozen=True):
    drivers: list[Driver] | None = None


@numbered(spec=2)
class CSINode(wire.Object, frozen=True):
    spec: CSINodeSpec = CSINodeSpec()


def csi_node(source: CSINode) -> objects.CSINode:
    plugins = (source.metadata.annotations or {}).get(_MIGRATED_PLUGINS)
    limits = {}
    for driver in source.spec.drivers or ():
        if driver.allocatable and driver.allocatable.count is not None:
            limits[driver.name] = driver.allocatable.count
    migrated = tuple(sorted(plugins.split(","))) if plugins else ()
    return objects.CSINode("", source.metadata.name, migrated, tuple(sorted(limits.items())))


RESOURCE = Resource(
    field="csi_nodes",
    kind="CSINode",
    api_version="storage.k8s.io/v1",
    plural="csinodes",
    wire_type=CSINode,
    convert=csi_node,
    namespaced=False,
    optional=True,
    needed_for="how many volumes a node can attach, and which nodes can reach an in-tree volume",
    rarely_needed=True,
)
