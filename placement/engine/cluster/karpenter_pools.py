"""Makes a pool of a Karpenter NodePool. Its instance types are not in the cluster, so present nodes stand for them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from placement.engine.cluster import group_pools, labels
from placement.engine.cluster.declared import StatedPool
from placement.engine.cluster.node_groups import KARPENTER, NodeGroup
from placement.engine.cluster.node_sizes import Samples
from placement.engine.cluster.objects import NodePool
from placement.engine.cluster.pool_sources import Sources
from placement.engine.cluster.pools import NODE_POOLS, NODES, Autoscaler, NodeSize, Pool
from placement.engine.cluster.selectors import Requirement, Selector, equal_to, matches

if TYPE_CHECKING:
    from placement.engine.cluster.snapshot import Snapshot

# Karpenter sets labels that begin like this from the instance type that it picks.
_OF_INSTANCE_TYPE = ("karpenter.k8s.aws/instance-", "karpenter.azure.com/sku-", "node.kubernetes.io/instance-type")
_OF_MACHINE = (*_OF_INSTANCE_TYPE, labels.ARCH)


def of(snapshot: "Snapshot", samples: Samples, group: NodeGroup, stated: StatedPool | None) -> Pool:
    standing = group_pools.as_it_stands(samples, group)
    node_pool: NodePool | None = snapshot.objects(NODE_POOLS).get(("", group.name))
    if node_pool is None:
        return _without_its_node_pool(snapshot, samples, group, standing, stated)
    stated = stated or StatedPool(group.name)
    sources = Sources.of(group)
    sources.read.append("Its requirements, labels, taints, limits and weight, from the NodePool.")
    sources.assumed.append("Karpenter runs, and the cloud has machines to give.")
    requirements = (*node_pool.requirements, *equal_to(node_pool.labels | {KARPENTER.label: group.name}))
    zone_labels = samples.zone_labels(_candidate_zones(snapshot, requirements, stated, sources))
    zone_keys = set(labels.ZONE_KEYS).union(*zone_labels.values())
    on_nodes = [required for required in requirements if required.key not in zone_keys]
    sizes = []
    for machine in _machines(samples, group, on_nodes, stated, sources):
        sizes += [replace(variant, taints=node_pool.taints) for variant in _variants(machine, on_nodes)]
    arrival_seconds = sources.arrival_seconds(stated)
    return replace(
        standing,
        autoscaler=Autoscaler.KARPENTER,
        zones=tuple(zone for zone, naming in zone_labels.items() if _zone_meets(zone, naming, requirements)),
        sizes=tuple(sizes),
        limits=node_pool.limits,
        used=_used(standing, node_pool),
        arrival_seconds=arrival_seconds,
        zone_labels=zone_labels,
        requirements=requirements,
        weight=node_pool.weight,
        stopped=node_pool.stopped,
        read=tuple(sources.read),
        assumed=tuple(sources.assumed),
    )


def _without_its_node_pool(
    snapshot: "Snapshot", samples: Samples, group: NodeGroup, standing: Pool, stated: StatedPool | None
) -> Pool:
    """A NodePool that is gone adds no node. One that was not read may add any, or none."""
    unreadable = snapshot.unreadable_of(NODE_POOLS).get(("", group.name))
    if unreadable is None and NODE_POOLS not in snapshot.missing:
        return replace(standing, read=(*standing.read, "Its NodePool is gone, so Karpenter adds no node to it."))
    doubt = f"its NodePool cannot be read ({unreadable.cause})" if unreadable else "its NodePool was not read"
    sources = Sources.of(group)
    sources.assumed.append("Karpenter runs, and may add nodes in any of the cluster's zones.")
    zones = (stated and stated.zones) or snapshot.zones
    arrival_seconds = sources.arrival_seconds(stated)
    return replace(
        standing,
        autoscaler=Autoscaler.KARPENTER,
        zones=zones,
        # Unless somebody has said that it grows, no pod is placed on the hope that it does.
        sizes=standing.sizes if stated or snapshot.can_grow else (),
        arrival_seconds=arrival_seconds,
        zone_labels=samples.zone_labels(zones),
        doubt=doubt,
        read=tuple(sources.read),
        assumed=tuple(sources.assumed),
    )


def _candidate_zones(snapshot: "Snapshot", requirements: Selector, stated: StatedPool, sources: Sources) -> list[str]:
    """Returns the zones in which it may have a subnet. Its requirements may still rule some out."""
    if stated.zones:
        sources.read.append("Its zones, as stated.")
        return sorted(stated.zones)
    if named := named_zones(requirements):
        return sorted(named)
    sources.assumed.append("It has a subnet in every zone of the cluster that its requirements allow.")
    return list(snapshot.zones)


def named_zones(requirements: Selector) -> set[str]:
    """Returns the zones that the requirements list and do not rule out again."""
    on_zones = tuple(required for required in requirements if required.key in labels.ZONE_KEYS)
    listed = {zone for required in on_zones if required.operator == "In" for zone in required.values}
    return {zone for zone in listed if zone and _zone_meets(zone, {}, on_zones)}


def _zone_meets(zone: str, naming: dict[str, str], requirements: Selector) -> bool:
    naming = naming | dict.fromkeys(labels.ZONE_KEYS, zone)
    return matches(tuple(required for required in requirements if required.key in naming), naming)


def _used(standing: Pool, node_pool: NodePool) -> dict[str, int]:
    """The status knows each node's true capacity, but may lag behind the nodes."""
    used = standing.used | node_pool.used
    for resource in (NODES, "cpu"):
        used[resource] = max(standing.used.get(resource, 0), used.get(resource, 0))
    return used


def _machines(
    samples: Samples, group: NodeGroup, requirements: Sequence[Requirement], stated: StatedPool, sources: Sources
) -> list[NodeSize]:
    """Returns the sorts of machine that the pool is taken to have on offer."""
    if size := samples.stated_size(stated, group, sources):
        is_own = any(node.name == size.like for node in group.nodes)
        return [size if is_own else _bare(size)]
    if own := [size for size in samples.sizes(group.nodes) if _may_meet(size, requirements)]:
        sources.assumed.append("New nodes are of the sizes that it has now. Other instance types are not known.")
        return own
    others = [_bare(size) for size in samples.sizes(samples.nodes) if _may_meet(size, requirements)]
    if others:
        sources.assumed.append("It has no node to copy, so new ones are like those of the cluster that it allows.")
    else:
        sources.assumed.append("It allows no sort of node that the cluster has, so no pod is placed on it.")
    return others


def _may_meet(size: NodeSize, requirements: Sequence[Requirement]) -> bool:
    """Whether the machine could be the pool's. Labels that do not follow from the machine are Karpenter's to set."""
    of_machine = [required for required in requirements if required.key.startswith(_OF_MACHINE)]
    return all(required.accepts(size.labels[required.key]) for required in of_machine if required.key in size.labels)


def _bare(size: NodeSize) -> NodeSize:
    """Keeps the labels that come with the machine, and not those that another pool gave it."""
    kept = (*_OF_MACHINE, labels.OS, *labels.REGION_KEYS)
    return replace(size, labels={key: value for key, value in size.labels.items() if key.startswith(kept)})


def _variants(size: NodeSize, requirements: Sequence[Requirement]) -> list[NodeSize]:
    """Gives the size the labels that the pool requires, and adds one copy for each other value that it allows."""
    choices: dict[str, list[str]] = {}
    for required in requirements:
        if required.operator == "In" and not required.key.startswith(_OF_INSTANCE_TYPE):
            on_key = tuple(other for other in requirements if other.key == required.key)
            choices[required.key] = [value for value in required.values if matches(on_key, {required.key: value})]
    if not all(choices.values()):
        return []
    usual = dict(size.labels)
    for key, values in choices.items():
        if usual.get(key) not in values:
            usual[key] = values[0]
    variants = [usual]
    for key, values in choices.items():
        variants += [usual | {key: value} for value in values if value != usual[key] and key != labels.ARCH]
    return [replace(size, labels=variant) for variant in variants]
