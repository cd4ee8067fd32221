"""What the loss of each zone would cost, worked out ahead of time, and the outages that it is held against."""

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
    """A time during which a third or more of a zone's nodes were not ready."""

    cluster = models.CharField(max_length=63)
    zone = models.CharField(max_length=63)
    began_at = models.DateTimeField(default=timezone.now)
    ended_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["-id"]
        constraints = [
            models.UniqueConstraint(fields=["cluster", "zone"], condition=models.Q(ended_at=None), name="one_outage")
        ]

    def __str__(self) -> str:
        return f"outage of zone {self.zone}"
