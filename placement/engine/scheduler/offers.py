"""The new nodes that the pools offer, and which of them could hold a pod if it were the only one in the cluster."""

import dataclasses
from collections.abc import Hashable

from placement.engine.cluster import pools
from placement.engine.cluster.objects import Pod
from placement.engine.cluster.pools import Autoscaler, Offer, Pool
from placement.engine.cluster.snapshot import Snapshot, by_name
from placement.engine.scheduler.fit import FILTERS, Cause, Rejection
from placement.engine.scheduler.nodeset import NodeSet, members, union
from placement.engine.scheduler.state import ClusterState

_OF_THE_NODE_ALONE = (Cause.NODE_AFFINITY, Cause.VOLUME, Cause.TAINT, Cause.RESOURCES)
# Cluster Autoscaler's defaults: it gives up on a cluster, or a group, in which more than both of these are unready.
_UNREADY_NODES_ALLOWED = 3
_UNREADY_SHARE_ALLOWED = 0.45


class Catalogue:
    def __init__(self, snapshot: Snapshot) -> None:
        self.pools = {pool.name: pool for pool in snapshot.growing_pools}
        self.lost_zones = snapshot.lost_zones | (
            {node.zone for node in snapshot.nodes.values() if not node.looks_new}
            - {node.zone for node in snapshot.nodes.values() if node.ready}
        )
        self.stopped = {pool.name: why for pool in self.pools.values() if (why := _why_stopped(snapshot, pool))}
        names = []
        for pool in self.pools.values():
            for position, size in enumerate(pool.sizes):
                names += [Offer(pool.name, zone, position).node_name(0) for zone in size.zones or pool.zones]
        nodes = by_name(pools.new_node(self.pools.values(), name) for name in names)
        # A cluster of one empty node for each offer, so that the scheduler's own filters can be asked about them.
        self._showroom = ClusterState(dataclasses.replace(snapshot, nodes=nodes, pods={}))
        self._offers = [pools.offer_of(node.name) for node in self._showroom.index.nodes]
        self._suiting: dict[Hashable, list[Offer]] = {}
        self._grouped: dict[Hashable, dict[str, dict[str, list[Offer]]]] = {}

    def _rejections(self, pod: Pod) -> list[Rejection]:
        return [rejection for cause in _OF_THE_NODE_ALONE for rejection in FILTERS[cause](self._showroom, pod)]

    def _among(self, nodes: NodeSet) -> list[Offer]:
        return sorted(self._offers[position] for position in members(nodes))

    def suiting(self, pod: Pod) -> list[Offer]:
        """Returns the offers whose labels, taints and size suit the pod and its volumes, also in lost zones."""
        question = _question(pod)
        if question not in self._suiting:
            barred = union(rejection.nodes for rejection in self._rejections(pod))
            self._suiting[question] = self._among(self._showroom.index.all & ~barred)
        return self._suiting[question]

    def by_pool_and_zone(self, pod: Pod) -> dict[str, dict[str, list[Offer]]]:
        """Returns the offers of `suiting`, grouped."""
        question = _question(pod)
        if question not in self._grouped:
            grouped: dict[str, dict[str, list[Offer]]] = {}
            for offer in self.suiting(pod):
                grouped.setdefault(offer.pool, {}).setdefault(offer.zone, []).append(offer)
            self._grouped[question] = grouped
        return self._grouped[question]

    def barred_only_by(self, pod: Pod, *causes: Cause) -> list[Offer]:
        barred = union(rejection.nodes for rejection in self._rejections(pod) if rejection.cause not in causes)
        return self._among(self._showroom.index.all & ~barred)

    def label(self, offer: Offer, key: str) -> str | None:
        index = self._showroom.index
        return index.nodes[index.position[offer.node_name(0)]].labels.get(key)


def _question(pod: Pod) -> Hashable:
    """All of a pod that decides which offers suit it."""
    return pod.spec, pod.namespace, pod.claims, pod.new_claims


def of(state: ClusterState) -> Catalogue:
    if state.catalogue is None:
        state.catalogue = Catalogue(state.snapshot)
    found: Catalogue = state.catalogue
    return found


def _why_stopped(snapshot: Snapshot, pool: Pool) -> str:
    if pool.stopped or pool.autoscaler is Autoscaler.KARPENTER:
        return pool.stopped
    unready = snapshot.unready_nodes
    counts = [("the cluster's", len(unready), len(snapshot.nodes))]
    if pool.cloud_picks_zone:
        counts.append(("its", len(unready & pool.members.keys()), len(pool.members)))
    for whose, down, total in counts:
        if down > _UNREADY_NODES_ALLOWED and down > _UNREADY_SHARE_ALLOWED * total:
            return f"Cluster Autoscaler stops when over 45% of the nodes are unready, and {down} of {whose} {total} are"
    return ""
