"""A plan for many workloads, which share the cluster's room."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from msgspec.structs import replace

from placement.engine.cluster import selectors
from placement.engine.cluster.objects import Key, Pod, Workload
from placement.engine.cluster.pools import NewNodes
from placement.engine.cluster.reasons import Reason
from placement.engine.cluster.rules import Value
from placement.engine.rebalance import guards as guarding
from placement.engine.rebalance import next_steps
from placement.engine.rebalance.guards import Guards, Obstacle, ObstacleCode, Spent
from placement.engine.rebalance.moves import Mover, Option
from placement.engine.scheduler import growth, score
from placement.engine.scheduler.fit import unknowns
from placement.engine.scheduler.state import ClusterState

# Reasons that mean there is nothing to do, as opposed to something that cannot be done.
NOTHING_TO_DO = (ObstacleCode.WITHIN_RULES, ObstacleCode.NO_RULE, ObstacleCode.NEVER_MOVES)


class Move(Value, frozen=True, omit_defaults=False):
    namespace: str
    kind: str
    name: str
    pod: str
    from_zone: str
    from_node: str
    # The replacement lands in one of `to_zones`; `to_node` is the likeliest node.
    to_zones: list[str]
    to_node: str
    rule: str
    # Set if the replacement waits for a node that is yet to be added. Such a move always goes by surge.
    new_node: NewNodes | None = None


class Skip(Value, frozen=True, omit_defaults=False):
    namespace: str
    kind: str
    name: str
    code: str
    reason: str
    fields: dict[str, Any] = {}
    # What would lift the obstacle, if it leaves a skew.
    next_step: str = ""

    @classmethod
    def of(cls, key: Key, reason: Reason) -> "Skip":
        return cls(
            namespace=key.namespace,
            kind=key.kind,
            name=key.name,
            code=str(reason.code),
            reason=reason.message,
            fields=reason.fields,
            next_step=next_steps.after(reason) if isinstance(reason, Obstacle) else "",
        )

    @property
    def key(self) -> Key:
        return Key(self.namespace, self.kind, self.name)


class Shift(Value, frozen=True, omit_defaults=False):
    namespace: str
    kind: str
    name: str
    before: dict[str, int]
    after: dict[str, int]


class Plan(Value, frozen=True, omit_defaults=False):
    moves: list[Move]
    # Every workload that is not moved, or not all the way.
    skipped: list[Skip]
    workloads: list[Shift]


def describe(state: ClusterState, workload: Workload, option: Option) -> Move:
    return Move(
        namespace=workload.namespace,
        kind=workload.kind,
        name=workload.name,
        pod=option.victim.name,
        from_zone=state.snapshot.zone_of[option.victim.node],
        from_node=option.victim.node,
        to_zones=list(option.new_zones) or state.index.zones_within(option.landing),
        to_node=option.successor.node,
        rule="hard" if option.for_hard_rule else "soft",
        new_node=option.new_node,
    )


def new_nodes_of(moves: Iterable[Move]) -> list[NewNodes]:
    """Counts the nodes that the moves cost, by zone and pool. Several moves may share one."""
    each_node = {move.to_node: move.new_node for move in moves if move.new_node}
    counts = Counter((new.zone, new.pool, new.seconds) for new in each_node.values())
    return [NewNodes(pool, zone, nodes, seconds) for (zone, pool, seconds), nodes in sorted(counts.items())]


def reserve_for_waiting_pods(state: ClusterState) -> None:
    """Places the pods that already wait for the scheduler, since they are ahead of any replacement in its queue."""
    # Hundreds may wait for the same reason, and a pod like the last one would get the same answer.
    last_refused = None
    for pod in state.snapshot.unplaced_pods:
        sort = pod.namespace, pod.spec, pod.labels, pod.claims
        if sort != last_refused:
            is_placed = not unknowns(state, pod) and (score.place(state, pod) or growth.on_new_node(state, pod))
            last_refused = None if is_placed else sort


def depend_on_each_other(state: ClusterState, one: Key, other: Key) -> bool:
    """Whether a rule of either looks at the other's pods, so that a move of one changes where the other's land."""

    def looks_at(pod: Pod, seen: Pod) -> bool:
        rules = pod.spec.rules
        counted = (selectors.matches(rule.selector_for(pod.labels) or None, seen.labels) for rule in rules.spread)
        terms = (state.term_matches(term, pod.namespace, seen) for term in rules.pod_terms)
        return (pod.namespace == seen.namespace and any(counted)) or any(terms)

    pods, other_pods = state.snapshot.pods_of(one), state.snapshot.pods_of(other)
    if not pods or not other_pods:
        return False
    return looks_at(pods[0], other_pods[0]) or looks_at(other_pods[0], pods[0])


def mover_for(
    state: ClusterState,
    workload: Workload,
    guards: Guards,
    spent: Spent,
    now: float,
    held: Obstacle | None = None,
    drained_zone: str = "",
) -> Mover | Obstacle:
    """Returns a Mover if the workload needs moves and may have them, and otherwise the reason why not.

    `held` is a reason from outside the snapshot, such as a back-off, to leave the workload alone.
    """
    if obstacle := guarding.never_moves(workload) or guarding.doubted(state, workload):
        return obstacle
    mover = Mover(state, workload, guards, spent, now, drained_zone)
    if mover.disorder().fewest_moves:
        return held or guarding.workload_obstacle(state, workload, guards) or mover
    if rule := mover.yardstick.short_of_domains():
        message = f"Its rule asks for {rule.min_domains} domains of {rule.key}, and fewer exist. No move can add one."
        return Obstacle(
            ObstacleCode.TOO_FEW_DOMAINS, message, {"topology_key": rule.key, "min_domains": rule.min_domains}
        )
    fields = {"uneven": True} if not drained_zone and _is_uneven(mover) else {}
    if mover.yardstick.rules:
        return Obstacle(ObstacleCode.WITHIN_RULES, "It is within its rules.", fields)
    message = "It has no spread rule that works, so there is nothing to move toward."
    return Obstacle(ObstacleCode.NO_RULE, message, fields)


def _is_uneven(mover: Mover) -> bool:
    """Whether a workload that its own rules leave in peace would need moves toward its objective."""
    snapshot = mover.state.snapshot
    by_zone = snapshot.distribution(mover.pods)
    counts = [by_zone.get(zone, 0) for zone in snapshot.zones]
    if mover.guards.toward_objective or not counts or max(counts) - min(counts) < 2:
        return False
    guards = replace(mover.guards, toward_objective=True)
    return bool(Mover(mover.state, mover.workload, guards, mover.spent, mover.now).disorder().fewest_moves)


def plan(
    state: ClusterState,
    workloads: Iterable[Workload],
    guards: Guards,
    *,
    now: float,
    moves_in_last_hour: int = 0,
    held: Mapping[Key, Obstacle] | None = None,
    drained_zone: str = "",
) -> Plan:
    """Plans the moves of all workloads that the guards cover, and says why each other is skipped.

    The state is left as it was.
    """
    spent = Spent(moves_in_last_hour)
    obstacles: dict[Key, Obstacle] = {}
    movers: list[Mover] = []
    held = held or {}
    with state.trial():
        reserve_for_waiting_pods(state)
        for workload in filter(guards.covers, workloads):
            found = mover_for(state, workload, guards, spent, now, held.get(workload.key), drained_zone)
            if isinstance(found, Mover):
                movers.append(found)
            else:
                obstacles[workload.key] = found
        movers.sort(key=_turn)
        moves = _take_moves(state, movers)
        obstacles |= {mover.workload.key: mover.obstacle() for mover in movers if mover.disorder().fewest_moves}
    moved = {Key(move.namespace, move.kind, move.name) for move in moves}
    for key in {mover.workload.key for mover in movers} - moved - obstacles.keys():
        obstacles[key] = Obstacle(
            ObstacleCode.WITHIN_RULES, "Moves of other workloads that its rules count bring it within them."
        )
    skipped = [Skip.of(key, obstacle) for key, obstacle in sorted(obstacles.items())]
    return Plan(moves, skipped, _shifts(state, moves))


def _turn(mover: Mover) -> tuple[bool, int, Key]:
    """Orders the movers so that scarce room goes to hard rules before soft ones, and then by priority."""
    return not mover.disorder().breaks_hard_rule, -mover.yardstick.pod.spec.priority, mover.workload.key


def _take_moves(state: ClusterState, movers: list[Mover]) -> list[Move]:
    """Goes round the movers until none moves, since one's moves can free the room that another was waiting for.

    New nodes are asked for only once the room that exists allows no more moves.
    """
    moves: list[Move] = []
    may_add_nodes = False
    while True:
        planned = len(moves)
        for mover in movers:
            mover.may_add_nodes = may_add_nodes
            for option in mover.best_moves():
                moves.append(describe(state, mover.workload, option))
                mover.take(option)
        if len(moves) == planned:
            if may_add_nodes or not state.grows:
                return moves
            may_add_nodes = True


def _shifts(state: ClusterState, moves: list[Move]) -> list[Shift]:
    """Returns each moved workload's pods by zone, before and after the moves."""
    snapshot = state.snapshot
    changes: dict[Key, Counter[str]] = {}
    for move in moves:
        change = changes.setdefault(Key(move.namespace, move.kind, move.name), Counter())
        change[move.from_zone] -= 1
        change[snapshot.zone_of[move.to_node]] += 1
    shifts = []
    for key, change in changes.items():
        before = snapshot.distribution(snapshot.pods_of(key))
        after = dict(sorted((Counter(before) + change).items()))
        shifts.append(Shift(namespace=key.namespace, kind=key.kind, name=key.name, before=before, after=after))
    return shifts
