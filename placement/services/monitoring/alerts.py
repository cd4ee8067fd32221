"""Decides what is news: a finding that has lasted, one that has cleared, a failed job, and a plan to approve."""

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
from placement.services.monitoring import notifications
from placement.services.monitoring.notifications import as_text, link

# A finding that flickers is one piece of news, so it must stay away this long to have cleared.
_CLEAR_AFTER_SECONDS = 60
_MOST_LISTED = 15
_WORKLOAD = [f"workload__{name}" for name in Key._fields]


class _Seen(NamedTuple):
    severity: str
    message: str


class _Item(NamedTuple):
    key: Key
    code: str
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

    # What comes of the look: alerts to write and to delete, and the news to send.
    changed: list[Alert] = field(default_factory=list)
    dropped: list[Alert] = field(default_factory=list)
    lasting: list[_Item] = field(default_factory=list)
    cleared: list[_Item] = field(default_factory=list)

    def is_serious(self, key: Key, code: str) -> bool:
        seen = self.findings.get((key, code))
        return seen is not None and SEVERITIES.index(seen.severity) <= SEVERITIES.index(settings.NOTIFY_SEVERITY)

    def is_news(self, key: Key, code: str) -> bool:
        if not self.is_serious(key, code) or (key, code) in self.muted:
            return False
        if not self.rolling[key]:
            return True
        # Where pods are in mid-rollout will pass. What keeps them from being placed at all will not.
        return self.findings[key, code].severity == "critical" and code != FindingCode.SINGLE_ZONE

    def follow_new(self, alert: Alert, key: Key) -> None:
        """Announces an alert once its finding has lasted, and drops it if the finding stops being news before that."""
        if not self.is_news(key, alert.code):
            self.dropped.append(alert)
            return
        if self.after_gap:
            alert.since = self.at
        if self.at - alert.since >= timedelta(seconds=settings.NOTIFY_AFTER_SECONDS):
            alert.announced = True
            seen = self.findings[key, alert.code]
            self.lasting.append(_Item(key, alert.code, severity=seen.severity, message=seen.message))
        if alert.announced or alert.since == self.at:
            self.changed.append(alert)

    def follow_announced(self, alert: Alert, key: Key) -> None:
        """Drops an announced alert once its finding has stayed away, and reports that it has cleared."""
        absent_since = self._absent_since(alert, key)
        hold = timedelta(seconds=min(settings.NOTIFY_AFTER_SECONDS, _CLEAR_AFTER_SECONDS))
        if absent_since and self.at - absent_since >= hold:
            self.dropped.append(alert)
            if (key, alert.code) not in self.muted:
                self.cleared.append(_Item(key, alert.code, severity="", message=self._how_it_cleared(key, alert.code)))
        elif absent_since != alert.absent_since:
            alert.absent_since = absent_since
            self.changed.append(alert)

    def _absent_since(self, alert: Alert, key: Key) -> datetime | None:
        """Returns since when the finding is known to have been away, or None if it may still be there."""
        # A rollout excuses a skew, which is not the same as mending it.
        if self.is_serious(key, alert.code) or self.rolling.get(key):
            return None
        if self.after_gap:
            return self.at
        return alert.absent_since or self.at

    def _how_it_cleared(self, key: Key, code: str) -> str:
        if seen := self.findings.get((key, code)):
            return f"It is down to {seen.severity}: {seen.message}"
        return "The finding is gone." if key in self.rolling else "The workload no longer exists."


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
        look = _read(cluster, cluster.synced_at, last)
        alerts: dict[tuple[Key, str], Alert] = {}
        for alert in Alert.objects.filter(cluster=name):
            alerts[Key(alert.namespace, alert.kind, alert.name), alert.code] = alert
    for key, code in look.findings.keys() - alerts.keys():
        if look.is_news(key, code):
            alerts[key, code] = Alert(cluster=cluster, **key._asdict(), code=code, since=look.at)
    for (key, _), alert in alerts.items():
        if alert.announced:
            look.follow_announced(alert, key)
        else:
            look.follow_new(alert, key)
    with transaction.atomic():
        if not Cluster.objects.select_for_update().filter(name=name).first():
            return
        AlertCursor.objects.get_or_create(cluster=cluster)
        if AlertCursor.objects.filter(cluster=name, synced_at=last).update(synced_at=look.at):
            replaced = [(alert.pk,) for alert in (*look.dropped, *look.changed) if alert.pk]
            database.delete(Alert, ["id"], replaced)
            Alert.objects.bulk_create(look.changed, batch_size=500)
            _announce(name, look)


def _read(cluster: Cluster, at: datetime, last: datetime | None) -> _Look:
    found = Finding.objects.filter(workload__cluster=cluster).order_by("-position")
    workloads = Workload.objects.filter(cluster=cluster).order_by()
    held = mutes.with_status(Mute.objects.filter(cluster=cluster.name))
    return _Look(
        at=at,
        after_gap=last is None or at - last > timedelta(seconds=4 * cluster.poll_seconds + 60),
        # Of a workload's findings with one code, the worst comes last and so is kept.
        findings={
            (Key(*key), code): _Seen(severity, message)
            for *key, code, severity, message in found.values_list(*_WORKLOAD, "code", "severity", "message")
        },
        muted={(mute.key, mute.code) for mute in held if mute.status != "worsened"},
        rolling={Key(*key): rolling for *key, rolling in workloads.values_list(*Key._fields, "rolling")},
    )


def _announce(cluster: str, look: _Look) -> None:
    """Queues one message for all that has lasted and one for all that has cleared, or a dead zone would send many."""
    if look.lasting:
        items = sorted(look.lasting, key=lambda item: (SEVERITIES.index(item.severity), item.key, item.code))
        what = f"{items[0].code} in {items[0].key}" if len(items) == 1 else f"{len(items)} findings need attention"
        tone = "failure" if items[0].severity == "critical" else "warning"
        notifications.queue(tone, f"{cluster}: {what}", _listed(cluster, items, look))
    if look.cleared:
        items = sorted(look.cleared)
        what = f"{items[0].code} in {items[0].key} has" if len(items) == 1 else f"{len(items)} findings have"
        notifications.queue("success", f"{cluster}: {what} cleared", _listed(cluster, items, look))


def _listed(cluster: str, items: Sequence[_Item], look: _Look) -> str:
    paragraphs = []
    for item in items[:_MOST_LISTED]:
        heading = as_text(f"{item.key}: {item.code} ({item.severity or 'cleared'})")
        workload_exists = item.key in look.rolling
        page = link("clusters", cluster, "workloads", *item.key) if workload_exists else ""
        paragraphs.append(_paragraph(heading, as_text(item.message), page))
    if len(items) > _MOST_LISTED:
        others = wording.plural(len(items) - _MOST_LISTED, "other")
        paragraphs.append(_paragraph(f"And {others}.", link("clusters", cluster)))
    return "\n\n".join(paragraphs)


def _paragraph(*lines: str) -> str:
    return "\n".join(line for line in lines if line)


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
            body = _paragraph(as_text(job.message, 1000), as_text(f"Started by {job.actor}."), link("jobs", job.pk))
            notifications.queue("failure", title, body)


def ask_for_approvals(ended: Sequence[Job]) -> None:
    """Queues a message for each scheduled run whose plan awaits approval, unless it repeats the plan before."""
    made = [PlanResult.read(job.result) for job in ended if "plan" in job.result]
    news = [result.plan for result in made if result.reason and not result.reason.fields.get("repeated")]
    # One that has been superseded already was news all the same, and the plan that repeats it is not announced.
    unapproved = Plan.objects.filter(pk__in=news, state__in=(Plan.State.AWAITING_APPROVAL, Plan.State.SUPERSEDED))
    for plan in unapproved.filter(at__gt=timezone.now() - Plan.LIFETIME).order_by("pk"):
        moves = wording.plural(len(plan.moves), "move")
        body = _paragraph(
            as_text(f"{moves} in {plan.subject}, planned by {plan.actor}."),
            f"It expires on {plan.at + Plan.LIFETIME:%Y-%m-%d at %H:%M} UTC, or when the next run replaces it.",
            link("plans", plan.pk),
        )
        notifications.queue("info", f"{plan.cluster}: plan {plan.pk} awaits approval", body)
