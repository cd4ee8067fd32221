"""What workloads must withstand, and which of them are excused for a time.

The scope of each row is a workload, a group (the kind is "Group"), or all that its namespace and selector cover.
"""

from django.db import models
from django.utils import timezone

from placement.engine.cluster.declared import Scope
from placement.engine.constraints import syntax
from placement.models.base import KEY_FIELDS, Keyed


class Scoped(Keyed):
    selector = models.CharField(max_length=1000, blank=True)
    author = models.CharField(max_length=200)
    at = models.DateTimeField(default=timezone.now)

    class Meta:
        abstract = True
        ordering = [*KEY_FIELDS, "selector"]
        constraints = [models.UniqueConstraint(fields=[*KEY_FIELDS, "selector"], name="%(class)s_identity")]

    @property
    def scope(self) -> Scope:
        return Scope(self.namespace, self.kind, self.name, syntax.label_selector("selector", self.selector))


class Objective(Scoped):
    line = models.TextField()


class Exemption(Scoped):
    reason = models.TextField()
    until = models.DateTimeField()
