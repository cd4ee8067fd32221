"""Makes and stores rebalancing plans, and starts the job that carries one out."""

import time
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

import msgspec
from django.db import transaction
from django.utils import timezone
from msgspec.structs import replace

from placement.engine.cluster.objects import Key, Workload
from placement.engine.cluster.snapshot import Snapshot
from placement.engine.rebalance import drain, impacts, remains
from placement.engine.rebalance import plan as planner
from placement.engine.rebalance.guards import Guards, Obstacle, ObstacleCode
from placement.engine.scheduler.state import ClusterState
from placement.models import Backoff, Cluster, Job, Lock, Plan, Role, Step
from placement.models.job_data import JobAction, RebalanceArguments, StepAction
from placement.services.base import audit, jobs
from placement.services.base.access import Actor
from placement.services.base.errors import Conflict, Refused
from placement.services.mirroring import identity, mirror, missing, workloads
from placement.services.mirroring.connections import require_live
from placement.services.mirroring.names import NameCheck
from placement.services.rebalance import guard_checks, undone

_FIRST_BACKOFF = timedelta(minutes=15)
_LONGEST_BACKOFF = timedelta(days=1)
PAUSED = "Rebalancing is paused for this cluster."
OUTLIVED = "The job was started over a day ago, so its plan has expired. Make a new one."


def read_guards(given: Mapping[str, Any], defaults: Guards | None = None) -> Guards:
    """Returns the defaults with the given guards in their place, or raises Invalid for a bad one."""
    guard_checks.check(given)
    return msgspec.convert({**msgspec.to_builtins(defaults or Guards()), **given}, Guards)


def stored_guards(stored: Mapping[str, Any]) -> Guards:
    """Reads a plan's or a schedule's guards. Whoever stored them before there was a cap agreed to no new node."""
    return read_guards(stored, Guards(max_new_nodes=0))


def moves_of(plan: Plan) -> list[planner.Move]:
    return msgspec.convert(plan.moves, list[planner.Move])


def skips_of(plan: Plan) -> list[planner.Skip]:
    return msgspec.convert(plan.skipped, list[planner.Skip])


def with_drain_fix(skip: planner.Skip) -> planner.Skip:
    """Returns the skip with its reason followed by what would let the pods leave a drained zone."""
    return replace(skip, reason=drain.with_fix(skip.code, skip.reason, skip.fields), next_step="")


def _in_scope(snapshot: Snapshot, scope: Key) -> list[Workload]:
    if scope.name:
        return [workloads.in_snapshot(snapshot, scope)]
    return [workload for workload in snapshot.workloads.values() if scope.namespace in ("", workload.namespace)]


def _has_pods_in(snapshot: Snapshot, workload: Workload, zone: str) -> bool:
    return zone in snapshot.distribution(snapshot.pods_of(workload.key))


def moves_in_last_hour(cluster: str) -> int:
    an_hour_ago = timezone.now() - timedelta(hours=1)
    return Step.objects.filter(cluster=cluster, action=StepAction.MOVE, started_at__gt=an_hour_ago).count()


def busy(job_id: int) -> Obstacle:
    """Returns the obstacle for a workload that the given job has locked."""
    return Obstacle(ObstacleCode.BUSY, f"Job {job_id} is working on it.", {"job": job_id})


def held(cluster: str, job: Job | None = None, *, draining: bool = False) -> dict[Key, Obstacle]:
    """Returns the workloads to leave alone for reasons that no snapshot shows: another job's lock, or a back-off."""
    obstacles = {lock.key: busy(lock.job_id) for lock in Lock.objects.filter(cluster=cluster).exclude(job=job)}
    stored = Backoff.objects.filter(cluster=cluster, until__gt=timezone.now())
    # A move that was undone is no reason to leave pods in a zone that is being drained.
    for backoff in stored.filter(failures__gt=0) if draining else [*stored, *undone.backoffs(cluster)]:
        message = f"Backing off until {backoff.until:%Y-%m-%d %H:%M} UTC. {backoff.reason}"
        obstacles[backoff.key] = Obstacle(ObstacleCode.BACKING_OFF, message, {"until": backoff.until.isoformat()})
    return obstacles


def back_off(cluster: str, key: Key, reason: str) -> None:
    """Keeps moves away from the workload for a time that doubles with each failure."""
    known = Backoff.objects.filter(cluster=cluster, **key._asdict()).first()
    failures = known.failures + 1 if known else 1
    doublings = min(failures - 1, 10)
    until = timezone.now() + min(_FIRST_BACKOFF * 2**doublings, _LONGEST_BACKOFF)
    Backoff.objects.update_or_create(
        cluster=cluster, **key._asdict(), defaults={"failures": failures, "until": until, "reason": reason}
    )


def clear_backoffs(actor: Actor, cluster: str, scope: Key) -> None:
    actor.require(Role.OPERATOR, cluster, scope.namespace)
    in_scope = {name: value for name, value in scope._asdict().items() if value}
    undone.remember(cluster)
    with transaction.atomic():
        for backoff in Backoff.objects.filter(cluster=cluster, **in_scope):
            audit.record(actor.name, "clear-backoff", cluster, backoff.key, f"Cleared the back-off: {backoff.reason}")
            backoff.delete()


def make(
    actor: Actor,
    cluster: Cluster,
    scope: Key,
    guards: Guards,
    job: Job | None = None,
    drained_zone: str = "",
    *,
    name_check: NameCheck | None = None,
    unattended: bool = False,
) -> Plan:
    """Drafts a plan and saves it."""
    plan = draft(actor, cluster, scope, guards, job, drained_zone, name_check=name_check, unattended=unattended)
    undone.remember(cluster.name)
    plan.save()
    return plan


def draft(
    actor: Actor,
    cluster: Cluster,
    scope: Key,
    guards: Guards,
    job: Job | None = None,
    drained_zone: str = "",
    *,
    name_check: NameCheck | None = None,
    unattended: bool = False,
) -> Plan:
    """Returns an unsaved plan, made from the mirror as it stands. Its job checks every move again on fresh data.

    An `unattended` plan leaves alone the workloads whose moves would break an objective. Any other warns of them.
    """
    actor.require(Role.OPERATOR, cluster.name, scope.namespace)
    workloads.check_namespace(actor, cluster, scope.namespace)
    snapshot = mirror.load(cluster)
    if cluster.synced_at is None:
        raise Refused(f"There is nothing to plan from. {cluster.stale_reason}")
    missing.require_essentials(cluster, "A plan")
    (name_check or NameCheck()).review(guard_checks.doubts(actor, cluster, guards))
    chosen = _in_scope(snapshot, scope)
    state = as_it_is = ClusterState(snapshot)
    if drained_zone:
        chosen = [workload for workload in chosen if _has_pods_in(snapshot, workload, drained_zone)]
        snapshot = drain.cordoned(snapshot, drained_zone)
        state = ClusterState(snapshot)

    def plan_without(left_alone: Mapping[Key, Obstacle]) -> planner.Plan:
        return planner.plan(
            state,
            chosen,
            guards,
            now=time.time(),
            moves_in_last_hour=moves_in_last_hour(cluster.name),
            held={**held(cluster.name, job, draining=bool(drained_zone)), **left_alone},
            drained_zone=drained_zone,
        )

    result = impacts.harmless_plan(state, plan_without) if unattended else plan_without({})
    impact = impacts.of_moves(as_it_is, result.moves, state if drained_zone else None)
    remaining = []
    if drained_zone:
        result = replace(result, skipped=[with_drain_fix(skip) for skip in result.skipped])
        remaining = remains.in_zone(state, drained_zone, guards, result.skipped, time.time(), result.moves)
    subject = chosen[0].key if scope.name else scope
    return Plan(
        cluster=cluster.name,
        **subject._asdict(),
        actor=actor.name,
        cluster_uid="" if cluster.imported else cluster.uid,
        drained_zone=drained_zone,
        guards=msgspec.to_builtins(guards),
        warnings=msgspec.to_builtins(remains.warnings(snapshot, guards, result.moves, drained_zone, remaining)),
        objectives=msgspec.json.decode(msgspec.json.encode(impact.told_to(scope.namespace))),
        remaining=msgspec.to_builtins(remaining),
        **msgspec.to_builtins(result),
    )


def require_valid(plan: Plan) -> Cluster:
    """Returns the plan's cluster, or raises Conflict if the plan has expired or was made for another."""
    cluster = identity.same_cluster(plan.cluster, plan.at, plan.cluster_uid)
    if plan.expired:
        raise Conflict(f"Plan {plan.pk} expired on {plan.expires_at:%Y-%m-%d at %H:%M} UTC. Make a new one.")
    return cluster


def require_valid_for_job(plan: Plan, job: Job) -> None:
    """Raises Conflict if a job has yet to begin, and its plan has stopped being valid while it was queued."""
    if job.steps.exists():
        return
    identity.same_cluster(plan.cluster, plan.at, plan.cluster_uid)
    if has_outlived_plan(job):
        raise Conflict(OUTLIVED)


def has_outlived_plan(job: Job) -> bool:
    """Whether the job was started so long ago, as before an outage of the workers, that nobody expects it any more."""
    return timezone.now() - job.created_at > Plan.LIFETIME


@transaction.atomic
def start(actor: Actor, plan: Plan, *, reviewed: bool = True) -> Job:
    """Creates the job that carries the plan out.

    A reviewed plan never evicts more of a workload's pods than it showed. Any other goes on while that helps.
    """
    actor.require(Role.ADMIN if plan.drained_zone else Role.OPERATOR, plan.cluster, plan.namespace)
    cluster = require_valid(plan)
    require_live(cluster)
    if cluster.paused:
        raise Refused(f"{PAUSED} Resume it first.")
    action = JobAction.DRAIN if plan.drained_zone else JobAction.REBALANCE
    job = jobs.create(actor, action, plan.cluster, plan.key, RebalanceArguments(reviewed=reviewed).stored())
    waiting = Plan.objects.filter(pk=plan.pk).exclude(state__in=[Plan.State.STARTED, Plan.State.SUPERSEDED])
    if not waiting.update(state=Plan.State.STARTED, job=job):
        raise Conflict(f"Plan {plan.pk} has been started already, or a newer one has taken its place.")
    if plan.moves:
        audit.record(actor.name, "rebalance", plan.cluster, plan.key, f"Started plan {plan.pk}.", job=job)
    return job
