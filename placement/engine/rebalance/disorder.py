"""How far a workload is from its rules, and how one more pod on a node would change that."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import inf
from typing import NamedTuple

from placement.engine.cluster import labels
from placement.engine.cluster.objects import Pod
from placement.engine.cluster.rules import Spread
from placement.engine.cluster.selectors import Selector, matches
from placement.engine.scheduler import spread
from placement.engine.scheduler.nodeset import NodeSet, union
from placement.engine.scheduler.state import ClusterState

# The fewest moves that would meet a rule, then the sum of squared counts, which shrinks with every step
# toward even. Both are 0 once the rule is met.
Distance = tuple[int, int]


def _distance(levels: Counter[int], max_skew: int) -> Distance:
    """`levels` says how many domains hold each number of pods."""
    held = [level for level, domains in levels.items() if domains]
    if not held or max(held) - min(held) <= max_skew:
        return 0, 0
    mean = sum(level * domains for level, domains in levels.items()) // levels.total()
    moves = min(
        max(
            sum((floor - level) * domains for level, domains in levels.items() if level < floor),
            sum((level - floor - max_skew) * domains for level, domains in levels.items() if level > floor + max_skew),
        )
        for floor in range(max(mean - max_skew, 0), mean + 1)
    )
    return moves, sum(level * level * domains for level, domains in levels.items())


class Disorder(NamedTuple):
    """Ordered by what matters most, so that a chain of improvements can never come round in a circle."""

    outside: int
    hard: tuple[Distance, ...]
    soft: tuple[Distance, ...]

    @property
    def fewest_moves(self) -> int:
        return max([self.outside, *(moves for moves, _ in (*self.hard, *self.soft))])

    def keeps_hard_rules(self, before: "Disorder") -> bool:
        return self.outside < before.outside or all(
            now <= then for now, then in zip(self.hard, before.hard, strict=True)
        )

    def improves_hard_rules(self, before: "Disorder") -> bool:
        return self.keeps_hard_rules(before) and self[:2] < before[:2]

    def improves(self, before: "Disorder") -> bool:
        return self.keeps_hard_rules(before) and self < before


@dataclass
class RuleCounts:
    """The counts of every rule at one moment."""

    state: ClusterState
    rules: list[Spread]
    selectors: list[Selector | None]
    counts: list[spread.Count]
    levels: list[Counter[int]]

    def level_of(self, position: int) -> tuple[int, ...]:
        """How many pods share the node's domain under each rule; -1 where the rule does not count the node."""
        node = self.state.index.nodes[position]
        return tuple(
            tally.occupied.get(node.labels[tally.rule.key], 0) if tally.eligible >> position & 1 else -1
            for tally in self.counts
        )

    @cached_property
    def _crowded_from(self) -> list[float]:
        """For each rule, the level from which a pod is better off in the emptiest domain; none if the rule is met."""
        return [
            min(levels) + 2 if _distance(levels, rule.max_skew)[0] else inf
            for rule, levels in zip(self.rules, self.levels, strict=True)
        ]

    def could_help(self, position: int) -> bool:
        """Whether a pod on this node stands in a crowded domain of a rule that is broken."""
        return any(level >= crowded for level, crowded in zip(self.level_of(position), self._crowded_from, strict=True))

    def disorder(self, outside: int, arrival: tuple[int, ...] | None = None) -> Disorder:
        distances: dict[bool, list[Distance]] = {True: [], False: []}
        for number, (rule, levels) in enumerate(zip(self.rules, self.levels, strict=True)):
            if arrival and arrival[number] >= 0:
                levels = levels.copy()
                levels.update({arrival[number]: -1, arrival[number] + 1: 1})
            distances[rule.hard].append(_distance(levels, rule.max_skew))
        return Disorder(outside, tuple(distances[True]), tuple(distances[False]))

    def outcomes(self, outside: int, pod: Pod) -> Iterator[tuple[NodeSet, Disorder]]:
        """Splits the nodes into sets that are alike to every rule, each with the result of the pod landing there."""
        alike: list[tuple[NodeSet, tuple[int, ...]]] = [(self.state.index.all, ())]
        for tally, selector in zip(self.counts, self.selectors, strict=True):
            # While a rollout is paused, a rule may count one revision and the pod belong to another.
            if not matches(selector, pod.labels):
                alike = [(group, (*known, -1)) for group, known in alike]
                continue
            domains = self.state.index.domains(tally.rule.key)
            by_level: dict[int, NodeSet] = {}
            for domain, pods in tally.occupied.items():
                by_level[pods] = by_level.get(pods, 0) | domains[domain] & tally.eligible
            by_level |= {0: tally.eligible & ~union(by_level.values()), -1: ~tally.eligible}
            alike = [
                (group & part, (*known, level))
                for group, known in alike
                for level, part in by_level.items()
                if group & part
            ]
        for group, arrival in alike:
            yield group, self.disorder(outside, arrival)


class Yardstick:
    """Measures one workload against all of its rules at once."""

    def __init__(self, state: ClusterState, pod: Pod, drained_zone: str = "") -> None:
        self.state = state
        self.pod = pod
        self.allowed = state.index.allowed(pod.spec)
        effective = (rule for rule in pod.spec.rules.spread if spread.is_effective(state, pod, rule))
        self.rules = sorted(effective, key=lambda rule: (rule.key not in labels.ZONE_KEYS, rule.key == labels.HOSTNAME))
        if drained_zone:
            # In a drain, skew may grow. Leaving the zone is all that counts.
            self.allowed, self.rules = state.index.all & ~state.index.zones.get(drained_zone, 0), []
        self._domains = [self._domains_to_fill(spread.count(state, pod, rule)) for rule in self.rules]

    def _domains_to_fill(self, tally: spread.Count) -> int:
        if tally.rule.hard:
            return len(tally.domains)
        index = self.state.index
        return len(
            {
                *index.domains_within(tally.rule.key, tally.eligible & index.open_to(self.pod.spec)),
                *tally.occupied,
            }
        )

    def short_of_domains(self) -> Spread | None:
        """A hard rule that is broken however evenly the pods stand, because it has fewer domains than it asks for."""
        counts = (spread.count(self.state, self.pod, rule) for rule in self.rules if rule.hard and rule.min_domains > 1)
        return next((tally.rule for tally in counts if tally.skew > tally.rule.max_skew), None)

    def is_outside(self, pod: Pod) -> bool:
        return not self.allowed >> self.state.index.position[pod.node] & 1

    def tallies(self) -> RuleCounts:
        counts = [spread.count(self.state, self.pod, rule) for rule in self.rules]
        levels = [
            Counter(tally.occupied.values()) + Counter({0: domains - len(tally.occupied)})
            for tally, domains in zip(counts, self._domains, strict=True)
        ]
        selectors = [rule.selector_for(self.pod.labels) for rule in self.rules]
        return RuleCounts(self.state, self.rules, selectors, counts, levels)
