"""The sorts of node that could be added to a cluster, and the cluster with some of them added."""

import dataclasses
from collections import Counter
from collections.abc import Collection, Hashable, Iterator
from enum import IntEnum
from typing import NamedTuple

from msgspec.structs import replace

from placement.engine.cluster import labels, pool_finding
from placement.engine.cluster.node_sizes import Samples
from placement.engine.cluster.objects import Node, Pod
from placement.engine.cluster.pools import NodeSize, Pool
from placement.engine.cluster.snapshot import Snapshot, by_name
from placement.engine.scheduler.fit import Cause, fit
from placement.engine.scheduler.nodeset import members, union
from placement.engine.scheduler.state import ClusterState

# How many nodes to add of each sort, by the sort's position among `Sorts.all`.
Counts = Counter[int]


class Reach(IntEnum):
    """How far the cluster is from having such a node. A further one is proposed only where no nearer one will do."""

    PRESENT = 0
    # The pool covers the zone, and has no such node there now.
    OFFERED = 1
    OUTSIDE_ITS_ZONES = 2


class Sort(NamedTuple):
    pool: Pool
    zone: str
    size: NodeSize
    reach: Reach

    @property
    def devices(self) -> set[str]:
        """Its extended resources, such as GPUs."""
        return {name for name, amount in self.size.room.items() if "/" in name and amount}


class Sorts:
    def __init__(self, snapshot: Snapshot, further_zones: Collection[str] = ()) -> None:
        """Any pool is welcome in the `further_zones`."""
        self.snapshot = snapshot
        self.pools = pool_finding.find(snapshot)
        self._samples = Samples(snapshot.nodes.values(), snapshot.pods.values())
        ready = {node.zone for node in snapshot.nodes.values() if node.ready}
        down = {node.zone for node in snapshot.nodes.values() if not node.looks_new} - ready
        zones = [zone for zone in sorted({*snapshot.zones, *further_zones} - down) if snapshot.is_real_zone(zone)]
        self._zone_labels = self._samples.zone_labels(zones)
        self.all = [sort for pool in self.pools for sort in self._of_pool(pool, zones, further_zones)]
        one_of_each = self.added_to(dataclasses.replace(snapshot, nodes={}, pods={}), Counter(range(len(self.all))))
        # A cluster of one node of each sort, in their order, so that the scheduler's filters can be asked about them.
        self._showroom = ClusterState(one_of_each)
        self._suiting: dict[Hashable, tuple[int, ...]] = {}

    def _of_pool(self, pool: Pool, zones: list[str], further_zones: Collection[str]) -> Iterator[Sort]:
        nodes = [self.snapshot.nodes["", name] for name in pool.members]
        elsewhere = self._sizes(nodes) or pool.sizes
        for zone in zones:
            present = self._sizes([node for node in nodes if node.zone == zone])
            yield from (Sort(pool, zone, size, Reach.PRESENT) for size in present)
            reach = Reach.OFFERED if zone in pool.zones else Reach.OUTSIDE_ITS_ZONES
            for size in elsewhere:
                if not any(_stands_for(own, size) for own in present):
                    yield Sort(pool, zone, size, Reach.PRESENT if zone in further_zones else reach)

    def _sizes(self, nodes: list[Node]) -> list[NodeSize]:
        """Each size is that of one node, so that a true copy of that node is what the drills have."""

        def fitness(node: Node) -> tuple[bool, int, int]:
            return node.ready, len(self._samples.daemons.get(node.name, ())), -node.allocatable.get("memory", 0)

        return [self._samples.sizes([max(alike, key=fitness)])[0] for alike in self._samples.by_sort(nodes)]

    def copy(self, position: int, number: int, prefix: str = "added") -> tuple[Node, list[Pod]]:
        """Returns a node of the sort at this position, and its DaemonSets' pods."""
        _, zone, size, _ = self.all[position]
        # No real node's name has a colon.
        name = f"{prefix}:{number:05}:{position:05}"
        daemons = [
            replace(pod, name=f"{pod.name}:{name}", uid="", node=name)
            for pod in self._samples.daemons.get(size.like, ())
        ]
        allocatable = Counter(size.room)
        for pod in daemons:
            allocatable.update(dict(pod.spec.requests, pods=1))
        node_labels = size.labels | self._zone_labels[zone] | {labels.HOSTNAME: name}
        node = Node("", name, labels=node_labels, taints=size.taints, allocatable=dict(allocatable), like=size.like)
        return node, daemons

    def added_to(self, snapshot: Snapshot, counts: Counts, prefix: str = "added") -> Snapshot:
        copies = [self.copy(position, number, prefix) for position in counts for number in range(counts[position])]
        nodes = {**snapshot.nodes, **by_name(node for node, _ in copies)}
        pods = {**snapshot.pods, **by_name(pod for _, daemons in copies for pod in daemons)}
        return dataclasses.replace(snapshot, nodes=nodes, pods=pods)

    def standing(self, counts: Counts) -> Snapshot:
        """Returns the cluster with these nodes added, and with no autoscaler to add more."""
        return dataclasses.replace(self.added_to(self.snapshot, counts), found_pools=())

    def suiting(self, pod: Pod, lost_zone: str) -> list[int]:
        """Returns the sorts outside the zone that could hold the pod, leaving aside where other pods are."""
        question = pod.spec, pod.namespace, pod.claims, pod.new_claims
        if question not in self._suiting:
            rejections = fit(self._showroom, pod).rejections
            barred = union(rejection.nodes for rejection in rejections if rejection.cause is not Cause.POD_AFFINITY)
            self._suiting[question] = tuple(members(self._showroom.index.all & ~barred))
        return [position for position in self._suiting[question] if self.all[position].zone != lost_zone]


def _stands_for(size: NodeSize, other: NodeSize) -> bool:
    """Whether the size is like the other and about as large. Machines of one type differ by a little memory."""
    is_alike = (size.labels, size.taints) == (other.labels, other.taints)
    return is_alike and all(size.room.get(resource, 0) >= 0.95 * amount for resource, amount in other.room.items())
