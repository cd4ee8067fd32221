from django.db import models

from placement.engine.cluster.objects import Key


class Leased(models.Model):
    """A row that one process at a time may work on. See services.base.leases."""

    lease_owner = models.CharField(max_length=400, blank=True)
    lease_until = models.DateTimeField(null=True)

    class Meta:
        abstract = True


class Authored(models.Model):
    """A row that has Zonewise act by itself, on the authority of whoever saved it last. See services.base.authors."""

    # Blank if an earlier release stored the row, and the audit log did not tell who saved it.
    author = models.CharField(max_length=200, blank=True, default="", db_default="")
    # Null if the author is no user, as on the command line. It is no foreign key, because it must outlive the user.
    author_user_id = models.BigIntegerField(null=True)

    class Meta:
        abstract = True


class Keyed(models.Model):
    """Tied to a workload by name alone, so that it outlives the mirror, the workload and the cluster.

    Blank parts widen the subject: to a namespace, a cluster or the whole installation.
    """

    cluster = models.CharField(max_length=63, blank=True)
    namespace = models.CharField(max_length=63, blank=True)
    kind = models.CharField(max_length=320, blank=True)
    name = models.CharField(max_length=253, blank=True)

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return self.subject

    @property
    def key(self) -> Key:
        return Key(self.namespace, self.kind, self.name)

    @property
    def subject(self) -> str:
        if self.kind:
            return str(self.key).lstrip("/")
        return f"namespace {self.namespace}" if self.namespace else f"cluster {self.cluster}"


KEY_FIELDS = ["cluster", "namespace", "kind", "name"]
