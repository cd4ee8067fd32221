"""The moves of one workload: each safe wherever its replacement lands, and as few as will do."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from placement.engine.cluster import pools, replicas, wording
from placement.engine.cluster.kinds import Replacement
from placement.engine.cluster.objects import Pod, Workload
from placement.engine.cluster.pools import NewNodes
from placement.engine.predict import explain
from placement.engine.rebalance import guards as guarding
from placement.engine.rebalance import implied, new_nodes
from placement.engine.rebalance.disorder import Disorder, Yardstick
from placement.engine.rebalance.guards import Guards, Obstacle, ObstacleCode, Spent
from placement.engine.rebalance.ranking import has_foreign_cost
from placement.engine.scheduler import preemption, score
from placement.engine.scheduler.fit import Cause, Fit, fit
from placement.engine.scheduler.nodeset import NodeSet, members, union
from placement.engine.scheduler.state import ClusterState

# Other pods come and go between our look and the scheduler's, and shift its resource scores a little.
_SCORE_MARGIN = 3
# Taking the best move first is nearly always shortest. Small workloads can afford to make sure.
_SEARCH_UP_TO_PODS = 12
_SEARCH_STATES = 400
# Among an obstacle's `causes`, beside the scheduler's own: it would accept a node on which no pod can start.
NODE_NOT_READY = "node-not-ready"
# Likewise: a node in the drained zone is open to it, though not because it tolerates the cordon.
JOINED_DRAINED_ZONE = "joined-drained-zone"
# A new node may lift these.
_FOR_WANT_OF_A_PLACE = (ObstacleCode.NO_ROOM, ObstacleCode.WOULD_NOT_HELP)
# Causes that shut a node to a pod whatever else runs in the cluster.
_SHUTTING = (Cause.NODE_AFFINITY, Cause.VOLUME, Cause.CORDON, Cause.TAINT)


@dataclass(frozen=True)
class Option:
    """One safe move: a pod to evict, and what would become of its replacement."""

    victim: Pod
    # The replacement, bound to the likeliest node.
    successor: Pod
    # Where it may land, and the wider set of nodes on which it would do good.
    landing: NodeSet
    helpful: NodeSet
    for_hard_rule: bool
    # The disorder that remains if it lands on the least helpful of those nodes.
    worst: Disorder
    # For a move that waits for a new node, and so goes by surge: the likeliest, and each zone in which it may come.
    new_node: NewNodes | None = None
    new_zones: tuple[str, ...] = ()


class _Moment(NamedTuple):
    """What the scheduler would make of a replacement at one moment at which it might be placed."""

    feasible: NodeSet
    top: NodeSet


class Mover:
    """Finds the moves that bring one workload closer to its rules."""

    def __init__(
        self, state: ClusterState, workload: Workload, guards: Guards, spent: Spent, now: float, drained_zone: str = ""
    ) -> None:
        self.state = state
        self.workload = workload
        self.guards = guards
        self.spent = spent
        self.now = now
        specimen = replicas.specimen(state.snapshot, workload)
        implied_rule = implied.zone_rule(state, workload, specimen) if guards.toward_objective else None
        self.yardstick = Yardstick(state, specimen, drained_zone, implied_rule)
        # Pods that have not moved. No plan moves a replacement again.
        self.pods = [pod for pod in state.snapshot.pods_of(workload.key) if pod.node in state.index.position]
        self._obstacles: dict[str, Obstacle | None] = {}
        # A plan turns this off for as long as other moves may still free room.
        self.may_add_nodes = True

    def _outside(self) -> int:
        return sum(map(self.yardstick.is_outside, self.pods))

    def disorder(self) -> Disorder:
        return self.yardstick.tallies().disorder(self._outside())

    def take(self, option: Option) -> None:
        """Makes the move in the state, and counts it against the caps."""
        self.state.remove(option.victim)
        self.state.add(option.successor)
        self.pods = [pod for pod in self.pods if pod is not option.victim]
        self.spent.count(option.victim.namespace, option.victim.node)
        if option.new_node:
            self.spent.new_nodes |= {option.successor.node}

    @contextmanager
    def _trying(self) -> Iterator[None]:
        """Takes back, on exit, every move that was taken inside."""
        pods, nodes_asked_for = self.pods, self.spent.new_nodes
        with self.state.trial():
            yield
        self.spent.new_nodes = nodes_asked_for
        left = {pod.name for pod in self.pods}
        for pod in pods:
            if pod.name not in left:
                self.spent.count(pod.namespace, pod.node, -1)
        self.pods = pods

    def best_moves(self, most: int | None = None) -> list[Option]:
        """Returns the moves to make, in order and at most `most` of them. The state is left as it was."""
        fewest = self.disorder().fewest_moves
        moves: list[Option] = []
        small = len(self.pods) <= _SEARCH_UP_TO_PODS
        with self._trying():
            # A small workload is followed to the end, so that the search has a whole plan to beat.
            while small or len(moves) != most:
                options = self.options(every_node=False)
                if not options:
                    break
                moves.append(options[0])
                self.take(options[0])
            end = self.disorder()
        could_be_better = end.fewest_moves or len(moves) > fewest
        if moves and small and could_be_better:
            moves = self._search(end, moves)
        return moves[:most]

    def _search(self, best_end: Disorder, best_path: list[Option]) -> list[Option]:
        """Looks, depth first, for moves that end in less disorder than the given ones, or as little in fewer."""
        seen: set[tuple[tuple[str, ...], tuple[str, ...]]] = set()

        def visit(path: list[Option]) -> None:
            nonlocal best_end, best_path
            here = self.disorder()
            if (here, len(path)) < (best_end, len(best_path)):
                best_end, best_path = here, path
            if not best_end.fewest_moves and len(path) + here.fewest_moves >= len(best_path):
                return
            for option in self.options(every_node=True):
                longer = [*path, option]
                sources = tuple(sorted(move.victim.node for move in longer))
                targets = tuple(sorted(move.successor.node for move in longer))
                if (sources, targets) not in seen and len(seen) < _SEARCH_STATES:
                    seen.add((sources, targets))
                    with self._trying():
                        self.take(option)
                        visit(longer)

        visit([])
        return best_path

    def _candidates(self) -> list[tuple[tuple[int, ...], Pod]]:
        """Returns the pods whose leaving could help, each after its crowding: most crowded first, then youngest."""
        counts = self.yardstick.tallies()
        pods_on_node = Counter(pod.node for pod in self.pods)
        candidates: list[tuple[tuple[int, ...], Pod]] = []
        for pod in self.pods:
            position = self.state.index.position[pod.node]
            outside = self.yardstick.is_outside(pod)
            if outside or counts.could_help(position):
                candidates.append(((outside, *counts.level_of(position)), pod))

        def urgency(candidate: tuple[tuple[int, ...], Pod]) -> tuple[tuple[int, ...], int, float, str]:
            crowding, pod = candidate
            return crowding, pods_on_node[pod.node], pod.created, pod.name

        return sorted(candidates, key=urgency, reverse=True)

    def options(self, *, every_node: bool) -> list[Option]:
        """Returns safe moves, best first: one from each node, or else one from each set of equally crowded nodes."""
        before = self.disorder()
        if not before.fewest_moves:
            return []
        by_place: dict[object, Option] = {}
        for crowding, pod in self._candidates():
            place = pod.node if every_node else crowding
            if place in by_place:
                continue
            weighed = self._weigh(pod, before)
            if isinstance(weighed, Option):
                by_place[place] = weighed
        found = list(by_place.values())
        if not found and self.may_add_nodes and before.breaks_hard_rule:
            found = [weighed for weighed in self._onto_new_nodes(before) if isinstance(weighed, Option)]
        return sorted(found, key=lambda option: option.worst)

    def obstacle(self) -> Obstacle:
        """Returns why no more pods can move."""
        obstacle = self._obstacle_on_standing_room()
        if obstacle.code not in _FOR_WANT_OF_A_PLACE or not self.state.grows:
            return obstacle
        before = self.disorder()
        if before.breaks_hard_rule:
            more = next((weighed for weighed in self._onto_new_nodes(before) if isinstance(weighed, Obstacle)), None)
        else:
            more = new_nodes.with_hard_rule(self.state, self.yardstick.pod, self.yardstick.rules)
        if more is None:
            return obstacle
        message = f"{obstacle.message} {more.message}"
        if more.code == ObstacleCode.CAP_REACHED:
            return Obstacle(more.code, message, more.fields)
        causes = [*obstacle.fields.get("causes", ()), *more.fields.get("causes", ())]
        return Obstacle(obstacle.code, message, obstacle.fields | more.fields | ({"causes": causes} if causes else {}))

    def _obstacle_on_standing_room(self) -> Obstacle:
        before = self.disorder()
        candidates = [pod for _, pod in self._candidates()]
        weighed = [self._weigh(pod, before) for pod in candidates]
        obstacles = [result for result in weighed if isinstance(result, Obstacle)]
        # The obstacle of a pod that may be evicted says more than that of one that is protected.
        for obstacle in obstacles:
            if obstacle.code in _FOR_WANT_OF_A_PLACE:
                return obstacle
        for pod, result in zip(candidates, weighed, strict=True):
            if isinstance(result, Obstacle) and not guarding.own_obstacle(self.state, pod, self.guards, self.now):
                return result
        if obstacles:
            return obstacles[0]
        return Obstacle(ObstacleCode.WOULD_NOT_HELP, "No pod of this workload stands where moving it would help.")

    def _protection(self, pod: Pod) -> Obstacle | None:
        if pod.name not in self._obstacles:
            self._obstacles[pod.name] = guarding.pod_obstacle(self.state, pod, self.guards, self.now)
        if self.guards.surge and (foreign := _foreign_cost(pod)):
            return foreign
        return self._obstacles[pod.name] or self.spent.cap_reached(self.guards, pod)

    def _moments(self, pod: Pod, successor: Pod) -> list[_Moment]:
        """Returns each moment at which the pod's replacement might be placed.

        The last is that with the pod gone, or in surge mode still running. If other pods are terminating, the last
        but one is the same with those gone too.
        """
        if self.guards.surge:
            return self._moments_as_others_leave(successor)
        moments = []
        with self.state.trial():
            self.state.remove(pod)
            if self.workload.traits.replacement is not Replacement.AFTER_DELETION:
                # A ReplicaSet replaces a pod that is still terminating, and still holds its room and its ports.
                with self.state.trial():
                    self.state.add(replace(pod, terminating=True))
                    moments += self._moments_as_others_leave(successor)
            moments += self._moments_as_others_leave(successor)
        return moments

    def _moments_as_others_leave(self, successor: Pod) -> list[_Moment]:
        moments = []
        # Other pods that are terminating, such as an earlier move's, may give up their room at any time.
        if leaving := _leaving(self.state):
            with self.state.trial():
                for other in leaving:
                    self.state.remove(other)
                moments.append(self._this_moment(successor))
        moments.append(self._this_moment(successor))
        return moments

    def _this_moment(self, successor: Pod) -> _Moment:
        # A node that is on its way for another pod is sized for that one, so it is no room to count on.
        feasible = fit(self.state, successor).feasible & ~self.state.index.new
        return _Moment(feasible, score.top_nodes(self.state, successor, feasible, _SCORE_MARGIN))

    def _weigh(self, pod: Pod, before: Disorder) -> Option | Obstacle:
        """Returns the move of this pod if it is allowed, safe and helpful, and otherwise why it is not."""
        if protection := self._protection(pod):
            return protection
        successor = replicas.replacement(self.state.snapshot, self.workload, pod)
        moments = self._moments(pod, successor)
        if pending := self._stays_pending(pod, successor, moments):
            return pending
        with self.state.trial():
            self.state.remove(pod)
            return self._weigh_landings(pod, successor, moments, before)

    def _stays_pending(self, pod: Pod, successor: Pod, moments: list[_Moment]) -> Obstacle | None:
        state = self.state
        if not moments[-1].feasible:
            with state.trial():
                if not self.guards.surge:
                    state.remove(pod)
                result = fit(state, successor)
                why = explain.summary(state, result)
            fields = {"pod": pod.name, "causes": _deciding_causes(result, self.yardstick.allowed)}
            return Obstacle(ObstacleCode.NO_ROOM, f"A replacement would stay Pending. {why}.", fields)
        # The only place to land may lie beside a terminating pod that the replacement's affinity needs.
        if _leaving(state) and not moments[-2].feasible:
            message = "A replacement would stay Pending once the pods that are terminating are gone."
            return Obstacle(ObstacleCode.NO_ROOM, message, {"pod": pod.name, "causes": [str(Cause.POD_AFFINITY)]})
        if not all(moment.feasible for moment in moments) and self._preempts_meanwhile(pod, successor):
            message = "While the pod is stopping, its replacement would find no room and preempt other pods."
            return Obstacle(ObstacleCode.NO_ROOM, message, {"pod": pod.name, "causes": [str(Cause.RESOURCES)]})
        return None

    def _preempts_meanwhile(self, pod: Pod, successor: Pod) -> bool:
        """The scheduler does not wait for the room that a stopping pod is about to give up."""
        with self.state.trial():
            self.state.remove(pod)
            self.state.add(replace(pod, terminating=True))
            return not fit(self.state, successor).feasible and preemption.choose(self.state, successor) is not None

    def _weigh_landings(self, pod: Pod, successor: Pod, moments: list[_Moment], before: Disorder) -> Option | Obstacle:
        """Judges every node on which the replacement may land. The pod must already be removed from the state."""
        index = self.state.index
        feasible = union(moment.feasible for moment in moments)
        top = union(moment.top for moment in moments)
        outside = self._outside() - self.yardstick.is_outside(pod)
        results = list(self.yardstick.tallies().outcomes(outside, successor))

        def where(holds: Callable[[Disorder], bool]) -> NodeSet:
            return union(nodes for nodes, result in results if holds(result))

        # Scores are trusted only for what a soft rule gains. A hard rule's gain must not depend on them.
        sure = not feasible & ~where(lambda result: result.improves_hard_rules(before))
        for_soft_rule = not sure and not top & ~where(lambda result: result.soft < before.soft)
        landing = top if for_soft_rule else feasible
        helpful = where(lambda result: result.improves(before)) & self.yardstick.allowed
        harmful = feasible & ~where(lambda result: result.keeps_hard_rules(before))
        if dead := landing & index.unready:
            node = index.nodes[next(members(dead))].name
            message = f"A replacement could land on {node}, which is not ready."
            return Obstacle(ObstacleCode.NO_ROOM, message, {"pod": pod.name, "node": node, "causes": [NODE_NOT_READY]})
        if in_vain := (top & ~helpful) or (landing & ~helpful) or harmful:
            return self._in_vain(successor, in_vain, preferred=bool(feasible & helpful and in_vain & top))
        return Option(
            victim=pod,
            successor=replace(successor, node=self._likeliest_node(successor, moments), phase="Running", ready=True),
            landing=landing,
            helpful=helpful,
            for_hard_rule=not for_soft_rule,
            worst=max(result for nodes, result in results if nodes & landing),
        )

    def _likeliest_node(self, successor: Pod, moments: list[_Moment]) -> str:
        """Picks among the top nodes of the earliest moment that has any which still fit at the last one."""
        certain = moments[-1].feasible
        first_choice = next(moment.top & certain for moment in moments if moment.top & certain)
        likely = score.top_nodes(self.state, successor, first_choice)
        return self.state.index.nodes[next(members(likely))].name

    def _in_vain(self, successor: Pod, nodes: NodeSet, *, preferred: bool) -> Obstacle:
        state = self.state
        zones = state.index.zones_within(nodes)
        where = wording.listed(map(wording.zone_name, zones))
        why = "The scheduler prefers it there" if preferred else explain.summary(state, fit(state, successor))
        if preferred and score.are_guessed(state, successor):
            why = "Its scheduler packs nodes by weights that are not published, so only a hard rule can steer it"
        message = f"A replacement could land in {where}, which would not help. {why}".rstrip(". ") + "."
        fields: dict[str, object] = {"zones": zones, "preferred": preferred}
        is_drain_under_way = state.index.cordoned & state.index.zones.get(self.yardstick.drained_zone, 0)
        if self.yardstick.drained_zone and is_drain_under_way and nodes & ~state.index.cordoned:
            fields["causes"] = [JOINED_DRAINED_ZONE]
        return Obstacle(ObstacleCode.WOULD_NOT_HELP, message, fields)

    def _onto_new_nodes(self, before: Disorder) -> Iterator[Option | Obstacle]:
        """Weighs one pod from each set of equally crowded nodes, if a further replica would fit nowhere."""
        if not self.state.grows:
            return
        weighed = set()
        for crowding, pod in self._candidates():
            place = crowding, pod.controller, has_foreign_cost(pod)
            if place in weighed or self._protection(pod):
                continue
            weighed.add(place)
            successor = replicas.replacement(self.state.snapshot, self.workload, pod)
            if not any(moment.feasible for moment in self._moments_as_others_leave(successor)):
                yield self._weigh_new_node(pod, successor, before)

    def _weigh_new_node(self, pod: Pod, successor: Pod, before: Disorder) -> Option | Obstacle:
        """The autoscaler and the scheduler see the pod still running, and the gain is judged with it gone."""
        state = self.state
        prospect = new_nodes.prospect(state, successor)
        if isinstance(prospect, Obstacle):
            return prospect
        outside = self._outside() - self.yardstick.is_outside(pod)
        ends = []
        with state.trial():
            state.remove(pod)
            for node in prospect.possible:
                with state.trial():
                    landed = replace(prospect.successor, node=node)
                    state.add(landed)
                    ends.append(self.yardstick.tallies().disorder(outside + self.yardstick.is_outside(landed)))
                if not ends[-1].improves_hard_rules(before):
                    return new_nodes.in_vain(node, self.yardstick.drained_zone)
            # Room may come free while the replacement waits, and the scheduler will take it.
            outcomes = self.yardstick.tallies().outcomes(outside, successor)
            helpful = union(nodes for nodes, result in outcomes if result.improves(before)) & self.yardstick.allowed
        return self._why_not_wait_for(prospect, pod) or Option(
            victim=pod,
            successor=prospect.successor,
            landing=0,
            helpful=helpful,
            for_hard_rule=True,
            worst=max(ends),
            new_node=prospect.needed,
            new_zones=tuple(sorted({pools.offer_of(node).zone for node in prospect.possible})),
        )

    def _why_not_wait_for(self, prospect: new_nodes.Prospect, pod: Pod) -> Obstacle | None:
        need = f"It would take {pools.describe([prospect.needed])}"
        if refusal := guarding.surge_obstacle(self.state, self.workload) or _foreign_cost(pod):
            message = (
                f"{need}, and only a surge keeps the old pod until then. {refusal.message} "
                f"Add a node in {wording.zone_name(prospect.needed.zone)} yourself, and plan again."
            )
            return Obstacle(ObstacleCode.NO_ROOM, message, {"cannot_surge": True, "zone": prospect.needed.zone})
        cap = self.guards.max_new_nodes
        if len(self.spent.new_nodes | {prospect.successor.node}) > cap:
            limit = f"the cap of {wording.plural(cap, 'new node')} is reached" if cap else "the guards allow none"
            fields = {"guard": "max_new_nodes", "cap": cap}
            return Obstacle(ObstacleCode.CAP_REACHED, f"{need}, but {limit} (max_new_nodes).", fields)
        return None


def _foreign_cost(pod: Pod) -> Obstacle | None:
    if not has_foreign_cost(pod):
        return None
    message = "Another tool sets the pods' deletion costs, which surge mode needs."
    return Obstacle(ObstacleCode.CANNOT_SURGE, message, {"pod": pod.name})


def _deciding_causes(result: Fit, wanted: NodeSet) -> list[str]:
    """Returns the causes that would have to go for one of the wanted nodes to take the pod."""
    rejected: dict[Cause, NodeSet] = {}
    for rejection in result.rejections:
        # Pods that avoid each other are turned away under both causes, by one rule.
        cause: Cause = Cause.ANTI_AFFINITY if rejection.cause is Cause.REPELLED else rejection.cause
        rejected[cause] = rejected.get(cause, 0) | rejection.nodes
    for cause in _SHUTTING:
        wanted &= ~rejected.pop(cause, 0)
        if not wanted:
            return [str(cause)]
    enough_alone = []
    for cause, nodes in rejected.items():
        for_other_causes = union(others for other, others in rejected.items() if other is not cause)
        if wanted & nodes & ~for_other_causes:
            enough_alone.append(str(cause))
    return enough_alone or [str(cause) for cause, nodes in rejected.items() if nodes & wanted]


@lru_cache(maxsize=1)
def _leaving(state: ClusterState) -> list[Pod]:
    """Returns the terminating pods that will soon be gone. Those on a node that is not ready stay Terminating."""
    alive = set(state.index.names(state.index.all & ~state.index.unready))
    return [pod for pod in state.snapshot.pods.values() if pod.terminating and not pod.finished and pod.node in alive]
