from datetime import timedelta

from django.db import models
from django.utils import timezone

from placement.models.base import Leased

DEFAULT_POLL_SECONDS = 15


class Cluster(Leased):
    name = models.CharField(max_length=63, primary_key=True)
    imported = models.BooleanField(default=False)
    # Where the credentials are; blank for in-cluster configuration. The credentials are never stored.
    kubeconfig = models.TextField(blank=True)
    context = models.TextField(blank=True)
    uid = models.CharField(max_length=64, blank=True)
    version = models.CharField(max_length=100, blank=True)

    poll_seconds = models.PositiveIntegerField(default=DEFAULT_POLL_SECONDS)
    can_grow = models.BooleanField(default=False)
    declared_zones = models.JSONField(default=list)
    declared_groups = models.JSONField(default=list)
    # The scheduler's defaultConstraints, where it has been configured with its own.
    scheduler_defaults = models.JSONField(null=True)
    # The flags of the node controller that differ from Kubernetes' defaults. See engine.cluster.declared.
    node_controller = models.JSONField(default=dict, db_default={})
    # What an admin has said of the node pools, in order of name. See engine.cluster.declared.StatedPool.
    stated_pools = models.JSONField(default=list, db_default=[])
    # By scheduler name, the profile that it is declared equal to. See engine.cluster.profiles.
    scheduler_profiles = models.JSONField(default=dict, db_default={})
    paused = models.BooleanField(default=False)

    # Of the code that last listed and analysed the cluster. Other code may keep other fields, and so starts afresh.
    mirror_version = models.CharField(max_length=32, blank=True, db_default="", default="")
    resource_versions = models.JSONField(default=dict)
    # How many objects of each kind the mirror holds.
    sizes = models.JSONField(default=dict)
    missing_kinds = models.JSONField(default=list)
    # Changes with every write to the mirror, so that a process knows whether its copy still holds.
    revision = models.CharField(max_length=32, blank=True)
    analysis_due = models.BooleanField(default=False)
    # When the last good sync began to read: the mirror is at least this new.
    synced_at = models.DateTimeField(null=True)
    next_poll_at = models.DateTimeField(default=timezone.now)
    error = models.TextField(blank=True)
    # The revision that the forecasts were made from, and how new its data was.
    forecast_revision = models.CharField(max_length=32, blank=True)
    forecast_at = models.DateTimeField(null=True)
    next_forecast_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @property
    def stale_after(self) -> timedelta:
        """How long after a sync the next one is overdue."""
        return timedelta(seconds=4 * self.poll_seconds + 60)

    @property
    def stale_reason(self) -> str:
        if self.imported or self.error:
            return self.error
        if self.synced_at is None:
            return "The first sync has not finished yet."
        if timezone.now() - self.synced_at > self.stale_after:
            return "No poll has finished for some time. Check that a worker and beat are running."
        return ""

    @property
    def stale(self) -> bool:
        return bool(self.stale_reason)


class Region(models.Model):
    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="regions")
    name = models.CharField(max_length=63)

    class Meta:
        ordering = ["cluster", "name"]
        constraints = [models.UniqueConstraint(fields=["cluster", "name"], name="region_identity")]

    def __str__(self) -> str:
        return self.name


class Room(models.Model):
    """CPU in millicores, memory in bytes."""

    pods = models.PositiveIntegerField(default=0)
    cpu_allocatable = models.BigIntegerField(default=0)
    cpu_requested = models.BigIntegerField(default=0)
    memory_allocatable = models.BigIntegerField(default=0)
    memory_requested = models.BigIntegerField(default=0)

    class Meta:
        abstract = True


class Zone(Room):
    """The zone with a blank name holds the nodes that have none."""

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="zones")
    name = models.CharField(max_length=63, blank=True)
    region = models.CharField(max_length=63, blank=True)
    nodes = models.PositiveIntegerField(default=0)
    ready_nodes = models.PositiveIntegerField(default=0)
    usable_nodes = models.PositiveIntegerField(default=0)
    fault_domain = models.BooleanField(default=False, db_default=False, help_text="A rack that AKS labels as a zone.")
    # Nodes that are not ready and have not failed: those that have never been Ready, and those shut down on purpose.
    booting_nodes = models.PositiveIntegerField(default=0, db_default=0)
    stopped_nodes = models.PositiveIntegerField(default=0, db_default=0)
    # Its nodes have gone, with no sign that this was meant, and no new one has been Ready since.
    lost = models.BooleanField(default=False, db_default=False)

    class Meta:
        ordering = ["cluster", "name"]
        constraints = [models.UniqueConstraint(fields=["cluster", "name"], name="zone_identity")]

    def __str__(self) -> str:
        return self.name or "no zone"

    @property
    def expected_nodes(self) -> int:
        """The nodes that should be ready."""
        return max(self.nodes - self.booting_nodes - self.stopped_nodes, 0)

    @property
    def failing(self) -> bool:
        """Unhealthy for want of ready nodes, and not because someone cordoned them."""
        return self.lost or (bool(self.expected_nodes) and 3 * self.ready_nodes <= 2 * self.expected_nodes)

    @property
    def healthy(self) -> bool:
        """One bad node in a large zone is everyday life; a third of them is an incident."""
        booted = max(self.nodes - self.booting_nodes, 0)
        return not self.lost and (3 * self.usable_nodes > 2 * booted or not booted)


class Installation(models.Model):
    """One row, which tells this installation from any other that reaches the same cluster."""

    mark = models.CharField(max_length=32)

    def __str__(self) -> str:
        return self.mark
