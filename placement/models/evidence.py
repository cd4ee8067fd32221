"""What each objective's result was over time, and when Zonewise was looking. Imports have neither."""

from django.db import models

from placement.models.base import Keyed


class ResultSpan(Keyed):
    """A time during which a workload's objective, result, causes and exemption stayed the same."""

    class End(models.TextChoices):
        """Why no span follows this one."""

        DELETED = "deleted"
        # It is out of sight: its kind is no longer read, or it was known only through pods that are gone.
        UNREAD = "unread"
        NO_OBJECTIVE = "no-objective"
        CLUSTER_REMOVED = "cluster-removed"

    since = models.DateTimeField()
    until = models.DateTimeField(null=True)
    # When the last sync that still found it so began to read. What ended it happened between this and `until`.
    last_seen = models.DateTimeField(null=True)
    end = models.CharField(max_length=20, choices=End.choices, blank=True, db_default="")

    objective = models.TextField()
    source = models.CharField(max_length=30)
    result = models.CharField(max_length=10)
    # The result, were it not exempt.
    unexempted = models.CharField(max_length=10)
    # Separated by spaces.
    causes = models.TextField(blank=True)
    # A copy, because the exemption's own row may be changed or deleted.
    exemption = models.JSONField(null=True)

    # These are as they were when the span began.
    wanted = models.PositiveIntegerField()
    # Blank for a pass.
    summary = models.TextField(blank=True)
    # If it fails, the keys of the workloads on which that depends: its group's members, and the roots of a dependency.
    related = models.JSONField(null=True)

    class Meta:
        indexes = [models.Index(fields=["cluster", "until"], name="result_span_end")]


class Observation(models.Model):
    """An unbroken run of good syncs. Nothing is known of the time between two runs."""

    class End(models.TextChoices):
        POLL_FAILED = "poll-failed"
        NO_POLL = "no-poll"
        CLUSTER_REMOVED = "cluster-removed"
        # The version or the poll interval changed, and the next run follows with no gap.
        CONTINUED = "continued"

    cluster = models.CharField(max_length=63)
    since = models.DateTimeField()
    until = models.DateTimeField()
    # Blank while the next sync may extend it.
    end = models.CharField(max_length=20, choices=End.choices, blank=True)
    poll_seconds = models.PositiveIntegerField()
    # Of the code that judged.
    version = models.CharField(max_length=32)

    class Meta:
        ordering = ["since", "id"]
        indexes = [models.Index(fields=["cluster", "end"], name="observation_end")]

    def __str__(self) -> str:
        return f"{self.cluster} since {self.since}"
