"""What workloads must withstand, and which of them are excused for a time.

The scope of each row is a workload, a group (the kind is "Group"), or all that its namespace and selector cover.
"""

from datetime import UTC, date

from django.db import models
from django.utils import timezone

from placement.engine.cluster.declared import GROUP, Scope, Target
from placement.engine.cluster.objects import Key
from placement.engine.constraints import syntax
from placement.models.base import KEY_FIELDS, Keyed


class Scoped(Keyed):
    selector = models.CharField(max_length=1000, blank=True)
    author = models.CharField(max_length=200)
    at = models.DateTimeField(default=timezone.now)
    # No column: objectives.targets.with_status adds it.
    status: str

    class Meta:
        abstract = True
        ordering = [*KEY_FIELDS, "selector"]
        constraints = [models.UniqueConstraint(fields=[*KEY_FIELDS, "selector"], name="%(class)s_identity")]

    @property
    def scope(self) -> Scope:
        return Scope(self.namespace, self.kind, self.name, syntax.label_selector("selector", self.selector))

    @property
    def target(self) -> Target:
        return Target(self.namespace, self.kind, self.name, self.selector)

    @property
    def subject(self) -> str:
        return str(self.target)

    @property
    def audited_as(self) -> Key:
        """An audit row that has a kind is a workload's, so a group's goes under its namespace."""
        return Key(self.namespace, "", "") if self.kind == GROUP else self.key


class Objective(Scoped):
    line = models.TextField()

    @property
    def audited(self) -> dict[str, str]:
        return {"for": self.subject, "objective": self.line}


class Exemption(Scoped):
    reason = models.TextField()
    until = models.DateTimeField()

    @property
    def last_day(self) -> date:
        return self.until.astimezone(UTC).date()

    @property
    def audited(self) -> dict[str, str]:
        return {"for": self.subject, "reason": self.reason, "until": str(self.last_day), "author": self.author}
