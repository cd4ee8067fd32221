"""Which nodes a pod's volumes can be reached from, or created for."""

from collections.abc import Iterator
from typing import NamedTuple

from placement.engine.cluster import labels
from placement.engine.cluster.objects import Claim, Pod, StorageClass, Volume
from placement.engine.scheduler.nodeset import NodeIndex, NodeSet, union
from placement.engine.scheduler.state import ClusterState

NO_PROVISIONER = "kubernetes.io/no-provisioner"
_CURRENT_LABEL = {labels.LEGACY_ZONE: labels.ZONE, labels.LEGACY_REGION: labels.REGION}


class Reach(NamedTuple):
    """Where one claim lets its pod run. `nodes` is None when that is unknown."""

    nodes: NodeSet | None
    explanation: str
    # Why some of `nodes` may be out of reach after all.
    doubt: str = ""


def reaches(state: ClusterState, pod: Pod) -> Iterator[Reach]:
    """Yields where each claim lets the pod run: first for its existing claims, then for those to be created."""
    snapshot = state.snapshot
    for name in pod.claims:
        claim = snapshot.claims.get((pod.namespace, name))
        if claim is not None:
            yield _claim_reach(state, claim)
        elif unreadable := snapshot.unreadable_of("claims").get((pod.namespace, name)):
            yield Reach(None, str(unreadable))
        elif "claims" in snapshot.missing:
            yield Reach(None, f"claim {name} was not read, so its zone is unknown")
        else:
            yield Reach(0, f"claim {name} does not exist")
    for class_name in pod.new_claims:
        storage_class = snapshot.storage_class(class_name)
        if storage_class is None or not storage_class.waits_for_consumer:
            yield Reach(None, "a new volume will be bound before the pod is placed, in a zone that is unknown")
        else:
            yield _provisioning_reach(state.index, storage_class, "a new claim")


def has_one_out_of_reach(state: ClusterState, pod: Pod) -> bool:
    """Whether the pod has a bound volume that no node reaches, as when its zone's Nodes have been deleted."""
    snapshot = state.snapshot
    for name in pod.claims:
        claim = snapshot.claims.get((pod.namespace, name))
        volume = snapshot.volumes.get(("", claim.volume)) if claim else None
        if volume and not _volume_nodes(state.index, volume, _migrated_nodes(state, volume)):
            return True
    return False


def _claim_reach(state: ClusterState, claim: Claim) -> Reach:
    snapshot, index = state.snapshot, state.index
    subject = f"claim {claim.name}"
    if claim.deleting:
        return Reach(0, f"{subject} is being deleted")
    if claim.single_pod and state.claim_users[claim.namespace, claim.name]:
        return Reach(0, f"{subject} is ReadWriteOncePod and in use")
    if claim.volume:
        volume = snapshot.volumes.get(("", claim.volume))
        if unreadable := snapshot.unreadable_of("volumes").get(("", claim.volume)):
            return Reach(None, str(unreadable))
        if volume is None:
            return Reach(None, f"the volume of {subject} was not read, so its zone is unknown")
        nodes = _volume_nodes(index, volume, _migrated_nodes(state, volume))
        doubt = ""
        if _hangs_on_unread_csi_nodes(state, volume):
            doubt = f"the CSINodes were not read, and they decide which nodes reach the in-tree volume of {subject}"
        return Reach(nodes, f"{subject} is bound to a volume {_where(index, nodes)}", doubt)
    if unreadable := snapshot.unreadable_of("storage_classes").get(("", claim.storage_class)):
        return Reach(None, str(unreadable))
    if "storage_classes" in snapshot.missing:
        return Reach(None, f"the storage class of {subject} was not read")
    storage_class = snapshot.storage_class(claim.storage_class)
    if storage_class is None or not storage_class.waits_for_consumer:
        return Reach(0, f"{subject} is not bound yet")
    reach = _provisioning_reach(index, storage_class, subject)
    if claim.selected_node and reach.nodes is not None:
        nodes = reach.nodes & index.named([claim.selected_node])
        return Reach(nodes, f"{subject} is being provisioned for node {claim.selected_node}")
    return reach


def _provisioning_reach(index: NodeIndex, storage_class: StorageClass, subject: str) -> Reach:
    if storage_class.provisioner == NO_PROVISIONER:
        return Reach(None, f"{subject} needs a free pre-made volume, and matching those is not modelled")
    nodes = index.matching_terms(storage_class.allowed_topologies)
    return Reach(nodes, f"storage class {storage_class.name} creates {subject} only {_where(index, nodes)}")


def _migrated_nodes(state: ClusterState, volume: Volume) -> NodeSet | None:
    """Returns the nodes on which the volume's in-tree plugin is migrated to CSI, or None if that is unknown."""
    if not volume.plugin:
        return 0
    not_read = "csi_nodes" in state.snapshot.missing or "csi_nodes" in state.snapshot.unreadable
    return None if not_read else state.migrated_nodes.get(volume.plugin, 0)


def _volume_nodes(index: NodeIndex, volume: Volume, migrated: NodeSet | None = 0) -> NodeSet:
    """Returns the nodes that reach the volume or, if it is unknown which are migrated, those that may."""
    nodes = index.matching_terms(volume.node_terms)
    if volume.plugin:
        if_migrated = index.matching_terms(volume.migrated_terms)
        if migrated is None:
            nodes |= if_migrated
        else:
            nodes = (nodes & ~migrated) | (if_migrated & migrated)
    return nodes & _within_zone_labels(index, volume)


def _hangs_on_unread_csi_nodes(state: ClusterState, volume: Volume) -> bool:
    if _migrated_nodes(state, volume) is not None:
        return False
    index = state.index
    in_dispute = index.matching_terms(volume.node_terms) ^ index.matching_terms(volume.migrated_terms)
    return bool(in_dispute & _within_zone_labels(index, volume))


def _within_zone_labels(index: NodeIndex, volume: Volume) -> NodeSet:
    nodes = index.all
    if not volume.zone_labels:
        return nodes
    # The scheduler waives a volume's zone labels on nodes that carry no topology label at all.
    unlabelled = ~union(index.carrying(key) for key in (*labels.ZONE_KEYS, *labels.REGION_KEYS))
    for label in volume.zone_labels:
        current = index.domains(_CURRENT_LABEL.get(label.key, label.key))
        by_current_label = union(current.get(value, 0) for value in label.values) & ~index.carrying(label.key)
        nodes &= index.meeting(label) | by_current_label | unlabelled
    return nodes


def _where(index: NodeIndex, nodes: NodeSet) -> str:
    if not nodes:
        return "where the cluster has no node"
    zones = index.zones_within(nodes)
    if nodes.bit_count() == 1 and nodes != index.zones[zones[0]]:
        return f"on node {index.names(nodes)[0]}"
    return "in " + ", ".join(zone or "no zone" for zone in zones)


def pinned_zone(state: ClusterState, pod: Pod) -> tuple[str, str] | None:
    """Returns the name of a claim that holds the pod in one zone, and that zone, or None if no claim does."""
    for name in pod.claims:
        claim = state.snapshot.claims.get((pod.namespace, name))
        volume = state.snapshot.volumes.get(("", claim.volume)) if claim else None
        if volume is not None and (volume.node_terms is not None or volume.zone_labels):
            nodes = _volume_nodes(state.index, volume, _migrated_nodes(state, volume))
            zones = [zone for zone in state.index.zones_within(nodes) if zone]
            if len(zones) == 1:
                return name, zones[0]
    return None
