"""Finds a cluster's pools: Karpenter's own, the groups that node labels show, and what an admin has stated of them."""

from collections import Counter, defaultdict
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from placement.engine.cluster import labels, node_sizes, pools, wording
from placement.engine.cluster.declared import StatedPool
from placement.engine.cluster.node_sizes import Samples
from placement.engine.cluster.objects import Node, NodePool
from placement.engine.cluster.pools import NODES, Autoscaler, NodeSize, Pool
from placement.engine.cluster.selectors import Requirement, equal_to, matches

if TYPE_CHECKING:
    from placement.engine.cluster.snapshot import Snapshot

NODE_POOLS = "node_pools"
KARPENTER_POOL = "karpenter.sh/nodepool"
# The pool of the nodes that no label puts in a group.
OTHER_NODES = "other-nodes"
ASSUMED_ARRIVAL_SECONDS = 180
_CONTROL_PLANE = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")
# Karpenter sets labels of these domains from the instance type that it picks.
_OF_INSTANCE_TYPE = ("karpenter.k8s.aws/instance-", "karpenter.azure.com/sku-", "node.kubernetes.io/instance-type")


class _Grouping(NamedTuple):
    label: str
    kind: str
    # Whether the cloud keeps a group of machines for each zone, which the autoscaler can then choose between.
    group_per_zone: bool = False


_GROUPINGS = (
    _Grouping(KARPENTER_POOL, "Karpenter NodePool", group_per_zone=True),
    _Grouping("eks.amazonaws.com/nodegroup", "EKS node group"),
    _Grouping("alpha.eksctl.io/nodegroup-name", "eksctl node group"),
    _Grouping("cloud.google.com/gke-nodepool", "GKE node pool", group_per_zone=True),
    _Grouping("kubernetes.azure.com/agentpool", "AKS node pool"),
    _Grouping("kops.k8s.io/instancegroup", "kOps instance group"),
    _Grouping(labels.CLUSTER_API_GROUP, "Cluster API machine group"),
)
_UNLABELLED = _Grouping("", "nodes in no group", group_per_zone=True)


def any_may_grow(snapshot: "Snapshot") -> bool:
    """A quick answer, which spares looking for the pools of most clusters."""
    if snapshot.can_grow or snapshot.stated_pools or snapshot.objects(NODE_POOLS):
        return True
    return _node_pools_unread(snapshot) and any(KARPENTER_POOL in node.labels for node in snapshot.nodes.values())


def _node_pools_unread(snapshot: "Snapshot") -> bool:
    return NODE_POOLS in snapshot.missing or NODE_POOLS in snapshot.unreadable


def find(snapshot: "Snapshot") -> tuple[Pool, ...]:
    """Returns every pool by name, also those that do not grow."""
    workers = []
    for _, node in sorted(snapshot.nodes.items()):
        if not pools.is_new(node.name) and node.labels.keys().isdisjoint(_CONTROL_PLANE):
            workers.append(node)
    samples = Samples(workers, snapshot.pods.values())
    groups = _groups(workers)
    stated = {pool.name: pool for pool in snapshot.stated_pools}
    found = {}
    for node_pool in snapshot.objects(NODE_POOLS).values():
        _, members = groups.pop(node_pool.name, (None, []))
        found[node_pool.name] = _of_karpenter(
            snapshot, samples, node_pool, members, workers, stated.get(node_pool.name)
        )
    for name in (groups.keys() | stated.keys()) - found.keys():
        grouping, members = groups.get(name, (_Grouping("", "stated pool"), []))
        found[name] = _of_group(snapshot, samples, name, grouping, members, stated.get(name))
    return tuple(_with_arrival(found[name], stated.get(name)) for name in sorted(found))


def _groups(workers: list[Node]) -> dict[str, tuple[_Grouping, list[Node]]]:
    members: dict[str, list[Node]] = defaultdict(list)
    groupings = {}
    for node in workers:
        grouping = next((grouping for grouping in _GROUPINGS if grouping.label in node.labels), _UNLABELLED)
        name = node.labels.get(grouping.label) or OTHER_NODES
        # Karpenter and a cloud may each have a pool of one name, such as "default".
        if groupings.setdefault(name, grouping) != grouping:
            if grouping.label == KARPENTER_POOL:
                renamed = f"{name}-group"
                groupings[renamed], members[renamed] = groupings[name], members.pop(name)
            else:
                name = f"{name}-group"
            groupings[name] = grouping
        members[name].append(node)
    return {name: (groupings[name], members[name]) for name in members}


def _with_arrival(pool: Pool, stated: StatedPool | None) -> Pool:
    if stated and stated.arrival_seconds is not None:
        said = f"A node arrives in {wording.duration(stated.arrival_seconds)}, as stated."
        return replace(pool, arrival_seconds=stated.arrival_seconds, read=(*pool.read, said))
    assumed = f"A node arrives in {wording.duration(pool.arrival_seconds)}."
    return replace(pool, assumed=(*pool.assumed, assumed)) if pool.grows else pool


def _total(members: dict[str, dict[str, int]]) -> dict[str, int]:
    total: Counter[str] = Counter()
    for counted in members.values():
        total.update(counted)
    return dict(total)


def _stated_size(samples: Samples, stated: StatedPool, members: list[Node], workers: list[Node]) -> NodeSize | None:
    """Returns the size that an admin has given, as amounts or as a node to copy."""
    if stated.like:
        return next(iter(samples.sizes(node for node in workers if node.name == stated.like)), None)
    if not stated.allocatable:
        return None
    allocatable = {"pods": 110} | stated.allocatable
    overhead = samples.overhead(members or workers)
    example = next(iter(samples.sizes(members)), None)
    return NodeSize(
        like=example.like if example else "",
        labels=example.labels if example else {"kubernetes.io/os": "linux"},
        taints=example.taints if example else (),
        room=node_sizes.less(allocatable, overhead),
        daemon_overhead=overhead,
        counted=node_sizes.counted(allocatable),
    )


def _of_group(
    snapshot: "Snapshot", samples: Samples, name: str, grouping: _Grouping, nodes: list[Node], stated: StatedPool | None
) -> Pool:
    read, assumed = [], []
    if nodes:
        label = f", by the label {grouping.label}" if grouping.label else ""
        read.append(f"Its {wording.plural(len(nodes), 'node')}{label}, with their labels, taints and DaemonSets.")
    is_karpenters = grouping.label == KARPENTER_POOL
    zones = tuple(sorted({node.zone for node in nodes}))
    empty_zones = tuple(zone for zone in snapshot.zones_declared if zone not in snapshot.zone_of.values())
    sizes = samples.sizes(nodes, in_own_zones=grouping is _UNLABELLED and not (stated and stated.zones))
    if stated and stated.zones:
        zones = stated.zones
        read.append("Its zones, as stated.")
    else:
        zones = (*zones, *empty_zones)
        sizes = [replace(size, zones=(*size.zones, *empty_zones)) if size.zones else size for size in sizes]
        assumed.append(
            "Its zones are those in which it has nodes" + (", and the declared ones." if empty_zones else ".")
        )
    if stated and (size := _stated_size(samples, stated, nodes, list(snapshot.nodes.values()))):
        sizes = [size]
        read.append("The size of a new node, as stated.")
    if stated:
        sizes = [
            replace(size, labels=size.labels | stated.labels, taints=stated.taints or size.taints) for size in sizes
        ]
    limits, doubt = {}, ""
    if stated and stated.max_nodes is not None:
        limits = {NODES: stated.max_nodes}
        read.append(f"Its maximum of {wording.plural(stated.max_nodes, 'node')}, as stated.")
    else:
        doubt = "its maximum has not been stated"
    if is_karpenters:
        doubt = "its NodePool was not read"
    autoscaler = Autoscaler.NONE
    if stated or snapshot.can_grow or (is_karpenters and _node_pools_unread(snapshot)):
        autoscaler = Autoscaler.KARPENTER if is_karpenters else Autoscaler.CLUSTER_AUTOSCALER
        assumed.append("Karpenter runs." if is_karpenters else "Cluster Autoscaler looks after it.")
    if is_karpenters and not stated and not snapshot.can_grow:
        # Nobody has said that it grows, so no pod is placed on the hope that it does.
        sizes = []
    group_per_zone = grouping.group_per_zone if stated is None or stated.per_zone is None else stated.per_zone
    members = {node.name: node_sizes.counted(node.allocatable) for node in nodes}
    return Pool(
        name=name,
        autoscaler=autoscaler,
        kind=grouping.kind,
        zones=zones,
        sizes=tuple(sizes),
        members=members,
        limits=limits,
        used=_total(members),
        arrival_seconds=ASSUMED_ARRIVAL_SECONDS,
        zone_labels=samples.zone_labels(zones),
        cloud_picks_zone=len(zones) > 1 and not group_per_zone,
        doubt=doubt if autoscaler is not Autoscaler.NONE else "",
        read=tuple(read),
        assumed=tuple(assumed) if autoscaler is not Autoscaler.NONE else (),
    )


def _of_karpenter(
    snapshot: "Snapshot",
    samples: Samples,
    node_pool: NodePool,
    nodes: list[Node],
    workers: list[Node],
    stated: StatedPool | None,
) -> Pool:
    read = ["Its requirements, labels, taints, limits and weight, from the NodePool."]
    assumed = ["Karpenter runs, and the cloud has machines to give."]
    requirements = (*node_pool.requirements, *equal_to(node_pool.labels | {KARPENTER_POOL: node_pool.name}))
    on_zones = tuple(required for required in requirements if required.key in labels.ZONE_KEYS)
    named = [zone for required in on_zones if required.operator == "In" for zone in required.values]
    if stated and stated.zones:
        read.append("Its zones, as stated.")
    elif not named:
        assumed.append("It has a subnet in every zone of the cluster that its requirements allow.")
    zone_labels = samples.zone_labels(sorted({*((stated and stated.zones) or named or snapshot.zones)}))
    zones = [zone for zone in zone_labels if _zone_meets(zone, zone_labels[zone], requirements)]
    on_nodes = [required for required in requirements if not any(required.key in keys for keys in zone_labels.values())]
    on_nodes = [required for required in on_nodes if required not in on_zones]

    sizes = samples.sizes(nodes)
    if stated and (size := _stated_size(samples, stated, nodes, workers)):
        sizes = [size]
        read.append("The size of a new node, as stated.")
    elif sizes := [size for size in sizes if _may_meet(size, on_nodes)]:
        assumed.append(
            "New nodes are of the sizes that it has now. The instance types on offer are not in the cluster."
        )
    else:
        sizes = [size for size in samples.sizes(workers) if _may_meet(size, on_nodes)]
        sizes = [replace(size, labels=_without_group_labels(size.labels)) for size in sizes]
        assumed.append("It has no node, so new ones are taken to be like the cluster's others.")
    variants = [replace(variant, taints=node_pool.taints) for size in sizes for variant in _variants(size, on_nodes)]
    members = {node.name: node_sizes.counted(node.allocatable) for node in nodes}
    # The status knows each node's true capacity, but may lag behind the nodes.
    counted = _total(members)
    used = (
        counted
        | node_pool.used
        | {name: max(counted.get(name, 0), node_pool.used.get(name, 0)) for name in (NODES, "cpu")}
    )
    return Pool(
        name=node_pool.name,
        autoscaler=Autoscaler.KARPENTER,
        kind="Karpenter NodePool",
        zones=tuple(zones),
        sizes=tuple(variants),
        members=members,
        limits=node_pool.limits,
        used=used,
        arrival_seconds=ASSUMED_ARRIVAL_SECONDS,
        zone_labels=zone_labels,
        requirements=requirements,
        weight=node_pool.weight,
        stopped=node_pool.stopped,
        read=tuple(read),
        assumed=tuple(assumed),
    )


def _zone_meets(zone: str, naming: dict[str, str], requirements: tuple[Requirement, ...]) -> bool:
    naming = naming | dict.fromkeys(labels.ZONE_KEYS, zone)
    return matches(tuple(required for required in requirements if required.key in naming), naming)


def _may_meet(size: NodeSize, requirements: list[Requirement]) -> bool:
    """Whether the machine could be the pool's. Labels that do not follow from the machine are Karpenter's to set."""
    of_machine = [required for required in requirements if required.key.startswith((*_OF_INSTANCE_TYPE, labels.ARCH))]
    return all(required.accepts(size.labels[required.key]) for required in of_machine if required.key in size.labels)


def _without_group_labels(node_labels: dict[str, str]) -> dict[str, str]:
    """Keeps the labels that come with the machine, and not those that its own pool gave it."""
    of_machine = (*_OF_INSTANCE_TYPE, labels.ARCH, "kubernetes.io/os", *labels.REGION_KEYS)
    return {key: value for key, value in node_labels.items() if key.startswith(of_machine)}


def _variants(size: NodeSize, requirements: list[Requirement]) -> list[NodeSize]:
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
