"""One move, from the eviction or the surge to the replacement being available where it was predicted."""

import time
from dataclasses import dataclass, field

import msgspec
from django.conf import settings
from django.db import transaction

from placement.engine.cluster import labels, wording
from placement.engine.cluster.objects import Pod, Workload
from placement.engine.cluster.snapshot import Snapshot
from placement.engine.rebalance import ranking
from placement.engine.rebalance.guards import Guards, Obstacle
from placement.engine.rebalance.moves import Option
from placement.engine.rebalance.plan import describe
from placement.engine.scheduler.nodeset import union
from placement.engine.scheduler.state import ClusterState
from placement.kube import write
from placement.kube.permissions import Permission
from placement.models import Backoff, Job, Step
from placement.services.base import audit, jobs
from placement.services.base.errors import ClusterDown, ClusterError
from placement.services.base.jobs import Run
from placement.services.mirroring import surge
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
PASSING = (write.EvictionAnswer.BUDGET_BLOCKS, write.EvictionAnswer.THROTTLED, write.EvictionAnswer.GONE, "changed")
# The cluster turned down a call other than with a verdict on the eviction, as for want of a permission.
CALL_REFUSED = "call-refused"


def _refusal(eviction: write.Eviction) -> Obstacle:
    return Obstacle(eviction.outcome.value, f"{_REFUSALS[eviction.outcome]} {eviction.message}")


def launch(run: Run, state: ClusterState, workload: Workload, option: Option, guards: Guards) -> Step | Obstacle:
    move, index = describe(state, workload, option), state.index
    destination = " or ".join(map(wording.zone_name, move.to_zones))
    summary = f"Moving {move.pod} from {wording.zone_name(move.from_zone)} to {destination}."
    step = run.begin(
        "move",
        workload.key,
        summary,
        **jobs.unanswered("surge" if guards.surge else "evict", summary),
        **{name: value for name, value in msgspec.to_builtins(move).items() if name not in workload.key._fields},
        uid=option.victim.uid,
        workload_uid=workload.uid,
        replicas=workload.replicas,
        template=workload.template_digest,
        known=[pod.uid for pod in state.snapshot.pods_of(workload.key)],
        # Named by exclusion, so that a node that joins a predicted zone meanwhile is as good as predicted.
        unhelpful=index.names(union(index.zones[zone] for zone in move.to_zones) & ~option.helpful),
        surge=guards.surge,
        phase="intended",
    )
    try:
        obstacle = _make_room(run, workload, option.victim, surging=guards.surge)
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


def _make_room(run: Run, workload: Workload, victim: Pod, *, surging: bool) -> Obstacle | None:
    # Without it a surge could not choose the pod to shed, and a pod that waits for its zone would never start.
    if surging or labels.EXPOSE_ZONE in workload.placement:
        require_permissions(run.cluster, [Permission("patch", "pods", workload.namespace)])
    with connected(run.cluster) as connection:
        eviction = write.evict(connection, victim.namespace, victim.name, victim.uid, dry_run=surging)
    # The extra replica may satisfy a budget, but would be added in vain against any other refusal.
    if surging and eviction.outcome in (write.EvictionAnswer.EVICTED, write.EvictionAnswer.BUDGET_BLOCKS):
        added = surge.add_replica(run.cluster, workload)
        return None if added else Obstacle("changed", "The Deployment kept changing while its move was being prepared.")
    return None if eviction.outcome is write.EvictionAnswer.EVICTED else _refusal(eviction)


@transaction.atomic
def _confirm(run: Run, step: Step) -> None:
    data = step.data
    before, after = (
        {"pod": data["pod"], "node": data["from_node"], "zone": data["from_zone"]},
        {"zones": data["to_zones"]},
    )
    action = "surge" if data["surge"] else "evict"
    audit.record(run.job.actor, action, step.cluster, step.key, step.message, before=before, after=after, job=run.job)
    run.note(step, phase="replacing", since=time.time(), **jobs.ANSWERED)


@dataclass
class Flight:
    """A move under way. Everything that it needs after a crash is in its step."""

    run: Run
    step: Step
    guards: Guards
    # Whether the scheduler has yet to take the room that this move counts on.
    needs_room: bool = True
    obstacle: Obstacle | None = None
    # When the replacement was first seen ready, or a trouble first seen.
    first_seen: dict[str, float] = field(default_factory=dict)

    def advance(self, snapshot: Snapshot) -> bool:
        """Returns whether the move is over."""
        try:
            return self._advance(snapshot)
        except ClusterDown:
            raise
        except ClusterError as error:
            return self._abandon(None, Job.State.FAILED, Obstacle(CALL_REFUSED, str(error)))

    def _advance(self, snapshot: Snapshot) -> bool:
        data, key = self.step.data, self.step.key
        # A workload that is known only through its pods has no UID, and is out of sight while its only pod is.
        unseen = None if data["workload_uid"] else Workload(key.namespace, key.name, key.kind)
        workload = snapshot.workloads.get(key, unseen)
        if workload is None or workload.uid != data["workload_uid"]:
            return self._end(Job.State.CANCELLED, Obstacle("changed", "The workload was deleted during the move."))
        victim = snapshot.pods.get((key.namespace, data["pod"]))
        victim = victim if victim and victim.uid == data["uid"] else None
        if data["phase"] == "intended":
            # A crash came between the intent and the outcome. The cluster knows whether the call was made.
            if not (surge.is_raised(workload) if data["surge"] else victim is None or victim.terminating):
                self.run.discard(self.step)
                return True
            _confirm(self.run, self.step)
        # If a crash came before the count was restored, readiness and the budget are checked anew.
        if data["phase"] == "shedding" and not surge.is_raised(workload):
            return self._await_shedding(workload, victim)
        fresh = [pod for pod in snapshot.pods_of(key) if pod.uid not in data["known"]]
        if workload.editable and workload.replicas != data["replicas"] + data["surge"]:
            return self._abandon(
                None, Job.State.CANCELLED, Obstacle("changed", "The workload was scaled during the move.")
            )
        if workload.template_digest != data["template"]:
            return self._abandon(None, Job.State.CANCELLED, Obstacle("changed", "A rollout began during the move."))
        return self._await(snapshot, workload, victim, min(fresh, key=lambda pod: pod.created, default=None))

    def _await(self, snapshot: Snapshot, workload: Workload, victim: Pod | None, successor: Pod | None) -> bool:
        data = self.step.data
        waited = time.time() - data["since"]
        self.needs_room = not (successor and successor.node)
        if successor and successor.node:
            zone = snapshot.zone_of.get(successor.node, "")
            if "landed_node" not in data:
                self.run.note(self.step, landed_node=successor.node, landed_zone=zone, replacement=successor.name)
            if zone not in data["to_zones"] or successor.node in data["unhelpful"]:
                expected = " or ".join(map(wording.zone_name, data["to_zones"]))
                landed = f"{successor.name} landed on {successor.node} in {wording.zone_name(zone)}"
                where = "on another node" if zone in data["to_zones"] else f"in {expected}"
                message = f"{landed}, not as predicted {where}."
                return self._abandon(successor, Job.State.FAILED, Obstacle("landed-elsewhere", message))
            if self._is_available(workload, successor):
                if data["surge"]:
                    return self._begin_shedding(workload, victim, successor)
                # A pod that is still terminating holds room, which would make the next move look impossible.
                if victim is None or self.run.cancelled or waited > self.guards.ready_timeout_seconds:
                    return self._end(Job.State.SUCCEEDED)
        elif successor and successor.unschedulable and (victim is None or data["surge"]):
            since = self.first_seen.setdefault("unschedulable", time.monotonic())
            if time.monotonic() - since > min(settings.ROLLBACK_SECONDS, self.guards.ready_timeout_seconds):
                message = f"{successor.name} found no node. {successor.unschedulable}"
                return self._abandon(successor, Job.State.FAILED, Obstacle("replacement-pending", message))
        if self.run.cancelled:
            return self._abandon(
                successor,
                Job.State.CANCELLED,
                Obstacle("cancelled", "Cancelled before the replacement was available."),
            )
        # After a crash or an outage the time may be up at the first look, before a ready pod could count as available.
        watched = time.monotonic() - self.first_seen.setdefault("flight", time.monotonic())
        proving = successor and successor.ready and watched < workload.strategy.min_ready_seconds + _STATUS_LAG_SECONDS
        if not proving and waited > self.guards.ready_timeout_seconds + workload.strategy.min_ready_seconds:
            message = f"The replacement of {data['pod']} was not available after {waited:.0f} s."
            return self._abandon(
                successor,
                Job.State.FAILED,
                Obstacle("replacement-pending" if self.needs_room else "never-ready", message),
            )
        return False

    def _is_available(self, workload: Workload, successor: Pod) -> bool:
        if not successor.ready:
            self.first_seen.pop(successor.uid, None)
            return False
        ready_for = time.monotonic() - self.first_seen.setdefault(successor.uid, time.monotonic())
        counted = not workload.editable or workload.status.available >= workload.replicas
        return counted and ready_for >= workload.strategy.min_ready_seconds

    def _begin_shedding(self, workload: Workload, victim: Pod | None, successor: Pod) -> bool:
        if victim is None or victim.terminating:
            return self._abandon(None, Job.State.CANCELLED, Obstacle("changed", "The pod to shed went away by itself."))
        # A scale-down asks no budget, so we do.
        with connected(self.run.cluster) as connection:
            eviction = write.evict(connection, victim.namespace, victim.name, victim.uid, dry_run=True)
        if eviction.outcome is not write.EvictionAnswer.EVICTED:
            since = self.first_seen.setdefault("refused", time.monotonic())
            patient = time.monotonic() - since < settings.BUDGET_PATIENCE_SECONDS and not self.run.cancelled
            if eviction.outcome in PASSING and patient:
                return False
            return self._abandon(successor, Job.State.CANCELLED, _refusal(eviction))
        self.run.note(self.step, phase="shedding", since=time.time())
        self._scale_back(victim)
        return False

    def _await_shedding(self, workload: Workload, victim: Pod | None) -> bool:
        self.needs_room = False
        waited = time.time() - self.step.data["since"]
        if victim is None or (
            victim.terminating and (self.run.cancelled or waited > self.guards.ready_timeout_seconds)
        ):
            return self._end(Job.State.SUCCEEDED)
        if victim.active and workload.replicas != self.step.data["replicas"]:
            return self._end(Job.State.CANCELLED, Obstacle("changed", "The workload was scaled during the move."))
        settled = workload.status.observed and workload.status.total <= workload.replicas
        if victim.active and waited > (
            settings.BUDGET_PATIENCE_SECONDS if settled else self.guards.ready_timeout_seconds
        ):
            return self._end(
                Job.State.FAILED,
                Obstacle("landed-elsewhere", f"The scale-down kept {victim.name} and shed another pod."),
            )
        return False

    def _scale_back(self, shed: Pod | None) -> None:
        first_to_go = ranking.cost_annotations(ranking.SHED_FIRST)
        if shed and shed.active and not first_to_go.items() <= shed.annotations.items():
            with connected(self.run.cluster) as connection:
                write.annotate_pod(connection, shed, first_to_go)
        surge.restore(self.run.cluster, self.step.key)

    def _abandon(self, successor: Pod | None, state: str, obstacle: Obstacle) -> bool:
        if self.step.data["surge"]:
            self._scale_back(successor)
        return self._end(state, obstacle)

    @transaction.atomic
    def _end(self, state: str, obstacle: Obstacle | None = None) -> bool:
        data, step = self.step.data, self.step
        self.obstacle = obstacle
        if obstacle is None:
            Backoff.objects.filter(cluster=step.cluster, **step.key._asdict()).delete()
            zones = map(wording.zone_name, (data["from_zone"], data["landed_zone"]))
            self.run.end(
                step,
                state,
                "Moved {} from {} to {}, as predicted.".format(data["pod"], *zones),
                known=[],
                unhelpful=[],
            )
            return True
        if state == Job.State.FAILED:
            plans.back_off(step.cluster, step.key, obstacle.message)
        self.run.end(step, state, obstacle.message, code=obstacle.code, known=[], unhelpful=[])
        return True
