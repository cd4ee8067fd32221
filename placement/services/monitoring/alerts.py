"""Decides what is news: a finding or failing objective that has lasted or cleared, a failed job, a plan to approve."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from django.conf import settings
from django.db import transaction
from django.db.models import F
from django.utils import timezone

from placement.engine.cluster import wording
from placement.engine.cluster.objects import Key
from placement.engine.findings.subject import SEVERITIES, FindingCode
from placement.models import Alert, AlertCursor, Cluster, Finding, Job, Mute, Plan, Workload
from placement.models.job_data import JobAction, PlanResult, UpkeepResult
from placement.services.base import database
from placement.services.mirroring import mutes
from placement.services.monitoring import alert_messages, notifications
from placement.services.monitoring.alert_messages import Item, paragraph
from placement.services.monitoring.notifications import as_text, link
from placement.services.monitoring.objective_news import Objectives

# A finding that flickers is one piece of news, so it must stay away this long to have cleared.
_CLEAR_AFTER_SECONDS = 60
# A rollout takes pods away on purpose. This is how long Kubernetes by default lets one go without progress.
_ROLLOUT_SECONDS = 600
# The findings that stand for a failing objective: the workload's own, and those of the workloads that need it.
_OF_OBJECTIVES = (FindingCode.OBJECTIVE_MISSED, FindingCode.DEPENDENCY_FRAGILE)
_WORKLOAD = [f"workload__{name}" for name in Key._fields]


class _Seen(NamedTuple):
    severity: str
    message: str


@dataclass
class _Look:
    """One look at a cluster's findings, held against its alerts.

    Time is the sync's and not the clock's, so that nothing comes to have lasted while nobody could see it.
    """

    at: datetime
    # No fresh data was looked at for a while, in which a finding may have come and gone.
    after_gap: bool
    findings: dict[tuple[Key, str], _Seen]
    muted: set[tuple[Key, str]]
    # Every workload that exists, and whether it is in mid-rollout.
    rolling: dict[Key, bool]
    objectives: Objectives

    # What comes of the look: alerts to write and to delete, and the news to send.
    changed: list[Alert] = field(default_factory=list)
    dropped: list[Alert] = field(default_factory=list)
    lasting: list[Item] = field(default_factory=list)
    cleared: list[Item] = field(default_factory=list)

    def is_serious(self, key: Key, code: str) -> bool:
        seen = self.findings.get((key, code))
        return seen is not None and SEVERITIES.index(seen.severity) <= SEVERITIES.index(settings.NOTIFY_SEVERITY)

    def is_news(self, key: Key, code: str) -> bool:
        if not self.is_serious(key, code) or (key, code) in self.muted:
            return False
        if code in _OF_OBJECTIVES or not self.rolling[key]:
            return True
        # Where pods are in mid-rollout will pass. What keeps them from being placed at all will not.
        return self.findings[key, code].severity == "critical" and code != FindingCode.SINGLE_ZONE

    def follow(self, alerts: dict[tuple[Key, str], Alert]) -> None:
        new: list[tuple[Key, Alert]] = []
        announced: list[tuple[Key, Alert]] = []
        for (key, _), alert in alerts.items():
            (announced if alert.announced else new).append((key, alert))
        self._follow_new(new)
        self._follow_announced(announced)

    def _follow_new(self, alerts: list[tuple[Key, Alert]]) -> None:
        """Announces the alerts whose findings have lasted, and drops those that stop being news before that."""
        progress = []
        for key, alert in alerts:
            is_news = self.is_news(key, alert.code)
            if not is_news and not self._is_undecided(key, alert.code):
                self.dropped.append(alert)
                continue
            if self.after_gap:
                alert.since = self.at
            if alert.since == self.at:
                self.changed.append(alert)
            if is_news:
                progress.append((key, alert, self.at - alert.since, self._patience(key, alert.code)))
        if not any(lasted >= patience for _, _, lasted, patience in progress):
            return
        # An outage unfolds over many polls. What is nearly due goes along, or each of them would send a message.
        for key, alert, lasted, patience in progress:
            if lasted >= patience - _wave():
                alert.announced = True
                seen = self.findings[key, alert.code]
                dependants = self.objectives.fall_with(key) if alert.code == FindingCode.DEPENDENCY_FRAGILE else ""
                self.lasting.append(Item(key, alert.code, seen.severity, seen.message, dependants))
                if alert.since != self.at:
                    self.changed.append(alert)

    def _follow_announced(self, alerts: list[tuple[Key, Alert]]) -> None:
        """Drops the alerts whose findings have stayed away, and reports that they have cleared."""
        absences = {alert.pk: self._absent_since(alert, key) for key, alert in alerts}
        overdue_by = {}
        for key, alert in alerts:
            if absent_since := absences[alert.pk]:
                overdue_by[alert.pk] = self.at - absent_since - self._hold(key, alert.code)
        # A recovery unfolds over many polls too, so the first to clear wait a while for those that are about to.
        more_to_come = any(-_wave() <= overdue < timedelta() for overdue in overdue_by.values())
        is_waiting = more_to_come and max(overdue_by.values()) < _wave()
        for key, alert in alerts:
            if alert.pk in overdue_by and overdue_by[alert.pk] >= timedelta() and not is_waiting:
                self.dropped.append(alert)
                if (key, alert.code) not in self.muted:
                    self.cleared.append(Item(key, alert.code, "", self._how_it_cleared(key, alert.code)))
            elif absences[alert.pk] != alert.absent_since:
                alert.absent_since = absences[alert.pk]
                self.changed.append(alert)

    def _is_undecided(self, key: Key, code: str) -> bool:
        """Whether an objective's finding is gone although the objective is not known to be met."""
        is_gone = code == FindingCode.OBJECTIVE_MISSED and (key, code) not in self.findings
        return is_gone and self.objectives.is_unmet(key)

    def _rollout_grace(self, key: Key, code: str) -> int:
        is_rolling = code in _OF_OBJECTIVES and any(map(self.rolling.get, self.objectives.bound_to(key)))
        return _ROLLOUT_SECONDS if is_rolling else 0

    def _patience(self, key: Key, code: str) -> timedelta:
        """How long the finding must last."""
        return timedelta(seconds=max(settings.NOTIFY_AFTER_SECONDS, self._rollout_grace(key, code)))

    def _hold(self, key: Key, code: str) -> timedelta:
        """How long it must stay away."""
        usual = min(settings.NOTIFY_AFTER_SECONDS, _CLEAR_AFTER_SECONDS)
        return timedelta(seconds=max(usual, self._rollout_grace(key, code)))

    def _absent_since(self, alert: Alert, key: Key) -> datetime | None:
        """Returns since when the finding is known to have been away, or None if it may still be there."""
        if alert.code == FindingCode.OBJECTIVE_MISSED:
            may_be_there = self.objectives.is_unmet(key)
        else:
            # A rollout excuses a skew, which is not the same as mending it.
            is_excused = alert.code not in _OF_OBJECTIVES and self.rolling.get(key, False)
            may_be_there = self.is_serious(key, alert.code) or is_excused
        if may_be_there:
            return None
        if self.after_gap:
            return self.at
        return alert.absent_since or self.at

    def _how_it_cleared(self, key: Key, code: str) -> str:
        if seen := self.findings.get((key, code)):
            return f"It is down to {seen.severity}: {seen.message}"
        if key not in self.rolling:
            return "The workload no longer exists."
        return self.objectives.how_it_ended(key) if code == FindingCode.OBJECTIVE_MISSED else "The finding is gone."


def _wave() -> timedelta:
    """News that falls due within this time of other news shares its message."""
    return timedelta(seconds=settings.NOTIFY_AFTER_SECONDS / 3)


def look_at_findings() -> None:
    """Queues the news of each live cluster that has been synced since the last look."""
    if settings.NOTIFY_URLS:
        unseen = Cluster.objects.filter(imported=False, synced_at__isnull=False, error="")
        for name in unseen.exclude(alert_cursor__synced_at=F("synced_at")).values_list("name", flat=True):
            _look_at(name)


def _look_at(name: str) -> None:
    with database.consistent_read():
        cluster = Cluster.objects.filter(name=name).first()
        last = AlertCursor.objects.filter(cluster=name).values_list("synced_at", flat=True).first()
        if cluster is None or cluster.synced_at is None or cluster.stale or last == cluster.synced_at:
            return
        alerts: dict[tuple[Key, str], Alert] = {}
        for alert in Alert.objects.filter(cluster=name):
            alerts[Key(alert.namespace, alert.kind, alert.name), alert.code] = alert
        look = _read(cluster, cluster.synced_at, last, {key for key, _ in alerts})
    for key, code in look.findings.keys() - alerts.keys():
        if look.is_news(key, code):
            alerts[key, code] = Alert(cluster=cluster, **key._asdict(), code=code, since=look.at)
    look.follow(alerts)
    with transaction.atomic():
        if not Cluster.objects.select_for_update().filter(name=name).first():
            return
        AlertCursor.objects.get_or_create(cluster=cluster)
        if AlertCursor.objects.filter(cluster=name, synced_at=last).update(synced_at=look.at):
            replaced = [(alert.pk,) for alert in (*look.dropped, *look.changed) if alert.pk]
            database.delete(Alert, ["id"], replaced)
            Alert.objects.bulk_create(look.changed, batch_size=500)
            if look.lasting:
                alert_messages.announce_lasting(name, look.lasting, look.rolling)
            if look.cleared:
                alert_messages.announce_cleared(name, look.cleared, look.rolling)


def _read(cluster: Cluster, at: datetime, last: datetime | None, alerted: set[Key]) -> _Look:
    found = Finding.objects.filter(workload__cluster=cluster).order_by("-position")
    workloads = Workload.objects.filter(cluster=cluster).order_by()
    held = mutes.with_status(Mute.objects.filter(cluster=cluster.name))
    # Of a workload's findings with one code, the worst comes last and so is kept.
    findings = {
        (Key(*key), code): _Seen(severity, message)
        for *key, code, severity, message in found.values_list(*_WORKLOAD, "code", "severity", "message")
    }
    objectives = Objectives(cluster, alerted)
    for root in objectives.dependants:
        # Dependants have no finding, and neither has a root with no objective of its own, such as a DaemonSet.
        stand_in = _Seen("critical", "The loss of a zone would take other workloads down with it.")
        findings.setdefault((root, FindingCode.DEPENDENCY_FRAGILE), stand_in)
    return _Look(
        at=at,
        after_gap=last is None or at - last > cluster.stale_after,
        findings=findings,
        muted={(mute.key, mute.code) for mute in held if mute.status != "worsened"},
        rolling={Key(*key): rolling for *key, rolling in workloads.values_list(*Key._fields, "rolling")},
        objectives=objectives,
    )


def _is_repeat(job: Job) -> bool:
    """Whether it is upkeep that has failed just as the last one did. A job that an error ended has no such result."""
    return job.action == JobAction.UPKEEP and "left" in job.result and UpkeepResult.read(job.result).is_repeat


def announce_failures(ended: Sequence[Job]) -> None:
    """Queues a message for each job that failed recently.

    Old failures are no news, as when a server first runs on a database that only commands have used.
    """
    recent = timezone.now() - notifications.GIVE_UP_AFTER
    for job in ended:
        if job.state == Job.State.FAILED and job.finished_at and job.finished_at > recent and not _is_repeat(job):
            title = f"{job.cluster}: job {job.pk} failed, {job.action} of {job.subject}"
            body = paragraph(as_text(job.message, 1000), as_text(f"Started by {job.actor}."), link("jobs", job.pk))
            notifications.queue("failure", title, body)


def ask_for_approvals(ended: Sequence[Job]) -> None:
    """Queues a message for each scheduled run whose plan awaits approval, unless it repeats the plan before."""
    made = [PlanResult.read(job.result) for job in ended if "plan" in job.result]
    news = [result.plan for result in made if result.reason and not result.reason.fields.get("repeated")]
    # One that has been superseded already was news all the same, and the plan that repeats it is not announced.
    unapproved = Plan.objects.filter(pk__in=news, state__in=(Plan.State.AWAITING_APPROVAL, Plan.State.SUPERSEDED))
    for plan in unapproved.filter(at__gt=timezone.now() - Plan.LIFETIME).order_by("pk"):
        moves = wording.plural(len(plan.moves), "move")
        body = paragraph(
            as_text(f"{moves} in {plan.subject}, planned by {plan.actor}."),
            f"It expires on {plan.at + Plan.LIFETIME:%Y-%m-%d at %H:%M} UTC, or when the next run replaces it.",
            link("plans", plan.pk),
        )
        notifications.queue("info", f"{plan.cluster}: plan {plan.pk} awaits approval", body)
