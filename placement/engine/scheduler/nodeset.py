"""Sets of nodes as the bits of an integer, so that a filter costs a few ANDs whatever the cluster's size."""

import copy
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from placement.engine.cluster import labels, pools
from placement.engine.cluster.objects import Node, PodSpec, Taint, Toleration
from placement.engine.cluster.selectors import Requirement, Selector

NodeSet = int
Numbers = NDArray[np.int64]
SmallNumbers = NDArray[np.uint8]

CORDON = Taint(labels.UNSCHEDULABLE_TAINT, "NoSchedule")


def members(nodes: NodeSet) -> Iterator[int]:
    """Yields the position of each node in the set, lowest first."""
    while nodes:
        lowest = nodes & -nodes
        yield lowest.bit_length() - 1
        nodes ^= lowest


def from_flags(flags: NDArray[np.bool_]) -> NodeSet:
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")


def union(sets: Iterable[NodeSet]) -> NodeSet:
    total = 0
    for nodes in sets:
        total |= nodes
    return total


class _Admission(NamedTuple):
    allowed: NodeSet
    untolerated: dict[Taint, NodeSet]
    barred_by_taints: NodeSet
    barred_by_cordon: NodeSet
    # One set for each PreferNoSchedule taint that is not tolerated.
    discouraged: list[NodeSet]


class NodeIndex:
    """Everything about the nodes that placing a pod does not change."""

    def __init__(self, nodes: Iterable[Node]) -> None:
        self.nodes = sorted(nodes, key=lambda node: node.name)
        self.position = {node.name: position for position, node in enumerate(self.nodes)}
        self.all: NodeSet = 0
        self.cordoned: NodeSet = 0
        self.unready: NodeSet = 0
        # The nodes that an autoscaler has yet to add, and the same by their sort.
        self.new: NodeSet = 0
        self.new_of: dict[pools.Offer, NodeSet] = {}
        self.tainted: dict[Taint, NodeSet] = defaultdict(int)
        self.zones: dict[str, NodeSet] = defaultdict(int)
        self._labelled: dict[str, dict[str, NodeSet]] = defaultdict(lambda: defaultdict(int))
        for position, node in enumerate(self.nodes):
            self._enter(node, 1 << position)
        self.zones = dict(sorted(self.zones.items()))
        self._carrying = {key: union(values.values()) for key, values in self._labelled.items()}
        self._forget_answers()

    def _enter(self, node: Node, bit: NodeSet) -> None:
        self.all |= bit
        for key, value in (*node.labels.items(), (labels.NODE_NAME, node.name)):
            self._labelled[key][value] |= bit
        for taint in node.taints:
            self.tainted[taint] |= bit
        self.zones[node.zone] = self.zones.get(node.zone, 0) | bit
        if node.cordoned:
            self.cordoned |= bit
        if not node.ready:
            self.unready |= bit
        if pools.is_new(node.name):
            offer = pools.offer_of(node.name)
            self.new |= bit
            self.new_of[offer] = self.new_of.get(offer, 0) | bit

    def extended(self, node: Node) -> "NodeIndex":
        """Returns an index with one more node, at the last position. Sets of this index mean the same in it."""
        bit, keys = 1 << len(self.nodes), (*node.labels, labels.NODE_NAME)
        index = copy.copy(self)
        index.nodes = [*self.nodes, node]
        index.position = self.position | {node.name: len(self.nodes)}
        index.new_of = dict(self.new_of)
        index.tainted = copy.copy(self.tainted)
        index.zones = dict(self.zones)
        index._labelled = copy.copy(self._labelled)
        index._labelled.update({key: copy.copy(self._labelled[key]) for key in keys if key in self._labelled})
        index._enter(node, bit)
        index.zones = dict(sorted(index.zones.items()))
        index._carrying = self._carrying | {key: self.carrying(key) | bit for key in keys}
        index._forget_answers()
        return index

    def _forget_answers(self) -> None:
        self._meeting: dict[Requirement, NodeSet] = {}
        self._untolerated: dict[tuple[Toleration, ...], dict[Taint, NodeSet]] = {}
        self._admission: dict[PodSpec, _Admission] = {}
        self._domain_names: dict[tuple[str, NodeSet], list[str | None]] = {}
        self._domains_within: dict[tuple[str, NodeSet], tuple[str, ...]] = {}

    @property
    def label_keys(self) -> list[str]:
        return sorted(self._carrying.keys() - {labels.NODE_NAME, labels.CLUSTER_API_GROUP})

    def carrying(self, key: str) -> NodeSet:
        """Returns the nodes that have this label, whatever its value."""
        return self._carrying.get(key, 0)

    def domains(self, key: str) -> dict[str, NodeSet]:
        """Returns the nodes that have this label, grouped by its value."""
        return self._labelled.get(key, {})

    def domains_within(self, key: str, nodes: NodeSet) -> tuple[str, ...]:
        if (found := self._domains_within.get((key, nodes))) is None:
            within = (value for value, domain in self.domains(key).items() if domain & nodes)
            found = self._domains_within[key, nodes] = tuple(sorted(within))
        return found

    def domain_names(self, key: str, among: NodeSet) -> list[str | None]:
        """Returns each node's value for the key, or None if it has no such label or is not in `among`."""
        if (found := self._domain_names.get((key, among))) is None:
            inside = zip(self.nodes, self.flags(among).tolist(), strict=True)
            found = self._domain_names[key, among] = [node.labels.get(key) if flag else None for node, flag in inside]
        return found

    def domain_numbers(self, key: str, among: NodeSet) -> Numbers:
        """Returns `domain_names` with the domains numbered from 1, and 0 in the place of None."""
        numbers = {None: 0} | {value: number for number, value in enumerate(self.domains(key), start=1)}
        return np.array([numbers[value] for value in self.domain_names(key, among)], dtype=np.int64)

    def sharing_domain(self, key: str, positions: Iterable[int]) -> NodeSet:
        """Returns the nodes that share a domain with a node at any of these positions."""
        values = {self.nodes[position].labels.get(key) for position in positions}
        return union(self._labelled[key][value] for value in values if value is not None)

    def meeting(self, requirement: Requirement) -> NodeSet:
        """Returns the nodes whose labels meet the requirement."""
        if requirement not in self._meeting:
            domains = self.domains(requirement.key)
            if requirement.operator == "In":
                found = union(domains.get(value, 0) for value in requirement.values)
            else:
                found = union(nodes for value, nodes in domains.items() if requirement.accepts(value))
            if requirement.accepts(None):
                found |= self.all & ~self.carrying(requirement.key)
            self._meeting[requirement] = found
        return self._meeting[requirement]

    def selected(self, selector: Selector) -> NodeSet:
        nodes = self.all
        for requirement in selector:
            nodes &= self.meeting(requirement)
        return nodes

    def matching_terms(self, terms: Iterable[Selector] | None) -> NodeSet:
        """Returns the nodes that match any term. None admits every node, and an empty term matches none."""
        return self.all if terms is None else union(self.selected(term) for term in terms if term)

    def _admission_of(self, spec: PodSpec) -> _Admission:
        """Returns which nodes admit the spec. The answer is kept, since every placement asks several times."""
        if known := self._admission.get(spec):
            return known
        if spec.tolerations not in self._untolerated:
            self._untolerated[spec.tolerations] = {
                taint: nodes for taint, nodes in self.tainted.items() if not _tolerates(spec, taint)
            }
        untolerated = self._untolerated[spec.tolerations]
        known = self._admission[spec] = _Admission(
            allowed=self.selected(spec.rules.node_selector) & self.matching_terms(spec.rules.node_terms),
            untolerated=untolerated,
            barred_by_taints=union(nodes for taint, nodes in untolerated.items() if taint.effect != "PreferNoSchedule"),
            barred_by_cordon=0 if not self.cordoned or _tolerates(spec, CORDON) else self.cordoned,
            discouraged=[nodes for taint, nodes in untolerated.items() if taint.effect == "PreferNoSchedule"],
        )
        return known

    def allowed(self, spec: PodSpec) -> NodeSet:
        """Returns the nodes that pass the pod's node selector and required node affinity."""
        return self._admission_of(spec).allowed

    def untolerated(self, spec: PodSpec) -> dict[Taint, NodeSet]:
        return self._admission_of(spec).untolerated

    def barred_by_taints(self, spec: PodSpec) -> NodeSet:
        return self._admission_of(spec).barred_by_taints

    def barred_by_cordon(self, spec: PodSpec) -> NodeSet:
        return self._admission_of(spec).barred_by_cordon

    def discouraged(self, spec: PodSpec) -> list[NodeSet]:
        """Returns the nodes of each PreferNoSchedule taint that the pod does not tolerate."""
        return self._admission_of(spec).discouraged

    def open_to(self, spec: PodSpec) -> NodeSet:
        """Returns the nodes that would take the pod if they were empty."""
        admission = self._admission_of(spec)
        return admission.allowed & ~(admission.barred_by_taints | admission.barred_by_cordon)

    def highest(self, numbers: SmallNumbers, nodes: NodeSet) -> tuple[int, int]:
        """Returns the highest of the nodes' numbers, which must be positive, and the first position that has it."""
        among = numbers * self._bits(nodes)
        position = int(among.argmax())
        return among.item(position), position

    def flags(self, nodes: NodeSet) -> NDArray[np.bool_]:
        """Returns the set as an array with one boolean for each node."""
        return self._bits(nodes).view(np.bool_)

    def _bits(self, nodes: NodeSet) -> SmallNumbers:
        packed = np.frombuffer(nodes.to_bytes((len(self.nodes) + 7) // 8, "little"), np.uint8)
        return np.unpackbits(packed, None, len(self.nodes), "little")

    def names(self, nodes: NodeSet) -> list[str]:
        return [self.nodes[position].name for position in members(nodes)]

    def named(self, names: Iterable[str]) -> NodeSet:
        return union(1 << self.position[name] for name in names if name in self.position)

    def zones_within(self, nodes: NodeSet) -> list[str]:
        return [zone for zone, zone_nodes in self.zones.items() if zone_nodes & nodes]


def _tolerates(spec: PodSpec, taint: Taint) -> bool:
    return any(toleration.tolerates(taint) for toleration in spec.tolerations)
