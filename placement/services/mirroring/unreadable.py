"""The objects of a cluster that could not be decoded, as far as an actor may know of them."""

from django.db.models import Q, QuerySet

from placement.engine.cluster import wording
from placement.kube import resources
from placement.models import Cluster, UnreadableObject
from placement.services.base.access import Actor

_MOST_NOTES = 20


def visible(actor: Actor) -> QuerySet[UnreadableObject]:
    """Those in the actor's namespaces, and the nodes, which anyone who sees a part of their cluster may see."""
    granted = Q(pk__in=actor.visible(UnreadableObject))
    nodes = Q(kind=resources.NODES.kind, namespace="", cluster__in=actor.visible(Cluster))
    return UnreadableObject.objects.filter(granted | nodes)


def notes(actor: Actor, cluster: Cluster) -> list[str]:
    """A sentence for each of the first few, with its cause, and one for the rest."""
    rows = visible(actor).filter(cluster=cluster)
    found = [_note(row) for row in rows[:_MOST_NOTES]]
    if len(found) == _MOST_NOTES and (more := rows.count() - _MOST_NOTES):
        found.append(f"{wording.plural(more, 'more object')} cannot be read; /api/v1/unreadable-objects/ lists all.")
    return found


def _note(row: UnreadableObject) -> str:
    name = f"{row.namespace}/{row.name}" if row.namespace else row.name
    return f"{row.kind} {name} cannot be read ({row.cause})."
