"""One constraint line for workloads that someone has picked, previewed as a batch."""

from collections.abc import Collection

from django.db import transaction

from placement.engine.cluster.objects import Key
from placement.engine.scheduler.state import ClusterState
from placement.models import Batch, Cluster, Preview, Role
from placement.services.base.access import Actor
from placement.services.base.errors import ClusterDown, Invalid, Refused, ServiceError
from placement.services.editing import policies, previews
from placement.services.fleet import batches
from placement.services.mirroring import sync


def preview(actor: Actor, cluster: Cluster, keys: Collection[Key], constraints: str) -> Batch:
    """Each workload gets the line as its own policy. One that would be harmed is left out, with the reason."""
    if not 1 <= len(keys) <= batches.LARGEST_BATCH:
        raise Invalid(f"Pick from 1 to {batches.LARGEST_BATCH} workloads.", "workloads")
    namespaces = {key.namespace for key in keys}
    # A batch and its job are seen by whoever may see their namespace, so one that spans several is the cluster's.
    scope = namespaces.pop() if len(namespaces) == 1 else ""
    actor.require(Role.OPERATOR, cluster.name, scope)
    previews.parse(constraints)
    state = ClusterState(sync.fresh(cluster))
    ready: list[Preview] = []
    skipped = []
    for key in sorted(set(keys)):
        try:
            ready.append(_harmless(actor, cluster, state, key, constraints))
        except ClusterDown:
            raise
        except ServiceError as error:
            skipped.append({**key._asdict(), "code": "refused", "reason": str(error)})
    with transaction.atomic():
        batch = Batch.objects.create(cluster=cluster.name, namespace=scope, actor=actor.name, skipped=skipped)
        for one in ready:
            one.batch = batch
            one.save()
    return batch


def _harmless(actor: Actor, cluster: Cluster, state: ClusterState, key: Key, constraints: str) -> Preview:
    if (policy := policies.stored(cluster.name, key)) and policy.through_git:
        raise Refused("Its policy is delivered through Git, so Zonewise never patches it.")
    one = previews.previewed(actor, cluster, state, key, constraints)
    if one.refusals:
        raise Refused(one.refusals[0]["message"])
    if not one.changed:
        raise Refused("It is already in place.")
    return one
