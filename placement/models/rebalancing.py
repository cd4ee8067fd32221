from collections import Counter
from datetime import datetime, timedelta

import msgspec
from django.db import models
from django.utils import timezone

from placement.engine.cluster import pools
from placement.engine.rebalance.plan import Move, new_nodes_of
from placement.models.base import KEY_FIELDS, Authored, Keyed
from placement.models.jobs import Job


class Schedule(Authored):
    class Mode(models.TextChoices):
        REPORT = "report", "Report only"
        APPROVE = "approve", "Wait for approval"
        AUTOMATIC = "automatic", "Automatic"

    name = models.CharField(max_length=100)
    cluster = models.CharField(max_length=63)
    namespace = models.CharField(max_length=63, blank=True)
    cron = models.CharField(max_length=100)
    time_zone = models.CharField(max_length=64, default="UTC")
    windows = models.JSONField(default=list)
    mode = models.CharField(max_length=10, choices=Mode.choices, default=Mode.REPORT)
    guards = models.JSONField(default=dict)
    enabled = models.BooleanField(default=True)
    next_run_at = models.DateTimeField(null=True, db_index=True)

    class Meta:
        ordering = ["cluster", "name", "id"]

    def __str__(self) -> str:
        return self.name


class Plan(Keyed):
    class State(models.TextChoices):
        PROPOSED = "proposed"
        REPORTED = "reported"
        AWAITING_APPROVAL = "awaiting-approval"
        SUPERSEDED = "superseded"
        STARTED = "started"

    # Long enough to approve the night's plan on the next day. By the night after, a schedule has made another.
    LIFETIME = timedelta(hours=24)

    state = models.CharField(max_length=20, choices=State.choices, default=State.PROPOSED)
    actor = models.CharField(max_length=200)
    at = models.DateTimeField(default=timezone.now, db_index=True)
    # Of the cluster that it was made for. Blank for an import, and if an earlier release made the plan.
    cluster_uid = models.CharField(max_length=64, blank=True, default="", db_default="")
    # Set when the plan cordons this zone and moves pods out of it.
    drained_zone = models.CharField(max_length=63, blank=True)
    guards = models.JSONField()
    moves = models.JSONField()
    skipped = models.JSONField()
    workloads = models.JSONField()
    # The workloads that would be left with no ready pod and, with no name, what concerns the cluster.
    warnings = models.JSONField(default=list, db_default=[])
    # The pods that a drain would leave in its zone.
    remaining = models.JSONField(default=list, db_default=[])
    # What it does to the objectives, as an Impact. Null if an earlier release made the plan.
    objectives = models.JSONField(null=True)
    schedule = models.ForeignKey(Schedule, models.SET_NULL, null=True, related_name="plans")
    job = models.OneToOneField(Job, models.SET_NULL, null=True, related_name="plan")

    class Meta:
        ordering = ["-id"]

    @property
    def totals(self) -> dict[str, dict[str, int]]:
        """Pods by zone of the workloads that it moves, `before` and `after`."""
        before: Counter[str] = Counter()
        after: Counter[str] = Counter()
        for shift in self.workloads:
            before += Counter(shift["before"])
            after += Counter(shift["after"])
        return {"before": dict(before), "after": dict(after)}

    def _new_nodes(self) -> list[pools.NewNodes]:
        return new_nodes_of(msgspec.convert([move for move in self.moves if move.get("new_node")], list[Move]))

    @property
    def new_nodes(self) -> list[dict[str, str | int]]:
        """The nodes that an autoscaler would add for its moves, as JSON."""
        return [msgspec.structs.asdict(new) for new in self._new_nodes()]

    @property
    def new_nodes_in_words(self) -> str:
        needed = self._new_nodes()
        return pools.describe(needed) if needed else ""

    @property
    def evicts(self) -> bool:
        """Whether any of its moves goes by eviction, and not by surge."""
        only_onto_new_nodes = bool(self.moves) and all(move.get("new_node") for move in self.moves)
        return not (self.guards.get("surge") or only_onto_new_nodes)

    @property
    def workload_warnings(self) -> list[dict[str, str]]:
        return [warning for warning in self.warnings if warning["name"]]

    @property
    def expires_at(self) -> datetime | None:
        """Until when it can be started. None once it has been, or a newer plan has taken its place."""
        return None if self.state in (self.State.STARTED, self.State.SUPERSEDED) else self.at + self.LIFETIME

    @property
    def expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= timezone.now()

    @property
    def runnable(self) -> bool:
        return bool(self.moves or self.drained_zone) and self.expires_at is not None and not self.expired

    @property
    def status(self) -> str:
        """One word for where it stands: its job's outcome, "expired", or its state."""
        if self.job:
            return self.job.outcome
        return "expired" if self.expired else self.state


class Backoff(Keyed):
    """Remembers that a move of this workload went wrong, or was undone."""

    # 0 if the only cause is a move that was undone.
    failures = models.PositiveIntegerField()
    until = models.DateTimeField()
    reason = models.TextField()

    class Meta:
        ordering = ["-until", "id"]
        constraints = [models.UniqueConstraint(fields=KEY_FIELDS, name="backoff_identity")]
