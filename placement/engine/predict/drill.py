"""Predicts an outage: if these nodes died now, what is lost, what comes back, and what room is left.

Nothing here touches a cluster. The nodes die in a copy of the snapshot, and `recovery` places the replacements there.
"""

import math
from collections import defaultdict
from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from placement.engine.cluster import kinds, pools, replicas
from placement.engine.cluster.kinds import Replacement
from placement.engine.cluster.objects import Key, Pod, Workload
from placement.engine.cluster.snapshot import Snapshot
from placement.engine.predict import (
    autoscaler_pods,
    collateral,
    contention,
    drill_notes,
    headroom,
    refusals,
    retries,
    stranding,
    ties,
    timing,
)
from placement.engine.predict.comeback import Aftermath, Comeback, refused_by
from placement.engine.predict.losses import Drill, Loss
from placement.engine.predict.recovery import Recovery, afresh, contained, joined, recover, with_new_nodes
from placement.engine.predict.refusals import Refusals
from placement.engine.predict.stage import Stage
from placement.engine.predict.stranding import Stranding
from placement.engine.scheduler import budgets, growth
from placement.engine.scheduler.fit import fit
from placement.engine.scheduler.nodeset import members, union
from placement.engine.scheduler.state import ClusterState

# No cluster has room for more, and an autoscaler's maximum may be set to anything.
_MOST_REPLICAS = 150_000

# Why the outcome of a workload is unknown: an unreadable object, or an exception while it was drilled.
_Doubts = defaultdict[Key, list[str]]


class Played(NamedTuple):
    """An outage with every replacement placed. `after` has the dead nodes, and the pods that `recovered` placed."""

    after: ClusterState
    recovered: dict[Key, Recovery]
    aftermath: Aftermath
    doubts: _Doubts


def play(
    state: ClusterState,
    dying: frozenset[str],
    *,
    node_deletion: bool = True,
    only: Collection[Key] | None = None,
    stage: Stage | None = None,
) -> Played:
    """Plays the outage out, without summing up each workload."""
    snapshot = state.snapshot
    lost = _lost_pods(snapshot, dying, snapshot.workloads if only is None else only)
    doubts = _doubts(snapshot)
    replacements = _replacements(snapshot, lost, doubts)

    # `after` keeps the pods that are placed in it, so the autoscalers' pods get only the room that is left.
    stage = stage or Stage(snapshot, dying)
    after = stage.with_dead_nodes()
    refused = refusals.of(state, after, dying, replacements)
    created = {key: pods for key, pods in replacements.items() if key not in refused.for_good}
    outage = _Outage(state, after, stage, lost, replacements, refused, doubts, only, node_deletion)
    with after.standing_room_only():
        recovered = recover(after, created)
        _doubt_room_in_no_zone(after, dying, recovered)
        aftermath = outage.aftermath(recovered)
    if after.grows and (short := aftermath.short_of_standing_room):
        halt = autoscaler_pods.halt(state, dying, aftermath.is_back_unaided)
        if not halt.certain:
            recovered = with_new_nodes(after, recovered)
            aftermath = outage.aftermath(recovered, standing=aftermath, among=short)
        aftermath.halt = halt
    return Played(after, recovered, aftermath, doubts)


def displaced(snapshot: Snapshot, dying: frozenset[str]) -> dict[Key, list[Pod]]:
    """Returns the pods that the controllers would create for those on these nodes."""
    return _replacements(snapshot, _lost_pods(snapshot, dying, snapshot.workloads), _doubts(snapshot))


def drill(
    state: ClusterState,
    node_names: Collection[str],
    *,
    what_ifs: bool = True,
    node_deletion: bool = False,
    only: Collection[Key] | None = None,
    stage: Stage | None = None,
) -> Drill:
    """Predicts the worst case, in which every pod on these nodes is lost at once, before any replacement is placed.

    Without `what_ifs`, the autoscalers' maximum is not worked out, and the deletion of the dead Nodes only with
    `node_deletion`. With `only`, the other workloads' pods are not replaced, which is quicker and leaves more room.
    """
    snapshot = state.snapshot
    dying = frozenset(node_names)
    after, recovered, aftermath, doubts = play(
        state, dying, node_deletion=what_ifs or node_deletion, only=only, stage=stage
    )
    lost = aftermath.lost
    new_nodes = growth.needed_by(after, [pod for recovery in recovered.values() for pod in recovery.placed])
    # With only some pods replaced, the room that is left would say nothing.
    room = headroom.room_by_zone(after, dying) if only is None else {}
    scaled_up = _recover_only(after, autoscalers_extra_pods(snapshot, doubts)) if what_ifs else {}
    room_at_max = headroom.room_by_zone(after, dying) if scaled_up else room

    cannot_scale_up = {key for key, recovery in scaled_up.items() if recovery.pending}
    doubted = [key for key, causes in doubts.items() if causes]
    losses = []
    for key in sorted({*lost, *cannot_scale_up, *aftermath.touched_by_preemption, *doubted}):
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
                if_nodes_deleted=aftermath.recoveries_if_nodes_deleted.get(key, Recovery()),
            )
        losses.append(_with_doubts(loss or Loss.uncounted(workload, len(lost.get(key, []))), doubts[key]))
    return Drill(
        nodes=len(dying),
        workloads=sorted(losses, key=_worst_first),
        headroom=[headroom.of(zone, room[zone], room_at_max[zone]) for zone in room],
        notes=[
            *drill_notes.contention_notes(recovered),
            *drill_notes.preemption_notes(losses),
            *timing.notes(aftermath.paces.values()),
            *drill_notes.growth_notes(new_nodes, aftermath.halt),
        ],
        new_nodes=new_nodes,
        paces=list(aftermath.paces.values()),
    )


@dataclass
class _Outage:
    """What a drill has worked out before it places a pod. `after` is the state with the dead nodes."""

    before: ClusterState
    after: ClusterState
    stage: Stage
    lost: dict[Key, list[Pod]]
    replacements: dict[Key, list[Pod]]
    refused: Refusals
    doubts: _Doubts
    only: Collection[Key] | None
    tries_node_deletion: bool

    def aftermath(
        self, recovered: dict[Key, Recovery], standing: Aftermath | None = None, among: Collection[Key] | None = None
    ) -> Aftermath:
        """Works out what follows from the pods placed so far, also if the dead Nodes are deleted.

        Once new nodes are in play, `standing` is the aftermath without them, and `among` the workloads it left short.
        """
        after, dying, doubts = self.after, self.stage.dying, self.doubts
        with after.trial(), ExitStack() as undo:
            with_waiting = _with_waiting_pods(after, recovered, self.only)
            refusals.doubt_after_preemption(self.before, dying, with_waiting)
            stranded = _stranding(after, with_waiting, dying, doubts)
            # A refused pod is never created. What else would stop it is still worth knowing.
            with after.trial():
                never_created = _recover_only(after, {key: self.replacements[key] for key in self.refused.for_good})
                stranded_anyway = _stranding(after, never_created, dying, doubts)
            last, if_nodes_deleted = after, with_waiting
            if self.tries_node_deletion and stranded:
                last = _without_dead_nodes(self.stage, with_waiting, undo)
                if standing is None:
                    undo.enter_context(last.standing_room_only())
                if_nodes_deleted = afresh(last, with_waiting, stranded)
            retried = {key: again for key, again in if_nodes_deleted.items() if key in stranded or again.pending}
            tied = ties.of(self.before, if_nodes_deleted, dying)
            contest, last_contest = contention.of(after, with_waiting, last, if_nodes_deleted, tied.entangled, among)
            still_stranded = _stranding(last, retried, dying, doubts)
            return Aftermath(
                snapshot=self.before.snapshot,
                lost=self.lost,
                paces=self.stage.paces,
                refusals=self.refused,
                recoveries=with_waiting,
                stranding=stranded | stranded_anyway,
                stranding_if_nodes_deleted=dict.fromkeys(retried, Stranding()) | still_stranded,
                ties=tied,
                contest=contest,
                contest_if_nodes_deleted=last_contest,
                recoveries_if_nodes_deleted=if_nodes_deleted,
                standing=standing,
                collateral=collateral.of(
                    after,
                    self.before,
                    (with_waiting, if_nodes_deleted),
                    (contest, last_contest),
                    earlier=standing.collateral if standing else None,
                    only=self.only,
                ),
            )


def _with_waiting_pods(
    after: ClusterState, recovered: dict[Key, Recovery], only: Collection[Key] | None
) -> dict[Key, Recovery]:
    """Also tries the pods that were Pending before the outage. They want room too, and their workloads want them."""
    snapshot = after.snapshot
    waiting: dict[Key, list[Pod]] = defaultdict(list)
    for pod in snapshot.unplaced_pods if only is None else chain.from_iterable(map(snapshot.pods_of, only)):
        if not pod.node:
            waiting[snapshot.top_owner(pod)].append(pod)
    return joined(recovered, recover(after, waiting))


def _recover_only(state: ClusterState, new_pods: dict[Key, list[Pod]]) -> dict[Key, Recovery]:
    """Places the pods of a what-if, whose victims are no collateral of the outage."""
    return {key: recovery for key, recovery in recover(state, new_pods).items() if key in new_pods}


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


def _with_doubts(loss: Loss, doubts: list[str]) -> Loss:
    """Pods that cannot be seen may keep the workload up, so it is not said to go dark."""
    if not doubts:
        return loss
    unknown = list(dict.fromkeys((*doubts, *loss.unknown)))
    known = loss.comeback
    comeback = Comeback(loss.lost, known.waiting, known.template_digest, unknown=tuple(unknown), threat=known.threat)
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


def autoscalers_extra_pods(snapshot: Snapshot, doubts: _Doubts) -> dict[Key, list[Pod]]:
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


def _without_dead_nodes(stage: Stage, recovered: dict[Key, Recovery], undo: ExitStack) -> ClusterState:
    """Returns the state in which the workloads with Pending pods are tried again, once the dead Nodes are deleted.

    Deleting dead Nodes only takes empty domains away, so the other workloads' pods can stay where they were placed.
    """
    staying: list[Pod] = []
    successors: list[Pod] = []
    for recovery in recovered.values():
        if not recovery.pending:
            own = recovery.placed_successors
            staying += [pod for pod in recovery.placed if pod not in own]
            successors += own
    state = stage.without_dead_nodes(staying)
    undo.enter_context(state.trial())
    # A successor has its victim's name, so the two cannot be in one snapshot.
    for recovery in recovered.values():
        for victim in recovery.victims:
            state.remove(victim.pod)
    for pod in successors:
        state.add(pod)
    return state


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
    is_evicted = any(aftermath.paces[state.snapshot.zone_of[pod.node]].last_tainted_seconds for pod in lost)
    delay = _replacement_delay(state.snapshot, workload, retried.pods) if is_evicted and not refusing else None
    pending = recovery.pending - recovery.pending_successors
    with_waiting = aftermath.recoveries.get(workload.key, Recovery())
    if refusing:
        reason = refused_by(refusing)
    elif not workload.traits.is_replaced:
        reason = f"Nothing starts a {workload.kind}'s pod on another node."
    elif retried.failure:
        reason = f"{retried.failure} {recovery.reason}".strip()
    elif scaled_up and not recovery.reason:
        reason = scaled_up.reason
    else:
        reason = recovery.reason or (with_waiting.reason if with_waiting.victims else "")
    return Loss(
        namespace=workload.namespace,
        kind=workload.kind,
        name=workload.name,
        replicas=workload.replicas,
        lost=len(lost),
        rescheduled=recovery.rescheduled,
        on_new_nodes=_on_new_nodes(recovery.placed) - _on_new_nodes(recovery.placed_successors),
        pending=pending,
        preempted=len(with_waiting.victims),
        preempted_back=len(with_waiting.placed_successors),
        preempted_pending=with_waiting.pending_successors,
        reason=reason,
        goes_dark=_goes_dark(state.snapshot, workload, dying),
        under_budget=_broken_budget(state, lost, dying),
        replaced_after_seconds=delay,
        # Pods that were Pending before are not among the lost ones, and are tried after them.
        pending_if_nodes_deleted=max(len(recovery.new_pods) - if_nodes_deleted.rescheduled, 0),
        pending_at_max=pending + scaled_up.pending if scaled_up else None,
        unknown=[
            *recovery.unknown,
            *aftermath.doubt_about_growth(workload.key),
            *unlike,
            *([maybe_refused] if maybe_refused else []),
        ],
        replicas_known=workload.replicas_known,
        job_fails=bool(retried.failure),
        comeback=replace(comeback, unknown=(*comeback.unknown, *unlike)) if unlike else comeback,
    )


def _on_new_nodes(pods: list[Pod]) -> int:
    return sum(pools.is_new(pod.node) for pod in pods)


def _worst_first(loss: Loss) -> tuple[bool, int, bool, bool]:
    return not loss.goes_dark, -loss.pending - loss.preempted_pending, not loss.under_budget, not loss.job_fails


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
