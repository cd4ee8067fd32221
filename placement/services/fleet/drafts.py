"""Collects the previews of a batch, and the workloads that are left out of it, whichever way they were picked."""

from dataclasses import dataclass, field

import msgspec
from django.db import transaction

from placement.engine.cluster.objects import Key
from placement.engine.cluster.reasons import Reason
from placement.engine.rebalance.plan import Skip
from placement.engine.scheduler.state import ClusterState
from placement.models import Batch, Cluster, Preview
from placement.services.base.access import Actor
from placement.services.base.errors import ClusterDown, ServiceError
from placement.services.editing import previews

# The code of a workload that was left out because its preview cannot be applied.
REFUSED = "refused"


@dataclass
class BatchDraft:
    """A batch that is being put together. Nothing is stored before `save`."""

    actor: Actor
    cluster: Cluster
    state: ClusterState
    ready: list[Preview] = field(default_factory=list)
    skipped: list[Skip] = field(default_factory=list)

    def add(self, key: Key, constraints: str, *, reason_if_unchanged: str) -> None:
        """Previews the line on one workload, which is skipped if the edit fails, does harm or changes nothing."""
        try:
            preview = previews.previewed(self.actor, self.cluster, self.state, key, constraints)
        except ClusterDown:
            raise
        except ServiceError as error:
            self.skip(key, REFUSED, str(error))
            return
        if refusals := previews.refusals_of(preview):
            self.skip(key, REFUSED, refusals[0].message)
        elif not preview.changed:
            self.skip(key, REFUSED, reason_if_unchanged)
        else:
            self.ready.append(preview)

    def skip(self, key: Key, code: str, reason: str) -> None:
        self.skipped.append(Skip.of(key, Reason(code, reason)))

    @transaction.atomic
    def save(self, *, namespace: str, default: str = "") -> Batch:
        batch = Batch.objects.create(
            cluster=self.cluster.name,
            namespace=namespace,
            default=default,
            actor=self.actor.name,
            skipped=msgspec.to_builtins(self.skipped),
        )
        for preview in self.ready:
            preview.batch = batch
            preview.save()
        return batch


def skipped_in(batch: Batch) -> list[Skip]:
    """Returns the workloads that were left out of a stored batch."""
    return msgspec.convert(batch.skipped, list[Skip])
