"""What people decided and what happened, none of which can be read back from a cluster."""

from typing import Any

import msgspec
from django.db import models
from django.utils import timezone

from placement.engine.cluster import kinds
from placement.engine.constraints.intent import Intent
from placement.models.base import KEY_FIELDS, Keyed


def details_of(intent: Intent) -> dict[str, Any]:
    """Returns what an intent holds besides its line, as AppliedPolicy stores it."""
    details = {"written_rules": list(intent.written_rules), "also": list(intent.also)}
    return {name: values for name, values in details.items() if values}


class AppliedPolicy(Keyed):
    """What a workload's placement is meant to be, against which drift is found."""

    constraints = models.TextField()
    # The rest of the Intent. With none, only the line is held against the workload.
    details = models.JSONField(null=True)
    dropped_fields = models.JSONField(default=list)
    workload_uid = models.CharField(max_length=64)
    generation = models.BigIntegerField()
    # The server's time of our last patch, after which another manager's write is drift.
    written_at = models.CharField(max_length=40, blank=True)
    # The default policy that it came from, if it is not the workload's own.
    default = models.CharField(max_length=63, blank=True)
    through_git = models.BooleanField(default=False)
    # Delivered through Git, and not yet seen in the cluster.
    awaited = models.BooleanField(default=False)
    # No column: editing.policies.with_status adds it.
    status: str

    class Meta:
        constraints = [models.UniqueConstraint(fields=KEY_FIELDS, name="applied_policy_identity")]

    @property
    def intent(self) -> Intent:
        return msgspec.convert({"constraints": self.constraints, **(self.details or {})}, Intent)


class Mute(Keyed):
    code = models.CharField(max_length=40)
    reason = models.TextField()
    actor = models.CharField(max_length=200)
    at = models.DateTimeField(default=timezone.now)
    # The finding's severity when it was muted. A worse one is not muted. Blank covers any.
    severity = models.CharField(max_length=10, blank=True, default="", db_default="")
    # The last day, in UTC, on which it holds.
    until = models.DateField(null=True)
    # No column: mirroring.mutes.with_status adds it.
    status: str

    class Meta:
        ordering = ["-id"]
        constraints = [models.UniqueConstraint(fields=[*KEY_FIELDS, "code"], name="mute_identity")]


class Sample(Keyed):
    """A workload's distribution from this moment until its next sample."""

    at = models.DateTimeField(db_index=True)
    replicas = models.PositiveIntegerField()
    zones = models.JSONField()
    pending = models.PositiveIntegerField()
    rolling = models.BooleanField()
    # Tells of a rollout that began and ended between two polls.
    template_digest = models.CharField(max_length=32, blank=True)

    class Meta:
        ordering = ["-at", "-id"]
        indexes = [models.Index(fields=[*KEY_FIELDS, "at"], name="sample_subject")]


class Preview(Keyed):
    """A dry run. Applying it sends exactly the difference from `before` to `sent`."""

    actor = models.CharField(max_length=200)
    at = models.DateTimeField(default=timezone.now, db_index=True)
    constraints = models.TextField(blank=True)
    undoes = models.ForeignKey("Change", models.CASCADE, null=True, related_name="+")
    batch = models.ForeignKey("Batch", models.CASCADE, null=True, related_name="previews")
    # The default policy that the workload follows by this edit, if it is not to have a policy of its own.
    default = models.CharField(max_length=63, blank=True, default="", db_default="")
    workload_uid = models.CharField(max_length=64)
    containers = models.JSONField(default=list)
    before = models.JSONField()
    sent = models.JSONField()
    # What the server made of `sent`.
    after = models.JSONField()
    diff = models.TextField()
    restarts = models.BooleanField()
    rollout = models.JSONField()
    refusals = models.JSONField()
    warnings = models.JSONField()
    ways_out = models.JSONField()
    # The same change for the custom resource of the workload's operator, if it has one.
    operator_patch = models.JSONField(null=True)
    # What it does to the objectives, as an Impact. Null if it restarts no pod.
    objectives = models.JSONField(null=True)

    class Meta:
        ordering = ["-id"]

    @property
    def changed(self) -> bool:
        return bool(self.before != self.after)

    @property
    def patchable(self) -> bool:
        """False if an operator creates the pods itself, so that there is no template to patch even by force."""
        return bool(kinds.of(self.kind).mirrored_as)


class Change(Keyed):
    """The audit row: who did what, when, and the state before and after."""

    class State(models.TextChoices):
        INTENDED = "intended"
        DONE = "done"
        FAILED = "failed"
        UNDONE = "undone"
        ROLLED_BACK = "rolled-back"

    action = models.CharField(max_length=30)
    state = models.CharField(max_length=15, choices=State.choices, default=State.DONE)
    actor = models.CharField(max_length=200)
    at = models.DateTimeField(default=timezone.now)
    summary = models.TextField(blank=True)
    before = models.JSONField(default=dict)
    after = models.JSONField(default=dict)
    # The default policy on whose behalf it was made.
    default = models.CharField(max_length=63, blank=True)
    forced = models.BooleanField(default=False)
    workload_uid = models.CharField(max_length=64, blank=True)
    # The applied policy's line before this change, which an undo brings back.
    previous_policy = models.TextField(blank=True)
    # That policy's other fields.
    previous_policy_rest = models.JSONField(null=True)
    job = models.ForeignKey("Job", models.SET_NULL, null=True, related_name="changes")

    class Meta:
        ordering = ["-id"]
        indexes = [models.Index(fields=KEY_FIELDS, name="change_subject")]
