"""Predicts an outage: if these nodes died now, what is lost, what comes back, and what room is left.

Nothing here touches a cluster. The nodes die in a copy of the snapshot, and `recovery` places the replacements there.
"""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from placement.engine.cluster import kinds, labels, replicas, wording
from placement.engine.cluster.kinds import Replacement
from placement.engine.cluster.objects import Key, Node, Pod, Taint, Workload
from placement.engine.cluster.rules import Value
from placement.engine.cluster.snapshot import Snapshot, by_name
from placement.engine.predict import contention, refusals, retries, stranding, timing
from placement.engine.predict.comeback import Aftermath, Comeback, refused_by
from placement.engine.predict.recovery import Recovery, contained, recover
from placement.engine.predict.stranding import Stranding
from placement.engine.predict.timing import Pace
from placement.engine.scheduler import budgets
from placement.engine.scheduler.fit import fit
from placement.engine.scheduler.nodeset import members, union
from placement.engine.scheduler.state import ClusterState

# Kubernetes puts this on a node as soon as it stops answering.
_BARS_NEW_PODS = Taint(labels.UNREACHABLE_TAINT, "NoSchedule")
# No cluster has room for more, and an autoscaler's maximum may be set to anything.
_MOST_REPLICAS = 150_000

# Why the outcome of a workload is unknown: an unreadable object, or an exception while it was drilled.
_Doubts = defaultdict[Key, list[str]]


class Loss(Value, frozen=True, omit_defaults=False):
    """What an outage does to one workload."""

    namespace: str
    kind: str
    name: str
    replicas: int
    lost: int
    rescheduled: int
    pending: int
    reason: str
    # Whether it, or its group, loses every ready pod.
    goes_dark: bool
    # The budget that the surviving ready pods do not meet, if any.
    under_budget: str
    # None when the dead pods are not replaced until someone removes them or their Nodes.
    replaced_after_seconds: int | None
    pending_if_nodes_deleted: int
    # With the workload at its HorizontalPodAutoscaler's maximum; None if it has none.
    pending_at_max: int | None
    unknown: list[str]
    # Whether a Job gives up, and so never completes.
    job_fails: bool = False
    # False if `replicas` is only the number of pods that it has.
    replicas_known: bool = True
    comeback: Comeback = Comeback()

    @property
    def unreplaced(self) -> int:
        """The lost pods that get no successor at all, whether placed or Pending."""
        return self.lost - self.rescheduled - self.pending

    @property
    def key(self) -> Key:
        return Key(self.namespace, self.kind, self.name)


class Headroom(Value, frozen=True, omit_defaults=False):
    """A surviving zone's unrequested CPU (millicores) and memory (bytes), once the replacements are placed."""

    zone: str
    nodes: int
    cpu_allocatable: int
    memory_allocatable: int
    cpu_free: int
    memory_free: int
    # With every HorizontalPodAutoscaler at its maximum as well.
    cpu_free_at_max: int
    memory_free_at_max: int


class Drill(Value, frozen=True, omit_defaults=False):
    nodes: int
    workloads: list[Loss]
    headroom: list[Headroom]
    notes: list[str]
    # How the node controller works through the dead nodes of each zone.
    paces: list[Pace] = []


class _Room(NamedTuple):
    """The totals of a zone's usable nodes at one moment."""

    nodes: int
    cpu_allocatable: int
    memory_allocatable: int
    cpu_free: int
    memory_free: int


def drill(
    state: ClusterState,
    node_names: Collection[str],
    *,
    what_ifs: bool = True,
    node_deletion: bool = False,
    only: Collection[Key] | None = None,
) -> Drill:
    """Predicts the worst case, in which every pod on these nodes is lost at once, before any replacement is placed.

    Without `what_ifs`, the autoscalers' maximum is not worked out, and the deletion of the dead Nodes only with
    `node_deletion`. With `only`, the other workloads' pods are not replaced, which is quicker and leaves more room.
    """
    snapshot = state.snapshot
    dying = frozenset(node_names)
    lost = _lost_pods(snapshot, dying, snapshot.workloads if only is None else only)
    doubts = _doubts(snapshot)
    replacements = _replacements(snapshot, lost, doubts)

    # `after` keeps the pods that are placed in it, so the autoscalers' pods get only the room that is left.
    after = ClusterState(_after_outage(snapshot, dying, keep_nodes=True))
    refused = refusals.of(state, after, dying, replacements)
    created = {key: pods for key, pods in replacements.items() if key not in refused.for_good}
    recovered = recover(after, created)
    _doubt_room_in_no_zone(after, dying, recovered)
    with after.trial():
        with_waiting = _with_waiting_pods(after, recovered, only)
        stranded = _stranding(after, with_waiting, dying, doubts)
        # A refused pod is never created. What else would stop it is still worth knowing.
        with after.trial():
            never_created = recover(after, {key: replacements[key] for key in refused.for_good})
            stranded_anyway = _stranding(after, never_created, dying, doubts)
        last, if_nodes_deleted = after, with_waiting
        if (what_ifs or node_deletion) and stranded:
            last, if_nodes_deleted = _recover_without_nodes(snapshot, dying, with_waiting)
        retried = {key: if_nodes_deleted[key] for key in stranded}
        aftermath = Aftermath(
            snapshot=snapshot,
            lost=lost,
            paces=timing.paces(snapshot, dying),
            refusals=refused,
            recoveries=with_waiting,
            stranding=stranded | stranded_anyway,
            stranding_if_nodes_deleted=dict.fromkeys(retried, Stranding()) | _stranding(last, retried, dying, doubts),
            contested=contention.losers(last, if_nodes_deleted),
        )
    room = _room_by_zone(after, dying)
    scaled_up = recover(after, _autoscalers_extra_pods(snapshot, doubts)) if what_ifs else {}
    room_at_max = _room_by_zone(after, dying)

    cannot_scale_up = {key for key, recovery in scaled_up.items() if recovery.pending}
    losses = []
    for key in sorted(lost.keys() | cannot_scale_up | {key for key, causes in doubts.items() if causes}):
        workload = snapshot.workloads[key]
        loss = None
        with contained(doubts[key]):
            loss = _loss(
                state,
                workload,
                dying,
                aftermath,
                recovery=recovered.get(key, Recovery()),
                scaled_up=scaled_up.get(key),
                if_nodes_deleted=if_nodes_deleted.get(key, Recovery()),
            )
        losses.append(_with_doubts(loss or _uncounted_loss(workload, lost.get(key, [])), doubts[key]))
    return Drill(
        nodes=len(dying),
        workloads=sorted(losses, key=_worst_first),
        headroom=[_headroom(zone, room[zone], room_at_max[zone]) for zone in room],
        notes=[*_contention_notes(recovered), *timing.notes(aftermath.paces.values())],
        paces=list(aftermath.paces.values()),
    )


def _with_waiting_pods(
    after: ClusterState, recovered: dict[Key, Recovery], only: Collection[Key] | None
) -> dict[Key, Recovery]:
    """Also tries the pods that were Pending before the outage. They want room too, and their workloads want them."""
    snapshot = after.snapshot
    waiting: dict[Key, list[Pod]] = defaultdict(list)
    for pod in snapshot.pods_by_name:
        if not pod.node and pod.active and (only is None or snapshot.top_owner(pod) in only):
            waiting[snapshot.top_owner(pod)].append(pod)
    joined = dict(recovered)
    for key, recovery in recover(after, waiting).items():
        joined[key] = recovered.get(key, Recovery()).joined(recovery)
    return joined


def _stranding(
    state: ClusterState, recoveries: dict[Key, Recovery], dying: frozenset[str], doubts: _Doubts
) -> dict[Key, Stranding]:
    """Returns the causes for each workload that has a pod left Pending."""
    found = {}
    for key, recovery in recoveries.items():
        if recovery.pending:
            with contained(doubts[key]):
                found[key] = stranding.of(state, recovery, dying)
    return found


def _doubts(snapshot: Snapshot) -> _Doubts:
    doubts: _Doubts = defaultdict(list)
    for key, cause in snapshot.doubts.items():
        if kinds.of(key.kind).is_replaced:
            doubts[key].append(cause)
    return doubts


def _uncounted_loss(workload: Workload, lost: list[Pod]) -> Loss:
    """All that can be said of a workload whose loss could not be worked out."""
    return Loss(
        **workload.key._asdict(),
        replicas=workload.replicas,
        lost=len(lost),
        rescheduled=0,
        pending=0,
        reason="",
        goes_dark=False,
        under_budget="",
        replaced_after_seconds=None,
        pending_if_nodes_deleted=0,
        pending_at_max=None,
        unknown=[],
    )


def _with_doubts(loss: Loss, doubts: list[str]) -> Loss:
    """Pods that cannot be seen may keep the workload up, so it is not said to go dark."""
    if not doubts:
        return loss
    unknown = list(dict.fromkeys((*doubts, *loss.unknown)))
    comeback = Comeback(loss.lost, loss.comeback.waiting, loss.comeback.template_digest, unknown=tuple(unknown))
    return replace(loss, goes_dark=False, under_budget="", unknown=unknown, comeback=comeback)


def _lost_pods(snapshot: Snapshot, dying: frozenset[str], keys: Collection[Key]) -> dict[Key, list[Pod]]:
    lost = {}
    for key in keys:
        pods = [pod for pod in snapshot.pods_of(key) if pod.node in dying]
        if pods:
            lost[key] = pods
    return lost


def _replacements(snapshot: Snapshot, lost: dict[Key, list[Pod]], doubts: _Doubts) -> dict[Key, list[Pod]]:
    """Returns the pods that the controllers would create for the lost ones, in the order of their creation."""
    replacements = {}
    for key, pods in lost.items():
        workload = snapshot.workloads[key]
        if workload.traits.is_replaced:
            with contained(doubts[key]):
                in_order = sorted(retries.of(snapshot, pods).pods, key=replicas.ordinal)
                replacements[key] = [replicas.replacement(snapshot, workload, pod) for pod in in_order]
    return replacements


def _after_outage(snapshot: Snapshot, dying: frozenset[str], *, keep_nodes: bool) -> Snapshot:
    """Returns the snapshot without the dying nodes' pods. The Nodes stay as unreachable, or are deleted too."""
    nodes = {}
    for name, node in snapshot.nodes.items():
        if node.name not in dying:
            nodes[name] = node
        elif keep_nodes:
            nodes[name] = _dead(node)
    pods = {name: pod for name, pod in snapshot.pods.items() if pod.node not in dying}
    return dataclasses.replace(snapshot, nodes=nodes, pods=pods)


def _dead(node: Node) -> Node:
    taints = dict.fromkeys((*node.taints, _BARS_NEW_PODS, timing.EVICTS_PODS))
    return replace(node, ready=False, taints=tuple(taints))


def _doubt_room_in_no_zone(after: ClusterState, dying: frozenset[str], recovered: dict[Key, Recovery]) -> None:
    """Marks the workloads that come back only thanks to nodes that may well be in the zone that is lost."""
    snapshot, index = after.snapshot, after.index
    outside_zones = union(nodes for zone, nodes in index.zones.items() if not snapshot.is_real_zone(zone))
    surviving = index.all & ~index.named(dying)
    loses_a_zone = any(snapshot.is_real_zone(zone) and not nodes & surviving for zone, nodes in index.zones.items())
    if not outside_zones or not loses_a_zone:
        return
    # The pods are moved one after another, so that no room in the other zones is counted twice.
    with after.trial():
        for recovery in recovered.values():
            for pod in recovery.placed:
                if snapshot.is_real_zone(snapshot.zone_of[pod.node]):
                    continue
                after.remove(pod)
                in_zones = fit(after, replace(pod, node="")).feasible & surviving & ~outside_zones
                if not in_zones:
                    after.add(pod)
                    recovery.unknown.append("it needs nodes in no availability zone, which may fail with this zone")
                    break
                after.add(replace(pod, node=index.nodes[next(members(in_zones))].name))


def _autoscalers_extra_pods(snapshot: Snapshot, doubts: _Doubts) -> dict[Key, list[Pod]]:
    """Returns the pods that each HorizontalPodAutoscaler would add on the way to its maximum."""
    extra = {}
    for key, autoscaler in sorted(snapshot.autoscaler_of.items()):
        workload = snapshot.workloads.get(key)
        if workload is None or not workload.replicas:
            continue
        first = workload.strategy.first_ordinal
        ordinals = range(first + workload.replicas, first + min(autoscaler.max_replicas, _MOST_REPLICAS))
        with contained(doubts[key]):
            if workload.traits.has_ordinals:
                extra[key] = [replicas.new_pod(snapshot, workload, number=ordinal) for ordinal in ordinals]
            else:
                extra[key] = [replicas.specimen(snapshot, workload)] * len(ordinals)
    return extra


def _recover_without_nodes(
    snapshot: Snapshot, dying: frozenset[str], recovered: dict[Key, Recovery]
) -> tuple[ClusterState, dict[Key, Recovery]]:
    """Tries the workloads that were left with Pending pods again, as if the dead Nodes had been deleted.

    Deleting dead Nodes only takes empty domains away, so the other workloads' pods can stay where they were placed.
    """
    to_retry = {key: recovery.new_pods for key, recovery in recovered.items() if recovery.pending}
    staying: list[Pod] = []
    for recovery in recovered.values():
        if not recovery.pending:
            staying += recovery.placed
    without_nodes = _after_outage(snapshot, dying, keep_nodes=False)
    state = ClusterState(dataclasses.replace(without_nodes, pods={**without_nodes.pods, **by_name(staying)}))
    return state, recovered | recover(state, to_retry)


def _loss(
    state: ClusterState,
    workload: Workload,
    dying: frozenset[str],
    aftermath: Aftermath,
    *,
    recovery: Recovery,
    scaled_up: Recovery | None,
    if_nodes_deleted: Recovery,
) -> Loss:
    """Sums up one workload. `state` is from before the outage, and a what-if that was not tried is None."""
    lost = aftermath.lost.get(workload.key, [])
    retried = retries.of(state.snapshot, lost)
    comeback = aftermath.of(workload.key)
    refusing = aftermath.refusals.for_good.get(workload.key)
    unlike = replicas.unlike_pods(state.snapshot, workload)
    maybe_refused = aftermath.refusals.unknown.get(workload.key)
    if refusing:
        reason = refused_by(refusing)
    elif not workload.traits.is_replaced:
        reason = f"Nothing starts a {workload.kind}'s pod on another node."
    elif retried.failure:
        reason = f"{retried.failure} {recovery.reason}".strip()
    elif scaled_up and not recovery.reason:
        reason = scaled_up.reason
    else:
        reason = recovery.reason
    return Loss(
        namespace=workload.namespace,
        kind=workload.kind,
        name=workload.name,
        replicas=workload.replicas,
        lost=len(lost),
        rescheduled=len(recovery.placed),
        pending=recovery.pending,
        reason=reason,
        goes_dark=_goes_dark(state.snapshot, workload, dying),
        under_budget=_broken_budget(state, lost, dying),
        replaced_after_seconds=None if refusing else _replacement_delay(state.snapshot, workload, retried.pods),
        # Pods that were Pending before are not among the lost ones, and are tried after them.
        pending_if_nodes_deleted=max(len(recovery.new_pods) - len(if_nodes_deleted.placed), 0),
        pending_at_max=recovery.pending + scaled_up.pending if scaled_up else None,
        unknown=[*recovery.unknown, *unlike, *([maybe_refused] if maybe_refused else [])],
        replicas_known=workload.replicas_known,
        job_fails=bool(retried.failure),
        comeback=replace(comeback, unknown=(*comeback.unknown, *unlike)) if unlike else comeback,
    )


def _worst_first(loss: Loss) -> tuple[bool, int, bool, bool]:
    return not loss.goes_dark, -loss.pending, not loss.under_budget, not loss.job_fails


def _goes_dark(snapshot: Snapshot, workload: Workload, dying: frozenset[str]) -> bool:
    """Whether the workload and the rest of its group have ready pods, and lose them all."""
    if not workload.traits.can_go_dark:
        return False
    ready = []
    for member in (workload, *snapshot.siblings(workload.key)):
        ready += [pod for pod in snapshot.pods_of(member.key) if pod.ready]
    return bool(ready) and all(pod.node in dying for pod in ready)


def _broken_budget(state: ClusterState, lost: list[Pod], dying: frozenset[str]) -> str:
    """Describes the first disruption budget that the surviving ready pods do not meet, or returns a blank."""
    if not lost:
        return ""
    for budget in state.budgets_of(lost[0]):
        status = budgets.status(state, budget)
        ready = 0
        for key in status.workloads:
            ready += sum(pod.ready and pod.node not in dying for pod in state.snapshot.pods_of(key))
        if ready < status.required:
            return f"{budgets.describe(budget)} needs {status.required} ready; {ready} left"
    return ""


def _replacement_delay(snapshot: Snapshot, workload: Workload, lost: list[Pod]) -> int | None:
    """Returns the seconds from the failure until replacements are created, or None if they do not come unaided."""
    if not lost or workload.traits.replacement is not Replacement.AT_ONCE:
        return None
    job = retries.job_of(snapshot, lost[0])
    if job and job.waits_for_pods_to_end:
        return None
    tolerated = timing.toleration_seconds(lost[0])
    return None if tolerated is None else math.ceil(timing.detection_seconds(snapshot)) + tolerated


def _room_by_zone(state: ClusterState, dying: frozenset[str]) -> dict[str, _Room]:
    """Adds up the nodes that can still take pods. A zone with no such node is left out."""
    index = state.index
    usable = ~index.named(dying) & ~index.unready & ~index.cordoned
    room = {}
    for zone, zone_nodes in index.zones.items():
        nodes = zone_nodes & usable
        if not nodes:
            continue
        flags = index.flags(nodes)
        room[zone] = _Room(
            nodes=nodes.bit_count(),
            cpu_allocatable=int(state.allocatable("cpu")[flags].sum()),
            memory_allocatable=int(state.allocatable("memory")[flags].sum()),
            cpu_free=int(state.free("cpu")[flags].clip(0).sum()),
            memory_free=int(state.free("memory")[flags].clip(0).sum()),
        )
    return room


def _headroom(zone: str, room: _Room, room_at_max: _Room) -> Headroom:
    return Headroom(
        zone=zone,
        nodes=room.nodes,
        cpu_allocatable=room.cpu_allocatable,
        memory_allocatable=room.memory_allocatable,
        cpu_free=room.cpu_free,
        memory_free=room.memory_free,
        cpu_free_at_max=room_at_max.cpu_free,
        memory_free_at_max=room_at_max.memory_free,
    )


def _contention_notes(recovered: dict[Key, Recovery]) -> list[str]:
    if len(recovered) > 1 and any(recovery.short_of_room for recovery in recovered.values()):
        return ["Room runs out, so which workload's pods get the last of it depends on timing."]
    return []


def notes(snapshot: Snapshot, losses: list[Loss], needed_for: Mapping[str, str] | None = None) -> list[str]:
    """Says how long replacement takes for these workloads, and what deleting the dead Nodes changes.

    `needed_for` maps a kind that may be missing from the snapshot to what cannot be judged without it.
    """
    lines = [*_timing_notes(snapshot, losses), _node_deletion_note(losses), *_missing_kind_notes(snapshot, needed_for)]
    if "jobs" in snapshot.missing and any(kinds.of(loss.kind).runs_to_completion for loss in losses):
        lines.append("Whether a Job retries a lost pod is unknown without the Jobs. The counts assume that it does.")
    if snapshot.fault_domains:
        lines.append(f"{wording.one_place(snapshot.fault_domains)} A drill of one takes them all.")
    return lines


def _timing_notes(snapshot: Snapshot, losses: list[Loss]) -> list[str]:
    delays = []
    # How the workloads without a delay replace their pods, which tells what they are waiting for.
    waiting: set[Replacement] = set()
    for loss in losses:
        if loss.replaced_after_seconds is not None:
            delays.append(loss.replaced_after_seconds)
        elif loss.lost > loss.unreplaced:
            waiting.add(kinds.of(loss.kind).replacement)
    lines = []
    if delays:
        lines.append(
            f"Replacements are created from {min(delays)} s after the failure: about "
            f"{timing.detection_seconds(snapshot):g} s to notice it, plus the time that each pod tolerates an "
            "unreachable node. The node controller takes one node at a time, and start-up time comes on top."
        )
    if Replacement.AFTER_DELETION in waiting:
        lines.append(
            "StatefulSet pods are replaced only once the dead Nodes or the pods are deleted; the counts assume that."
        )
    if Replacement.AT_ONCE in waiting:
        lines.append(
            "Some pods are replaced only once they or the dead Nodes are deleted: they tolerate an unreachable node "
            "for ever, or their Job waits for them to end."
        )
    return lines


def _node_deletion_note(losses: list[Loss]) -> str:
    pending = sum(loss.pending for loss in losses)
    pending_if_deleted = sum(loss.pending_if_nodes_deleted for loss in losses)
    if pending == pending_if_deleted:
        return "Deleting the dead Nodes starts replacement at once, and leaves as many pods Pending."
    return (
        f"If the dead Nodes are deleted, spread rules stop counting them: {wording.plural(pending_if_deleted, 'pod')} "
        f"left Pending instead of {pending}."
    )


def _missing_kind_notes(snapshot: Snapshot, needed_for: Mapping[str, str] | None) -> list[str]:
    lines = []
    for kind in sorted(snapshot.missing):
        not_judged = f"Not judged, because {kind.replace('_', ' ')} were not read"
        if needed_for is None:
            lines.append(f"{not_judged}.")
        elif kind in needed_for:
            lines.append(f"{not_judged}: {needed_for[kind]}.")
    return lines
