"""Pools of nodes that an autoscaler can add to, and the names of the nodes that it has yet to add."""

from collections import Counter
from collections.abc import Collection, Iterable
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

from msgspec.structs import replace

from placement.engine.cluster import labels, wording
from placement.engine.cluster.objects import Node, Pod, Taint
from placement.engine.cluster.rules import Value
from placement.engine.cluster.selectors import Selector

# The mirrored kind that holds Karpenter's NodePools.
NODE_POOLS = "node_pools"
# Among a pool's limits, beside the resources.
NODES = "nodes"
# No real node's name has a colon.
_NEW = "new:"


class Autoscaler(StrEnum):
    KARPENTER = "karpenter"
    CLUSTER_AUTOSCALER = "cluster-autoscaler"
    # A group that was recognised, but that nobody has said can grow.
    NONE = "none"


class NodeSize(Value, frozen=True, omit_defaults=False):
    """One sort of node that a pool can add."""

    # A present node of this sort. Blank for a size that was stated.
    like: str
    # Without those that name the host or the zone.
    labels: dict[str, str]
    taints: tuple[Taint, ...]
    # What is left for other pods once the DaemonSets have theirs.
    room: dict[str, int]
    daemon_overhead: dict[str, int]
    # What one such node takes of the pool's limits.
    counted: dict[str, int]
    # The zones in which it is offered, if not in all of the pool's.
    zones: tuple[str, ...] = ()


class Pool(Value, frozen=True, omit_defaults=False):
    name: str
    autoscaler: Autoscaler
    # Such as "Karpenter NodePool" or "EKS node group".
    kind: str
    zones: tuple[str, ...]
    # The commonest first.
    sizes: tuple[NodeSize, ...]
    # What each present node takes of the limits, by its name.
    members: dict[str, dict[str, int]]
    limits: dict[str, int]
    used: dict[str, int]
    # From a pod turning Pending until a new node takes it.
    arrival_seconds: int
    # For each zone, the labels that name it.
    zone_labels: dict[str, dict[str, str]] = {}
    # What Karpenter's new nodes must meet, and the labels that it gives them.
    requirements: Selector = ()
    weight: int = 0
    # Whether it is one group for all its zones, so that the cloud and not the autoscaler picks a new node's zone.
    cloud_picks_zone: bool = False
    # Why it adds no node at all, if it does not.
    stopped: str = ""
    # Why its growth cannot be counted on, if it cannot.
    doubt: str = ""
    # In sentences, where each of the above comes from.
    read: tuple[str, ...] = ()
    assumed: tuple[str, ...] = ()

    @property
    def grows(self) -> bool:
        return self.autoscaler is not Autoscaler.NONE

    def without(self, deleted: Collection[str]) -> "Pool":
        """The pool once these nodes have been deleted, and no longer count toward its limits."""
        used = Counter(self.used)
        for name in self.members.keys() & deleted:
            used.subtract(self.members[name])
        members = {name: counted for name, counted in self.members.items() if name not in deleted}
        return replace(self, members=members, used=dict(used))


def nodes_in(zone: str) -> str:
    """The resource under which a pool with a maximum for each zone counts its nodes there."""
    return f"{NODES} in {wording.zone_name(zone)}"


def total(amounts: Iterable[dict[str, int]]) -> dict[str, int]:
    summed: Counter[str] = Counter()
    for amount in amounts:
        summed.update(amount)
    return dict(summed)


class Offer(NamedTuple):
    """A sort of node that a pool can add in one zone."""

    pool: str
    zone: str
    # Its position among the pool's sizes.
    size: int

    def node_name(self, number: int) -> str:
        """A what-if's pods outlive the state in which they were placed, so the name says all about the node."""
        return f"{_NEW}{_escaped(self.pool)}:{_escaped(self.zone)}:{self.size}:{number}"


def _escaped(name: str) -> str:
    """No API server takes a colon in a label, but an imported file can have one."""
    return name.replace("%", "%25").replace(":", "%3A")


def is_new(node_name: str) -> bool:
    """Whether the name is that of a node which an autoscaler has yet to add."""
    return node_name.startswith(_NEW)


@lru_cache(maxsize=4096)
def offer_of(node_name: str) -> Offer:
    _, pool, zone, size, _ = node_name.split(":")
    return Offer(unquote(pool), unquote(zone), int(size))


def new_node(pools: Iterable[Pool], name: str) -> Node:
    offer = offer_of(name)
    pool = next(pool for pool in pools if pool.name == offer.pool)
    size = pool.sizes[offer.size]
    node_labels = size.labels | pool.zone_labels[offer.zone] | {labels.HOSTNAME: name}
    return Node("", name, labels=node_labels, taints=size.taints, allocatable=size.room, like=size.like)


class NewNodes(Value, frozen=True, omit_defaults=False):
    """The nodes that some pods need from one pool in one zone."""

    pool: str
    zone: str
    nodes: int
    seconds: int


def needed_by(pools: Iterable[Pool], pods: Iterable[Pod]) -> tuple[NewNodes, ...]:
    """Counts the new nodes that these pods have been placed on."""
    offers = map(offer_of, {pod.node for pod in pods if is_new(pod.node)})
    counts = Counter((offer.zone, offer.pool) for offer in offers)
    if not counts:
        return ()
    seconds = {pool.name: pool.arrival_seconds for pool in pools}
    return tuple(NewNodes(pool, zone, nodes, seconds[pool]) for (zone, pool), nodes in sorted(counts.items()))


def describe(needed: Collection[NewNodes]) -> str:
    """As in "2 new nodes in a and 1 in b, in about 3 min"."""
    by_zone: Counter[str] = Counter()
    for new in needed:
        by_zone[wording.zone_name(new.zone)] += new.nodes
    (first_zone, first), *others = by_zone.items()
    parts = [f"{wording.plural(first, 'new node')} in {first_zone}", *(f"{n} in {zone}" for zone, n in others)]
    return f"{wording.listed(parts)}, in about {wording.duration(max(new.seconds for new in needed))}"
