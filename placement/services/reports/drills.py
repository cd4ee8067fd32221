"""Drills a zone's or some nodes' loss on the mirror. Nothing in the cluster changes."""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from placement.engine.cluster import wording
from placement.engine.predict import drill as engine
from placement.engine.predict import drill_notes
from placement.engine.predict.losses import Drill
from placement.engine.scheduler.state import ClusterState
from placement.models import Cluster, Role
from placement.services.base.access import Actor
from placement.services.base.errors import Invalid
from placement.services.mirroring import mirror, missing, workloads


def _check_names(cluster: Cluster, noun: str, names: Sequence[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            choices = f"The {noun}s are {wording.listed(known, 12)}." if known else f"It has no {noun}s."
            raise Invalid(f"{cluster.name} has no {noun} {name}.{wording.did_you_mean(name, known)} {choices}", noun)


def drill(
    actor: Actor,
    cluster: Cluster,
    zones: Sequence[str] = (),
    nodes: Sequence[str] = (),
    namespace: str | Sequence[str] = "",
) -> Drill:
    """Predicts what losing the zones and nodes would do to the workloads that the actor may see.

    `namespace` narrows the answer to one namespace or to several. Every displaced pod competes for room, also those
    of workloads that the answer leaves out.
    """
    namespaces = [namespace] if isinstance(namespace, str) and namespace else namespace
    workloads.check_namespaces(actor, cluster, namespaces)
    if not zones and not nodes:
        raise Invalid("Name a zone or some nodes to lose.", "zone")
    state = ClusterState(mirror.load(cluster))
    missing.require_essentials(cluster, "A drill")
    _check_names(cluster, "zone", zones, known=[zone for zone in state.index.zones if zone])
    _check_names(cluster, "node", nodes, known=state.index.position)
    lost_nodes = set(nodes)
    lost_zones = set(zones)
    if lost_zones & state.snapshot.fault_domains:
        lost_zones |= state.snapshot.fault_domains
    for zone in lost_zones:
        lost_nodes.update(state.index.names(state.index.zones[zone]))
    result = engine.drill(state, lost_nodes)
    shown = [
        loss
        for loss in result.workloads
        if (not namespaces or loss.namespace in namespaces) and actor.can(Role.VIEWER, cluster.name, loss.namespace)
    ]
    return replace(
        result,
        workloads=shown,
        notes=drill_notes.notes(state.snapshot, shown, missing.consequences(cluster)) + result.notes,
    )


def totals(result: Drill) -> dict[str, int]:
    return {
        "lost": sum(loss.lost for loss in result.workloads),
        "rescheduled": sum(loss.rescheduled for loss in result.workloads),
        "pending": sum(loss.pending for loss in result.workloads),
        "goes_dark": sum(loss.goes_dark for loss in result.workloads),
        "unknown": sum(bool(loss.unknown) for loss in result.workloads),
    }
