"""Cluster objects. `value` is the engine's value as JSON; the other columns exist to be queried."""

import json
from typing import Any

import msgspec
from django.db import models

from placement.engine.cluster import kinds
from placement.engine.cluster.objects import Key
from placement.engine.constraints.operators import POD_CREATING_KINDS
from placement.engine.objectives.judgement import Judgement
from placement.engine.traffic.answer import Traffic
from placement.models.clusters import Cluster, Room


class Mirrored(models.Model):
    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="+", db_index=False)
    namespace = models.CharField(max_length=63, blank=True)
    name = models.CharField(max_length=253)
    value = models.TextField()

    class Meta:
        abstract = True
        ordering = ["cluster_id", "namespace", "name"]
        constraints = [models.UniqueConstraint(fields=["cluster", "namespace", "name"], name="%(class)s_identity")]

    def __str__(self) -> str:
        return self.name


class Node(Mirrored, Room):
    zone = models.CharField(max_length=63, blank=True)
    region = models.CharField(max_length=63, blank=True)
    ready = models.BooleanField()
    cordoned = models.BooleanField()
    # It has never been Ready.
    booting = models.BooleanField(default=False, db_default=False)
    # When it was last Ready, it had been drained or a node autoscaler was removing it.
    leaving = models.BooleanField(default=False, db_default=False)
    taints = models.JSONField(default=list)

    class Meta(Mirrored.Meta):
        pass


class Pod(Mirrored):
    # Kept apart from `value` because it is the same for many pods, and so need be decoded only once.
    spec = models.TextField()
    node = models.CharField(max_length=253, blank=True)
    zone = models.CharField(max_length=63, blank=True)
    owner_kind = models.CharField(max_length=320)
    owner_name = models.CharField(max_length=253)
    status = models.CharField(max_length=20)

    class Meta(Mirrored.Meta):
        indexes = [
            models.Index(fields=["cluster", "namespace", "owner_name"], name="pod_owner"),
            # Node first, or SQLite would read a whole cluster through it, in an order that is slow to work on.
            models.Index(fields=["node", "cluster"], name="pod_node"),
        ]


class ReplicaSet(Mirrored):
    pass


class BatchJob(Mirrored):
    pass


class Namespace(Mirrored):
    pass


class Volume(Mirrored):
    pass


class Claim(Mirrored):
    pass


class StorageClass(Mirrored):
    pass


class Budget(Mirrored):
    pass


class Autoscaler(Mirrored):
    pass


class OtherObject(Mirrored):
    """An object of any kind that has no table of its own, so that mirroring a new kind needs no migration."""

    # The kind's name in a snapshot.
    kind = models.CharField(max_length=63)

    class Meta(Mirrored.Meta):
        constraints = [
            models.UniqueConstraint(fields=["cluster", "kind", "namespace", "name"], name="otherobject_identity")
        ]


class UnreadableObject(Mirrored):
    """An object that is in the cluster, but could not be decoded. It has no row among those of its kind."""

    kind = models.CharField(max_length=320)
    cause = models.TextField()

    class Meta(Mirrored.Meta):
        ordering = ["cluster_id", "namespace", "name", "kind"]
        constraints = [
            models.UniqueConstraint(fields=["cluster", "kind", "namespace", "name"], name="unreadableobject_identity")
        ]


class ServiceTraffic(Mirrored):
    """Where a Service's requests go. Its `value` is a Traffic; the Service itself is among the other objects."""

    routing = models.CharField(max_length=20)
    zone_local = models.BooleanField(null=True)
    cross_zone_share = models.FloatField(null=True)
    peak_load = models.FloatField(null=True)
    needs_attention = models.BooleanField()
    # The mark of each workload whose pods it selects. SQLite cannot search within JSON.
    workloads = models.TextField(blank=True)

    class Meta(Mirrored.Meta):
        ordering = ["-needs_attention", "cluster_id", "namespace", "name"]

    @staticmethod
    def mark_of(key: Key) -> str:
        return f"<{key.kind}/{key.name}>"

    @property
    def traffic(self) -> Traffic:
        return msgspec.json.decode(self.value, type=Traffic)


class Workload(Mirrored):
    """A top owner of pods, with the result of its analysis."""

    class Health(models.IntegerChoices):
        CRITICAL = 0, "critical"
        WARNING = 1, "warning"
        UNKNOWN = 2, "unknown"
        OK = 3, "ok"
        NOT_APPLICABLE = 4, "not-applicable"

    kind = models.CharField(max_length=320)
    editable = models.BooleanField()
    replicas = models.PositiveIntegerField()
    # False if how many pods it wants is unknown. `replicas` is then the number that it has.
    replicas_known = models.BooleanField(default=True, db_default=True)
    zones = models.JSONField()
    pending = models.PositiveIntegerField()
    skew = models.PositiveIntegerField(null=True)
    constraints = models.TextField()
    rolling = models.BooleanField()
    template_digest = models.CharField(max_length=32, blank=True)
    verdicts = models.JSONField()
    # Why it could not be judged at all, such as a field that cannot be read. Blank for nearly all.
    unknown_cause = models.TextField(blank=True, default="", db_default="")
    pending_pods = models.JSONField()
    next_zones = models.JSONField()
    managers = models.JSONField(default=list)
    group = models.JSONField(null=True)
    # Under the default policy that governs it, if one does.
    standing = models.JSONField(null=True)
    # Against its objective: the result, whether it has no ready pod now, and the whole judgement. Blank if it has none.
    result = models.CharField(max_length=10, blank=True, default="", db_default="")
    down = models.BooleanField(default=False, db_default=False)
    judgement = models.JSONField(null=True)
    health = models.PositiveSmallIntegerField(choices=Health.choices)
    # Of all the above and the findings, so that a poll can tell what to leave alone.
    digest = models.CharField(max_length=32)
    # What the analysis rested on, so that a poll can tell what it need not assess again. See mirroring.analysis.
    basis = models.TextField(default="")

    class Meta:
        ordering = ["health", "-pending", "cluster_id", "namespace", "name", "kind"]
        constraints = [
            models.UniqueConstraint(fields=["cluster", "namespace", "name", "kind"], name="workload_identity")
        ]
        indexes = [
            models.Index(
                fields=["cluster", "health", "-pending", "namespace", "name", "kind"], name="workload_worst_first"
            )
        ]

    @property
    def key(self) -> Key:
        return Key(self.namespace, self.kind, self.name)

    @property
    def template_holder(self) -> Key | None:
        """The Deployment whose template it runs, if it has none of its own."""
        lender = None if self.editable else json.loads(self.value).get("template_from")
        return Key(self.namespace, kinds.DEPLOYMENT, lender) if lender else None

    @property
    def previewable(self) -> bool:
        """Whether an edit can be previewed, if only to be made in an operator's resource."""
        return self.editable or self.kind in POD_CREATING_KINDS

    @property
    def judged(self) -> Judgement | None:
        return msgspec.convert(self.judgement, Judgement) if self.judgement else None

    @property
    def identity(self) -> dict[str, Any]:
        """The filter that finds this workload's records."""
        return {"cluster": self.cluster_id, **self.key._asdict()}


class Finding(models.Model):
    workload = models.ForeignKey(Workload, models.CASCADE, related_name="findings")
    position = models.PositiveSmallIntegerField()
    code = models.CharField(max_length=40)
    severity = models.CharField(max_length=10)
    message = models.TextField()
    fixes = models.JSONField()
    muted_reason = models.TextField(blank=True)

    class Meta:
        ordering = ["workload_id", "position"]

    def __str__(self) -> str:
        return self.code
