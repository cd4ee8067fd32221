"""What has been noticed and told, so that nothing is told or counted twice."""

from django.db import models
from django.utils import timezone

from placement.models.base import Leased
from placement.models.clusters import Cluster
from placement.models.jobs import Job


class AlertCursor(models.Model):
    """The last sync whose findings were looked at. Of several workers, the one that advances it takes the look."""

    cluster = models.OneToOneField(Cluster, models.CASCADE, primary_key=True, related_name="alert_cursor")
    synced_at = models.DateTimeField(null=True)

    class Meta:
        # Workers of an earlier release still use the table during a rolling upgrade.
        db_table = "placement_watch"

    def __str__(self) -> str:
        return self.cluster_id


class Alert(models.Model):
    """A finding followed over time, which its own row cannot be: every analysis writes that anew."""

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="+", db_index=False)
    namespace = models.CharField(max_length=63, blank=True)
    kind = models.CharField(max_length=320)
    name = models.CharField(max_length=253)
    code = models.CharField(max_length=40)
    since = models.DateTimeField()
    announced = models.BooleanField(default=False)
    absent_since = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["cluster", "namespace", "kind", "name", "code"], name="alert_identity")
        ]

    def __str__(self) -> str:
        return f"{self.code} of {self.name}"


class Notification(Leased):
    """One message for one destination, written in the same transaction as whatever it tells of."""

    class State(models.TextChoices):
        QUEUED = "queued"
        SENT = "sent"
        FAILED = "failed"

    # A label such as "Slack". The address holds a credential, and is never stored.
    destination = models.CharField(max_length=100)
    # Apprise's word for the kind of news: info, success, warning or failure.
    tone = models.CharField(max_length=10)
    title = models.TextField()
    body = models.TextField()
    state = models.CharField(max_length=10, choices=State.choices, default=State.QUEUED, db_index=True)
    attempts = models.PositiveIntegerField(default=0)
    error = models.TextField(blank=True)
    created_at = models.DateTimeField(default=timezone.now)
    next_attempt_at = models.DateTimeField(default=timezone.now)
    sent_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return self.title


class CountedJob(models.Model):
    """Marks a job whose end is in the tallies and, if it failed, has been announced."""

    job = models.OneToOneField(Job, models.CASCADE, primary_key=True, related_name="counted")

    def __str__(self) -> str:
        return f"job {self.job_id}"


class Tally(models.Model):
    """A count that outlives the jobs behind it. Prometheus would take a counter that falls for a restart."""

    cluster = models.CharField(max_length=63)
    namespace = models.CharField(max_length=63, blank=True)
    # "job" or "prediction".
    subject = models.CharField(max_length=10)
    action = models.CharField(max_length=20)
    outcome = models.CharField(max_length=10)
    count = models.PositiveBigIntegerField(default=0)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["cluster", "namespace", "subject", "action", "outcome"], name="tally_identity"
            )
        ]

    def __str__(self) -> str:
        return f"{self.subject} {self.action} {self.outcome}"
