"""Why a run moves nothing or stops early, and why a schedule's next run will."""

from collections import Counter
from collections.abc import Iterable
from enum import StrEnum

import msgspec
from django.utils import timezone

from placement.engine.cluster import wording
from placement.engine.cluster.reasons import Reason
from placement.engine.rebalance.plan import NOTHING_TO_DO, Skip
from placement.models import Cluster, Job, Plan, Schedule
from placement.models.job_data import JobAction, RebalanceArguments
from placement.services.base import authors, timetable
from placement.services.base.jobs import Run
from placement.services.rebalance import plans


class HoldCode(StrEnum):
    """Jobs store these, and the API shows them. `authors.LapseCode` has those that concern a schedule's author."""

    DISABLED = "disabled"
    NOT_AUTOMATIC = "not-automatic"
    CLUSTER_PAUSED = "cluster-paused"
    STALE = "stale"
    ZONE_UNHEALTHY = "zone-unhealthy"
    WINDOW_CLOSED = "window-closed"
    NOTHING_TO_DO = "nothing-to-do"
    HELD_BACK = "held-back"
    REPORT_ONLY = "report-only"
    AWAITING_APPROVAL = "awaiting-approval"
    PLAN_EXPIRED = "plan-expired"
    MOVE_FAILED = "move-failed"
    CANCELLED = "cancelled"


SCHEDULE_GONE = Reason(HoldCode.DISABLED, "The schedule was disabled or deleted.")
_CLUSTER_PAUSED = Reason(HoldCode.CLUSTER_PAUSED, plans.PAUSED)
_MOST_SKIPS_QUOTED = 2


def of_cluster(cluster: Cluster) -> Reason | None:
    """Returns what in the cluster's health keeps Zonewise from acting by itself."""
    if cluster.stale:
        return Reason(HoldCode.STALE, f"Paused while the mirror is stale. {cluster.stale_reason}")
    unhealthy = [zone.name for zone in cluster.zones.exclude(name="") if not zone.healthy]
    if unhealthy:
        message = f"Paused while zone {wording.listed(unhealthy)} is unhealthy."
        return Reason(HoldCode.ZONE_UNHEALTHY, message, {"zones": unhealthy})
    return None


def of_next_run(schedule: Schedule, cluster: Cluster) -> Reason | None:
    """Returns why the schedule's next run will do nothing, unless something changes before."""
    if not schedule.enabled:
        return Reason(HoldCode.DISABLED, "The schedule is disabled.")
    # In the other modes nothing is evicted before a person, with access of their own, runs the plan.
    if schedule.mode == Schedule.Mode.AUTOMATIC and (lapse := authors.lapse(schedule)):
        return lapse
    return _CLUSTER_PAUSED if cluster.paused else of_cluster(cluster)


def of_run(handle: Run) -> Reason | None:
    """Returns why a run may start no further move. Only the cluster's pause holds one that a person started."""
    if handle.cluster.paused:
        return _CLUSTER_PAUSED
    schedule_id = RebalanceArguments.read(handle.job.arguments).schedule
    if schedule_id is None:
        return None
    schedule = Schedule.objects.filter(pk=schedule_id, enabled=True).first()
    if schedule is None:
        return SCHEDULE_GONE
    if schedule.mode != Schedule.Mode.AUTOMATIC and Plan.objects.filter(job=handle.job).exists():
        return Reason(HoldCode.NOT_AUTOMATIC, "The schedule is no longer automatic.")
    if not timetable.is_open(schedule.windows, schedule.time_zone, timezone.now()):
        return Reason(HoldCode.WINDOW_CLOSED, "The maintenance window is closed.", {"windows": schedule.windows})
    return of_next_run(schedule, handle.cluster)


def why_no_moves(skips: Iterable[Skip]) -> Reason:
    """Sums up the skips of a plan or a run in which nothing moved."""
    held = [skip for skip in skips if skip.code not in NOTHING_TO_DO or skip.next_step]
    if not held:
        return Reason(HoldCode.NOTHING_TO_DO, "No workload needs a move.")
    counts = Counter(str(skip.code) for skip in held)
    examples = {skip.code: f"{skip.name}: {skip.reason} {skip.next_step}".strip() for skip in reversed(held)}
    quoted = " ".join(examples[code] for code, _ in counts.most_common(_MOST_SKIPS_QUOTED))
    by_code = ", ".join(f"{count} {code}" for code, count in counts.most_common())
    message = f"{wording.plural(len(held), 'workload')} held back ({by_code}). {quoted}"
    return Reason(HoldCode.HELD_BACK, message, {"obstacles": dict(counts)})


def last_run(schedule: Schedule) -> Job | None:
    """Returns the schedule's newest job in its present scope. Its viewers may have no right to see another."""
    in_scope = Job.objects.filter(cluster=schedule.cluster, namespace=schedule.namespace, action=JobAction.REBALANCE)
    return in_scope.filter(arguments__schedule=schedule.pk).first()


def of_last_run(job: Job | None) -> Reason | None:
    """Returns why the run did nothing or stopped early. A request for approval is told as it stands now."""
    reason = msgspec.convert(job.result.get("reason"), Reason | None) if job else None
    if not isinstance(reason, Reason) or reason.code != HoldCode.AWAITING_APPROVAL:
        return reason
    plan = Plan.objects.filter(pk=reason.fields["plan"], state=Plan.State.AWAITING_APPROVAL).only("state", "at").first()
    if plan and plan.expired:
        return Reason(HoldCode.PLAN_EXPIRED, "Its plan expired before anyone approved it.", {"plan": plan.pk})
    return reason if plan else None
