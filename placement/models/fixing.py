from datetime import datetime, timedelta

from django.db import models
from django.utils import timezone

from placement.models.base import Keyed
from placement.models.jobs import Job


class FixPlan(Keyed):
    """The fixes for a workload, a namespace or a cluster, as they were previewed. Its job takes exactly these steps."""

    LIFETIME = timedelta(hours=1)

    actor = models.CharField(max_length=200)
    at = models.DateTimeField(default=timezone.now, db_index=True)
    # Of the cluster that it was made for. Blank for an import.
    cluster_uid = models.CharField(max_length=64, blank=True)
    # The least severe findings that it is about.
    least = models.CharField(max_length=10)
    remedies = models.JSONField()
    job = models.OneToOneField(Job, models.SET_NULL, null=True, related_name="fix_plan")

    class Meta:
        ordering = ["-id"]

    @property
    def expires_at(self) -> datetime | None:
        """None once it has been started."""
        return None if self.job_id else self.at + self.LIFETIME

    @property
    def expired(self) -> bool:
        return self.expires_at is not None and timezone.now() > self.expires_at
