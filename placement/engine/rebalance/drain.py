"""Emptying a zone: the cluster once it is cordoned, and what to do about the pods that cannot leave."""

import dataclasses

from msgspec.structs import replace

from placement.engine.cluster.snapshot import Snapshot
from placement.engine.rebalance.guards import ObstacleCode
from placement.engine.scheduler.nodeset import CORDON

_FIXES: dict[str, str] = {
    ObstacleCode.NEVER_MOVES: "Let it finish or stop it by hand; a DaemonSet's pod stays with its node.",
    ObstacleCode.VOLUME_PINNED: (
        "Recreate the volume in another zone, or accept that the pod is down while the zone is."
    ),
    ObstacleCode.NO_ROOM: "Add room in another zone, or widen the workload's placement.",
    ObstacleCode.WOULD_NOT_HELP: "Remove the pods' toleration of cordoned nodes.",
    ObstacleCode.BUDGET_BLOCKS: "Loosen the budget, or add a replica.",
    ObstacleCode.BUDGET_OVERLAP: "Keep only one of the budgets.",
    ObstacleCode.OPTED_OUT: "Remove the annotation.",
    ObstacleCode.SOLE_REPLICA: "Add a replica, or allow moving sole replicas.",
    ObstacleCode.LOCAL_STORAGE: "Allow moving pods with local storage, if its contents can be lost.",
    ObstacleCode.OPERATOR_OWNED: "Allow moving pods that an operator owns.",
}


def cordoned(snapshot: Snapshot, zone: str) -> Snapshot:
    """Returns the snapshot as it would be with every node of the zone cordoned."""
    nodes = dict(snapshot.nodes)
    for name, node in snapshot.nodes.items():
        if node.zone == zone:
            taints = tuple(dict.fromkeys((*node.taints, CORDON)))
            nodes[name] = replace(node, cordoned=True, taints=taints)
    return dataclasses.replace(snapshot, nodes=nodes)


def with_fix(code: str, reason: str) -> str:
    """Appends to the reason what would lift an obstacle with this code, if anything would. Call it once a reason."""
    return f"{reason} Fix: {_FIXES[code]}" if code in _FIXES else reason
