"""The scheduler's view of a snapshot, as a working copy on which pods can be placed and taken away."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

from numpy.typing import NDArray

from placement.engine.cluster import pools
from placement.engine.cluster.labels import NAMESPACE_NAME
from placement.engine.cluster.objects import Budget, HostPort, Key, Node, Pod, Service
from placement.engine.cluster.rules import PodTerm
from placement.engine.cluster.selecting import LabelledItems, SelectingItems
from placement.engine.cluster.selectors import Selector, matches
from placement.engine.cluster.snapshot import Snapshot
from placement.engine.scheduler.attachments import Attachments, Limits, limits_of
from placement.engine.scheduler.load import Load
from placement.engine.scheduler.nodeset import NodeIndex, NodeSet, Numbers, union
from placement.engine.scheduler.tenants import Tenants

# Pods by node position; a node with none has no entry.
PodsByNode = dict[int, int]

# This release's scheduler applies the terms of the pod that it is placing to every namespace, if their namespace
# selector would accept a namespace with no labels. The terms of running pods keep their meaning.
NEGATIVE_SELECTOR_COVERS_ALL_IN = 34

_ALIKE = attrgetter("namespace", "labels", "spec", "claims", "terminating", "ready")


@dataclass
class PodGroup:
    """Bound pods with the same namespace and labels, which no selector can tell apart."""

    example: Pod
    present: PodsByNode = field(default_factory=dict)
    # Spread skips terminating pods; affinity does not.
    counted: PodsByNode = field(default_factory=dict)
    # None of them is below this. It is not raised again when a pod goes.
    lowest_priority: int = 0
    # Those of the counted pods that are not ready.
    unready: PodsByNode = field(default_factory=dict)


@dataclass
class TermHolders:
    """Bound pods that carry the same affinity term, and so attract or repel others."""

    term: PodTerm
    namespace: str
    present: PodsByNode = field(default_factory=dict)
    lowest_priority: int = 0


class UncountedPod(NamedTuple):
    """A bound pod that the state leaves out, because it or its node is unreadable. None is a part that is unknown."""

    description: str
    namespace: str
    labels: dict[str, str] | None
    terms: tuple[PodTerm, ...] | None
    node_known: bool = True


class _BeforeNewNode(NamedTuple):
    """What a state goes back to when a new node is taken back."""

    nodes: NodeIndex
    spread_answers: dict[Hashable, Any]


def _adjust(pods_by_node: PodsByNode, positions: list[int], change: int) -> None:
    for position in positions:
        if count := pods_by_node.get(position, 0) + change:
            pods_by_node[position] = count
        else:
            del pods_by_node[position]


class ClusterState:
    """The bound pods of a snapshot, indexed for the questions that the filters and scores ask."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.index = NodeIndex(snapshot.nodes.values())
        self.claim_users: Counter[tuple[str, str]] = Counter()
        self._groups: dict[tuple[str, frozenset[tuple[str, str]]], PodGroup] = {}
        self._groups_in: dict[str, LabelledItems[PodGroup]] = defaultdict(LabelledItems)
        self._holders: dict[tuple[str, PodTerm], TermHolders] = {}
        # By the namespace that a term looks at; None for terms that pick namespaces by label.
        self._holders_for: dict[str | None, SelectingItems[TermHolders]] = defaultdict(SelectingItems)
        self._ports: dict[tuple[int, str], dict[str, PodsByNode]] = defaultdict(dict)
        # By a pod's namespace and labels, the holders whose terms apply to it. Emptied when a new term turns up.
        self._holders_by_labels: dict[Hashable, list[TermHolders]] = {}
        self._journal: list[tuple[Pod | _BeforeNewNode, int]] = []
        self._standing_room_only = False
        # Kept for the module `offers`.
        self.catalogue: Any = None
        # Answers of `spread` and `traffic.routing`, which hold for as long as the snapshot and the nodes do.
        self.spread_answers: dict[Hashable, Any] = {}
        position = self.index.position
        self._loaded = [pod for pod in snapshot.pods_by_name if pod.node in position and not pod.finished]
        # Most states are never asked for these, so each is built when it first is.
        self._tenants: Tenants | None = None
        self._attachments: Attachments | None = None
        bound = []
        # A workload's pods are listed together, and share everything that has to be looked up.
        for _, run in groupby(self._loaded, _ALIKE):
            alike = list(run)
            positions = [position[pod.node] for pod in alike]
            self._register(alike[0], positions, 1)
            bound.append((alike[0].spec, positions))
        self.load = Load(self.index.nodes, bound)
        # No bound pod is below this. It is not raised again when a pod goes.
        self.lowest_priority = min((spec.priority for spec, _ in bound), default=0)

    @property
    def grows(self) -> bool:
        """Whether a pod that fits nowhere may get a new node."""
        return not self._standing_room_only and bool(self.snapshot.growing_pools)

    @contextmanager
    def standing_room_only(self) -> Iterator[None]:
        """Inside, no autoscaler adds a node."""
        before, self._standing_room_only = self._standing_room_only, True
        try:
            yield
        finally:
            self._standing_room_only = before

    def add_node(self, name: str) -> None:
        """Adds the empty node that an offer has given this name. The state's snapshot does not get it."""
        self.extend(pools.new_node(self.snapshot.growing_pools, name))

    def extend(self, node: Node) -> None:
        """Adds any empty node. The state's snapshot does not get it."""
        self._journal.append((_BeforeNewNode(self.index, self.spread_answers), 1))
        self._use_nodes(self.index.extended(node), {})

    def _use_nodes(self, index: NodeIndex, spread_answers: dict[Hashable, Any]) -> None:
        self.index = index
        self.spread_answers = spread_answers
        self.load = self.load.resized(index.nodes)
        if self._tenants:
            self._tenants.resize(len(index.nodes))
        vars(self).pop("migrated_nodes", None)
        vars(self).pop("attach_limits", None)

    def add(self, pod: Pod) -> None:
        if pod.node not in self.index.position and pools.is_new(pod.node):
            self.add_node(pod.node)
        self._change(pod, 1)
        self._journal.append((pod, 1))
        if pod.spec.priority < self.lowest_priority:
            self.lowest_priority = pod.spec.priority

    def remove(self, pod: Pod) -> None:
        self._change(pod, -1)
        self._journal.append((pod, -1))

    @contextmanager
    def trial(self) -> Iterator[None]:
        """Takes back, on exit, everything added or removed inside."""
        mark = self.mark()
        try:
            yield
        finally:
            self.take_back(mark)

    def mark(self) -> int:
        return len(self._journal)

    def take_back(self, mark: int) -> None:
        """Takes back everything that was added or removed since the mark."""
        while len(self._journal) > mark:
            entry, change = self._journal.pop()
            if isinstance(entry, Pod):
                self._change(entry, -change)
            else:
                self._use_nodes(*entry)

    def _change(self, pod: Pod, change: int) -> None:
        position = self.index.position.get(pod.node)
        if position is not None:
            self._register(pod, [position], change)
            self.load.change(pod.spec, position, change)
            if self._tenants:
                self._tenants.change(pod, position, change)
            if self._attachments and (pod.claims or pod.new_claims):
                self._attachments.change(pod, position, change)

    def _changes_so_far(self) -> Iterator[tuple[Pod, int, int]]:
        """Yields each pod that was added or removed since the state was built, with its position and the change."""
        for pod, change in self._journal:
            if isinstance(pod, Pod) and pod.node in self.index.position:
                yield pod, self.index.position[pod.node], change

    @property
    def tenants(self) -> Tenants:
        if self._tenants is None:
            position = self.index.position
            self._tenants = Tenants(len(position), ((pod, position[pod.node]) for pod in self._loaded))
            for change in self._changes_so_far():
                self._tenants.change(*change)
        return self._tenants

    @property
    def attachments(self) -> Attachments:
        if self._attachments is None:
            self._attachments = Attachments(self.snapshot)
            for pod in self._loaded:
                if pod.claims or pod.new_claims:
                    self._attachments.change(pod, self.index.position[pod.node], 1)
            self._attachments.note_what_nodes_hold()
            for change in self._changes_so_far():
                self._attachments.change(*change)
        return self._attachments

    def _register(self, pod: Pod, positions: list[int], change: int) -> None:
        """Counts one pod like this at each of the positions."""
        identity = pod.namespace, frozenset(pod.labels.items())
        group = self._groups.get(identity)
        if group is None:
            group = self._groups[identity] = PodGroup(pod, lowest_priority=pod.spec.priority)
            self._groups_in[pod.namespace].add(pod.labels, group)
        elif pod.spec.priority < group.lowest_priority:
            group.lowest_priority = pod.spec.priority
        _adjust(group.present, positions, change)
        if not pod.terminating:
            _adjust(group.counted, positions, change)
            if not pod.ready:
                _adjust(group.unready, positions, change)
        for term in pod.spec.rules.pod_terms:
            holders = self._holders_of(pod, term)
            holders.lowest_priority = min(holders.lowest_priority, pod.spec.priority)
            _adjust(holders.present, positions, change)
        for port in pod.spec.host_ports:
            _adjust(self._ports[port.port, port.protocol].setdefault(port.ip, {}), positions, change)
        for claim in pod.claims:
            self.claim_users[pod.namespace, claim] += change * len(positions)

    def _holders_of(self, pod: Pod, term: PodTerm) -> TermHolders:
        namespace = pod.namespace
        holders = self._holders.get((namespace, term))
        if holders is None:
            holders = self._holders[namespace, term] = TermHolders(term, namespace, lowest_priority=pod.spec.priority)
            self._holders_by_labels.clear()
            for scope in term.scopes(namespace):
                self._holders_for[scope].add(term.selector, holders)
        return holders

    def allocatable(self, resource: str) -> Numbers:
        return self.load.allocatable(resource)

    def used(self, resource: str) -> Numbers:
        return self.load.used[resource]

    def free(self, resource: str) -> Numbers:
        return self.load.free(resource)

    def by_load(self, question: Hashable, answer: Callable[[Numbers | slice], NDArray[Any]]) -> NDArray[Any]:
        """Returns a number for each node, which `answer` must work out from that node's load alone.

        The numbers are kept under `question`, and worked out again only for nodes whose load has changed since.
        """
        return self.load.answer(question, answer)

    def without_room(self, pod: Pod) -> list[tuple[str, int, NodeSet]]:
        """Returns each resource that some nodes have too little of, with the pod's request and those nodes."""
        found = []
        for resource, amount in (("pods", 1), *pod.spec.requests):
            if short := self.load.short_of(resource, amount):
                found.append((resource, amount, short))
        return found

    def settle_for_any(self, pod: Pod, nodes: NodeSet) -> None:
        """Notes that the caller needed only one of these nodes to pass the pod's last fit.

        This does nothing here. The state in findings.basis uses it to tell which changes can alter an assessment.
        """

    def scoring(self) -> AbstractContextManager[None]:
        """Marks the work on an assessment's `next_zones`, which findings.basis records apart from the rest."""
        return nullcontext()

    def port_taken(self, port: HostPort) -> NodeSet:
        """Returns the nodes on which a pod holds this host port."""
        taken = 0
        for ip, pods_by_node in self._ports.get((port.port, port.protocol), {}).items():
            if ip == port.ip or "0.0.0.0" in (ip, port.ip):
                taken |= union(1 << position for position in pods_by_node)
        return taken

    def groups(self, namespace: str, selector: Selector | None) -> list[PodGroup]:
        """Returns the bound pods of the namespace that the selector matches. None matches no pod."""
        if selector is None or namespace not in self._groups_in:
            return []
        return self._groups_in[namespace].selected_by(selector)

    def pods_of_another(self, key: Key) -> list[Pod]:
        """Returns a workload's pods to a check of some other workload. The state in findings.basis notes that."""
        return self.snapshot.pods_of(key)

    def groups_for_term(self, term: PodTerm, holder_namespace: str) -> list[PodGroup]:
        """Returns the pods that a term of the pod being placed applies to."""
        if term.namespace_selector is None:
            namespaces = list(dict.fromkeys(term.namespaces or [holder_namespace]))
        else:
            namespaces = [name for name in self._groups_in if self._own_term_covers(term, holder_namespace, name)]
        groups = []
        for namespace in namespaces:
            groups += self.groups(namespace, term.selector)
        return groups

    def term_matches(self, term: PodTerm, holder_namespace: str, pod: Pod) -> bool:
        """Whether a term of the pod being placed applies to `pod`."""
        return self._own_term_covers(term, holder_namespace, pod.namespace) and matches(term.selector, pod.labels)

    def holders_matching(self, pod: Pod) -> Iterator[TermHolders]:
        """Yields the affinity terms of bound pods that apply to this pod."""
        question = pod.namespace, *pod.labels.items()
        matching = self._holders_by_labels.get(question)
        if matching is None:
            matching = self._holders_by_labels[question] = list(self._holders_selecting(pod))
        for holders in matching:
            if holders.present:
                yield holders

    def _holders_selecting(self, pod: Pod) -> Iterator[TermHolders]:
        for scope in (pod.namespace, None):
            if scope in self._holders_for:
                for holders in self._holders_for[scope].selecting(pod.labels):
                    if self._covers(holders.term, holders.namespace, pod.namespace):
                        yield holders

    def _own_term_covers(self, term: PodTerm, holder_namespace: str, namespace: str) -> bool:
        if self.snapshot.minor_version == NEGATIVE_SELECTOR_COVERS_ALL_IN and selects_by_absence(term):
            return True
        return self._covers(term, holder_namespace, namespace)

    def _covers(self, term: PodTerm, holder_namespace: str, namespace: str) -> bool:
        if term.namespace_selector is None:
            return namespace in (term.namespaces or (holder_namespace,))
        known = self.snapshot.namespaces.get(("", namespace))
        namespace_labels = known.labels if known else {NAMESPACE_NAME: namespace}
        return namespace in term.namespaces or matches(term.namespace_selector, namespace_labels)

    @cached_property
    def with_unreadable_pods(self) -> NodeSet:
        """The nodes whose room is unknown."""
        return self.index.named({pod.node for pod in self.snapshot.unreadable_of("pods").values() if pod.node})

    @cached_property
    def uncounted_pods(self) -> list[UncountedPod]:
        """One of each sort that a rule can tell apart."""
        found = []
        for _, unreadable in sorted(self.snapshot.unreadable_of("pods").items()):
            if unreadable.node != "":
                found.append(
                    UncountedPod(
                        description="a pod that cannot be read",
                        namespace=unreadable.namespace,
                        labels=unreadable.labels,
                        terms=unreadable.pod_terms,
                        node_known=unreadable.node is not None,
                    )
                )
        if nodes := self.snapshot.unreadable_of("nodes"):
            for pod in self.snapshot.pods_by_name:
                if ("", pod.node) in nodes and not pod.finished:
                    description = f"a pod on node {pod.node}, which cannot be read"
                    found.append(UncountedPod(description, pod.namespace, pod.labels, pod.spec.rules.pod_terms))
        return list({repr(pod): pod for pod in found}.values())

    @cached_property
    def repels_by_namespace_labels(self) -> bool:
        """Whether some bound pod's required anti-affinity picks namespaces by their labels."""
        return any(term.namespace_selector and term.anti and not term.weight for _, term in self._holders)

    @cached_property
    def _budgets_in(self) -> dict[str, SelectingItems[Budget]]:
        found: dict[str, SelectingItems[Budget]] = defaultdict(SelectingItems)
        for _, budget in sorted(self.snapshot.budgets.items()):
            found[budget.namespace].add(budget.selector, budget)
        return dict(found)

    def budgets_of(self, pod: Pod) -> list[Budget]:
        in_namespace = self._budgets_in.get(pod.namespace)
        return sorted(in_namespace.selecting(pod.labels), key=lambda budget: budget.name) if in_namespace else []

    @cached_property
    def _services_in(self) -> dict[str, SelectingItems[Service]]:
        found: dict[str, SelectingItems[Service]] = defaultdict(SelectingItems)
        for service in self.snapshot.objects("services").values():
            found[service.namespace].add(service.selector, service)
        return dict(found)

    def services_of(self, pod: Pod) -> set[str]:
        """Returns the names of the Services that select the pod."""
        in_namespace = self._services_in.get(pod.namespace)
        return {service.name for service in in_namespace.selecting(pod.labels)} if in_namespace else set()

    @cached_property
    def _zone_routed_in(self) -> dict[str, SelectingItems[Service]]:
        found: dict[str, SelectingItems[Service]] = defaultdict(SelectingItems)
        for service in self.snapshot.objects("services").values():
            if service.routing.is_by_zone:
                found[service.namespace].add(service.selector, service)
        return dict(found)

    def zone_routed_services_of(self, pod: Pod) -> list[Service]:
        in_namespace = self._zone_routed_in.get(pod.namespace)
        return list(in_namespace.selecting(pod.labels)) if in_namespace else []

    @cached_property
    def attach_limits(self) -> Limits:
        return limits_of(self.snapshot, self.index)

    @cached_property
    def migrated_nodes(self) -> dict[str, NodeSet]:
        """For each in-tree volume plugin, the nodes on which a CSI driver has taken its place."""
        found: dict[str, NodeSet] = defaultdict(int)
        csi_nodes = self.snapshot.objects("csi_nodes")
        for position, node in enumerate(self.index.nodes):
            if csi_node := csi_nodes.get(("", node.like or node.name)):
                for plugin in csi_node.migrated_plugins:
                    found[plugin] |= 1 << position
        return dict(found)


def selects_by_absence(term: PodTerm) -> bool:
    """Whether the term's namespace selector has only NotIn and DoesNotExist requirements."""
    return bool(term.namespace_selector) and matches(term.namespace_selector, {})
