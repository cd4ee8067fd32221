"""Emptying a zone: the cluster once it is cordoned, and what to do about the pods that cannot leave."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from placement.engine.cluster import replicas, wording
from placement.engine.cluster.objects import SYSTEM_PRIORITY, Key, PodSpec
from placement.engine.cluster.snapshot import Snapshot
from placement.engine.rebalance import new_nodes
from placement.engine.rebalance.guards import ObstacleCode
from placement.engine.rebalance.moves import JOINED_DRAINED_ZONE, NODE_NOT_READY
from placement.engine.scheduler.fit import Cause
from placement.engine.scheduler.nodeset import CORDON, NodeIndex

_FIXES: dict[str, str] = {
    ObstacleCode.NEVER_MOVES: "Let it finish, or move or stop it by hand.",
    ObstacleCode.FILTERED_OUT: "Drain again without this filter.",
    ObstacleCode.VOLUME_PINNED: (
        "Recreate the volume in another zone, or accept that the pod is down while the zone is."
    ),
    ObstacleCode.WOULD_NOT_HELP: "Remove the pods' toleration of cordoned nodes.",
    ObstacleCode.BUDGET_BLOCKS: "Loosen the budget, or add a replica.",
    ObstacleCode.BUDGET_OVERLAP: "Keep only one of the budgets.",
    ObstacleCode.OPTED_OUT: "Remove the annotation.",
    ObstacleCode.SOLE_REPLICA: "Add a replica, or allow moving sole replicas.",
    ObstacleCode.LOCAL_STORAGE: "Allow moving pods with local storage, if its contents can be lost.",
    ObstacleCode.OPERATOR_OWNED: "Allow moving pods that an operator owns.",
    ObstacleCode.HIGH_PRIORITY: "Raise the priority threshold.",
    ObstacleCode.TOO_YOUNG: "Wait, or lower the minimum pod age.",
    ObstacleCode.TOO_FEW_REPLICAS: "Lower the minimum of replicas.",
    ObstacleCode.CAP_REACHED: "Raise the cap, or drain again.",
}
# For a replacement that would find no node, by what turns it away.
_FIXES_BY_CAUSE: dict[str, str] = {
    Cause.NODE_AFFINITY: "Widen its node selector or node affinity to another zone.",
    Cause.VOLUME: "Make its volume available in another zone.",
    Cause.CORDON: "Uncordon a node in another zone.",
    Cause.TAINT: "Tolerate the taint of the other zones' nodes, or add a node without it.",
    Cause.HOST_PORT: "Add a node in another zone on which its host port is free.",
    Cause.RESOURCES: "Add room in another zone.",
    Cause.ATTACH_LIMIT: "Add a node in another zone, as those there can attach no more volumes.",
    Cause.POD_AFFINITY: "Run the pods that its affinity needs in another zone, or make the affinity preferred.",
    Cause.ANTI_AFFINITY: "Make the anti-affinity preferred, or add a node or zone that it does not rule out.",
    Cause.SPREAD: (
        "Make its spread rule soft, or stop it from counting the cordoned zone: "
        "set nodeTaintsPolicy to Honor, and minDomains to no more than the zones that are left."
    ),
    NODE_NOT_READY: "Cordon or repair the node that is not ready.",
    JOINED_DRAINED_ZONE: "A node joined the zone after the cordon. Take the zone out of its pool, and drain again.",
    new_nodes.GROWS_IN_DRAINED_ZONE: "Take the drained zone out of the pool, so that it grows elsewhere.",
}


def cordoned(snapshot: Snapshot, zone: str) -> Snapshot:
    """Returns the snapshot as it would be with every node of the zone cordoned."""
    nodes = dict(snapshot.nodes)
    for name, node in snapshot.nodes.items():
        if node.zone == zone:
            taints = tuple(dict.fromkeys((*node.taints, CORDON)))
            nodes[name] = replace(node, cordoned=True, taints=taints)
    return dataclasses.replace(snapshot, nodes=nodes)


def _movable_specs(snapshot: Snapshot, zone: str) -> dict[Key, PodSpec]:
    """Returns the spec of a replacement for each workload that a drain of the zone is there to move."""
    specs = {}
    for key, workload in snapshot.workloads.items():
        pod = next((pod for pod in snapshot.pods_of(key) if snapshot.zone_of.get(pod.node) == zone), None)
        if pod and workload.traits.keeps_replicas_running and pod.spec.priority < SYSTEM_PRIORITY:
            specs[key] = replicas.replacement(snapshot, workload, pod).spec
    return specs


def why_last_zone(snapshot: Snapshot, zone: str) -> str:
    """Says why a drain would leave the zone's workloads nowhere to run. Returns a blank if it would not.

    A workload that is tied to the zone does not keep the others in it. Nor is one that tolerates the taints of the
    only nodes elsewhere a reason to shut the others out.
    """
    index = NodeIndex(snapshot.nodes.values())
    outside = index.all & ~index.zones.get(zone, 0)
    usable = outside & ~index.unready & ~index.cordoned
    takes_ordinary_pods = bool(usable & index.open_to(PodSpec()))
    specs = _movable_specs(snapshot, zone)
    if not usable or not (specs or takes_ordinary_pods):
        return f"No usable node is left outside {zone}, so draining it would leave nowhere to run."
    shut_out = [key for key, spec in specs.items() if not usable & index.open_to(spec)]
    not_tied_to_zone = [key for key in shut_out if outside & index.allowed(specs[key])]
    none_can_leave = bool(specs) and len(shut_out) == len(specs)
    if none_can_leave or (not_tied_to_zone and not takes_ordinary_pods):
        return (
            f"Draining {zone} would leave {wording.listed(map(str, shut_out))} nowhere to run: every node outside it "
            "is cordoned, not ready, or ruled out by a taint or a node selector."
        )
    return ""


def with_fix(code: str, reason: str, fields: Mapping[str, Any] | None = None) -> str:
    """Appends to the reason what would lift the obstacle, if anything would. Call it once a reason."""
    causes = (fields or {}).get("causes", ())
    by_cause = [_FIXES_BY_CAUSE[cause] for cause in causes if cause in _FIXES_BY_CAUSE]
    fix = " ".join(by_cause) or _FIXES.get(code)
    return f"{reason} Fix: {fix}" if fix else reason
