"""What a plan leaves behind: the pods that stay in a drained zone, and the workloads that go dark."""

from collections.abc import Collection, Iterable
from enum import StrEnum

from placement.engine.cluster import labels, wording
from placement.engine.cluster.objects import Key, Pod, Workload
from placement.engine.cluster.reasons import Reason
from placement.engine.cluster.snapshot import Snapshot
from placement.engine.rebalance import drain
from placement.engine.rebalance import guards as guarding
from placement.engine.rebalance.guards import Guards, Obstacle, ObstacleCode
from placement.engine.rebalance.plan import NOTHING_TO_DO, Move, Skip
from placement.engine.scheduler.state import ClusterState


class WarningCode(StrEnum):
    DARK_DURING_MOVE = "dark-during-move"
    DARK_WITH_ZONE = "dark-with-zone"
    # Of the cluster, and not of a workload.
    ZONE_STILL_OFFERED = "zone-still-offered"


class RemainingPod(Skip, frozen=True, omit_defaults=False, kw_only=True):
    """A pod that stays in a drained zone, with its workload and the reason."""

    pod: str
    node: str
    # A DaemonSet's pod or a static one, which no drain is expected to move.
    belongs_to_node: bool


def _belongs_to_node(workload: Workload, pod: Pod) -> bool:
    return workload.traits.runs_on_every_node or labels.MIRROR_POD in pod.annotations


def in_zone(
    state: ClusterState, zone: str, guards: Guards, skips: Iterable[Skip], now: float, moves: Collection[Move] = ()
) -> list[RemainingPod]:
    """Returns every pod that is in the zone once the moves are made. The skips must carry their fixes already."""
    snapshot = state.snapshot
    moved = {(move.namespace, move.pod) for move in moves}
    skip_of = {skip.key: skip for skip in skips}
    remaining = []
    for key, workload in snapshot.workloads.items():
        for pod in snapshot.pods_of(key):
            if snapshot.zone_of.get(pod.node) != zone or (pod.namespace, pod.name) in moved:
                continue
            reason = _why_it_stays(state, workload, pod, guards, skip_of.get(key), now)
            remaining.append(
                RemainingPod(
                    **key._asdict(),
                    code=str(reason.code),
                    reason=reason.message,
                    fields=reason.fields,
                    pod=pod.name,
                    node=pod.node,
                    belongs_to_node=_belongs_to_node(workload, pod),
                )
            )
    return remaining


def _why_it_stays(
    state: ClusterState, workload: Workload, pod: Pod, guards: Guards, skip: Skip | None, now: float
) -> Obstacle:
    if _belongs_to_node(workload, pod):
        return Obstacle(ObstacleCode.NEVER_MOVES, "It belongs to its node.", {"kind": workload.kind})
    # A workload has one skip, which may tell of another of its pods, or of a guard that hides a pinned volume.
    own = guarding.never_moves(workload) or guards.exclusion(workload) or guarding.own_obstacle(state, pod, guards, now)
    if own:
        return Obstacle(own.code, drain.with_fix(own.code, own.message, own.fields), own.fields)
    if skip is None or skip.code in (*NOTHING_TO_DO, *guarding.OF_ONE_POD):
        return Obstacle(ObstacleCode.CHANGED, "It came, or became free to move, after the plan was made. Plan again.")
    return Obstacle(skip.code, skip.reason, skip.fields)


def warnings(
    snapshot: Snapshot, guards: Guards, moves: Collection[Move], zone: str = "", remaining: Iterable[RemainingPod] = ()
) -> list[Skip]:
    """Returns the workloads that have no ready pod during a move, or once the drained zone goes down.

    A last warning, with no workload, names the pools that may fill the drained zone again.
    """
    moved = {Key(move.namespace, move.kind, move.name) for move in moves}
    found = []
    for key in sorted({Key(move.namespace, move.kind, move.name) for move in moves if not move.new_node}):
        if not guards.surge and len(snapshot.pods_of(key)) == 1:
            message = "Its only pod is evicted, so it is down until the replacement is ready."
            found.append(Skip.of(key, Reason(WarningCode.DARK_DURING_MOVE, message)))
    left_behind = {pod.key for pod in remaining if not pod.belongs_to_node}
    for key in sorted(left_behind - moved):
        ready = snapshot.distribution(pod for pod in snapshot.pods_of(key) if pod.ready)
        if ready.keys() == {zone}:
            pods = (
                "only ready pod stays" if ready[zone] == 1 else f"{wording.plural(ready[zone], 'ready pod')} all stay"
            )
            message = f"Its {pods} in {zone}, so it goes dark when the zone goes down."
            found.append(Skip.of(key, Reason(WarningCode.DARK_WITH_ZONE, message, {"zone": zone, "pods": ready[zone]})))
    if offered := still_offered(snapshot, zone):
        found.append(Skip.of(Key("", "", ""), offered))
    return found


def still_offered(snapshot: Snapshot, zone: str) -> Reason | None:
    """A cordon holds only for the nodes that exist, so an autoscaler can undo a drain."""
    names = [pool.name for pool in snapshot.growing_pools if zone and zone in pool.zones and not pool.stopped]
    if not names:
        return None
    message = (
        f"The autoscaler may add nodes in {zone}, which will not be cordoned. "
        f"To keep the zone empty, take it out of pool {wording.listed(names)}."
    )
    return Reason(WarningCode.ZONE_STILL_OFFERED, message, {"zone": zone, "pools": names})
