"""Drops what has aged out. Audit rows and their jobs are kept for ever, but for those of routine upkeep."""

from datetime import datetime, timedelta

from django.conf import settings
from django.contrib.sessions.models import Session
from django.db import transaction
from django.db.models import Exists, OuterRef

from placement.models import (
    Batch,
    Change,
    FixPlan,
    Job,
    Notification,
    Observation,
    Outage,
    Plan,
    Preview,
    ResultSpan,
    Sample,
    SignInAttempt,
    Token,
    Workload,
)
from placement.models.base import KEY_FIELDS
from placement.models.job_data import JobAction
from placement.models.jobs import JobState
from placement.services.accounts import passwords
from placement.services.base import audit, submissions
from placement.services.monitoring import tallies

_SHORTEST_PREVIEW_RETENTION = timedelta(days=7)
# For each cluster and each way of ending, so that successes do not push out the failures.
UPKEEP_JOBS_KEPT = 100
_UNSUCCESSFUL_UPKEEP_JOBS_KEPT = 10


def prune(now: datetime) -> None:
    # Jobs are counted first, while their steps and previews are still there.
    tallies.count_ended_jobs()
    cutoff = now - timedelta(days=settings.HISTORY_DAYS)
    _prune_samples(cutoff)
    Plan.objects.filter(at__lt=cutoff, job=None).delete()
    FixPlan.objects.filter(at__lt=cutoff, job=None).delete()
    Job.objects.filter(finished_at__lt=cutoff, changes=None, counted__isnull=False).delete()
    Preview.objects.filter(at__lt=min(cutoff, now - _SHORTEST_PREVIEW_RETENTION)).delete()
    Batch.objects.filter(at__lt=cutoff).delete()
    evidence_cutoff = now - timedelta(days=settings.EVIDENCE_DAYS)
    _prune_evidence(evidence_cutoff)
    Outage.objects.filter(ended_at__lt=min(cutoff, evidence_cutoff)).delete()
    Token.objects.filter(expires_at__lt=cutoff).delete()
    Notification.objects.filter(created_at__lt=cutoff).exclude(state=Notification.State.QUEUED).delete()
    SignInAttempt.objects.filter(at__lt=now - passwords.WINDOW).delete()
    Session.objects.filter(expire_date__lt=now).delete()
    submissions.prune(now)


def prune_upkeep(cluster: str) -> None:
    """Deletes all but the newest upkeep jobs, with their rows about annotations. A busy cluster has one each poll."""
    for state in (JobState.SUCCEEDED, JobState.FAILED, JobState.CANCELLED):
        ended = Job.objects.filter(cluster=cluster, action=JobAction.UPKEEP, state=state)
        kept = UPKEEP_JOBS_KEPT if state == JobState.SUCCEEDED else _UNSUCCESSFUL_UPKEEP_JOBS_KEPT
        if surplus := list(ended.values_list("pk", flat=True)[kept:]):
            tallies.count_ended_jobs()
            with transaction.atomic():
                Change.objects.filter(job__in=surplus, action=audit.ANNOTATE_PODS).delete()
                Job.objects.filter(pk__in=surplus).delete()


@transaction.atomic
def _prune_evidence(cutoff: datetime) -> None:
    """Deletes the results that ended before the cutoff, which leaves the one that held at it."""
    # All earlier time becomes time with no data. Otherwise a long pass would outlast the lapses beside it.
    Observation.objects.filter(until__lt=cutoff).delete()
    Observation.objects.filter(since__lt=cutoff).update(since=cutoff)
    ResultSpan.objects.filter(until__lt=cutoff).delete()


def _prune_samples(cutoff: datetime) -> None:
    """Deletes old samples, but for each living workload's last one, which shows what it looked like at the cutoff."""
    same_workload = {name: OuterRef(name) for name in KEY_FIELDS}
    superseded = Exists(Sample.objects.filter(**same_workload, at__gt=OuterRef("at"), at__lte=cutoff))
    workload_is_gone = ~Exists(Workload.objects.filter(**same_workload))
    Sample.objects.filter(superseded | workload_is_gone, at__lt=cutoff).delete()
