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
from placement.services.base import access, audit, jobs, timetable
from placement.services.base.access import Actor
from placement.services.base.errors import ClusterError, Invalid
from placement.services.base.jobs import Outcome, Run
from placement.services.mirroring import clusters, sync, workloads
from placement.services.mirroring.connections import require_live
from placement.services.rebalance import plans

FIELDS = ("name", "cluster", "namespace", "cron", "time_zone", "windows", "mode", "guards", "enabled")
_GONE = "The schedule was disabled or deleted."


def next_runs(schedule: Schedule, after: datetime | None = None, count: int = 3) -> list[datetime]:
    return list(
        islice(
            timetable.runs(schedule.cron, schedule.time_zone, schedule.windows, after or timezone.now()),
            count,
        )
    )


def _settings(schedule: Schedule) -> dict[str, Any]:
    return {name: getattr(schedule, name) for name in FIELDS}


def _scope(schedule: Schedule) -> Key:
    return Key(schedule.namespace, "", "")


@transaction.atomic
def save(actor: Actor, schedule: Schedule, **changes: Any) -> Schedule:
    """Creates or changes a schedule. Guards that are not given keep their value, at first the cautious default."""
    before = _settings(schedule) if schedule.pk else {}
    if schedule.pk:
        actor.require(Role.OPERATOR, schedule.cluster, schedule.namespace)
    guards = plans.read_guards({**schedule.guards, **changes.get("guards", {})}, SCHEDULED)
    for name, value in {**changes, "guards": msgspec.json.decode(msgspec.json.encode(guards))}.items():
        setattr(schedule, name, value)
    cluster = clusters.find(actor, schedule.cluster)
    schedule.cluster, schedule.mode = cluster.name, str(schedule.mode)
    actor.require(Role.OPERATOR, schedule.cluster, schedule.namespace)
    require_live(cluster)
    if schedule.namespace != before.get("namespace"):
        workloads.check_namespace(actor, cluster, schedule.namespace)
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
    """Each due time makes one job, whatever the number of beats. Times missed while none ran make one together."""
    started = []
    for schedule in Schedule.objects.filter(enabled=True, next_run_at__lte=now):
        upcoming = next(iter(next_runs(schedule, now, 1)), None)
        with transaction.atomic():
            if Schedule.objects.filter(pk=schedule.pk, next_run_at=schedule.next_run_at).update(next_run_at=upcoming):
                still_running = Job.objects.filter(state__in=Job.OPEN, arguments__schedule=schedule.pk).exists()
                if not still_running:
                    actor, arguments = (
                        access.trusted(f"schedule {schedule.name}"),
                        {"schedule": schedule.pk, "reviewed": False},
                    )
                    started.append(jobs.create(actor, "rebalance", schedule.cluster, _scope(schedule), arguments))
    return started


def automatic_pause(cluster: Cluster) -> str:
    if cluster.stale:
        return f"Paused while the mirror is stale. {cluster.stale_reason}"
    unhealthy = [zone.name for zone in cluster.zones.exclude(name="") if not zone.healthy]
    return f"Paused while zone {wording.listed(unhealthy)} is unhealthy." if unhealthy else ""


def reason_to_stop(handle: Run) -> str:
    """Why a scheduled run may start no further move. A run started by hand has no such reason."""
    if "schedule" not in handle.job.arguments:
        return ""
    schedule = Schedule.objects.filter(pk=handle.job.arguments["schedule"], enabled=True).first()
    if schedule is None:
        return _GONE
    if schedule.mode != Schedule.Mode.AUTOMATIC and Plan.objects.filter(job=handle.job).exists():
        return "The schedule is no longer automatic."
    if not timetable.is_open(schedule.windows, schedule.time_zone, timezone.now()):
        return "The maintenance window is closed."
    return automatic_pause(handle.cluster)


def plan_run(handle: Run) -> Plan | Outcome:
    """The plan to carry out now, or the run's outcome if its mode or a pause ends it here."""
    cluster = handle.cluster
    with suppress(ClusterError):
        sync.fresh(cluster)
    cluster.refresh_from_db()
    if reason := plans.PAUSED if cluster.paused else reason_to_stop(handle):
        return Outcome(Job.State.CANCELLED, reason, {})
    schedule = Schedule.objects.filter(pk=handle.job.arguments["schedule"]).first()
    if schedule is None:
        return Outcome(Job.State.CANCELLED, _GONE, {})
    plan = plans.make(
        access.trusted(handle.job.actor),
        cluster,
        _scope(schedule),
        plans.read_guards(schedule.guards),
        handle.job,
    )
    plan.schedule, plan.state = schedule, Plan.State.REPORTED
    if plan.moves and schedule.mode == Schedule.Mode.AUTOMATIC:
        plan.state, plan.job = Plan.State.STARTED, handle.job
    elif plan.moves and schedule.mode == Schedule.Mode.APPROVE:
        plan.state = Plan.State.AWAITING_APPROVAL
    with transaction.atomic():
        handle.lease.update()
        if not Schedule.objects.select_for_update().filter(pk=schedule.pk).first():
            return Outcome(Job.State.CANCELLED, _GONE, {})
        schedule.plans.filter(state=Plan.State.AWAITING_APPROVAL).update(state=Plan.State.SUPERSEDED)
        plan.save()
    if plan.job:
        return plan
    awaiting = " It awaits approval." if plan.state == Plan.State.AWAITING_APPROVAL else ""
    return Outcome(
        Job.State.SUCCEEDED,
        f"Plan {plan.pk} has {wording.plural(len(plan.moves), 'move')}.{awaiting}",
        {"plan": plan.pk},
    )
