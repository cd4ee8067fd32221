"""Chooses nodes for the pods that several losses leave without one, so that each node serves as many as it can."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from typing import NamedTuple

from msgspec.structs import replace

from placement.engine.capacity.sorts import Counts, Sorts
from placement.engine.cluster.objects import Key, Pod
from placement.engine.predict.recovery import Recovery
from placement.engine.scheduler import growth
from placement.engine.scheduler.fit import feasible_nodes
from placement.engine.scheduler.nodeset import members
from placement.engine.scheduler.state import ClusterState

# A zone whose nodes hold at least this share of what the best zone's do is as good a place for the next one.
_ABOUT_AS_GOOD = 0.7
_TRIED = "tried"


class Shortfall(NamedTuple):
    """The pods that lack only a node once a zone is lost. `state` holds those that found one."""

    zone: str
    state: ClusterState
    pods: dict[Key, list[Pod]]


def shortfall(sorts: Sorts, zone: str, state: ClusterState, recoveries: Mapping[Key, Recovery]) -> Shortfall:
    """Keeps, of the pods that the recoveries left Pending, those that one more node would take."""
    found = {}
    for key, recovery in recoveries.items():
        if not (stranded := recovery.stranded):
            continue
        workload = sorts.snapshot.workloads.get(key)
        is_ordered = workload is not None and workload.strategy.ordered
        # Pods of one workload differ in little but their claims.
        verdicts: dict[object, bool] = {}
        helped = []
        for pod in stranded:
            question = pod.spec, pod.claims
            if question not in verdicts:
                verdicts[question] = any(_taking(sorts, state, pod, _open_to(sorts, zone, state, pod)))
            if verdicts[question]:
                helped.append(pod)
            elif is_ordered:
                break
        if helped:
            found[key] = helped
    return Shortfall(zone, state, found)


def _open_to(sorts: Sorts, zone: str, state: ClusterState, pod: Pod) -> list[int]:
    suiting = sorts.suiting(pod, zone)
    barred = growth.barred_zones(state, pod) if suiting else set()
    return [position for position in suiting if sorts.all[position].zone not in barred]


def _taking(sorts: Sorts, state: ClusterState, pod: Pod, positions: list[int]) -> Iterator[bool]:
    """Yields, for each sort, whether a new node of it would take the pod."""
    rules = pod.spec.rules
    is_attracted = any(not term.anti and not term.weight for term in rules.pod_terms)
    has_hard_rules = is_attracted or any(rule.hard for rule in rules.spread) or state.snapshot.default_spread
    for position in positions:
        if not has_hard_rules and not pod.claims and not rules.pod_terms and not any(state.holders_matching(pod)):
            yield True
            continue
        with state.trial():
            _add(sorts, state, position, 0, _TRIED)
            takes = bool(feasible_nodes(state, pod) >> len(state.index.nodes) - 1)
        yield takes


def _add(sorts: Sorts, state: ClusterState, position: int, number: int, prefix: str) -> None:
    node, daemons = sorts.copy(position, number, prefix)
    state.extend(node)
    for pod in daemons:
        state.add(pod)


class _Queue:
    """One loss's pods that can use the same pools, the largest first."""

    def __init__(self, short: Shortfall, pods: list[Pod]) -> None:
        self.zone, self.state = short.zone, short.state
        self.pods = deque(sorted(pods, key=lambda pod: pod.spec.scored_requests, reverse=True))
        self.demand: Counter[str] = Counter()
        for pod in pods:
            self.demand.update(dict(pod.spec.requests, pods=1))

    def pop(self) -> Pod:
        pod = self.pods.popleft()
        self.demand.subtract(dict(pod.spec.requests, pods=1))
        return pod

    def advance(self) -> None:
        """Places pods until the next one needs another node."""
        state = self.state
        while self.pods and (feasible := feasible_nodes(state, self.pods[0]) & ~state.index.unready):
            state.add(replace(self.pop(), node=state.index.nodes[next(members(feasible))].name))

    def nodes_needed(self, room: Mapping[str, int]) -> float:
        """Returns how many nodes with this room its pods would fill."""
        return max(amount / max(room.get(name, 0), 1) for name, amount in self.demand.items())


def nodes_for(sorts: Sorts, shortfalls: list[Shortfall]) -> Counts:
    """Returns nodes that hold the pods of every shortfall. The states are left as they were."""
    by_pools: dict[frozenset[str], list[_Queue]] = defaultdict(list)
    for short in shortfalls:
        grouped: dict[frozenset[str], list[Pod]] = defaultdict(list)
        for pods in short.pods.values():
            grouped[frozenset(sorts.all[each].pool.name for each in sorts.suiting(pods[0], short.zone))] += pods
        for pools, pods in grouped.items():
            by_pools[pools].append(_Queue(short, pods))
    counts: Counts = Counter()
    with ExitStack() as undo:
        for short in shortfalls:
            undo.enter_context(short.state.trial())
        # Pods with the least choice come first, and the others use the room that they leave.
        for pools in sorted(by_pools, key=lambda pools: (len(pools), sorted(pools))):
            while (position := _next_node(sorts, by_pools[pools])) is not None:
                for short in shortfalls:
                    if short.zone != sorts.all[position].zone:
                        _add(sorts, short.state, position, counts[position], "packed")
                counts[position] += 1
    return counts


def _next_node(sorts: Sorts, queues: list[_Queue]) -> int | None:
    """Returns the sort of node for the next pod of the loss that lacks most, or None once no pod is left."""
    while True:
        for queue in queues:
            queue.advance()
        neediest = max(queues, key=lambda queue: (bool(queue.pods), queue.demand["cpu"], len(queue.pods)))
        if not neediest.pods:
            return None
        pod, state = neediest.pods[0], neediest.state
        ranked = _ranked(sorts, queues, neediest, _open_to(sorts, neediest.zone, state, pod))
        for position, takes in zip(ranked, _taking(sorts, state, pod, ranked), strict=True):
            if takes:
                return position
        neediest.pop()


def remoteness(sorts: Sorts, position: int, pod: Pod) -> tuple[int, bool]:
    """Ranks a sort for a pod. A node with devices, such as GPUs, that the pod does not ask for is a last resort."""
    sort, asked = sorts.all[position], dict(pod.spec.requests)
    return sort.reach, not sort.devices <= asked.keys()


def _ranked(sorts: Sorts, queues: list[_Queue], neediest: _Queue, positions: list[int]) -> list[int]:
    """Prefers large nodes, and zones whose own loss lacks least, since a node there serves every other loss."""
    if not positions:
        return []
    pod = neediest.pods[0]
    shares = {each: 1 / neediest.nodes_needed(sorts.all[each].size.room) for each in positions}
    nearest = min(remoteness(sorts, each, pod) for each in positions)
    best = max(share for each, share in shares.items() if remoteness(sorts, each, pod) == nearest)
    lacking: Counter[str] = Counter()
    for queue in queues:
        lacking[queue.zone] += queue.demand["cpu"] + len(queue.pods)

    def rank(position: int) -> tuple[object, ...]:
        is_small = shares[position] < _ABOUT_AS_GOOD * best
        return remoteness(sorts, position, pod), is_small, lacking[sorts.all[position].zone], -shares[position]

    return sorted(positions, key=rank)
