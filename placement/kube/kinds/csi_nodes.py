"""CSINodes, which tell the scheduler on which nodes to treat an in-tree volume as a CSI driver's."""

from placement.engine.cluster import objects
from placement.kube import wire
from placement.kube.mirrored import Resource

_MIGRATED_PLUGINS = "storage.alpha.kubernetes.io/migrated-plugins"


def csi_node(source: wire.Object) -> objects.CSINode:
    plugins = (source.metadata.annotations or {}).get(_MIGRATED_PLUGINS)
    return objects.CSINode("", source.metadata.name, tuple(sorted(plugins.split(","))) if plugins else ())


RESOURCE = Resource(
    field="csi_nodes",
    kind="CSINode",
    api_version="storage.k8s.io/v1",
    plural="csinodes",
    wire_type=wire.Object,
    convert=csi_node,
    namespaced=False,
    optional=True,
    needed_for="which nodes can reach an in-tree volume",
    rarely_needed=True,
)
