"""Makes a pool of a cloud's node group, whose zones and maximum only the cloud knows, unless an admin states them."""

from collections.abc import Collection
from typing import TYPE_CHECKING

from msgspec.structs import replace

from placement.engine.cluster import node_sizes, pools, wording
from placement.engine.cluster.declared import StatedPool
from placement.engine.cluster.node_groups import UNLABELLED, NodeGroup
from placement.engine.cluster.node_sizes import Samples
from placement.engine.cluster.pool_sources import ASSUMED_ARRIVAL_SECONDS, Sources
from placement.engine.cluster.pools import NODES, Autoscaler, NodeSize, Pool

if TYPE_CHECKING:
    from placement.engine.cluster.snapshot import Snapshot


def as_it_stands(samples: Samples, group: NodeGroup) -> Pool:
    """Returns the group as a pool that does not grow."""
    zones = tuple(sorted({node.zone for node in group.nodes}))
    members = {node.name: node_sizes.counted(node.allocatable) for node in group.nodes}
    return Pool(
        name=group.name,
        autoscaler=Autoscaler.NONE,
        kind=group.grouping.kind,
        zones=zones,
        # Nodes that share no label need not be alike, so each sort is known only in the zones that have it.
        sizes=tuple(samples.sizes(group.nodes, in_own_zones=group.grouping is UNLABELLED)),
        members=members,
        limits={},
        used=pools.total(members.values()),
        arrival_seconds=ASSUMED_ARRIVAL_SECONDS,
        zone_labels=samples.zone_labels(zones),
        cloud_picks_zone=len(zones) > 1 and not group.grouping.group_per_zone,
        read=tuple(Sources.of(group).read),
    )


def of(snapshot: "Snapshot", samples: Samples, group: NodeGroup, stated: StatedPool | None) -> Pool:
    """The group grows if it has been stated, or if the whole cluster has been said to."""
    standing = as_it_stands(samples, group)
    if stated is None and not snapshot.can_grow:
        return standing
    stated = stated or StatedPool(group.name)
    sources = Sources.of(group)
    sources.assumed.append("Cluster Autoscaler looks after it, and the cloud has machines to give.")
    added_zones = [zone for zone in snapshot.zones_declared if zone not in snapshot.zone_of.values()]
    zones = _zones(standing, stated, added_zones, sources)
    if not zones:
        return replace(standing, read=("It has no node and no stated zone, so it adds none.",))
    sizes = _sizes(samples, group, stated, added_zones, sources)
    cloud_picks_zone = len(zones) > 1 and not _has_group_per_zone(group, stated, sources)
    pool = replace(standing, zones=zones, sizes=sizes, zone_labels=samples.zone_labels(zones))
    pool = _with_limits(snapshot, pool, stated, sources)
    arrival_seconds = sources.arrival_seconds(stated)
    return replace(
        pool,
        autoscaler=Autoscaler.CLUSTER_AUTOSCALER,
        arrival_seconds=arrival_seconds,
        cloud_picks_zone=cloud_picks_zone,
        read=tuple(sources.read),
        assumed=tuple(sources.assumed),
    )


def _zones(standing: Pool, stated: StatedPool, added_zones: Collection[str], sources: Sources) -> tuple[str, ...]:
    if stated.zones:
        sources.read.append("Its zones, as stated.")
        return stated.zones
    declared = ", and the cluster's declared ones" if added_zones else ""
    sources.assumed.append(f"Its zones are those in which it has nodes{declared}.")
    return (*standing.zones, *added_zones)


def _sizes(
    samples: Samples, group: NodeGroup, stated: StatedPool, added_zones: Collection[str], sources: Sources
) -> tuple[NodeSize, ...]:
    if size := samples.stated_size(stated, group, sources):
        sizes = [size]
    else:
        sizes = samples.sizes(group.nodes, in_own_zones=group.grouping is UNLABELLED and not stated.zones)
        sizes = [replace(size, zones=(*size.zones, *added_zones)) if size.zones else size for size in sizes]
        unknown = "It has no node to copy and no stated size, so no pod is placed on it."
        sources.assumed.append("A new node is a copy of one that it has." if sizes else unknown)
    if stated.labels or stated.taints:
        sources.read.append("Labels and taints of a new node, as stated.")
    return tuple(
        replace(size, labels=size.labels | stated.labels, taints=tuple(dict.fromkeys(size.taints + stated.taints)))
        for size in sizes
    )


def _has_group_per_zone(group: NodeGroup, stated: StatedPool, sources: Sources) -> bool:
    # Only a group of its own can give a zone a maximum of its own.
    said = True if stated.max_per_zone is not None else stated.per_zone
    per_zone = group.grouping.group_per_zone if said is None else said
    who = "The autoscaler" if per_zone else "The cloud, and not the autoscaler,"
    if said is None:
        sources.assumed.append(f"{who} picks a new node's zone.")
    else:
        sources.read.append(f"{who} picks a new node's zone, as stated.")
    return per_zone


def _with_limits(snapshot: "Snapshot", pool: Pool, stated: StatedPool, sources: Sources) -> Pool:
    if stated.max_nodes is None and stated.max_per_zone is None:
        return replace(pool, doubt="its maximum has not been stated")
    if stated.max_nodes is not None:
        sources.read.append(f"Its maximum of {wording.plural(stated.max_nodes, 'node')}, as stated.")
        pool = replace(pool, limits={NODES: stated.max_nodes})
    if stated.max_per_zone is not None:
        sources.read.append(f"Its maximum of {wording.plural(stated.max_per_zone, 'node')} in each zone, as stated.")
        return _limited_by_zone(snapshot, pool, stated.max_per_zone)
    if len(pool.zones) > 1:
        sources.assumed.append("No zone has a maximum of its own.")
    return pool


def _limited_by_zone(snapshot: "Snapshot", pool: Pool, most: int) -> Pool:
    """Counts the nodes of each zone as a resource of their own, to which a limit then applies like any other."""
    sizes = []
    for size in pool.sizes:
        for zone in size.zones or pool.zones:
            sizes.append(replace(size, zones=(zone,), counted=size.counted | {pools.nodes_in(zone): 1}))
    members = {name: counted | {pools.nodes_in(snapshot.zone_of[name]): 1} for name, counted in pool.members.items()}
    limits = pool.limits | {pools.nodes_in(zone): most for zone in pool.zones}
    return replace(pool, sizes=tuple(sizes), members=members, limits=limits, used=pools.total(members.values()))
