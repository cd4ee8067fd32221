"""One constraint line for workloads that someone has picked, previewed as a batch."""

from collections.abc import Collection

from placement.engine.cluster.objects import Key
from placement.engine.scheduler.state import ClusterState
from placement.models import Batch, Cluster, Role
from placement.services.base.access import Actor
from placement.services.base.errors import Invalid
from placement.services.editing import policies, previews
from placement.services.fleet import batches
from placement.services.fleet.drafts import REFUSED, BatchDraft
from placement.services.mirroring import sync


def preview(actor: Actor, cluster: Cluster, keys: Collection[Key], constraints: str) -> Batch:
    """Previews the line as each workload's own policy. One that would be harmed is left out, with the reason."""
    if not 1 <= len(keys) <= batches.LARGEST_BATCH:
        raise Invalid(f"Pick from 1 to {batches.LARGEST_BATCH} workloads.", "workloads")
    namespaces = {key.namespace for key in keys}
    # A batch and its job are seen by whoever may see their namespace, so one that spans several is the cluster's.
    namespace = namespaces.pop() if len(namespaces) == 1 else ""
    actor.require(Role.OPERATOR, cluster.name, namespace)
    # A bad line is an error of the request, rather than a reason to skip each workload.
    previews.parse(constraints)
    draft = BatchDraft(actor, cluster, ClusterState(sync.fresh(cluster)))
    for key in sorted({draft.state.snapshot.template_holder(picked) for picked in keys}):
        if policies.is_delivered_through_git(cluster.name, key):
            draft.skip(key, REFUSED, "Its policy is delivered through Git, so Zonewise never patches it.")
        else:
            draft.add(key, constraints, reason_if_unchanged="It is already in place.")
    return draft.save(namespace=namespace)
