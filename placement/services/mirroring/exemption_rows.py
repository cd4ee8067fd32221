"""Removes the exemptions that have run out, so that their workloads get their results back with no one asking."""

from django.db import transaction
from django.utils import timezone

from placement.models import Cluster, Exemption
from placement.services.base import audit


def end_expired() -> None:
    """Removes each with an audit row, and makes its cluster's poll and analysis due."""
    now = timezone.now()
    expired = Exemption.objects.filter(until__lte=now)
    for row in expired:
        with transaction.atomic():
            Cluster.objects.filter(name=row.cluster).update(analysis_due=True, next_poll_at=now)
            if expired.filter(pk=row.pk).delete()[0]:
                summary = f"The exemption of {row.subject} expired after {row.last_day}: {row.reason}"
                audit.record("zonewise", "end-exemption", row.cluster, row.audited_as, summary, before=row.audited)
