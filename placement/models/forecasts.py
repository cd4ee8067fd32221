"""What the loss of each zone would cost, worked out ahead of time, and the outages that it is held against."""

from enum import StrEnum

import msgspec
from django.db import models
from django.utils import timezone

from placement.models.clusters import Cluster


class Forecast(models.Model):
    """A zone's drill, one row a namespace so that a grant decides who sees it. Counts are in pods."""

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="+")
    zone = models.CharField(max_length=63)
    namespace = models.CharField(max_length=63)
    lost = models.PositiveIntegerField()
    rescheduled = models.PositiveIntegerField()
    pending = models.PositiveIntegerField()
    # Workloads with every ready pod in the zone.
    dark = models.PositiveIntegerField()
    # Workloads whose outcome depends on something that is not modelled.
    unknown = models.PositiveIntegerField()
    workloads = models.JSONField()

    class Meta:
        ordering = ["cluster_id", "zone", "namespace"]
        constraints = [models.UniqueConstraint(fields=["cluster", "zone", "namespace"], name="forecast_identity")]

    def __str__(self) -> str:
        return f"{self.namespace} without zone {self.zone}"


class Outage(models.Model):
    """A time during which a third or more of a zone's nodes had failed, or all of them were gone."""

    cluster = models.CharField(max_length=63)
    zone = models.CharField(max_length=63)
    began_at = models.DateTimeField(default=timezone.now)
    ended_at = models.DateTimeField(null=True)
    # At some time, no node of the zone was ready.
    whole_zone = models.BooleanField(default=False, db_default=False)
    # It ended because an admin said that the zone is not coming back.
    retired = models.BooleanField(default=False, db_default=False)

    class Meta:
        ordering = ["-id"]
        constraints = [
            models.UniqueConstraint(fields=["cluster", "zone"], condition=models.Q(ended_at=None), name="one_outage")
        ]

    def __str__(self) -> str:
        return f"outage of zone {self.zone}"


class SetAside(StrEnum):
    """Why a drill says nothing about what happened to a workload. The values are public."""

    EDITED = "edited"
    SCALED = "scaled"
    DELETED = "deleted"
    # It has pods on nodes of the zone that are still up, whereas the drill lost them all.
    PARTIAL_OUTAGE = "partial-outage"
    # It depends on an object that cannot be read.
    UNREADABLE = "unreadable"


class ComparedLoss(msgspec.Struct, frozen=True):
    """One workload in an outage. Predictions and `actual` count the replicas that have no living node."""

    kind: str
    name: str
    # As they were at the drill. A workload that is known only through its pods has no digest.
    replicas: int
    template_digest: str
    lost: int
    predicted_if_nodes_stay: int
    predicted_if_nodes_deleted: int
    # A webhook that stays dark keeps its replacements from being created at all.
    refused: bool = False
    nodes_deleted: bool = False
    actual: int = 0
    # Pods on dead or deleted nodes that their controller has yet to replace.
    still_in_zone: int = 0
    set_aside: SetAside | None = None

    @property
    def predicted(self) -> int:
        return self.predicted_if_nodes_deleted if self.nodes_deleted else self.predicted_if_nodes_stay


class OutageComparison(models.Model):
    """An outage's drill and what happened, one row a namespace so that a grant decides who sees it."""

    # No constraint, because a worker of an earlier release prunes outages and knows nothing of these rows.
    outage = models.ForeignKey(Outage, models.CASCADE, related_name="comparisons", db_constraint=False)
    cluster = models.CharField(max_length=63)
    namespace = models.CharField(max_length=63)
    workloads = models.JSONField()

    class Meta:
        ordering = ["outage_id", "namespace"]
        constraints = [models.UniqueConstraint(fields=["outage", "namespace"], name="outage_comparison_identity")]

    def __str__(self) -> str:
        return f"{self.namespace} in outage {self.outage_id}"

    @property
    def losses(self) -> list[ComparedLoss]:
        return msgspec.convert(self.workloads, list[ComparedLoss])
