"""A plan for many workloads, which share the cluster's room."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from placement.engine.cluster import selectors
from placement.engine.cluster.objects import Key, Pod, Workload
from placement.engine.cluster.reasons import Reason
from placement.engine.cluster.rules import Value
from placement.engine.rebalance import guards as guarding
from placement.engine.rebalance.guards import Guards, Obstacle, Spent
from placement.engine.rebalance.moves import Mover, Option
from placement.engine.scheduler import score
from placement.engine.scheduler.fit import unknowns
from placement.engine.scheduler.state import ClusterState

# Reasons that mean there is nothing to do, as opposed to something that cannot be done.
NOTHING_TO_DO = ("within-rules", "no-rule", "never-moves")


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


class Skip(Value, frozen=True, omit_defaults=False):
    namespace: str
    kind: str
    name: str
    code: str
    reason: str
    fields: dict[str, Any] = {}

    @classmethod
    def of(cls, key: Key, reason: Reason) -> "Skip":
        return cls(*key, reason.code, reason.message, reason.fields)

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
        *workload.key,
        pod=option.victim.name,
        from_zone=state.snapshot.zone_of[option.victim.node],
        from_node=option.victim.node,
        to_zones=state.index.zones_within(option.landing),
        to_node=option.successor.node,
        rule="hard" if option.for_hard_rule else "soft",
    )


def reserve_for_waiting_pods(state: ClusterState) -> None:
    """Pods that already wait for the scheduler are ahead of any replacement in its queue."""
    for _, pod in sorted(item for item in state.snapshot.pods.items() if not item[1].node):
        if pod.active and not unknowns(state, pod):
            score.place(state, pod)


def depend_on_each_other(state: ClusterState, one: Key, other: Key) -> bool:
    """Whether a rule of either looks at the other's pods, so that a move of one changes where the other's land."""

    def looks_at(pod: Pod, seen: Pod) -> bool:
        rules = pod.spec.rules
        counted = (selectors.matches(rule.selector_for(pod.labels) or None, seen.labels) for rule in rules.spread)
        terms = (state.term_matches(term, pod.namespace, seen) for term in rules.pod_terms)
        return (pod.namespace == seen.namespace and any(counted)) or any(terms)

    pods_of = state.snapshot.pods_of
    return any(looks_at(a, b) or looks_at(b, a) for a in pods_of(one)[:1] for b in pods_of(other)[:1])


def mover_for(
    state: ClusterState,
    workload: Workload,
    guards: Guards,
    spent: Spent,
    now: float,
    held: Obstacle | None = None,
    drained_zone: str = "",
) -> Mover | Obstacle:
    """`held` is a reason from outside the snapshot, such as a back-off, to leave the workload alone."""
    if obstacle := guarding.never_moves(workload):
        return obstacle
    mover = Mover(state, workload, guards, spent, now, drained_zone)
    if mover.disorder().fewest_moves:
        return held or guarding.workload_obstacle(state, workload, guards) or mover
    if rule := mover.yardstick.short_of_domains():
        message = f"Its rule asks for {rule.min_domains} domains of {rule.key}, and fewer exist. No move can add one."
        return Obstacle("too-few-domains", message)
    if mover.yardstick.rules:
        return Obstacle("within-rules", "It is within its rules.")
    return Obstacle("no-rule", "It has no spread rule that works, so there is nothing to move toward.")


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
    spent = Spent(moves_in_last_hour)
    obstacles: dict[Key, Obstacle] = {}
    movers: list[Mover] = []
    moves: list[Move] = []
    with state.trial():
        reserve_for_waiting_pods(state)
        for workload in filter(guards.covers, workloads):
            found = mover_for(state, workload, guards, spent, now, (held or {}).get(workload.key), drained_zone)
            if isinstance(found, Mover):
                movers.append(found)
            else:
                obstacles[workload.key] = found
        # Scarce room goes to hard rules before soft ones, and then by priority.
        movers.sort(
            key=lambda each: (
                not _breaks_hard_rule(each),
                -each.yardstick.pod.spec.priority,
                each.workload.key,
            )
        )
        planned = -1
        # One workload's moves can free the room that another was waiting for.
        while planned != (planned := len(moves)):
            for mover in movers:
                for option in mover.best_moves():
                    moves.append(describe(state, mover.workload, option))
                    mover.take(option)
        obstacles |= {mover.workload.key: mover.obstacle() for mover in movers if mover.disorder().fewest_moves}
    moved = {Key(move.namespace, move.kind, move.name) for move in moves}
    for key in {mover.workload.key for mover in movers} - moved - obstacles.keys():
        obstacles[key] = Obstacle("within-rules", "Moves of other workloads that its rules count bring it within them.")
    skipped = [Skip.of(key, obstacle) for key, obstacle in sorted(obstacles.items())]
    return Plan(moves, skipped, _shifts(state, moves))


def _breaks_hard_rule(mover: Mover) -> bool:
    disorder = mover.disorder()
    return bool(disorder.outside or any(moves for moves, _ in disorder.hard))


def _shifts(state: ClusterState, moves: list[Move]) -> list[Shift]:
    snapshot = state.snapshot
    changes: dict[Key, Counter[str]] = {}
    for move in moves:
        change = changes.setdefault(Key(move.namespace, move.kind, move.name), Counter())
        change[move.from_zone] -= 1
        change[snapshot.zone_of[move.to_node]] += 1
    shifts = []
    for key, change in changes.items():
        before = snapshot.distribution(snapshot.pods_of(key))
        shifts.append(Shift(*key, before, dict(sorted((Counter(before) + change).items()))))
    return shifts
