"""Rebalancing on a timetable: saving schedules, firing the due ones, and planning their runs."""

from collections import Counter
from contextlib import suppress
from datetime import datetime
from itertools import islice
from typing import Any

import msgspec
from django.db import transaction
from django.utils import timezone
from msgspec.structs import replace

from placement.engine.cluster import wording
from placement.engine.cluster.objects import Key
from placement.engine.cluster.reasons import Reason
from placement.engine.rebalance.guards import SCHEDULED
from placement.models import Cluster, Job, Plan, Role, Schedule
from placement.models.job_data import HeldResult, JobAction, PlanResult, RebalanceArguments
from placement.services.base import access, audit, authors, jobs, timetable
from placement.services.base.access import Actor
from placement.services.base.errors import ClusterError, Invalid
from placement.services.base.jobs import Outcome, Run
from placement.services.mirroring import clusters, sync, workloads
from placement.services.mirroring.connections import require_live
from placement.services.mirroring.names import NameCheck
from placement.services.rebalance import guard_checks, holds, plans
from placement.services.rebalance.holds import HoldCode

FIELDS = ("name", "cluster", "namespace", "cron", "time_zone", "windows", "mode", "guards", "enabled")


def next_runs(schedule: Schedule, after: datetime | None = None, count: int = 3) -> list[datetime]:
    runs = timetable.runs(schedule.cron, schedule.time_zone, schedule.windows, after or timezone.now())
    return list(islice(runs, count))


def _settings(schedule: Schedule) -> dict[str, Any]:
    return {name: getattr(schedule, name) for name in FIELDS}


def _scope(schedule: Schedule) -> Key:
    return Key(schedule.namespace, "", "")


@transaction.atomic
def save(actor: Actor, schedule: Schedule, *, name_check: NameCheck | None = None, **changes: Any) -> Schedule:
    """Creates or changes a schedule, whose author the actor becomes.

    Guards that are not given keep their value, at first the cautious default.
    """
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
    authors.sign(schedule, actor)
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
    reason = holds.of_cluster(cluster)
    return reason.message if reason else ""


def reason_to_stop(handle: Run) -> str:
    """Returns the message of `holds.of_run`, or a blank. Released code calls this."""
    reason = holds.of_run(handle)
    return reason.message if reason else ""


def _held(reason: Reason) -> Outcome:
    return Outcome(Job.State.CANCELLED, reason.message, HeldResult(reason=reason).stored())


def plan_run(handle: Run) -> Plan | Outcome:
    """Plans a scheduled run. Returns the plan to carry out now, or the outcome if its mode or a pause ends it here."""
    cluster = handle.cluster
    with suppress(ClusterError):
        sync.fresh(cluster)
    cluster.refresh_from_db()
    if reason := holds.of_run(handle):
        return _held(reason)
    schedule_id = RebalanceArguments.read(handle.job.arguments).schedule
    schedule = None if schedule_id is None else Schedule.objects.filter(pk=schedule_id).first()
    if schedule is None:
        return _held(holds.SCHEDULE_GONE)
    actor = access.trusted(handle.job.actor)
    guards = plans.stored_guards(schedule.guards)
    unattended = schedule.mode == Schedule.Mode.AUTOMATIC
    plan = plans.make(actor, cluster, _scope(schedule), guards, handle.job, unattended=unattended)
    unapproved = schedule.plans.filter(state=Plan.State.AWAITING_APPROVAL).first()
    if not _attach(handle, plan, schedule):
        return _held(holds.SCHEDULE_GONE)
    if plan.job:
        return plan
    reason = _why_not_carried_out(plan, unapproved)
    message = f"Plan {plan.pk} has {wording.plural(len(plan.moves), 'move')}. {reason.message}"
    return Outcome(Job.State.SUCCEEDED, message, PlanResult(plan=plan.pk, reason=reason).stored())


def _why_not_carried_out(plan: Plan, superseded: Plan | None) -> Reason:
    if not plan.moves:
        reason = holds.why_no_moves(plans.skips_of(plan))
        return replace(reason, fields={**reason.fields, "plan": plan.pk})
    if plan.state != Plan.State.AWAITING_APPROVAL:
        return Reason(HoldCode.REPORT_ONLY, "The schedule only reports.", {"plan": plan.pk})
    repeated = superseded is not None and _gist(superseded) == _gist(plan)
    return Reason(HoldCode.AWAITING_APPROVAL, "It awaits approval.", {"plan": plan.pk, "repeated": repeated})


def _gist(plan: Plan) -> Counter[tuple[str, ...]]:
    """Returns what a person is asked to approve. Which of a workload's pods in a zone goes makes no difference."""
    return Counter((move.namespace, move.kind, move.name, move.from_zone) for move in plans.moves_of(plan))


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
