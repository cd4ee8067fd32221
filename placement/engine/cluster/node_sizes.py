"""Works out, from the nodes that a cluster has, what new ones would look like."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property

from msgspec.structs import replace

from placement.engine.cluster import kinds, labels
from placement.engine.cluster.declared import StatedPool
from placement.engine.cluster.node_groups import GROUPINGS, KARPENTER, NodeGroup
from placement.engine.cluster.objects import Node, Pod, Taint
from placement.engine.cluster.pool_sources import Sources
from placement.engine.cluster.pools import NODES, NodeSize

_MOST_SIZES = 24
# The kubelet's default.
_USUAL_PODS = 110
# A limit counts a node's capacity, of which only the allocatable part is mirrored. The kubelet keeps up to a quarter.
_MEMORY_CAPACITY_OVER_ALLOCATABLE = 4 / 3
_PASSING_TAINTS = ("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/", "karpenter.sh/", "DeletionCandidateOf")


def _names_zone(node: Node, key: str) -> bool:
    return key in labels.ZONE_KEYS or ("zone" in key and (node.labels[key] == node.zone or key.startswith("topology.")))


def _lasting_labels(node: Node) -> dict[str, str]:
    """Returns the labels that a copy of the node would have too, in whichever zone."""
    own_names = (node.name, node.labels.get(labels.HOSTNAME))
    lasting = {
        key: value for key, value in node.labels.items() if value not in own_names and not _names_zone(node, key)
    }
    lasting.pop(labels.CLUSTER_API_GROUP, None)
    return lasting


def _relabelled(size: NodeSize, group: NodeGroup) -> NodeSize:
    """Makes a copy of another group's node this group's, so that no pod which selects the other counts on it."""
    marks = {grouping.label for grouping in GROUPINGS}
    if group.nodes:
        own = _lasting_labels(group.nodes[0])
    else:
        own = {key: group.name for key in size.labels if key != KARPENTER.label}
    kept = {key: value for key, value in size.labels.items() if key not in marks}
    return replace(size, labels=kept | {key: value for key, value in own.items() if key in marks})


def _lasting_taints(node: Node) -> tuple[Taint, ...]:
    return tuple(taint for taint in node.taints if not taint.key.startswith(_PASSING_TAINTS + labels.REMOVAL_TAINTS))


def counted(allocatable: Mapping[str, int]) -> dict[str, int]:
    """Returns what a node takes of its pool's limits, erring on the high side."""
    return {
        **allocatable,
        NODES: 1,
        "cpu": math.ceil(allocatable.get("cpu", 0) / 1000) * 1000,
        "memory": math.ceil(allocatable.get("memory", 0) * _MEMORY_CAPACITY_OVER_ALLOCATABLE),
    }


def _less(allocatable: Mapping[str, int], overhead: Mapping[str, int]) -> dict[str, int]:
    return {resource: max(amount - overhead.get(resource, 0), 0) for resource, amount in allocatable.items()}


class Samples:
    """The cluster's nodes and their DaemonSets, as samples of new ones."""

    def __init__(self, nodes: Iterable[Node], pods: Iterable[Pod]) -> None:
        self.nodes = list(nodes)
        self._pods = pods

    @cached_property
    def daemons(self) -> dict[str, list[Pod]]:
        """By node, the pods that come with it."""
        found: dict[str, list[Pod]] = defaultdict(list)
        for pod in self._pods:
            owner = pod.controller
            is_daemon = owner is not None and kinds.of(owner.kind).runs_on_every_node
            if (is_daemon or labels.MIRROR_POD in pod.annotations) and pod.active:
                found[pod.node].append(pod)
        return dict(found)

    @cached_property
    def _overheads(self) -> dict[str, Counter[str]]:
        found: dict[str, Counter[str]] = defaultdict(Counter)
        for node, pods in self.daemons.items():
            for pod in pods:
                found[node].update(dict(pod.spec.requests, pods=1))
        return found

    def overhead(self, nodes: Iterable[Node]) -> dict[str, int]:
        """Returns the most of each resource that the DaemonSets take on any of the nodes."""
        most: Counter[str] = Counter()
        for node in nodes:
            most |= self._overheads.get(node.name, Counter())
        return dict(most)

    def sizes(self, nodes: Iterable[Node], *, in_own_zones: bool = False) -> list[NodeSize]:
        return [self._size(alike, in_own_zones) for alike in self.by_sort(nodes)]

    def by_sort(self, nodes: Iterable[Node]) -> list[list[Node]]:
        """Returns the nodes of each sort among these, the commonest first, and of equally common ones the largest."""
        by_sort: dict[object, list[Node]] = defaultdict(list)
        for node in sorted(nodes, key=lambda node: (not node.ready, node.name)):
            # A node that is still booting has not said what it has.
            if node.allocatable:
                sort = frozenset(_lasting_labels(node).items()), _lasting_taints(node), node.allocatable.get("cpu")
                by_sort[*sort, frozenset(node.allocatable)].append(node)
        ranked = sorted(by_sort.values(), key=lambda alike: (-len(alike), -alike[0].allocatable.get("cpu", 0)))
        return ranked[:_MOST_SIZES]

    def _size(self, alike: list[Node], in_own_zones: bool) -> NodeSize:
        example, overhead = alike[0], self.overhead(alike)
        least = {resource: min(node.allocatable[resource] for node in alike) for resource in example.allocatable}
        return NodeSize(
            like=example.name,
            labels=_lasting_labels(example),
            taints=_lasting_taints(example),
            room=_less(least, overhead),
            daemon_overhead=overhead,
            counted=counted(least),
            zones=tuple(sorted({node.zone for node in alike})) if in_own_zones else (),
        )

    def stated_size(self, stated: StatedPool, group: NodeGroup, sources: Sources) -> NodeSize | None:
        """Returns the size that an admin has given, as a node to copy or as amounts, and notes that."""
        if stated.like:
            size = next(iter(self.sizes(node for node in self.nodes if node.name == stated.like)), None)
            if size is None:
                sources.read.append(f"The stated node to copy, {stated.like}, is gone.")
                return None
            sources.read.append(f"A new node is a copy of {stated.like}, as stated.")
            return size if any(node.name == size.like for node in group.nodes) else _relabelled(size, group)
        if not stated.allocatable:
            return None
        sources.read.append("The size of a new node, as stated.")
        if not group.nodes:
            sources.assumed.append("Its DaemonSets take as much as on the node where they take most.")
        allocatable = {"pods": _USUAL_PODS} | stated.allocatable
        overhead = self.overhead(group.nodes or self.nodes)
        example = next(iter(self.sizes(group.nodes)), None)
        return NodeSize(
            like=example.like if example else "",
            labels=example.labels if example else {labels.OS: "linux"},
            taints=example.taints if example else (),
            room=_less(allocatable, overhead),
            daemon_overhead=overhead,
            counted=counted(allocatable),
        )

    def zone_labels(self, zones: Iterable[str]) -> dict[str, dict[str, str]]:
        """Returns the labels that name each zone. Those of a zone with no node follow another zone's."""
        return {
            zone: self._labels_by_zone[zone] if zone in self._labels_by_zone else dict.fromkeys(self._zone_keys, zone)
            for zone in zones
        }

    @cached_property
    def _labels_by_zone(self) -> dict[str, dict[str, str]]:
        found = {}
        for node in self.nodes:
            if node.zone not in found:
                found[node.zone] = {key: value for key, value in node.labels.items() if _names_zone(node, key)}
        return found

    @cached_property
    def _zone_keys(self) -> list[str]:
        """The labels whose value is the zone's name. Others, such as AWS's zone ID, cannot be guessed."""
        for zone, naming in self._labels_by_zone.items():
            if zone:
                return [key for key, value in naming.items() if value == zone]
        return [labels.ZONE]
