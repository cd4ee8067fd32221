"""Brings the stored findings in line with a mute that has begun or ended, without waiting for an analysis."""

from datetime import UTC, date

from django.db import transaction
from django.utils import timezone

from placement.engine.cluster.objects import Key
from placement.models import Cluster, Mute, Workload
from placement.services.base import audit
from placement.services.mirroring import analysis


def today() -> date:
    return timezone.now().astimezone(UTC).date()


def restate(cluster: str, key: Key, code: str, reason: str) -> None:
    """Updates the stored finding and health at once, even while the cluster is down.

    The next analysis settles any race with a running sync.
    """
    Cluster.objects.filter(name=cluster).update(analysis_due=True)
    for workload in Workload.objects.filter(cluster=cluster, **key._asdict()):
        workload.findings.filter(code=code).update(muted_reason=reason)
        severities = workload.findings.filter(muted_reason="").values_list("severity", flat=True)
        health = analysis.health(severities, workload.verdicts)
        # With no basis, the next analysis takes nothing over from this row.
        Workload.objects.filter(pk=workload.pk).update(health=health, digest="", basis="")


def end_expired() -> None:
    """Removes every mute whose last day is over, each with an audit row."""
    expired = Mute.objects.filter(until__lt=today())
    for mute in expired:
        with transaction.atomic():
            if expired.filter(pk=mute.pk).delete()[0]:
                summary = f"The mute of {mute.code} expired after {mute.until}: {mute.reason}"
                audit.record("zonewise", "unmute", mute.cluster, mute.key, summary)
                restate(mute.cluster, mute.key, mute.code, "")
