"""If these nodes died now: what is lost, what comes back, and what room is left."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping

from msgspec.structs import replace

from placement.engine.cluster import labels, replicas, wording
from placement.engine.cluster.kinds import BATCH_KINDS, STATEFUL_SET, UNREPLACED_KINDS
from placement.engine.cluster.objects import Key, Node, Pod, Taint, Workload
from placement.engine.cluster.rules import Value
from placement.engine.cluster.snapshot import Snapshot, by_name
from placement.engine.predict import explain
from placement.engine.scheduler import budgets, score
from placement.engine.scheduler.fit import Cause, escapes, fit, unknowns
from placement.engine.scheduler.nodeset import union
from placement.engine.scheduler.state import ClusterState

_UNREACHABLE = (Taint(labels.UNREACHABLE_TAINT, "NoSchedule"), Taint(labels.UNREACHABLE_TAINT, "NoExecute"))
# The node lifecycle controller's default grace period.
DETECTION_SECONDS = 50


class Loss(Value, frozen=True, omit_defaults=False):
    namespace: str
    kind: str
    name: str
    replicas: int
    lost: int
    rescheduled: int
    pending: int
    reason: str
    goes_dark: bool
    # The budget that the surviving ready pods do not meet, if any.
    under_budget: str
    # None when the dead pods are not replaced until someone removes them or their Nodes.
    replaced_after_seconds: int | None
    pending_if_nodes_deleted: int
    # None without an autoscaler.
    pending_at_max: int | None
    unknown: list[str]

    @property
    def key(self) -> Key:
        return Key(self.namespace, self.kind, self.name)


class Headroom(Value, frozen=True, omit_defaults=False):
    """A surviving zone's unrequested CPU (millicores) and memory (bytes)."""

    zone: str
    nodes: int
    cpu_allocatable: int
    memory_allocatable: int
    cpu_free: int
    memory_free: int
    cpu_free_at_max: int
    memory_free_at_max: int


class Drill(Value, frozen=True, omit_defaults=False):
    nodes: int
    workloads: list[Loss]
    headroom: list[Headroom]
    notes: list[str]


@dataclasses.dataclass
class _Recovery:
    placed: list[Pod] = dataclasses.field(default_factory=list)
    pending: int = 0
    reason: str = ""
    short_of_room: bool = False
    unknown: list[str] = dataclasses.field(default_factory=list)


def _dead(node: Node) -> Node:
    return replace(node, ready=False, taints=tuple(dict.fromkeys(node.taints + _UNREACHABLE)))


def drill(state: ClusterState, node_names: Collection[str], *, what_ifs: bool = True) -> Drill:
    """The worst case: every pod is lost at once, before any replacement is placed.

    Without `what_ifs`, neither the autoscalers' maximum nor the deletion of the dead Nodes is worked out.
    """
    snapshot, dying = state.snapshot, frozenset(node_names)
    lost = {key: pods for key in snapshot.workloads if (pods := [p for p in snapshot.pods_of(key) if p.node in dying])}
    displaced = {
        key: [
            replicas.replacement(snapshot, snapshot.workloads[key], pod) for pod in sorted(pods, key=replicas.ordinal)
        ]
        for key, pods in lost.items()
        if key.kind not in UNREPLACED_KINDS
    }
    after = ClusterState(_without(snapshot, dying, keep_nodes=True))
    recovered = _recover(after, displaced)
    free = _free_room(after, dying)
    at_max = _recover(after, _autoscaled(snapshot) if what_ifs else {})
    free_at_max = _free_room(after, dying)
    if_deleted = _recover_without_nodes(snapshot, dying, displaced, recovered) if what_ifs else {}
    contested = len(displaced) > 1 and any(each.short_of_room for each in recovered.values())
    losses = []
    for key in sorted(lost.keys() | {key for key, extra in at_max.items() if extra.pending}):
        workload, recovery = snapshot.workloads[key], recovered.get(key, _Recovery())
        gone = lost.get(key, [])
        ready = [pod for each in (workload, *snapshot.siblings(key)) for pod in snapshot.pods_of(each.key) if pod.ready]
        unreplaced = f"Nothing starts a {key.kind}'s pod on another node." if key.kind in UNREPLACED_KINDS else ""
        losses.append(
            Loss(
                *key,
                replicas=workload.replicas,
                lost=len(gone),
                rescheduled=len(recovery.placed),
                pending=recovery.pending,
                reason=unreplaced or recovery.reason or at_max.get(key, recovery).reason,
                goes_dark=key.kind not in BATCH_KINDS and bool(ready) and all(pod.node in dying for pod in ready),
                under_budget=_broken_budget(state, gone, dying),
                replaced_after_seconds=_replacement_delay(workload, gone),
                pending_if_nodes_deleted=if_deleted.get(key, recovery).pending,
                pending_at_max=recovery.pending + at_max[key].pending if key in at_max else None,
                unknown=recovery.unknown,
            )
        )
    losses.sort(key=lambda loss: (not loss.goes_dark, -loss.pending, not loss.under_budget))
    headroom = [Headroom(zone, *room, *free_at_max[zone][3:]) for zone, room in free.items()]
    return Drill(
        len(dying),
        losses,
        headroom,
        ["Room runs out, so which workload's pods get the last of it depends on timing."] * contested,
    )


def _recover_without_nodes(
    snapshot: Snapshot, dying: frozenset[str], displaced: dict[Key, list[Pod]], recovered: dict[Key, _Recovery]
) -> dict[Key, _Recovery]:
    """Deleting dead Nodes only takes empty domains away, so pods that were placed can stay where they are."""
    waiting = {key: displaced[key] for key, each in recovered.items() if each.pending}
    if not waiting:
        return {}
    placed = by_name(pod for key, each in recovered.items() if key not in waiting for pod in each.placed)
    left = _without(snapshot, dying, keep_nodes=False)
    return _recover(ClusterState(dataclasses.replace(left, pods={**left.pods, **placed})), waiting)


def _without(snapshot: Snapshot, dying: frozenset[str], *, keep_nodes: bool) -> Snapshot:
    nodes = {
        name: _dead(node) if node.name in dying else node
        for name, node in snapshot.nodes.items()
        if keep_nodes or node.name not in dying
    }
    pods = {name: pod for name, pod in snapshot.pods.items() if pod.node not in dying}
    return dataclasses.replace(snapshot, nodes=nodes, pods=pods)


def _autoscaled(snapshot: Snapshot) -> dict[Key, list[Pod]]:
    extra = {}
    for key, autoscaler in sorted(snapshot.autoscaler_of.items()):
        if (workload := snapshot.workloads.get(key)) and workload.replicas:
            first = workload.strategy.first_ordinal
            # No cluster has room for more, and an autoscaler's maximum may be set to anything.
            numbers = range(first + workload.replicas, first + min(autoscaler.max_replicas, 150_000))
            if key.kind == STATEFUL_SET:
                extra[key] = [replicas.new_pod(snapshot, workload, number=number) for number in numbers]
            else:
                extra[key] = [replicas.specimen(snapshot, workload)] * len(numbers)
    return extra


def _recover(state: ClusterState, pods: dict[Key, list[Pod]]) -> dict[Key, _Recovery]:
    """Places pods as the scheduler's queue would: by priority, with workloads taking turns at the room."""
    outcome = {key: _Recovery() for key in pods}
    queue = sorted((-pod.spec.priority, turn, key) for key, each in pods.items() for turn, pod in enumerate(each))
    workloads = state.snapshot.workloads
    while queue:
        left = []
        refused: dict[Key, Pod] = {}
        for entry in queue:
            _, turn, key = entry
            pod = pods[key][turn]
            # An OrderedReady StatefulSet creates no pod while an earlier one is Pending.
            held_up = key in refused and (refused[key] is pod or (key in workloads and workloads[key].strategy.ordered))
            bound = None if held_up else score.place(state, pod)
            if bound is None:
                refused.setdefault(key, pod)
                left.append(entry)
            elif state.snapshot.nodes["", bound.node].ready:
                outcome[key].placed.append(bound)
            else:
                outcome[key].pending += 1
                outcome[key].reason = "It tolerates unreachable nodes, so its replacement may be bound to a dead one."
        # One placement can make room for another under a spread or affinity rule.
        if len(left) == len(queue):
            break
        queue = left
    for _, turn, key in queue:
        recovery, pod = outcome[key], pods[key][turn]
        recovery.pending += 1
        if not recovery.reason:
            result = fit(state, pod)
            recovery.reason = f"{explain.summary(state, result)}."
            but_for_room = ~union(each.nodes for each in result.rejections if each.cause is not Cause.RESOURCES)
            recovery.short_of_room = bool(state.index.all & but_for_room)
            recovery.unknown += escapes(state, pod, result)
    for key, each in pods.items():
        distinct = each if each and each[0].claims else each[:1]
        outcome[key].unknown += dict.fromkeys(reason for pod in distinct for reason in unknowns(state, pod))
    return outcome


def _free_room(state: ClusterState, dying: frozenset[str]) -> dict[str, tuple[int, int, int, int, int]]:
    index = state.index
    usable = ~index.named(dying) & ~index.unready & ~index.cordoned
    room = {}
    for zone, nodes in index.zones.items():
        if nodes & usable:
            flags = index.flags(nodes & usable)
            cpu, memory = (int(state.allocatable(each)[flags].sum()) for each in ("cpu", "memory"))
            free_cpu, free_memory = (int(state.free(each)[flags].clip(0).sum()) for each in ("cpu", "memory"))
            room[zone] = (nodes & usable).bit_count(), cpu, memory, free_cpu, free_memory
    return room


def _broken_budget(state: ClusterState, lost: list[Pod], dying: frozenset[str]) -> str:
    for budget in state.budgets_of(lost[0]) if lost else ():
        status = budgets.status(state, budget)
        ready = sum(
            pod.ready and pod.node not in dying for key in status.workloads for pod in state.snapshot.pods_of(key)
        )
        if ready < status.required:
            return f"{budgets.describe(budget)} needs {status.required} ready; {ready} left"
    return ""


def _replacement_delay(workload: Workload, lost: list[Pod]) -> int | None:
    if not lost or workload.kind in (STATEFUL_SET, *UNREPLACED_KINDS):
        return None
    tolerated = [each.toleration_seconds for each in lost[0].spec.tolerations if each.tolerates(_UNREACHABLE[1])]
    if None in tolerated:
        return None
    return DETECTION_SECONDS + max(min((each for each in tolerated if each is not None), default=0), 0)


def notes(snapshot: Snapshot, losses: list[Loss], needed_for: Mapping[str, str] | None = None) -> list[str]:
    """Says how long replacement takes for these workloads, and what deleting the dead Nodes changes.

    `needed_for` maps a kind that may be missing from the snapshot to what cannot be judged without it.
    """
    notes = []
    delays = Counter(loss.replaced_after_seconds for loss in losses if loss.replaced_after_seconds is not None)
    if delays:
        notes.append(
            f"Replacements are created up to {max(delays)} s after the failure: about {DETECTION_SECONDS} s to notice "
            "it, plus the time that each pod tolerates an unreachable node. Start-up time comes on top."
        )
    waiting: dict[bool, list[Loss]] = defaultdict(list)
    for loss in losses:
        if loss.lost and loss.replaced_after_seconds is None and loss.kind not in UNREPLACED_KINDS:
            waiting[loss.kind == STATEFUL_SET].append(loss)
    if waiting[True]:
        notes.append(
            "StatefulSet pods are replaced only once the dead Nodes or the pods are deleted; the counts assume that."
        )
    if waiting[False]:
        notes.append("Some pods tolerate an unreachable node for ever, and are replaced only once they are deleted.")
    pending, if_deleted = (
        sum(loss.pending for loss in losses),
        sum(loss.pending_if_nodes_deleted for loss in losses),
    )
    if pending != if_deleted:
        notes.append(
            f"If the dead Nodes are deleted, spread rules stop counting them: {wording.plural(if_deleted, 'pod')} "
            f"left Pending instead of {pending}."
        )
    else:
        notes.append("Deleting the dead Nodes starts replacement at once, and leaves as many pods Pending.")
    return notes + _missing_kind_notes(snapshot, needed_for)


def _missing_kind_notes(snapshot: Snapshot, needed_for: Mapping[str, str] | None) -> list[str]:
    lines = []
    for kind in sorted(snapshot.missing):
        not_judged = f"Not judged, because {kind.replace('_', ' ')} were not read"
        if needed_for is None:
            lines.append(f"{not_judged}.")
        elif kind in needed_for:
            lines.append(f"{not_judged}: {needed_for[kind]}.")
    return lines
