"""The moves of one workload: each safe wherever its replacement lands, and as few as will do."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache

from msgspec.structs import replace

from placement.engine.cluster import replicas, wording
from placement.engine.cluster.kinds import STATEFUL_SET
from placement.engine.cluster.objects import Pod, Workload
from placement.engine.predict import explain
from placement.engine.rebalance import guards as guarding
from placement.engine.rebalance.disorder import Disorder, Yardstick
from placement.engine.rebalance.guards import Guards, Obstacle, Spent
from placement.engine.rebalance.ranking import has_foreign_cost
from placement.engine.scheduler import score
from placement.engine.scheduler.fit import fit
from placement.engine.scheduler.nodeset import NodeSet, members, union
from placement.engine.scheduler.state import ClusterState

# Other pods come and go between our look and the scheduler's, and shift its resource scores a little.
_SCORE_MARGIN = 3
# Taking the best move first is nearly always shortest. Small workloads can afford to make sure.
_SEARCH_UP_TO_PODS = 12
_SEARCH_STATES = 400


@dataclass(frozen=True)
class Option:
    victim: Pod
    # The replacement, bound to the likeliest node.
    successor: Pod
    # Where it may land, and the wider set of nodes on which it would do good.
    landing: NodeSet
    helpful: NodeSet
    for_hard_rule: bool
    worst: Disorder


class Mover:
    def __init__(
        self, state: ClusterState, workload: Workload, guards: Guards, spent: Spent, now: float, drained_zone: str = ""
    ) -> None:
        self.state = state
        self.workload = workload
        self.guards = guards
        self.spent = spent
        self.now = now
        self.yardstick = Yardstick(state, replicas.specimen(state.snapshot, workload), drained_zone)
        # Pods that have not moved. No plan moves a replacement again.
        self.pods = [pod for pod in state.snapshot.pods_of(workload.key) if pod.node in state.index.position]
        self._obstacles: dict[str, Obstacle | None] = {}

    def _outside(self) -> int:
        return sum(map(self.yardstick.is_outside, self.pods))

    def disorder(self) -> Disorder:
        return self.yardstick.tallies().disorder(self._outside())

    def take(self, option: Option) -> None:
        self.state.remove(option.victim)
        self.state.add(option.successor)
        self.pods = [pod for pod in self.pods if pod is not option.victim]
        self.spent.count(option.victim.namespace, option.victim.node)

    @contextmanager
    def _trying(self) -> Iterator[None]:
        pods = self.pods
        with self.state.trial():
            yield
        left = {pod.name for pod in self.pods}
        for pod in pods:
            if pod.name not in left:
                self.spent.count(pod.namespace, pod.node, -1)
        self.pods = pods

    def best_moves(self, most: int | None = None) -> list[Option]:
        """Leaves the state as it was."""
        fewest = self.disorder().fewest_moves
        moves: list[Option] = []
        small = len(self.pods) <= _SEARCH_UP_TO_PODS
        with self._trying():
            while (small or len(moves) != most) and (options := self.options(every_node=False)):
                moves.append(options[0])
                self.take(options[0])
            end = self.disorder()
        if moves and small and (end.fewest_moves or len(moves) > fewest):
            moves = self._search(end, moves)
        return moves[:most]

    def _search(self, end: Disorder, moves: list[Option]) -> list[Option]:
        best = end, moves
        seen: set[tuple[tuple[str, ...], ...]] = set()

        def visit(path: list[Option]) -> None:
            nonlocal best
            here = self.disorder()
            if (here, len(path)) < (best[0], len(best[1])):
                best = here, path
            if not best[0].fewest_moves and len(path) + here.fewest_moves >= len(best[1]):
                return
            for option in self.options(every_node=True):
                longer = [*path, option]
                mark = (
                    tuple(sorted(each.victim.node for each in longer)),
                    tuple(sorted(each.successor.node for each in longer)),
                )
                if mark not in seen and len(seen) < _SEARCH_STATES:
                    seen.add(mark)
                    with self._trying():
                        self.take(option)
                        visit(longer)

        visit([])
        return best[1]

    def _candidates(self) -> list[tuple[tuple[int, ...], Pod]]:
        """Pods whose leaving could help, from the most crowded place and the youngest."""
        tallies, position = self.yardstick.tallies(), self.state.index.position
        siblings = Counter(pod.node for pod in self.pods)
        found = [
            ((outside, *tallies.level_of(position[pod.node])), pod)
            for pod in self.pods
            if (outside := self.yardstick.is_outside(pod)) or tallies.could_help(position[pod.node])
        ]
        return sorted(
            found,
            key=lambda each: (each[0], siblings[each[1].node], each[1].created, each[1].name),
            reverse=True,
        )

    def options(self, *, every_node: bool) -> list[Option]:
        """Safe moves, best first: one for each node, or else one for each kind of place."""
        before = self.disorder()
        found: dict[object, Option] = {}
        for crowding, pod in self._candidates() if before.fewest_moves else ():
            kind = pod.node if every_node else crowding
            if kind not in found and isinstance(option := self._weigh(pod, before), Option):
                found[kind] = option
        return sorted(found.values(), key=lambda option: option.worst)

    def obstacle(self) -> Obstacle:
        """Why no more pods can move. A pod that may be evicted says more than one that is protected."""
        before = self.disorder()
        weighed = [self._weigh(pod, before) for _, pod in self._candidates()]
        obstacles = [each for each in weighed if isinstance(each, Obstacle)]
        fallback = Obstacle("would-not-help", "No pod of this workload stands where moving it would help.")
        return min(obstacles, key=lambda each: each.code not in ("no-room", "would-not-help"), default=fallback)

    def _protection(self, pod: Pod) -> Obstacle | None:
        if pod.name not in self._obstacles:
            self._obstacles[pod.name] = guarding.pod_obstacle(self.state, pod, self.guards, self.now)
        if self.guards.surge and has_foreign_cost(pod):
            return Obstacle("cannot-surge", "Another tool sets the pods' deletion costs, which surge mode needs.")
        return self._obstacles[pod.name] or self.spent.cap_reached(self.guards, pod)

    def _landings(self, pod: Pod, successor: Pod) -> Iterator[tuple[NodeSet, NodeSet]]:
        """Feasible and top-scoring nodes at each moment at which the replacement might be placed.

        Last comes the moment with the pod gone; before it, if there are any, that with terminating pods gone too.
        """

        def moments() -> Iterator[tuple[NodeSet, NodeSet]]:
            # Other pods that are terminating, such as an earlier move's, may give up their room at any time.
            if leaving := _leaving(self.state):
                with self.state.trial():
                    for other in leaving:
                        self.state.remove(other)
                    yield now()
            yield now()

        def now() -> tuple[NodeSet, NodeSet]:
            feasible = fit(self.state, successor).feasible
            return feasible, score.top_nodes(self.state, successor, feasible, _SCORE_MARGIN)

        if self.guards.surge:
            yield from moments()
            return
        with self.state.trial():
            self.state.remove(pod)
            if self.workload.kind != STATEFUL_SET:
                # A ReplicaSet replaces a pod that is still terminating, and still holds its room and its ports.
                with self.state.trial():
                    self.state.add(replace(pod, terminating=True))
                    yield from moments()
            yield from moments()

    def _weigh(self, pod: Pod, before: Disorder) -> Option | Obstacle:
        if protection := self._protection(pod):
            return protection
        state, index = self.state, self.state.index
        successor = replicas.replacement(state.snapshot, self.workload, pod)
        moments = list(self._landings(pod, successor))
        feasible, top = (union(nodes) for nodes in zip(*moments, strict=True))
        certain = moments[-1][0]
        # The only place to land may lie beside a terminating pod that the replacement's affinity needs.
        lasting = moments[-2][0] if _leaving(state) else certain
        if certain and not lasting:
            return Obstacle("no-room", "A replacement would stay Pending once the pods that are terminating are gone.")
        with state.trial():
            if not certain:
                if not self.guards.surge:
                    state.remove(pod)
                why = explain.summary(state, fit(state, successor))
                return Obstacle("no-room", f"A replacement would stay Pending. {why}.")
            state.remove(pod)
            outside = self._outside() - self.yardstick.is_outside(pod)
            outcomes = list(self.yardstick.tallies().outcomes(outside, successor))

            def where(holds: Callable[[Disorder], bool]) -> NodeSet:
                return union(nodes for nodes, result in outcomes if holds(result))

            # Scores are trusted only for what a soft rule gains. A hard rule's gain must not depend on them.
            sure = not feasible & ~where(lambda result: result.improves_hard_rules(before))
            for_soft_rule = not sure and not top & ~where(lambda result: result.soft < before.soft)
            landing = top if for_soft_rule else feasible
            helpful = where(lambda result: result.improves(before)) & self.yardstick.allowed
            harmful = feasible & ~where(lambda result: result.keeps_hard_rules(before))
            if dead := landing & index.unready:
                node = index.nodes[next(members(dead))].name
                return Obstacle("no-room", f"A replacement could land on {node}, which is not ready.")
            if in_vain := (top & ~helpful) or (landing & ~helpful) or harmful:
                return self._in_vain(successor, in_vain, preferred=bool(feasible & helpful and in_vain & top))
            first_choice = next(filter(None, (best & certain for _, best in moments)))
            likely = score.top_nodes(state, successor, first_choice)
        node = index.nodes[next(members(likely))].name
        worst = max(result for nodes, result in outcomes if nodes & landing)
        bound = replace(successor, node=node, phase="Running", ready=True)
        return Option(pod, bound, landing, helpful, not for_soft_rule, worst)

    def _in_vain(self, successor: Pod, nodes: NodeSet, *, preferred: bool) -> Obstacle:
        state = self.state
        zones = wording.listed(map(wording.zone_name, state.index.zones_within(nodes)))
        why = "The scheduler prefers it there" if preferred else explain.summary(state, fit(state, successor))
        return Obstacle(
            "would-not-help", f"A replacement could land in {zones}, which would not help. {why}".rstrip(". ") + "."
        )


@lru_cache(maxsize=1)
def _leaving(state: ClusterState) -> list[Pod]:
    """Pods on a node that is not ready stay Terminating, so they are not among these."""
    alive = set(state.index.names(state.index.all & ~state.index.unready))
    return [pod for pod in state.snapshot.pods.values() if pod.terminating and not pod.finished and pod.node in alive]
