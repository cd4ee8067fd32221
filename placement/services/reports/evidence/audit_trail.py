"""Finds the audit rows that bear on a lapse or on a change of an objective."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from django.db.models import F, Q

from placement.engine.cluster.objects import Key
from placement.models import Change, Role
from placement.services.base import audit
from placement.services.base.access import Actor
from placement.services.mirroring import surge
from placement.services.reports import events
from placement.services.reports.evidence.periods import Period
from placement.services.reports.evidence.values import AuditRow

OBJECTIVES = ("set-objective", "delete-objective")
EXEMPTIONS = ("exempt", "end-exemption")
SETTINGS = ("configure-cluster", "declare-group", "retire-zone", "state-pool", "delete-pool")
_OF_JOBS = (*audit.PLACEMENT_ACTIONS, *events.MOVES, "evict-pending", surge.RESTORE_ACTION)
# What was decided just before the period may first show inside it.
_LEAD = timedelta(days=1)


class AuditTrail:
    """Reads every namespace's rows, or a change that the actor may not see would be put down to the cluster."""

    def __init__(self, actor: Actor, cluster: str, period: Period) -> None:
        self._actor = actor
        self._period = period
        recent = Q(at__gte=period.since - _LEAD) | Q(job__finished_at__gte=period.since - _LEAD)
        rows = Change.objects.filter(recent, cluster=cluster, at__lte=period.until).exclude(state=Change.State.FAILED)
        rows = rows.filter(action__in=(*OBJECTIVES, *EXEMPTIONS, *SETTINGS, *_OF_JOBS))
        with_ends = rows.defer("previous_policy_rest").annotate(job_ended_at=F("job__finished_at"))
        self._by_key: dict[Key, list[Change]] = defaultdict(list)
        self._job_ends: dict[int, datetime | None] = {}
        for change in with_ends.order_by("pk"):
            self._by_key[change.key].append(change)
            self._job_ends[change.pk] = change.job_ended_at

    def decided(self, actions: Sequence[str], key: Key, since: datetime, until: datetime) -> list[Change]:
        """The rows of this time for the workload, its namespace or the whole cluster."""
        found = []
        for scope in (key, Key(key.namespace, "", ""), audit.WHOLE_CLUSTER):
            for change in self._by_key.get(scope, ()):
                if change.action in actions and since <= change.at <= until and not _is_pause(change):
                    found.append(change)
        return found

    def of_jobs(self, keys: Iterable[Key], since: datetime, until: datetime) -> list[Change]:
        """For each job that had changed one of the workloads and was still at work in this time, its last such row."""
        last_by_job = {}
        for key in keys:
            for change in self._by_key.get(key, ()):
                ended_at = self._job_ends[change.pk] or until
                if change.job_id and change.action in _OF_JOBS and change.at <= until and ended_at >= since:
                    last_by_job[change.job_id] = change
        return list(last_by_job.values())

    def decisions(self, namespaces: Sequence[str]) -> list[AuditRow]:
        """The period's rows about objectives and exemptions that may concern these namespaces, or with none, any."""
        found = []
        for key, changes in self._by_key.items():
            if not namespaces or key.namespace in ("", *namespaces):
                found += [change for change in changes if change.action in (*OBJECTIVES, *EXEMPTIONS)]
        return self.shown(change for change in found if change.at >= self._period.since)

    def shown(self, changes: Iterable[Change]) -> list[AuditRow]:
        """Those that the actor may see, oldest first."""
        rows = []
        for change in sorted(changes, key=lambda change: change.pk):
            if self._actor.can(Role.VIEWER, change.cluster, change.namespace):
                rows.append(
                    AuditRow(
                        id=change.pk,
                        at=change.at,
                        actor=change.actor,
                        action=change.action,
                        summary=change.summary,
                        job=change.job_id,
                    )
                )
        return rows


def _is_pause(change: Change) -> bool:
    """Pausing is a setting too, but one that no judgement rests on."""
    return change.action == "configure-cluster" and change.after.keys() <= {"paused", "poll_seconds"}
