"""Emptying a zone: the cluster once it is cordoned, and what to do about the pods that cannot leave."""

import dataclasses

from msgspec.structs import replace

from placement.engine.cluster.snapshot import Snapshot
from placement.engine.scheduler.nodeset import CORDON

_FIXES = {
    "never-moves": "Let it finish or stop it by hand; a DaemonSet's pod stays with its node.",
    "volume-pinned": "Recreate the volume in another zone, or accept that the pod is down while the zone is.",
    "no-room": "Add room in another zone, or widen the workload's placement.",
    "would-not-help": "Remove the pods' toleration of cordoned nodes.",
    "budget-blocks": "Loosen the budget, or add a replica.",
    "budget-overlap": "Keep only one of the budgets.",
    "opted-out": "Remove the annotation.",
    "sole-replica": "Add a replica, or allow moving sole replicas.",
    "local-storage": "Allow moving pods with local storage, if its contents can be lost.",
    "operator-owned": "Allow moving pods that an operator owns.",
}


def cordoned(snapshot: Snapshot, zone: str) -> Snapshot:
    nodes = {
        name: replace(node, cordoned=True, taints=tuple(dict.fromkeys((*node.taints, CORDON))))
        if node.zone == zone
        else node
        for name, node in snapshot.nodes.items()
    }
    return dataclasses.replace(snapshot, nodes=nodes)


def with_fix(code: str, reason: str) -> str:
    return f"{reason} Fix: {_FIXES[code]}" if code in _FIXES and _FIXES[code] not in reason else reason
