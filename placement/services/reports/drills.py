"""Drills a zone's or some nodes' loss on the mirror. Nothing in the cluster changes."""

from collections import Counter
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from placement.engine.cluster import pools, wording
from placement.engine.objectives import judged_drill
from placement.engine.objectives.judged_drill import JudgedDrill
from placement.engine.objectives.judgement import Result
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
) -> JudgedDrill:
    """Predicts what losing the zones and nodes would do to the workloads that the actor may see, and judges them.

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
    known = actor.namespaces(Role.VIEWER, cluster.name)
    sees_all = "" in known
    present = {key.namespace for key in state.snapshot.workloads}
    shown = {name for name in namespaces or present if sees_all or name in known}
    result = judged_drill.of(state, lost_nodes, shown, known=None if sees_all else known)
    notes = drill_notes.notes(state.snapshot, list(result.workloads), missing.consequences(cluster))
    return replace(result, notes=notes + result.notes)


def verdict(result: JudgedDrill) -> tuple[Result, str]:
    """Returns the worst result among the workloads shown, and a sentence on their objectives."""
    counts = Counter(loss.result for loss in result.workloads)
    sentences = []
    if failing := counts[Result.FAIL]:
        down = sum(loss.result is Result.FAIL and loss.is_down for loss in result.workloads)
        already = f" ({down} with no ready pod even now)" if down else ""
        sentences.append(f"{wording.plural(failing, 'objective')} {'fails' if failing == 1 else 'fail'}{already}.")
    if unknown := counts[Result.UNKNOWN]:
        sentences.append(f"{wording.plural(unknown, 'objective')} cannot be judged.")
    if not sentences:
        sentences.append("No objective fails.")
    if exempt := counts[Result.EXEMPT]:
        sentences.append(f"{wording.plural(exempt, 'workload')} {'is' if exempt == 1 else 'are'} exempt.")
    return Result.FAIL if failing else Result.UNKNOWN if unknown else Result.PASS, " ".join(sentences)


def room(result: Drill) -> str:
    """Says whether the rescheduled pods that are shown run on room that exists, or wait for new nodes."""
    waiting = sum(loss.on_new_nodes for loss in result.workloads)
    rescheduled = sum(loss.rescheduled for loss in result.workloads)
    if waiting:
        which = f"{waiting} of {wording.plural(rescheduled, 'rescheduled pod')} {'waits' if waiting == 1 else 'wait'}"
        return f"{which} for an autoscaler: the cluster needs {pools.describe(result.new_nodes)}."
    if any(loss.comeback.standing and not loss.comeback.causes_if_nodes_deleted for loss in result.workloads):
        return "Some pods may need a new node, depending on their order or once the dead Nodes are deleted."
    return "Every rescheduled pod runs on room that exists." if rescheduled else ""


def totals(result: Drill) -> dict[str, int]:
    return {
        "lost": sum(loss.lost for loss in result.workloads),
        "rescheduled": sum(loss.rescheduled for loss in result.workloads),
        "pending": sum(loss.pending for loss in result.workloads),
        "preempted": sum(loss.preempted for loss in result.workloads),
        "goes_dark": sum(loss.goes_dark for loss in result.workloads),
        "unknown": sum(bool(loss.unknown) for loss in result.workloads),
    }
