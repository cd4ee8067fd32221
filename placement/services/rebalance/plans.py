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
from placement.engine.constraints import syntax
from placement.engine.constraints.policy import PolicyError
from placement.engine.rebalance import drain
from placement.engine.rebalance import plan as planner
from placement.engine.rebalance.guards import Guards, Obstacle
from placement.engine.scheduler.state import ClusterState
from placement.models import Backoff, Cluster, Job, Lock, Plan, Role, Step
from placement.services.base import audit, jobs
from placement.services.base.access import Actor
from placement.services.base.errors import Conflict, Invalid, Refused
from placement.services.mirroring import mirror, workloads
from placement.services.mirroring.connections import require_live

_FIRST_BACKOFF = timedelta(minutes=15)
_LONGEST_BACKOFF = timedelta(days=1)
PAUSED = "Rebalancing is paused for this cluster."


def read_guards(given: Mapping[str, Any], defaults: Guards | None = None) -> Guards:
    try:
        guards = msgspec.convert({**msgspec.to_builtins(defaults or Guards()), **given}, Guards)
        syntax.label_selector("selector", guards.selector)
        for namespace in (*guards.namespaces, *guards.exclude_namespaces):
            syntax.label_value("namespaces", namespace)
    except (msgspec.ValidationError, PolicyError) as error:
        raise Invalid(f"Bad guard: {error}", "guards") from error
    return guards


def _in_scope(snapshot: Snapshot, scope: Key) -> list[Workload]:
    if scope.name:
        return [workloads.in_snapshot(snapshot, scope)]
    return [each for each in snapshot.workloads.values() if scope.namespace in ("", each.namespace)]


def moves_in_last_hour(cluster: str) -> int:
    return Step.objects.filter(
        cluster=cluster, action="move", started_at__gt=timezone.now() - timedelta(hours=1)
    ).count()


def held(cluster: str, job: Job | None = None) -> dict[Key, Obstacle]:
    """Workloads to leave alone for reasons that no snapshot shows."""
    found = {
        each.key: Obstacle("busy", f"Job {each.job_id} is working on it.")
        for each in Lock.objects.filter(cluster=cluster).exclude(job=job)
    }
    for each in Backoff.objects.filter(cluster=cluster, until__gt=timezone.now()):
        found[each.key] = Obstacle("backing-off", f"Backing off until {each.until:%Y-%m-%d %H:%M} UTC. {each.reason}")
    return found


def back_off(cluster: str, key: Key, reason: str) -> None:
    known = Backoff.objects.filter(cluster=cluster, **key._asdict()).first()
    failures = known.failures + 1 if known else 1
    until = timezone.now() + min(_FIRST_BACKOFF * 2 ** min(failures - 1, 10), _LONGEST_BACKOFF)
    Backoff.objects.update_or_create(
        cluster=cluster, **key._asdict(), defaults={"failures": failures, "until": until, "reason": reason}
    )


@transaction.atomic
def clear_backoffs(actor: Actor, cluster: str, scope: Key) -> None:
    actor.require(Role.OPERATOR, cluster, scope.namespace)
    for each in Backoff.objects.filter(
        cluster=cluster, **{name: value for name, value in scope._asdict().items() if value}
    ):
        audit.record(actor.name, "clear-backoff", cluster, each.key, f"Cleared the back-off: {each.reason}")
        each.delete()


def make(
    actor: Actor, cluster: Cluster, scope: Key, guards: Guards, job: Job | None = None, drained_zone: str = ""
) -> Plan:
    plan = draft(actor, cluster, scope, guards, job, drained_zone)
    plan.save()
    return plan


def draft(
    actor: Actor, cluster: Cluster, scope: Key, guards: Guards, job: Job | None = None, drained_zone: str = ""
) -> Plan:
    """Not saved. From the mirror as it stands; the job checks every move again on fresh data."""
    actor.require(Role.OPERATOR, cluster.name, scope.namespace)
    workloads.check_namespace(actor, cluster, scope.namespace)
    snapshot = mirror.load(cluster)
    if cluster.synced_at is None:
        raise Refused(f"There is nothing to plan from. {cluster.stale_reason}")
    chosen = _in_scope(snapshot, scope)
    if drained_zone:
        chosen = [each for each in chosen if drained_zone in snapshot.distribution(snapshot.pods_of(each.key))]
        snapshot = drain.cordoned(snapshot, drained_zone)
    result = planner.plan(
        ClusterState(snapshot),
        chosen,
        guards,
        now=time.time(),
        moves_in_last_hour=moves_in_last_hour(cluster.name),
        held=held(cluster.name, job),
        drained_zone=drained_zone,
    )
    if drained_zone:
        result.skipped[:] = [replace(each, reason=drain.with_fix(each.code, each.reason)) for each in result.skipped]
    subject = chosen[0].key if scope.name else scope
    return Plan(
        cluster=cluster.name,
        **subject._asdict(),
        actor=actor.name,
        drained_zone=drained_zone,
        guards=msgspec.to_builtins(guards),
        **msgspec.to_builtins(result),
    )


@transaction.atomic
def start(actor: Actor, plan: Plan, *, reviewed: bool = True) -> Job:
    """A reviewed plan never evicts more of a workload's pods than it showed. Any other goes on while that helps."""
    actor.require(Role.ADMIN if plan.drained_zone else Role.OPERATOR, plan.cluster, plan.namespace)
    cluster = Cluster.objects.filter(name=plan.cluster).first()
    if cluster is None:
        raise Conflict(f"Cluster {plan.cluster} has been removed.")
    require_live(cluster)
    if cluster.paused:
        raise Refused(f"{PAUSED} Resume it first.")
    job = jobs.create(
        actor, "drain" if plan.drained_zone else "rebalance", plan.cluster, plan.key, {"reviewed": reviewed}
    )
    waiting = Plan.objects.filter(pk=plan.pk).exclude(state__in=[Plan.State.STARTED, Plan.State.SUPERSEDED])
    if not waiting.update(state=Plan.State.STARTED, job=job):
        raise Conflict(f"Plan {plan.pk} has been started already, or a newer one has taken its place.")
    if plan.moves:
        audit.record(actor.name, "rebalance", plan.cluster, plan.key, f"Started plan {plan.pk}.", job=job)
    return job
