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
from placement.engine.rebalance import new_nodes
from placement.engine.scheduler import spread
from placement.engine.scheduler.nodeset import NodeSet, union
from placement.engine.scheduler.state import ClusterState

# The fewest moves that would meet a rule, then the sum of squared counts, which shrinks with every step
# toward even. Both are 0 once the rule is met.
Distance = tuple[int, int]
# A node's level under a rule is the number of pods in its domain, or this if the rule does not count the node.
_UNCOUNTED = -1


def _distance(levels: Counter[int], max_skew: int) -> Distance:
    """Returns how far a rule is from being met. `levels` says how many domains hold each number of pods."""
    held = [level for level, domains in levels.items() if domains]
    if not held or max(held) - min(held) <= max_skew:
        return 0, 0
    mean = sum(level * domains for level, domains in levels.items()) // levels.total()
    floors = range(max(mean - max_skew, 0), mean + 1)
    moves = min(_moves_into_range(levels, floor, floor + max_skew) for floor in floors)
    return moves, sum(level * level * domains for level, domains in levels.items())


def _moves_into_range(levels: Counter[int], floor: int, ceiling: int) -> int:
    """Returns how many moves it takes until every domain holds from `floor` to `ceiling` pods."""
    lacking = sum((floor - level) * domains for level, domains in levels.items() if level < floor)
    surplus = sum((level - ceiling) * domains for level, domains in levels.items() if level > ceiling)
    return max(lacking, surplus)


class Disorder(NamedTuple):
    """How far a workload is from its rules: its pods on nodes that it may not use, and each rule's distance.

    The fields compare in order of importance, so that a chain of improvements can never come round in a circle.
    """

    outside: int
    hard: tuple[Distance, ...]
    soft: tuple[Distance, ...]

    @property
    def fewest_moves(self) -> int:
        return max([self.outside, *(moves for moves, _ in (*self.hard, *self.soft))])

    @property
    def breaks_hard_rule(self) -> bool:
        return bool(self.outside) or any(moves for moves, _ in self.hard)

    def keeps_hard_rules(self, before: "Disorder") -> bool:
        """Whether no hard rule is further off than before. Bringing a pod in from outside outweighs that."""
        if self.outside < before.outside:
            return True
        return all(now <= then for now, then in zip(self.hard, before.hard, strict=True))

    def improves_hard_rules(self, before: "Disorder") -> bool:
        return self.keeps_hard_rules(before) and (self.outside, self.hard) < (before.outside, before.hard)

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
        """Returns the node's level under each rule."""
        node = self.state.index.nodes[position]
        return tuple(
            count.occupied.get(node.labels[count.rule.key], 0) if count.eligible >> position & 1 else _UNCOUNTED
            for count in self.counts
        )

    @cached_property
    def _crowded_from(self) -> list[float]:
        """Each rule's level from which a pod is better off in the emptiest domain; infinite if the rule is met."""
        return [
            min(levels) + 2 if _distance(levels, rule.max_skew)[0] else inf
            for rule, levels in zip(self.rules, self.levels, strict=True)
        ]

    def could_help(self, position: int) -> bool:
        """Whether a pod on this node stands in a crowded domain of a rule that is broken."""
        return any(level >= crowded for level, crowded in zip(self.level_of(position), self._crowded_from, strict=True))

    def disorder(self, outside: int, arrival: tuple[int, ...] | None = None) -> Disorder:
        """Returns the disorder as it is, or after one more pod lands on a node with the levels `arrival`."""
        distances: dict[bool, list[Distance]] = {True: [], False: []}
        for number, (rule, levels) in enumerate(zip(self.rules, self.levels, strict=True)):
            if arrival and arrival[number] != _UNCOUNTED:
                levels = levels.copy()
                levels[arrival[number]] -= 1
                levels[arrival[number] + 1] += 1
            distances[rule.hard].append(_distance(levels, rule.max_skew))
        return Disorder(outside, tuple(distances[True]), tuple(distances[False]))

    def outcomes(self, outside: int, pod: Pod) -> Iterator[tuple[NodeSet, Disorder]]:
        """Splits the nodes into sets that are alike to every rule, each with the result of the pod landing there."""
        alike: list[tuple[NodeSet, tuple[int, ...]]] = [(self.state.index.all, ())]
        for count, selector in zip(self.counts, self.selectors, strict=True):
            # While a rollout is paused, a rule may count one revision and the pod belong to another.
            counts_pod = matches(selector, pod.labels)
            by_level = self._nodes_by_level(count) if counts_pod else {_UNCOUNTED: self.state.index.all}
            finer = []
            for nodes, levels in alike:
                for level, at_level in by_level.items():
                    if nodes & at_level:
                        finer.append((nodes & at_level, (*levels, level)))
            alike = finer
        for nodes, arrival in alike:
            yield nodes, self.disorder(outside, arrival)

    def _nodes_by_level(self, count: spread.Count) -> dict[int, NodeSet]:
        domains = self.state.index.domains(count.rule.key)
        by_level: dict[int, NodeSet] = {}
        for domain, pods in count.occupied.items():
            by_level[pods] = by_level.get(pods, 0) | (domains[domain] & count.eligible)
        by_level[0] = count.eligible & ~union(by_level.values())
        by_level[_UNCOUNTED] = ~count.eligible
        return by_level


class Yardstick:
    """Measures one workload against all of its rules at once."""

    def __init__(self, state: ClusterState, pod: Pod, drained_zone: str = "", implied: Spread | None = None) -> None:
        self.state = state
        self.pod = pod
        self.drained_zone = drained_zone
        rules = (implied, *pod.spec.rules.spread) if implied else pod.spec.rules.spread
        effective = (rule for rule in rules if spread.is_effective(state, pod, rule))
        # Zone rules come first, and host rules last.
        self.rules = sorted(effective, key=lambda rule: (rule.key not in labels.ZONE_KEYS, rule.key == labels.HOSTNAME))
        if drained_zone:
            # In a drain, skew may grow. Leaving the zone is all that counts.
            self.rules = []
        self._measure()

    def _measure(self) -> None:
        """Works out what follows from the nodes. A new node, or its taking back, gives the state another index."""
        index = self._index = self.state.index
        self._allowed = index.allowed(self.pod.spec)
        if self.drained_zone:
            self._allowed = index.all & ~index.zones.get(self.drained_zone, 0)
        self._domains = [self._domains_to_fill(spread.count(self.state, self.pod, rule)) for rule in self.rules]

    def _keep_up(self) -> None:
        if self._index is not self.state.index:
            self._measure()

    @property
    def allowed(self) -> NodeSet:
        self._keep_up()
        return self._allowed

    def _domains_to_fill(self, count: spread.Count) -> int:
        """Returns how many domains the pods should spread over. A soft rule leaves out empty ones that are shut."""
        if count.rule.hard and count.rule.key in labels.ZONE_KEYS and len(count.domains) < count.rule.min_domains:
            # Such a rule keeps a pod Pending until a pool opens another zone for it.
            possible = new_nodes.offered_zones(self.state, self.pod).union(count.domains)
            return min(len(possible), count.rule.min_domains)
        if count.rule.hard:
            return len(count.domains)
        index = self.state.index
        open_domains = index.domains_within(count.rule.key, count.eligible & index.open_to(self.pod.spec))
        return len({*open_domains, *count.occupied})

    def short_of_domains(self) -> Spread | None:
        """Returns a hard rule that stays broken however evenly the pods stand, for want of domains."""
        for rule in self.rules:
            if rule.hard and rule.min_domains > 1 and spread.count(self.state, self.pod, rule).skew > rule.max_skew:
                return rule
        return None

    def is_outside(self, pod: Pod) -> bool:
        """Whether the pod is on a node that the workload may not use, or in the zone being drained."""
        return not self.allowed >> self.state.index.position[pod.node] & 1

    def tallies(self) -> RuleCounts:
        """Counts the pods under every rule, as they stand now."""
        self._keep_up()
        counts = [spread.count(self.state, self.pod, rule) for rule in self.rules]
        levels = [
            Counter(count.occupied.values()) + Counter({0: domains - len(count.occupied)})
            for count, domains in zip(counts, self._domains, strict=True)
        ]
        selectors = [rule.selector_for(self.pod.labels) for rule in self.rules]
        return RuleCounts(self.state, self.rules, selectors, counts, levels)
