"""What moves do to the objectives, and plans that break none."""

from collections.abc import Callable, Collection, Mapping

from msgspec.structs import replace

from placement.engine.cluster.objects import Key
from placement.engine.objectives import impact
from placement.engine.objectives.impact import Impact
from placement.engine.rebalance.guards import Obstacle, ObstacleCode
from placement.engine.rebalance.plan import Move, Plan
from placement.engine.scheduler.state import ClusterState


def of_moves(before: ClusterState, moves: Collection[Move], cordoned: ClusterState | None = None) -> Impact:
    """Each replacement is taken to land on its likeliest node. For a drain, `cordoned` has the zone cordoned."""
    if not moves and cordoned is None:
        return Impact()
    snapshot = (cordoned or before).snapshot
    pods = dict(snapshot.pods)
    for move in moves:
        # A pod that an earlier move of the plan creates is not in the snapshot. One of its like stands in for it.
        own = (pods[pod.namespace, pod.name] for pod in snapshot.pods_of(Key(move.namespace, move.kind, move.name)))
        on_node = [pod for pod in own if pod.node == move.from_node]
        victim = next((pod for pod in on_node if pod.name == move.pod), on_node[0])
        pods[victim.namespace, victim.name] = replace(victim, node=move.to_node, ready=True)
    after = ClusterState(snapshot.with_nodes_of(pods.values()).with_objects({"pods": pods}))
    return impact.compare(before, after, {Key(move.namespace, move.kind, move.name) for move in moves})


def obstacles(found: Impact) -> dict[Key, Obstacle]:
    """Returns an obstacle for each workload whose moves break an objective."""
    held: dict[Key, Obstacle] = {}
    for warning in found.warnings:
        broken = Key(warning.fields["namespace"], warning.fields["kind"], warning.fields["name"])
        for culprit in map(Key._make, warning.fields["culprits"]):
            # Whoever reads this may have no access to another namespace.
            whose = broken if broken.namespace == culprit.namespace else "a workload in another namespace"
            message = f"Moving it would break the objective of {whose}, so only a person may start that."
            held.setdefault(culprit, Obstacle(ObstacleCode.BREAKS_OBJECTIVE, message))
    return held


def harmless_plan(state: ClusterState, plan_without: Callable[[Mapping[Key, Obstacle]], Plan]) -> Plan:
    """Plans again and again, each time leaving alone the workloads whose moves broke an objective."""
    held: dict[Key, Obstacle] = {}
    while True:
        plan = plan_without(held)
        culprits = obstacles(of_moves(state, plan.moves))
        if not culprits:
            return plan
        held |= culprits
