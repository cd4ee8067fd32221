"""What an assessment rests on, so that after a change only the workloads that it can reach are assessed again.

The basis is recorded from the questions that the checks put to the state, not declared by the checks. A check that
reads something new from the snapshot itself must be allowed for in `Review`.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from zlib import crc32

from placement.engine.cluster import kinds, replicas
from placement.engine.cluster.difference import Difference
from placement.engine.cluster.objects import HostPort, Key, Pod, Workload
from placement.engine.cluster.rules import PodTerm, Value
from placement.engine.cluster.selecting import LabelledItems, SelectingItems
from placement.engine.cluster.selectors import Selector
from placement.engine.cluster.snapshot import CUSTOM_OWNERS, Snapshot
from placement.engine.findings.assess import Assessment, assess_placement, next_zones
from placement.engine.scheduler.nodeset import NodeSet, Numbers, members
from placement.engine.scheduler.state import ClusterState, PodGroup, TermHolders

Requests = tuple[tuple[str, int], ...]
_WORKLOAD_KINDS = tuple(kind.mirrored_as for kind in kinds.MIRRORED_WORKLOAD_KINDS)
# A change to any other kind, such as a node, can reach every workload.
_TRACED_KINDS = {
    *_WORKLOAD_KINDS,
    *("pods", "replica_sets", "jobs", "budgets", "autoscalers", "claims", "volumes", "storage_classes", "services"),
}


def _is_traced(kind: str) -> bool:
    return kind in _TRACED_KINDS or kind.startswith(CUSTOM_OWNERS)


class Basis(Value, frozen=True):
    """What an assessment read, beyond the workload itself, its own pods, its namespace's budgets and the nodes."""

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
    services: bool = False


@dataclass
class _Notes:
    # Times that the filters asked which nodes are full, less those after which any one node would do.
    open_fits: int = 0
    everything: bool = False
    scored: bool = False
    services: bool = False
    others: set[Key] = field(default_factory=set)
    selectors: dict[tuple[str, Selector], list[PodGroup]] = field(default_factory=dict)
    labels: list[dict[str, str]] = field(default_factory=list)
    spare_nodes: dict[tuple[str, Requests], None] = field(default_factory=dict)


class RecordingState(ClusterState):
    """A state that notes which questions an assessment puts to it."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._notes = _Notes()
        super().__init__(snapshot)

    def assess(self, workload: Workload) -> tuple[Assessment, Basis]:
        notes = self._notes = _Notes()
        snapshot = self.snapshot
        assessment = assess_placement(self, workload)
        self._notes = _Notes()
        if notes.open_fits or notes.everything:
            return assessment, Basis(everything=True)
        neighbours = {sibling.key for sibling in snapshot.siblings(workload.key)} | notes.others
        for counted in notes.selectors.values():
            neighbours.update(snapshot.top_owner(group.example) for group in counted)
        neighbours.discard(workload.key)
        pods = list(snapshot.pods_of(workload.key))
        if workload.template:
            pods.append(workload.template)
        return assessment, Basis(
            selectors=tuple(notes.selectors),
            labels=tuple(notes.labels),
            neighbours=tuple(sorted(neighbours)),
            spare_nodes=tuple(notes.spare_nodes),
            storage=bool(workload.claim_templates) or any(pod.claims or pod.spec.ephemeral_volumes for pod in pods),
            next_zones=assessment.next_zones if notes.scored else None,
            services=notes.services,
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

    def pods_of_another(self, key: Key) -> list[Pod]:
        self._notes.others.add(key)
        return super().pods_of_another(key)

    def groups_for_term(self, term: PodTerm, holder_namespace: str) -> list[PodGroup]:
        self._notes.everything |= term.namespace_selector is not None
        return super().groups_for_term(term, holder_namespace)

    def holders_matching(self, pod: Pod) -> Iterator[TermHolders]:
        if pod.labels not in self._notes.labels:
            self._notes.labels.append(pod.labels)
        return super().holders_matching(pod)

    def services_of(self, pod: Pod) -> set[str]:
        self._notes.services = True
        return super().services_of(pod)

    def settle_for_any(self, pod: Pod, nodes: NodeSet) -> None:
        # Not the same node for all, or its filling up would have every workload assessed again.
        start = crc32(pod.name.encode()) % nodes.bit_length()
        onwards = nodes >> start
        spare = self.index.nodes[start + next(members(onwards))]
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


def _where_routing_changed(difference: Difference) -> set[str]:
    """Returns the namespaces of the changed Services that are, or were, routed by zone."""
    namespaces = set()
    for snapshot in (difference.before, difference.after):
        services = snapshot.objects("services")
        changed = [services[name] for name in difference.names.get("services", ()) if name in services]
        namespaces |= {service.namespace for service in changed if service.routing.is_by_zone}
    return namespaces


class Review:
    """Tells which assessments of the snapshot before a change still hold after it. `state` is of the one after."""

    def __init__(self, difference: Difference, state: ClusterState) -> None:
        self._state = state
        names = difference.names
        self._nothing_holds = any(changed for kind, changed in names.items() if not _is_traced(kind))
        # Whom an unreadable object concerns is not recorded, nor who looked at the pods of an unreadable node.
        self._nothing_holds |= difference.unreadable_changed or "nodes" in difference.after.unreadable
        self._doubted = difference.before.doubts.keys() | difference.after.doubts.keys()
        self._touched: set[Key] = set()
        self._pods_in: dict[str, LabelledItems[Pod]] = defaultdict(LabelledItems)
        # By the namespace that a term looks at; None for terms that pick namespaces by label.
        self._terms_for: dict[str | None, SelectingItems[PodTerm]] = defaultdict(SelectingItems)
        self._budgets_changed_in = {namespace for namespace, _ in names["budgets"] | names["autoscalers"]}
        self._claims_changed_in = {namespace for namespace, _ in names["claims"]}
        self._services_changed_in = {namespace for namespace, _ in names.get("services", ())}
        self._routing_changed_in = _where_routing_changed(difference)
        self._volumes_changed = bool(names["volumes"] or names["storage_classes"])
        self._free: dict[str, list[int]] = {}
        if self._nothing_holds:
            return
        for snapshot, pod in difference.pod_versions():
            self._note_pod(snapshot, pod)
        for snapshot in (difference.before, difference.after):
            self._note_changed_workloads(snapshot, difference)
        old_groups, new_groups = difference.before.groups, difference.after.groups
        grouped = old_groups.keys() | new_groups.keys()
        self._touched |= {key for key in grouped if old_groups.get(key) != new_groups.get(key)}

    def _note_changed_workloads(self, snapshot: Snapshot, difference: Difference) -> None:
        for kind in _WORKLOAD_KINDS:
            workloads = snapshot.objects(kind)
            self._touched |= {workloads[name].key for name in difference.names[kind] if name in workloads}
        for lender, borrowers in snapshot.borrowers.items():
            if any(borrower.key in self._touched for borrower in borrowers):
                self._touched.add(lender)
        for kind in snapshot.custom_owner_kinds:
            owners = snapshot.objects(kind)
            changed = [owners[name] for name in difference.names[kind] if name in owners]
            self._touched |= {Key(owner.namespace, owner.kind, owner.name) for owner in changed}
        for name in difference.names["replica_sets"]:
            replica_set = snapshot.replica_sets.get(name)
            if replica_set and replica_set.owner:
                self._touched.add(Key(replica_set.namespace, replica_set.owner.kind, replica_set.owner.name))
            elif replica_set:
                self._touched.add(Key(replica_set.namespace, kinds.REPLICA_SET, replica_set.name))

    def _note_pod(self, snapshot: Snapshot, pod: Pod) -> None:
        self._touched.add(snapshot.top_owner(pod))
        self._pods_in[pod.namespace].add(pod.labels, pod)
        if pod.claims:
            self._claims_changed_in.add(pod.namespace)
            # Its volumes count toward its node's attach limit, for pods of any namespace.
            self._volumes_changed |= bool(self._state.attach_limits)
        for term in pod.spec.rules.pod_terms:
            for scope in term.scopes(pod.namespace):
                self._terms_for[scope].add(term.selector, term)

    def holds(self, workload: Workload, basis: Basis) -> bool:
        """Whether an assessment that rested on `basis` is still right."""
        if self._nothing_holds or basis.everything or workload.key in self._doubted:
            return False
        namespace = workload.namespace
        if workload.key in self._touched or not self._touched.isdisjoint(basis.neighbours):
            return False
        if namespace in self._budgets_changed_in or namespace in self._routing_changed_in:
            return False
        if basis.services and namespace in self._services_changed_in:
            return False
        if basis.storage and (self._volumes_changed or namespace in self._claims_changed_in):
            return False
        if any(self._counts_a_changed_pod(counted_in, selector) for counted_in, selector in basis.selectors):
            return False
        if any(self._is_selected_by_a_changed_pod(namespace, labels) for labels in basis.labels):
            return False
        if not all(self._has_room(node, requests) for node, requests in basis.spare_nodes):
            return False
        return basis.next_zones is None or basis.next_zones == self._next_zones(workload)

    def _counts_a_changed_pod(self, namespace: str, selector: Selector) -> bool:
        return namespace in self._pods_in and bool(self._pods_in[namespace].selected_by(selector))

    def _is_selected_by_a_changed_pod(self, namespace: str, labels: dict[str, str]) -> bool:
        for scope in (namespace, None):
            if scope in self._terms_for and next(self._terms_for[scope].selecting(labels), None) is not None:
                return True
        return False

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
