"""Turns the edits that Zonewise may not make itself into previews, from which every form of export follows."""

from placement.engine.cluster.objects import Key
from placement.engine.fixes.remedies import Action, Remedy
from placement.engine.scheduler.state import ClusterState
from placement.models import Cluster, Preview
from placement.services.base.access import Actor
from placement.services.editing import operator_patches, previews
from placement.services.mirroring import mirror, workloads


def of(actor: Actor, cluster: Cluster, remedies: list[Remedy]) -> dict[Key, Preview]:
    """Returns an unsaved preview of each remedy's delivery."""
    lines = {remedy.key: remedy.delivery.constraints for remedy in remedies if remedy.delivery}
    return _previewed(actor, cluster, lines)


def of_edits(actor: Actor, cluster: Cluster, remedies: list[Remedy]) -> dict[Key, Preview]:
    """Returns an unsaved preview of each remedy's own edit, for writing it into a checkout."""
    lines = {}
    for remedy in remedies:
        for step in remedy.steps:
            if step.action is Action.EDIT:
                lines[remedy.key] = step.constraints
    return _previewed(actor, cluster, lines)


def _previewed(actor: Actor, cluster: Cluster, lines: dict[Key, str]) -> dict[Key, Preview]:
    if not lines:
        return {}
    state = ClusterState(mirror.load(cluster))
    found = {}
    for key, constraints in lines.items():
        found[key] = previews.previewed(actor, cluster, state, key, constraints)
        operator_patches.add_to(found[key], cluster, workloads.previewable_in(state.snapshot, key))
    return found
