"""PersistentVolumeClaims, which tie a pod to a volume."""

from placement.engine.cluster import objects
from placement.kube import decode, wire
from placement.kube.mirrored import Resource
from placement.kube.numbering import numbered


@numbered(spec=2)
class PersistentClaim(wire.Object, frozen=True):
    spec: wire.ClaimSpec = wire.ClaimSpec()


def claim(source: PersistentClaim) -> objects.Claim:
    return objects.Claim(
        namespace=source.metadata.namespace,
        name=source.metadata.name,
        volume=source.spec.volume_name,
        storage_class=decode.storage_class_of(source.metadata, source.spec) or "",
        selected_node=(source.metadata.annotations or {}).get("volume.kubernetes.io/selected-node", ""),
        single_pod="ReadWriteOncePod" in (source.spec.access_modes or ()),
        single_node=not {"ReadWriteMany", "ReadOnlyMany"} & set(source.spec.access_modes or ()),
        deleting=source.metadata.deletion_timestamp is not None,
    )


RESOURCE = Resource(
    field="claims",
    kind="PersistentVolumeClaim",
    api_version="v1",
    plural="persistentvolumeclaims",
    wire_type=PersistentClaim,
    convert=claim,
    needed_for="which zone a volume pins its pod to",
)
