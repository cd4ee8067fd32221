"""What an assessment rests on, so that after a change only the workloads that it can reach are assessed again.

The basis is recorded from the questions that the checks put to the state, not declared by the checks. A check that
reads something new from the snapshot itself must be allowed for in `Review`.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from zlib import crc32

from placement.engine.cluster import replicas
from placement.engine.cluster.difference import Difference
from placement.engine.cluster.objects import HostPort, Key, Pod, Workload
from placement.engine.cluster.rules import PodTerm, Value
from placement.engine.cluster.selecting import LabelledItems, SelectingItems
from placement.engine.cluster.selectors import Selector
from placement.engine.cluster.snapshot import KINDS, Snapshot
from placement.engine.findings.assess import Assessment, assess, next_zones
from placement.engine.scheduler.nodeset import NodeSet, Numbers
from placement.engine.scheduler.state import ClusterState, PodGroup, TermHolders

Requests = tuple[tuple[str, int], ...]
_WORKLOAD_KINDS = ("deployments", "stateful_sets", "rollouts")
# A change to any other kind, such as a node, can reach every workload.
_TRACED_KINDS = {
    *_WORKLOAD_KINDS,
    *("pods", "replica_sets", "jobs", "budgets", "autoscalers", "claims", "volumes", "storage_classes"),
}


class Basis(Value, frozen=True):
    """Beyond the workload itself, its own pods, its namespace's budgets and the nodes."""

    # Any pod on any node may matter, as it does to an account of why there is no room.
    everything: bool = False
    # By namespace, the selectors through which pods were counted.
    selectors: tuple[tuple[str, Selector], ...] = ()
    # Labels that other pods' affinity terms were held against.
    labels: tuple[dict[str, str], ...] = ()
    # Other workloads whose pods were counted.
    neighbours: tuple[Key, ...] = ()
    # Where it was enough that some node has room: one such node, and what it must have room for.
    spare_nodes: tuple[tuple[str, Requests], ...] = ()
    storage: bool = False
    # Scores hang on every node's load, so these are worked out again and compared.
    next_zones: list[str] | None = None


@dataclass
class _Notes:
    # Times that the filters asked which nodes are full, less those after which any one node would do.
    open_fits: int = 0
    everything: bool = False
    scored: bool = False
    selectors: dict[tuple[str, Selector], list[PodGroup]] = field(default_factory=dict)
    labels: list[dict[str, str]] = field(default_factory=list)
    spare_nodes: dict[tuple[str, Requests], None] = field(default_factory=dict)


class RecordingState(ClusterState):
    def __init__(self, snapshot: Snapshot) -> None:
        self._notes = _Notes()
        super().__init__(snapshot)

    def assess(self, workload: Workload) -> tuple[Assessment, Basis]:
        notes = self._notes = _Notes()
        assessment, snapshot = assess(self, workload), self.snapshot
        self._notes = _Notes()
        if notes.open_fits or notes.everything:
            return assessment, Basis(everything=True)
        counted = {snapshot.top_owner(group.example) for groups in notes.selectors.values() for group in groups}
        neighbours = counted.union(each.key for each in snapshot.siblings(workload.key)) - {workload.key}
        pods = [*snapshot.pods_of(workload.key), *filter(None, [workload.template])]
        return assessment, Basis(
            selectors=tuple(notes.selectors),
            labels=tuple(notes.labels),
            neighbours=tuple(sorted(neighbours)),
            spare_nodes=tuple(notes.spare_nodes),
            storage=bool(workload.claim_templates) or any(pod.claims or pod.spec.ephemeral_volumes for pod in pods),
            next_zones=assessment.next_zones if notes.scored else None,
        )

    def used(self, resource: str) -> Numbers:
        self._notes.everything = True
        return super().used(resource)

    def free(self, resource: str) -> Numbers:
        self._notes.everything = True
        return super().free(resource)

    def by_load(self, question: Hashable, answer: Callable[[Numbers | slice], Numbers]) -> Numbers:
        self._notes.everything = True
        return super().by_load(question, answer)

    def without_room(self, pod: Pod) -> list[tuple[str, int, NodeSet]]:
        self._notes.open_fits += 1
        return super().without_room(pod)

    def port_taken(self, port: HostPort) -> NodeSet:
        self._notes.everything = True
        return super().port_taken(port)

    def groups(self, namespace: str, selector: Selector | None) -> list[PodGroup]:
        found = super().groups(namespace, selector)
        if selector is not None:
            self._notes.selectors[namespace, selector] = found
        return found

    def groups_for_term(self, term: PodTerm, holder_namespace: str) -> list[PodGroup]:
        self._notes.everything |= term.namespace_selector is not None
        return super().groups_for_term(term, holder_namespace)

    def holders_matching(self, pod: Pod) -> Iterator[TermHolders]:
        if pod.labels not in self._notes.labels:
            self._notes.labels.append(pod.labels)
        return super().holders_matching(pod)

    def settle_for_any(self, pod: Pod, nodes: NodeSet) -> None:
        # Not the same node for all, or its filling up would have every workload assessed again.
        start = crc32(pod.name.encode()) % nodes.bit_length()
        onwards = nodes >> start
        spare = self.index.nodes[start + (onwards & -onwards).bit_length() - 1]
        self._notes.spare_nodes[spare.name, pod.spec.requests] = None
        self._notes.open_fits -= 1

    @contextmanager
    def scoring(self) -> Iterator[None]:
        notes, self._notes = self._notes, _Notes()
        notes.scored = True
        try:
            yield
        finally:
            self._notes = notes


class Review:
    """Tells which assessments of the snapshot before a change still hold after it. `state` is of the one after."""

    def __init__(self, difference: Difference, state: ClusterState) -> None:
        self._state = state
        before, after, names = difference.before, difference.after, difference.names
        self._nothing_holds = any(names[kind] for kind in KINDS if kind not in _TRACED_KINDS)
        self._touched: set[Key] = set()
        self._pods_in: dict[str, LabelledItems[Pod]] = defaultdict(LabelledItems)
        # By the namespace that a term looks at; None for terms that pick namespaces by label.
        self._terms_for: dict[str | None, SelectingItems[PodTerm]] = defaultdict(SelectingItems)
        self._budgets_changed_in = {namespace for namespace, _ in names["budgets"] | names["autoscalers"]}
        self._claims_changed_in = {namespace for namespace, _ in names["claims"]}
        self._volumes_changed = bool(names["volumes"] or names["storage_classes"])
        self._free: dict[str, list[int]] = {}
        if self._nothing_holds:
            return
        for side, pod in difference.pod_versions():
            self._note_pod(side, pod)
        for side in (before, after):
            for kind in _WORKLOAD_KINDS:
                self._touched |= {each.key for name in names[kind] if (each := getattr(side, kind).get(name))}
            for name in names["replica_sets"]:
                if (replica_set := side.replica_sets.get(name)) and (owner := replica_set.owner):
                    self._touched.add(Key(name[0], owner.kind, owner.name))
        groups = before.groups.keys() | after.groups.keys()
        self._touched |= {key for key in groups if before.groups.get(key) != after.groups.get(key)}

    def _note_pod(self, side: Snapshot, pod: Pod) -> None:
        self._touched.add(side.top_owner(pod))
        self._pods_in[pod.namespace].add(pod.labels, pod)
        if pod.claims:
            self._claims_changed_in.add(pod.namespace)
        for term in pod.spec.rules.pod_terms:
            for scope in term.scopes(pod.namespace):
                self._terms_for[scope].add(term.selector, term)

    def holds(self, workload: Workload, basis: Basis) -> bool:
        namespace = workload.namespace
        return not (
            self._nothing_holds
            or basis.everything
            or workload.key in self._touched
            or namespace in self._budgets_changed_in
            or not self._touched.isdisjoint(basis.neighbours)
            or (basis.storage and (self._volumes_changed or namespace in self._claims_changed_in))
            or any(self._counts_a_changed_pod(*each) for each in basis.selectors)
            or any(self._is_selected_by_a_changed_pod(namespace, each) for each in basis.labels)
            or not all(self._has_room(*each) for each in basis.spare_nodes)
            or (basis.next_zones is not None and basis.next_zones != self._next_zones(workload))
        )

    def _counts_a_changed_pod(self, namespace: str, selector: Selector) -> bool:
        return namespace in self._pods_in and bool(self._pods_in[namespace].selected_by(selector))

    def _is_selected_by_a_changed_pod(self, namespace: str, labels: dict[str, str]) -> bool:
        scopes = (scope for scope in (namespace, None) if scope in self._terms_for)
        return any(True for scope in scopes for _ in self._terms_for[scope].selecting(labels))

    def _has_room(self, node: str, requests: Requests) -> bool:
        position = self._state.index.position[node]
        for resource, amount in (*requests, ("pods", 1)):
            if resource not in self._free:
                self._free[resource] = self._state.free(resource).tolist()
            if self._free[resource][position] < amount:
                return False
        return True

    def _next_zones(self, workload: Workload) -> list[str]:
        return next_zones(self._state, replicas.specimen(self._state.snapshot, workload))
