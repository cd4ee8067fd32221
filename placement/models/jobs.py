"""Work that changes a cluster: claimed by a lease, recorded a step at a time, resumable after a crash."""

from django.db import models
from django.utils import timezone

from placement.models.base import KEY_FIELDS, Keyed, Leased
from placement.models.job_data import DrainVerdict, JobAction


class JobState(models.TextChoices):
    QUEUED = "queued"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


class Job(Keyed, Leased):
    State = JobState
    OPEN = (JobState.QUEUED, JobState.RUNNING)
    INCOMPLETE = "incomplete"

    action = models.CharField(max_length=20)
    state = models.CharField(max_length=10, choices=JobState.choices, default=JobState.QUEUED, db_index=True)
    actor = models.CharField(max_length=200)
    arguments = models.JSONField(default=dict)
    # Progress while the job is open, and its outcome afterwards.
    message = models.TextField(blank=True)
    # Of pods, moves or workloads, as the message says. A total of 0 means that it is not known yet.
    done = models.PositiveIntegerField(default=0)
    total = models.PositiveIntegerField(default=0)
    result = models.JSONField(default=dict)
    cancel_requested = models.BooleanField(default=False)
    claims = models.PositiveIntegerField(default=0)
    created_at = models.DateTimeField(default=timezone.now)
    dispatched_at = models.DateTimeField(default=timezone.now)
    finished_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["-id"]

    @property
    def is_open(self) -> bool:
        return self.state in self.OPEN

    @property
    def outcome(self) -> str:
        """The state, but "incomplete" for a drain that ran to its end and left pods in the zone."""
        if self.state != JobState.SUCCEEDED or self.action != JobAction.DRAIN:
            return self.state
        verdict = DrainVerdict.read(self.result)
        emptied = not verdict.left if verdict.emptied is None else verdict.emptied
        return self.state if emptied else self.INCOMPLETE


class Step(Keyed):
    """Written before the call that it stands for, and finished after it."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="steps")
    action = models.CharField(max_length=20)
    state = models.CharField(max_length=10, choices=JobState.choices, default=JobState.RUNNING)
    message = models.TextField(blank=True)
    data = models.JSONField(default=dict)
    started_at = models.DateTimeField(default=timezone.now, db_index=True)
    finished_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["id"]


class Lock(Keyed):
    """Keeps two jobs off one workload."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="locks")

    class Meta:
        constraints = [models.UniqueConstraint(fields=KEY_FIELDS, name="lock_identity")]
