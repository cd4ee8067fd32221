from django.db import models
from django.utils import timezone

from placement.models.base import Authored, Keyed
from placement.models.jobs import Job


class DefaultPolicy(Authored):
    """A policy for the workloads of a cluster, a namespace or a label selector that have none of their own."""

    class Mode(models.TextChoices):
        REPORT = "report", "Report only"
        ENFORCE = "enforce", "Enforce"

    name = models.CharField(max_length=63)
    cluster = models.CharField(max_length=63)
    namespace = models.CharField(max_length=63, blank=True)
    selector = models.TextField(blank=True)
    constraints = models.TextField()
    mode = models.CharField(max_length=10, choices=Mode.choices, default=Mode.REPORT)
    time_zone = models.CharField(max_length=64, default="UTC")
    windows = models.JSONField(default=list)
    include_system = models.BooleanField(default=False)
    include_sole_replicas = models.BooleanField(default=False)
    include_recreate = models.BooleanField(default=False)
    # Why enforcement has stopped. Saving the default starts it again.
    halted = models.TextField(blank=True)
    # When someone last saved it or had it tried again. Failures from before then hold nothing back.
    retried_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["cluster", "name"]
        constraints = [models.UniqueConstraint(fields=["cluster", "name"], name="default_policy_identity")]

    def __str__(self) -> str:
        return self.name


class Batch(Keyed):
    """One preview of a default over many workloads. Its `previews` are those that will be applied."""

    default = models.CharField(max_length=63)
    actor = models.CharField(max_length=200)
    at = models.DateTimeField(default=timezone.now, db_index=True)
    skipped = models.JSONField(default=list)
    job = models.OneToOneField(Job, models.SET_NULL, null=True, related_name="batch")

    class Meta:
        ordering = ["-id"]
