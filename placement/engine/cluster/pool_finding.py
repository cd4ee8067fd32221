"""Finds a cluster's pools: Karpenter's own, the groups that node labels show, and what an admin has stated of them."""

from typing import TYPE_CHECKING

from placement.engine.cluster import group_pools, karpenter_pools, node_groups
from placement.engine.cluster.node_groups import KARPENTER, ONLY_STATED, NodeGroup
from placement.engine.cluster.node_sizes import Samples
from placement.engine.cluster.pools import NODE_POOLS, Pool

if TYPE_CHECKING:
    from placement.engine.cluster.snapshot import Snapshot


def any_may_grow(snapshot: "Snapshot") -> bool:
    """A quick answer, which spares looking for the pools of most clusters."""
    if snapshot.can_grow or snapshot.stated_pools or _node_pool_names(snapshot):
        return True
    return NODE_POOLS in snapshot.missing and any(KARPENTER.label in node.labels for node in snapshot.nodes.values())


def find(snapshot: "Snapshot") -> tuple[Pool, ...]:
    """Returns every pool in order of name, also those that do not grow."""
    samples = Samples(node_groups.workers(snapshot.nodes.values()), snapshot.pods.values())
    groups = node_groups.of(samples.nodes, _node_pool_names(snapshot))
    stated = {pool.name: pool for pool in snapshot.stated_pools}
    found = []
    for name in sorted(groups.keys() | stated.keys()):
        group = groups.get(name) or NodeGroup(name, ONLY_STATED, [])
        make = karpenter_pools.of if group.grouping is KARPENTER else group_pools.of
        found.append(make(snapshot, samples, group, stated.get(name)))
    return tuple(found)


def _node_pool_names(snapshot: "Snapshot") -> list[str]:
    return [name for _, name in (*snapshot.objects(NODE_POOLS), *snapshot.unreadable_of(NODE_POOLS))]
