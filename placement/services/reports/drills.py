"""Drills a zone's or some nodes' loss on the mirror. Nothing in the cluster changes."""

from collections.abc import Sequence

from msgspec.structs import replace

from placement.engine.cluster import wording
from placement.engine.predict import drill as engine
from placement.engine.scheduler.state import ClusterState
from placement.models import Cluster, Role
from placement.services.base.access import Actor
from placement.services.base.errors import Invalid, Refused
from placement.services.mirroring import mirror, missing, workloads


def drill(
    actor: Actor, cluster: Cluster, zones: Sequence[str] = (), nodes: Sequence[str] = (), namespace: str = ""
) -> engine.Drill:
    """Every displaced pod competes for room, also those that the answer leaves out."""
    workloads.check_namespace(actor, cluster, namespace)
    if not zones and not nodes:
        raise Invalid("Name a zone or some nodes to lose.", "zone")
    state = ClusterState(mirror.load(cluster))
    if absent := sorted(state.snapshot.missing & {"nodes", "pods"}):
        raise Refused(f"A drill needs the cluster's {' and '.join(absent)}, and the imported file has none.")
    for noun, names, known in (
        ("zone", zones, [each for each in state.index.zones if each]),
        ("node", nodes, state.index.position),
    ):
        for name in names:
            if name not in known:
                choices = f"The {noun}s are {wording.listed(known, 12)}." if known else f"It has no {noun}s."
                raise Invalid(
                    f"{cluster.name} has no {noun} {name}.{wording.did_you_mean(name, known)} {choices}", noun
                )
    result = engine.drill(
        state, {*nodes, *(name for zone in zones for name in state.index.names(state.index.zones[zone]))}
    )
    shown = [
        loss
        for loss in result.workloads
        if namespace in ("", loss.namespace) and actor.can(Role.VIEWER, cluster.name, loss.namespace)
    ]
    return replace(
        result, workloads=shown, notes=engine.notes(state.snapshot, shown, missing.consequences(cluster)) + result.notes
    )


def totals(result: engine.Drill) -> dict[str, int]:
    columns = ("lost", "rescheduled", "pending", "goes_dark")
    return {column: sum(getattr(loss, column) for loss in result.workloads) for column in columns}
