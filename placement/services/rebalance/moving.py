"""One move, from the eviction or the surge to the replacement being available where it was predicted."""

import time
from dataclasses import dataclass, field

from django.conf import settings
from django.db import transaction
from msgspec.structs import replace

from placement.engine.cluster import labels, pools, wording
from placement.engine.cluster.objects import Pod, Workload
from placement.engine.cluster.reasons import Reason
from placement.engine.cluster.snapshot import Snapshot
from placement.engine.rebalance import ranking
from placement.engine.rebalance.guards import Guards, Obstacle, ObstacleCode
from placement.engine.rebalance.moves import Option
from placement.engine.rebalance.plan import describe
from placement.engine.scheduler.nodeset import union
from placement.engine.scheduler.state import ClusterState
from placement.kube import write
from placement.kube.permissions import Permission
from placement.models import Backoff, Job, Step
from placement.models.job_data import MoveData, MovePhase, StepAction
from placement.models.jobs import JobState
from placement.services.base import audit, jobs, node_arrival
from placement.services.base.errors import ClusterDown, ClusterError
from placement.services.base.jobs import Run
from placement.services.mirroring import admission, surge
from placement.services.mirroring.connections import connected, require_permissions
from placement.services.rebalance import plans

_STATUS_LAG_SECONDS = 10
_REFUSALS = {
    write.EvictionAnswer.BUDGET_BLOCKS: "The disruption budget refused the eviction.",
    write.EvictionAnswer.BUDGET_OVERLAP: (
        "More than one disruption budget covers the pod, so Kubernetes refused the eviction."
    ),
    write.EvictionAnswer.THROTTLED: "The API server throttled the eviction.",
    write.EvictionAnswer.DENIED: "An admission webhook or policy denied the eviction.",
    write.EvictionAnswer.GONE: "The pod was gone before it could be evicted.",
}
# Refusals that pass by themselves: a budget's status lags the pods that it counts.
PASSING = (ObstacleCode.BUDGET_BLOCKS, ObstacleCode.THROTTLED, ObstacleCode.GONE, ObstacleCode.CHANGED)
# The cluster turned down a call other than with a verdict on the eviction, as for want of a permission.
CALL_REFUSED = ObstacleCode.CALL_REFUSED

_SCALED = Obstacle(ObstacleCode.CHANGED, "The workload was scaled during the move.")


def _refusal(eviction: write.Eviction, victim: Pod) -> Obstacle:
    message = f"{_REFUSALS[eviction.outcome]} {eviction.message}"
    return Obstacle(ObstacleCode(eviction.outcome.value), message, {"pod": victim.name})


def _audit_action(move: MoveData) -> str:
    return "surge" if move.surge else "evict"


def _destination(move: MoveData) -> str:
    return " or ".join(wording.zone_name(zone) for zone in move.to_zones)


def launch(run: Run, state: ClusterState, workload: Workload, option: Option, guards: Guards) -> Step | Obstacle:
    """Records the move, then evicts the pod or adds a replica. Returns the move's step, or why it could not start."""
    move = _intended_move(state, workload, option, guards)
    summary = f"Moving {move.pod} from {wording.zone_name(move.from_zone)} to {_destination(move)}."
    if move.new_node:
        summary += f" It keeps running while its replacement waits for {pools.describe([move.new_node])}."
    step = run.begin(
        StepAction.MOVE, workload.key, summary, **jobs.unanswered(_audit_action(move), summary), **move.stored()
    )
    try:
        obstacle = _make_room(run, workload, option.victim, surging=move.surge)
    except ClusterDown:
        raise
    except ClusterError as error:
        obstacle = Obstacle(CALL_REFUSED, str(error))
    if obstacle:
        run.discard(step)
        return obstacle
    _confirm(run, step)
    run.report(step.message)
    return step


def _intended_move(state: ClusterState, workload: Workload, option: Option, guards: Guards) -> MoveData:
    predicted = describe(state, workload, option)
    nodes_in_predicted_zones = union(state.index.zones.get(zone, 0) for zone in predicted.to_zones)
    pods = state.snapshot.pods_of(workload.key)
    return MoveData(
        phase=MovePhase.INTENDED,
        surge=guards.surge or option.new_node is not None,
        pod=predicted.pod,
        uid=option.victim.uid,
        from_zone=predicted.from_zone,
        from_node=predicted.from_node,
        to_zones=predicted.to_zones,
        to_node=predicted.to_node,
        rule=predicted.rule,
        # Named by exclusion, so that a node that joins a predicted zone meanwhile is as good as predicted.
        unhelpful=state.index.names(nodes_in_predicted_zones & ~option.helpful),
        new_node=option.new_node,
        zones_before=state.snapshot.distribution(pods) if option.new_node else None,
        workload_uid=workload.uid,
        replicas=workload.replicas,
        template=workload.template_digest,
        known=[pod.uid for pod in pods],
    )


def _make_room(run: Run, workload: Workload, victim: Pod, *, surging: bool) -> Obstacle | None:
    """Evicts the pod, or for a surge adds a replica. Returns the obstacle if neither was done."""
    # Unless it may patch pods, a surge cannot choose the pod to shed, and a pod that waits for its zone never starts.
    if surging or labels.EXPOSE_ZONE in workload.placement:
        require_permissions(run.cluster, [Permission("patch", "pods", workload.namespace)])
    answer = admission.of_replacement(run.cluster, victim)
    if answer.refuses(old_pod_stops_first=not surging):
        message = f"The cluster would refuse to create the replacement: {answer.refusal}."
        return Obstacle(ObstacleCode.REPLACEMENT_REFUSED, message, {"pod": victim.name})
    with connected(run.cluster) as connection:
        eviction = write.evict(connection, victim.namespace, victim.name, victim.uid, dry_run=surging)
    # The extra replica may satisfy a budget, but would be added in vain against any other refusal.
    if surging and eviction.outcome in (write.EvictionAnswer.EVICTED, write.EvictionAnswer.BUDGET_BLOCKS):
        if surge.add_replica(run.cluster, workload):
            return None
        return Obstacle(ObstacleCode.CHANGED, "The Deployment kept changing while its move was being prepared.")
    return None if eviction.outcome is write.EvictionAnswer.EVICTED else _refusal(eviction, victim)


@transaction.atomic
def _confirm(run: Run, step: Step) -> None:
    """Audits the eviction or the surge, now that it is known to be made, and starts the wait for the replacement."""
    move = MoveData.read(step.data)
    audit.record(
        run.job.actor,
        _audit_action(move),
        step.cluster,
        step.key,
        step.message,
        before={"pod": move.pod, "node": move.from_node, "zone": move.from_zone},
        after={"zones": move.to_zones},
        job=run.job,
    )
    replacing = replace(move, phase=MovePhase.REPLACING, since=time.time())
    run.note(step, **replacing.stored(), **jobs.ANSWERED)


def _wrong_landing(move: MoveData, successor: Pod, zone: str) -> Obstacle | None:
    """Returns the obstacle if the replacement is bound to a node on which it does not help."""
    if zone not in move.to_zones:
        expected = f"in {_destination(move)}"
    elif successor.node in move.unhelpful:
        expected = "on another node"
    else:
        return None
    return Obstacle(
        ObstacleCode.LANDED_ELSEWHERE,
        f"{successor.name} landed on {successor.node} in {wording.zone_name(zone)}, not as predicted {expected}.",
        {"pod": successor.name, "node": successor.node, "zone": zone, "predicted_zones": move.to_zones},
    )


def _no_node_came(pod: str, new_node: pools.NewNodes, waited: float) -> Obstacle | None:
    """Returns the obstacle once the autoscaler has had all the time that it gets."""
    if waited <= node_arrival.deadline(new_node.seconds):
        return None
    message = (
        f"No node came in {wording.zone_name(new_node.zone)} within {waited:.0f} s, so {pod} stays and the extra "
        f"replica is taken back. See the autoscaler's events for pool {new_node.pool}, or state a longer arrival time."
    )
    fields = {"pod": pod, "pool": new_node.pool, "zone": new_node.zone, "seconds": round(waited)}
    return Obstacle(ObstacleCode.NO_NODE_CAME, message, fields)


@dataclass
class Flight:
    """A move under way. Everything that it needs after a crash is in its step.

    The victim is the pod that is moved, and the successor is its replacement. The methods that take the move a step
    further return whether it is over.
    """

    run: Run
    step: Step
    guards: Guards
    # Whether the scheduler has yet to take the room that this move counts on.
    needs_room: bool = True
    obstacle: Obstacle | None = None
    # When the replacement was first seen ready, or a trouble first seen.
    first_seen: dict[str, float] = field(default_factory=dict)

    @property
    def _move(self) -> MoveData:
        """The step's data, read anew each time because recording a stale copy would undo later writes."""
        return MoveData.read(self.step.data)

    def advance(self, snapshot: Snapshot) -> bool:
        """Takes the move as far as the snapshot allows, and returns whether it is over."""
        try:
            return self._advance(snapshot)
        except ClusterDown:
            raise
        except ClusterError as error:
            return self._abandon(None, Job.State.FAILED, Obstacle(CALL_REFUSED, str(error)))

    def _advance(self, snapshot: Snapshot) -> bool:
        workload = self._find_workload(snapshot)
        if workload is None:
            deleted = Obstacle(ObstacleCode.CHANGED, "The workload was deleted during the move.")
            return self._end(Job.State.CANCELLED, deleted)
        if retreat := self._move.retreat:
            # A crash came during the retreat. The count that it restored must not pass for someone else's change.
            obstacle = Obstacle(retreat.code, retreat.message, retreat.fields)
            return self._abandon(self._find_successor(snapshot), Job.State.FAILED, obstacle)
        victim = self._find_victim(snapshot)
        if self._move.phase is MovePhase.INTENDED:
            # A crash came between the intent and the outcome. The cluster knows whether the call was made.
            if not self._call_was_made(workload, victim):
                self.run.discard(self.step)
                return True
            _confirm(self.run, self.step)
        # If a crash came before the count was restored, readiness and the budget are checked anew.
        if self._move.phase is MovePhase.SHEDDING and not surge.is_raised(workload):
            return self._await_shedding(workload, victim)
        if change := self._outside_change(workload):
            return self._abandon(None, Job.State.CANCELLED, change)
        return self._await_replacement(snapshot, workload, victim, self._find_successor(snapshot))

    def _find_workload(self, snapshot: Snapshot) -> Workload | None:
        """Returns the workload, or None if it was deleted, even if another has taken its name."""
        key = self.step.key
        uid = self._move.workload_uid
        workload = snapshot.workloads.get(key)
        if workload is None and not uid:
            # A workload that is known only through its pods has no UID, and is out of sight while its only pod is.
            workload = Workload(namespace=key.namespace, name=key.name, kind=key.kind)
        return workload if workload is not None and workload.uid == uid else None

    def _find_victim(self, snapshot: Snapshot) -> Pod | None:
        move = self._move
        pod = snapshot.pods.get((self.step.namespace, move.pod))
        return pod if pod and pod.uid == move.uid else None

    def _find_successor(self, snapshot: Snapshot) -> Pod | None:
        known = self._move.known
        new_pods = [pod for pod in snapshot.pods_of(self.step.key) if pod.uid not in known]
        return min(new_pods, key=lambda pod: pod.created, default=None)

    def _call_was_made(self, workload: Workload, victim: Pod | None) -> bool:
        if self._move.surge:
            return surge.is_raised(workload)
        return victim is None or victim.terminating

    def _outside_change(self, workload: Workload) -> Obstacle | None:
        """Returns the obstacle if someone else has scaled the workload or changed its template."""
        move = self._move
        expected_replicas = move.replicas + 1 if move.surge else move.replicas
        if workload.editable and workload.replicas != expected_replicas:
            return _SCALED
        if workload.template_digest != move.template:
            return Obstacle(ObstacleCode.CHANGED, "A rollout began during the move.")
        return None

    def _await_replacement(
        self, snapshot: Snapshot, workload: Workload, victim: Pod | None, successor: Pod | None
    ) -> bool:
        # Nodes and pods are read side by side, so a pod can be seen on a new node before the node is.
        has_landed = successor is not None and successor.node in snapshot.zone_of
        self.needs_room = not has_landed
        if successor and has_landed:
            zone = snapshot.zone_of[successor.node]
            self._record_landing(successor, zone)
            if obstacle := _wrong_landing(self._move, successor, zone):
                return self._abandon(successor, Job.State.FAILED, obstacle)
            if self._is_available(workload, successor):
                if self._move.surge:
                    return self._begin_shedding(victim, successor)
                # A pod that is still terminating holds room, which would make the next move look impossible.
                if victim is None or self._is_done_waiting(time.time() - self._move.since):
                    return self._end(Job.State.SUCCEEDED)
        elif successor and (obstacle := self._found_no_node(victim, successor)):
            return self._abandon(successor, Job.State.FAILED, obstacle)
        if self.run.cancelled:
            cancelled = Obstacle(ObstacleCode.CANCELLED, "Cancelled before the replacement was available.")
            return self._abandon(successor, Job.State.CANCELLED, cancelled)
        if obstacle := self._timed_out(workload, successor, time.time() - self._move.since):
            return self._abandon(successor, Job.State.FAILED, obstacle)
        return False

    def _record_landing(self, successor: Pod, zone: str) -> None:
        if self._move.landed_node is None:
            landed = replace(self._move, landed_node=successor.node, landed_zone=zone, replacement=successor.name)
            # The wait for a new node does not count against the time to get ready.
            self.run.record(self.step, replace(landed, since=time.time()) if landed.new_node else landed)

    def _seconds_since_first_seen(self, what: str) -> float:
        first_seen = self.first_seen.setdefault(what, time.monotonic())
        return time.monotonic() - first_seen

    def _is_done_waiting(self, waited: float) -> bool:
        return self.run.cancelled or waited > self.guards.ready_timeout_seconds

    def _found_no_node(self, victim: Pod | None, successor: Pod) -> Obstacle | None:
        """Returns the obstacle once the replacement has been unschedulable for too long."""
        victim_will_free_room = victim is not None and not self._move.surge
        if not successor.unschedulable or victim_will_free_room or self._move.new_node:
            return None
        patience = min(settings.ROLLBACK_SECONDS, self.guards.ready_timeout_seconds)
        if self._seconds_since_first_seen("unschedulable") <= patience:
            return None
        message = f"{successor.name} found no node. {successor.unschedulable}"
        return Obstacle(ObstacleCode.REPLACEMENT_PENDING, message, {"pod": successor.name})

    def _timed_out(self, workload: Workload, successor: Pod | None, waited: float) -> Obstacle | None:
        """Returns the obstacle once the replacement has had all the time that it gets to become available."""
        if (new_node := self._move.new_node) and successor and self.needs_room:
            return _no_node_came(self._move.pod, new_node, waited)
        min_ready_seconds = workload.strategy.min_ready_seconds
        # After a crash or an outage the time may be up at the first look, before a ready pod could count as available.
        watched = self._seconds_since_first_seen("flight")
        may_yet_count = successor and successor.ready and watched < min_ready_seconds + _STATUS_LAG_SECONDS
        if may_yet_count or waited <= self.guards.ready_timeout_seconds + min_ready_seconds:
            return None
        pod = self._move.pod
        return Obstacle(
            ObstacleCode.REPLACEMENT_PENDING if self.needs_room else ObstacleCode.NEVER_READY,
            f"The replacement of {pod} was not available after {waited:.0f} s.",
            {"pod": pod, "seconds": round(waited)},
        )

    def _is_available(self, workload: Workload, successor: Pod) -> bool:
        if not successor.ready:
            self.first_seen.pop(successor.uid, None)
            return False
        ready_for = self._seconds_since_first_seen(successor.uid)
        counted_by_controller = not workload.editable or workload.status.available >= workload.replicas
        return counted_by_controller and ready_for >= workload.strategy.min_ready_seconds

    def _begin_shedding(self, victim: Pod | None, successor: Pod) -> bool:
        """Takes the surge's extra replica back so that the victim goes, if an eviction of it would be allowed."""
        if victim is None or victim.terminating:
            went_away = Obstacle(ObstacleCode.CHANGED, "The pod to shed went away by itself.")
            return self._abandon(None, Job.State.CANCELLED, went_away)
        # A scale-down asks no budget, so we do.
        with connected(self.run.cluster) as connection:
            eviction = write.evict(connection, victim.namespace, victim.name, victim.uid, dry_run=True)
        if eviction.outcome is not write.EvictionAnswer.EVICTED:
            refusal = _refusal(eviction, victim)
            refused_for = self._seconds_since_first_seen("refused")
            patient = refused_for < settings.BUDGET_PATIENCE_SECONDS and not self.run.cancelled
            if refusal.code in PASSING and patient:
                return False
            return self._abandon(successor, Job.State.CANCELLED, refusal)
        self.run.record(self.step, replace(self._move, phase=MovePhase.SHEDDING, since=time.time()))
        self._scale_back(victim)
        return False

    def _await_shedding(self, workload: Workload, victim: Pod | None) -> bool:
        self.needs_room = False
        waited = time.time() - self._move.since
        if victim is None or (victim.terminating and self._is_done_waiting(waited)):
            return self._end(Job.State.SUCCEEDED)
        if not victim.active:
            return False
        if workload.replicas != self._move.replicas:
            return self._end(Job.State.CANCELLED, _SCALED)
        scaled_down = workload.status.observed and workload.status.total <= workload.replicas
        patience = settings.BUDGET_PATIENCE_SECONDS if scaled_down else self.guards.ready_timeout_seconds
        if waited > patience:
            message = f"The scale-down kept {victim.name} and shed another pod."
            return self._end(Job.State.FAILED, Obstacle(ObstacleCode.LANDED_ELSEWHERE, message, {"pod": victim.name}))
        return False

    def _scale_back(self, shed: Pod | None) -> None:
        """Restores the replica count, after marking `shed` as the pod for the scale-down to take."""
        first_to_go = ranking.cost_annotations(ranking.SHED_FIRST)
        if shed and shed.active:
            is_marked = first_to_go.items() <= shed.annotations.items()
            if not is_marked:
                with connected(self.run.cluster) as connection:
                    write.annotate_pod(connection, shed, first_to_go)
        surge.restore(self.run.cluster, self.step.key)

    def _abandon(self, successor: Pod | None, state: JobState, obstacle: Obstacle) -> bool:
        """Ends a move that did not succeed, first taking back the replica that a surge added."""
        if self._move.surge:
            if state == Job.State.FAILED and not self._move.retreat:
                retreat = Reason(obstacle.code, obstacle.message, obstacle.fields)
                self.run.record(self.step, replace(self._move, retreat=retreat))
            self._scale_back(successor)
        return self._end(state, obstacle)

    @transaction.atomic
    def _end(self, state: JobState, obstacle: Obstacle | None = None) -> bool:
        step = self.step
        self.obstacle = obstacle
        # These lists can be long, and only a move under way needs them.
        move = replace(self._move, known=[], unhelpful=[])
        if obstacle is None:
            Backoff.objects.filter(cluster=step.cluster, **step.key._asdict()).delete()
            origin = wording.zone_name(move.from_zone)
            destination = wording.zone_name(move.landed_zone or "")
            message = f"Moved {move.pod} from {origin} to {destination}, as predicted."
        else:
            if state == Job.State.FAILED:
                plans.back_off(step.cluster, step.key, obstacle.message)
            move.code = obstacle.code
            move.fields = obstacle.fields
            message = obstacle.message
        self.run.end(step, state, message, **move.stored())
        return True
