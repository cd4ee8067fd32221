"""Rebalancing on a timetable: saving schedules, firing the due ones, and planning their runs."""

from contextlib import suppress
from datetime import datetime
from itertools import islice
from typing import Any

import msgspec
from django.db import transaction
from django.utils import timezone

from placement.engine.cluster import wording
from placement.engine.cluster.objects import Key
from placement.engine.rebalance.guards import SCHEDULED
from placement.models import Cluster, Job, Plan, Role, Schedule
from placement.models.job_data import JobAction, PlanResult, RebalanceArguments
from placement.services.base import access, audit, jobs, timetable
from placement.services.base.access import Actor
from placement.services.base.errors import ClusterError, Invalid
from placement.services.base.jobs import Outcome, Run
from placement.services.mirroring import clusters, sync, workloads
from placement.services.mirroring.connections import require_live
from placement.services.mirroring.names import NameCheck
from placement.services.rebalance import guard_checks, plans

FIELDS = ("name", "cluster", "namespace", "cron", "time_zone", "windows", "mode", "guards", "enabled")
_GONE = "The schedule was disabled or deleted."


def next_runs(schedule: Schedule, after: datetime | None = None, count: int = 3) -> list[datetime]:
    runs = timetable.runs(schedule.cron, schedule.time_zone, schedule.windows, after or timezone.now())
    return list(islice(runs, count))


def _settings(schedule: Schedule) -> dict[str, Any]:
    return {name: getattr(schedule, name) for name in FIELDS}


def _scope(schedule: Schedule) -> Key:
    return Key(schedule.namespace, "", "")


@transaction.atomic
def save(actor: Actor, schedule: Schedule, *, name_check: NameCheck | None = None, **changes: Any) -> Schedule:
    """Creates or changes a schedule. Guards that are not given keep their value, at first the cautious default."""
    before = _settings(schedule) if schedule.pk else {}
    if schedule.pk:
        actor.require(Role.OPERATOR, schedule.cluster, schedule.namespace)
    guards = plans.read_guards({**schedule.guards, **changes.get("guards", {})}, SCHEDULED)
    # The round trip turns tuples into lists, as they will be when the row is read back.
    changes["guards"] = msgspec.json.decode(msgspec.json.encode(guards))
    for name, value in changes.items():
        setattr(schedule, name, value)
    cluster = clusters.find(actor, schedule.cluster)
    schedule.cluster = cluster.name
    schedule.mode = str(schedule.mode)
    actor.require(Role.OPERATOR, schedule.cluster, schedule.namespace)
    require_live(cluster)
    if schedule.namespace != before.get("namespace"):
        workloads.check_namespace(actor, cluster, schedule.namespace)
    accepted = guard_checks.doubts(actor, cluster, plans.read_guards(before.get("guards", {})))
    (name_check or NameCheck()).review(guard_checks.doubts(actor, cluster, guards), accepted)
    timetable.check_time_zone(schedule.time_zone)
    upcoming = next_runs(schedule, count=1)
    if not upcoming:
        raise Invalid("This schedule would never run: none of its times falls in a maintenance window.", "windows")
    schedule.next_run_at = upcoming[0] if schedule.enabled else None
    schedule.save()
    summary = f"{'Changed' if before else 'Created'} schedule {schedule.name}."
    audit.record(
        actor.name,
        "save-schedule",
        schedule.cluster,
        _scope(schedule),
        summary,
        before=before,
        after=_settings(schedule),
    )
    return schedule


@transaction.atomic
def delete(actor: Actor, schedule: Schedule) -> None:
    actor.require(Role.OPERATOR, schedule.cluster, schedule.namespace)
    audit.record(
        actor.name,
        "delete-schedule",
        schedule.cluster,
        _scope(schedule),
        f"Deleted schedule {schedule.name}.",
        before=_settings(schedule),
    )
    # The cascade would miss a plan that a run of this schedule has yet to commit.
    Schedule.objects.select_for_update().filter(pk=schedule.pk).first()
    schedule.delete()


def fire_due(now: datetime) -> list[Job]:
    """Creates a job for each schedule that is due, and returns those jobs.

    Each due time makes one job, whatever the number of beats. Times missed while no beat ran make one job together.
    """
    started = []
    for schedule in Schedule.objects.filter(enabled=True, next_run_at__lte=now):
        if job := _fire(schedule, now):
            started.append(job)
    return started


def _fire(schedule: Schedule, now: datetime) -> Job | None:
    """Moves the schedule on to its next time and creates a job, unless another beat has or its last job is open."""
    upcoming = next_runs(schedule, now, 1)
    with transaction.atomic():
        unclaimed = Schedule.objects.filter(pk=schedule.pk, next_run_at=schedule.next_run_at)
        if not unclaimed.update(next_run_at=upcoming[0] if upcoming else None):
            return None
        if Job.objects.filter(state__in=Job.OPEN, arguments__schedule=schedule.pk).exists():
            return None
        actor = access.trusted(f"schedule {schedule.name}")
        arguments = RebalanceArguments(schedule=schedule.pk, reviewed=False)
        return jobs.create(actor, JobAction.REBALANCE, schedule.cluster, _scope(schedule), arguments.stored())


def automatic_pause(cluster: Cluster) -> str:
    """Returns why scheduled runs must wait on this cluster, or a blank if they need not."""
    if cluster.stale:
        return f"Paused while the mirror is stale. {cluster.stale_reason}"
    unhealthy = [zone.name for zone in cluster.zones.exclude(name="") if not zone.healthy]
    return f"Paused while zone {wording.listed(unhealthy)} is unhealthy." if unhealthy else ""


def reason_to_stop(handle: Run) -> str:
    """Returns why a scheduled run may start no further move, or a blank. A run started by hand has no such reason."""
    schedule_id = RebalanceArguments.read(handle.job.arguments).schedule
    if schedule_id is None:
        return ""
    schedule = Schedule.objects.filter(pk=schedule_id, enabled=True).first()
    if schedule is None:
        return _GONE
    if schedule.mode != Schedule.Mode.AUTOMATIC and Plan.objects.filter(job=handle.job).exists():
        return "The schedule is no longer automatic."
    if not timetable.is_open(schedule.windows, schedule.time_zone, timezone.now()):
        return "The maintenance window is closed."
    return automatic_pause(handle.cluster)


def plan_run(handle: Run) -> Plan | Outcome:
    """Plans a scheduled run. Returns the plan to carry out now, or the outcome if its mode or a pause ends it here."""
    cluster = handle.cluster
    with suppress(ClusterError):
        sync.fresh(cluster)
    cluster.refresh_from_db()
    reason = plans.PAUSED if cluster.paused else reason_to_stop(handle)
    if reason:
        return Outcome(Job.State.CANCELLED, reason, {})
    schedule_id = RebalanceArguments.read(handle.job.arguments).schedule
    schedule = None if schedule_id is None else Schedule.objects.filter(pk=schedule_id).first()
    if schedule is None:
        return Outcome(Job.State.CANCELLED, _GONE, {})
    actor = access.trusted(handle.job.actor)
    guards = plans.read_guards(schedule.guards)
    # Its names were checked when it was saved, and one that has gone since must not stop it.
    plan = plans.make(actor, cluster, _scope(schedule), guards, handle.job, name_check=NameCheck(insist=True))
    if not _attach(handle, plan, schedule):
        return Outcome(Job.State.CANCELLED, _GONE, {})
    if plan.job:
        return plan
    message = f"Plan {plan.pk} has {wording.plural(len(plan.moves), 'move')}."
    if plan.state == Plan.State.AWAITING_APPROVAL:
        message += " It awaits approval."
    return Outcome(Job.State.SUCCEEDED, message, PlanResult(plan=plan.pk).stored())


def _attach(handle: Run, plan: Plan, schedule: Schedule) -> bool:
    """Saves the plan as the schedule's newest, in the state that its mode asks for. False if the schedule is gone."""
    plan.schedule = schedule
    if plan.moves and schedule.mode == Schedule.Mode.AUTOMATIC:
        plan.state = Plan.State.STARTED
        plan.job = handle.job
    elif plan.moves and schedule.mode == Schedule.Mode.APPROVE:
        plan.state = Plan.State.AWAITING_APPROVAL
    else:
        plan.state = Plan.State.REPORTED
    with transaction.atomic():
        handle.lease.update()
        if not Schedule.objects.select_for_update().filter(pk=schedule.pk).first():
            return False
        schedule.plans.filter(state=Plan.State.AWAITING_APPROVAL).update(state=Plan.State.SUPERSEDED)
        plan.save()
    return True
