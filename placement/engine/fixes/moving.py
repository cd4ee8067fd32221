"""The moves that may mend a workload, planned as a rebalance would plan them."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from placement.engine.cluster import pools, replicas, wording
from placement.engine.cluster.objects import SYSTEM_PRIORITY, Workload
from placement.engine.cluster.snapshot import Restatement
from placement.engine.findings.subject import FindingCode
from placement.engine.fixes import dipping
from placement.engine.fixes.looks import Look
from placement.engine.fixes.remedies import Action, Step
from placement.engine.rebalance import plan as planner
from placement.engine.rebalance.guards import Guards, Obstacle, ObstacleCode
from placement.engine.scheduler.state import ClusterState

# The findings that can go by moves alone.
MENDED_BY_MOVES = {
    *(FindingCode.SINGLE_ZONE, FindingCode.NO_SPREAD, FindingCode.SKEW_EXCEEDED, FindingCode.OBJECTIVE_MISSED),
    *(FindingCode.DEPENDENCY_FRAGILE, FindingCode.RESTART_PENDING, FindingCode.RECOVERY_BLOCKED),
    FindingCode.TRAFFIC_OVERLOAD,
}
# For the moves that make up for a rollout which ended in another of its likely ways.
EVENING_OUT = Guards(toward_objective=True, move_local_storage=True, max_new_nodes=0)


class Moved(NamedTuple):
    step: Step
    change: Restatement


def guards_for(state: ClusterState, workload: Workload, look: Look, *, may_restart: bool) -> Iterator[Guards]:
    """Yields the ways to move the workload's pods: by eviction where that is harmless, and then by surge."""
    # A pod that Zonewise may restart loses its local files by that too, so a move is the lesser harm.
    guards = Guards(toward_objective=True, move_operator_owned=True, move_local_storage=may_restart)
    # The step says what it costs, and a fix that stopped short of its last node would mend nothing.
    guards = replace(guards, max_new_nodes=workload.replicas)
    pods = state.snapshot.pods_of(workload.key)
    is_critical = any(pod.spec.priority >= SYSTEM_PRIORITY for pod in pods)
    has_none_to_spare = dipping.has_none_to_spare(look)
    can_surge = workload.traits.scales_down_by_cost and workload.editable
    surge = replace(guards, surge=True, move_sole_replica=True, move_system_critical=True, move_local_storage=True)
    if can_surge and has_none_to_spare and not is_critical:
        yield replace(surge, move_local_storage=may_restart)
    if not is_critical or not can_surge:
        yield guards
    if can_surge and (is_critical or not has_none_to_spare):
        yield surge if is_critical else replace(surge, move_local_storage=may_restart)


def tried(state: ClusterState, workload: Workload, look: Look, guards: Guards, now: float) -> Moved | Obstacle:
    plan = planner.plan(state, [workload], guards, now=now)
    if not plan.moves:
        skip = plan.skipped[0]
        return Obstacle(ObstacleCode(skip.code), skip.reason, skip.fields)
    snapshot = state.snapshot
    evictions = [] if guards.surge else [move for move in plan.moves if not move.new_node]
    if evictions and dipping.during_evictions(look, evictions, snapshot.zone_of):
        return Obstacle(ObstacleCode.BREAKS_OBJECTIVE, "While an evicted pod is away, it would miss its objective.")
    destinations = {move.pod: move.to_node for move in plan.moves}
    pods = []
    for pod in snapshot.pods_of(workload.key):
        if pod.name in destinations:
            successor = replicas.replacement(snapshot, workload, pod)
            pods.append(replace(successor, node=destinations[pod.name], phase="Running", ready=True))
        else:
            pods.append(pod)
    origins = wording.listed(sorted({wording.zone_name(move.from_zone) for move in plan.moves}))
    how = "by eviction, one at a time" if evictions else "by surge, adding a replica first"
    new_nodes = tuple(planner.new_nodes_of(plan.moves))
    if new_nodes:
        how += f"{', and by surge' if evictions else ','} onto {pools.describe(new_nodes)}"
    step = Step(
        action=Action.MOVE,
        description=f"Move {wording.plural(len(plan.moves), 'pod')} from {origins} {how}",
        after=plan.workloads[0].after,
        certain=all(len(move.to_zones) == 1 for move in plan.moves),
        moves=plan.moves,
        # Its job buys no node for a move that was shown without one.
        guards=replace(guards, max_new_nodes=sum(move.new_node is not None for move in plan.moves)),
        new_nodes=new_nodes,
    )
    return Moved(step, Restatement(workload, pods))
