"""What the pods on each node request, and the answers that depend on nothing else."""

from bisect import bisect_right, insort
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property

import numpy as np

from placement.engine.cluster.objects import Node, PodSpec
from placement.engine.scheduler.nodeset import NodeSet, Numbers, from_flags

SCORED_CPU = "@scored-cpu"
SCORED_MEMORY = "@scored-memory"
# The rows of `Load.scored_use`. The scheduler scores by the first two for room, and by the others for balance.
SCORED_ROWS = (SCORED_CPU, SCORED_MEMORY, "cpu", "memory")

_MOST_QUESTIONS = 256


def demands(spec: PodSpec) -> tuple[tuple[str, int], ...]:
    cpu, memory = spec.scored_requests
    return (*spec.requests, ("pods", 1), (SCORED_CPU, cpu), (SCORED_MEMORY, memory))


class _Shortages:
    """For each amount of one resource that has been asked about, the nodes that have less than that free."""

    def __init__(self, free: Numbers) -> None:
        self._free: list[int] = free.tolist()
        self._amounts: list[int] = []
        self.nodes_below: dict[int, NodeSet] = {}

    def track(self, amount: int, nodes: NodeSet) -> None:
        insort(self._amounts, amount)
        self.nodes_below[amount] = nodes

    def take(self, position: int, taken: int) -> None:
        """Moves the node into, or out of, the sets of the amounts that its free room passes."""
        before = bisect_right(self._amounts, self._free[position])
        self._free[position] -= taken
        after = bisect_right(self._amounts, self._free[position])
        if before != after:
            for amount in self._amounts[min(before, after) : max(before, after)]:
                self.nodes_below[amount] ^= 1 << position


class Load:
    """Each array has a number for each node, in the order of `nodes`."""

    def __init__(self, nodes: list[Node], bound: Iterable[tuple[PodSpec, list[int]]]) -> None:
        """`bound` holds pod specs, each with the node position of every pod that has it."""
        self._nodes = nodes
        self._allocatable: dict[str, Numbers] = {}
        # No closure over self: in a cycle, a state and its snapshot would outlive their poll.
        self.used: dict[str, Numbers] = defaultdict(np.zeros(len(nodes), dtype=np.int64).copy)
        # One array, so that scoring takes one step for all four. Its rows are also those of `used`.
        self.scored_use = np.zeros((len(SCORED_ROWS), len(nodes)), dtype=np.int64)
        self.used.update(zip(SCORED_ROWS, self.scored_use, strict=True))
        self._shortages: dict[str, _Shortages] = {}
        self._changed_nodes: list[int] = []
        self._answers: dict[Hashable, tuple[int, Numbers]] = {}
        self._fill(bound)

    def _fill(self, bound: Iterable[tuple[PodSpec, list[int]]]) -> None:
        # Far fewer sizes of pod exist than specs, and adding to an array has a high cost for each call.
        by_size: dict[tuple[tuple[str, int], ...], list[int]] = defaultdict(list)
        for spec, positions in bound:
            by_size[demands(spec)] += positions
        for size, positions in by_size.items():
            at = np.array(positions, dtype=np.int64)
            for resource, amount in size:
                np.add.at(self.used[resource], at, amount)

    def resized(self, nodes: list[Node]) -> "Load":
        """Returns the load with empty nodes added at the end, or with such nodes taken off it."""
        load = Load(nodes, ())
        shared = min(len(nodes), len(self._nodes))
        for resource, used in self.used.items():
            load.used[resource][:shared] = used[:shared]
        for resource, amounts in self._allocatable.items():
            added = np.array([node.allocatable.get(resource, 0) for node in nodes[shared:]], dtype=np.int64)
            load._allocatable[resource] = np.concatenate((amounts[:shared], added))
        return load

    def change(self, spec: PodSpec, position: int, pods: int) -> None:
        """Adds this many pods to the node at the position. A negative number takes pods away."""
        self._changed_nodes.append(position)
        for resource, amount in demands(spec):
            self.used[resource][position] += pods * amount
            if resource in self._shortages:
                self._shortages[resource].take(position, pods * amount)

    def allocatable(self, resource: str) -> Numbers:
        if resource not in self._allocatable:
            amounts = [node.allocatable.get(resource, 0) for node in self._nodes]
            self._allocatable[resource] = np.array(amounts, dtype=np.int64)
        return self._allocatable[resource]

    def free(self, resource: str) -> Numbers:
        return self.allocatable(resource) - self.used[resource]

    @cached_property
    def scored_capacity(self) -> Numbers:
        """What each row of `scored_use` is a share of. It is at least 1, so that it can be divided by."""
        return np.maximum([self.allocatable("cpu"), self.allocatable("memory")] * 2, 1)

    def short_of(self, resource: str, amount: int) -> NodeSet:
        """Returns the nodes that have less than this amount free."""
        shortages = self._shortages.get(resource)
        if shortages is None:
            shortages = self._shortages[resource] = _Shortages(self.free(resource))
        if amount not in shortages.nodes_below:
            shortages.track(amount, from_flags(self.free(resource) < amount))
        return shortages.nodes_below[amount]

    def answer(self, question: Hashable, work_out: Callable[[Numbers | slice], Numbers]) -> Numbers:
        """Returns the numbers kept under `question`, worked out again for the nodes whose load has changed since."""
        changes_seen, numbers = self._answers.pop(question, (0, None))
        if numbers is None or len(self._changed_nodes) - changes_seen > len(numbers) // 8:
            numbers = work_out(slice(None))
        elif changes_seen < len(self._changed_nodes):
            changed = np.array(self._changed_nodes[changes_seen:])
            numbers[changed] = work_out(changed)
        self._answers[question] = len(self._changed_nodes), numbers
        if len(self._answers) > _MOST_QUESTIONS:
            del self._answers[next(iter(self._answers))]
        return numbers
