"""Holds plans against an exhaustive search that shares no code with the engine."""

from functools import cache
from math import inf

from hypothesis import given, settings
from hypothesis import strategies as st

from placement.engine.cluster import labels
from tests.engine.rebalance.builders import app, nodes, plan_of, snapshot, spread


class Puzzle:
    """Pods per node, under hard rules given as (characters of a node's name that make its domain, maxSkew)."""

    def __init__(self, room, rules):
        self.room, self.rules = room, rules

    def _per(self, pods, width):
        return {name[:width]: sum(pod[:width] == name[:width] for pod in pods) for name in self.room}

    def badness(self, pods):
        """For each rule, the pods that must still move and then the sum of squares; zeros once it is met."""
        found = []
        for width, max_skew in self.rules:
            counts = self._per(pods, width).values()
            need = min(
                max(sum(max(low - n, 0) for n in counts), sum(max(n - low - max_skew, 0) for n in counts))
                for low in range(len(pods) + 1)
            )
            found.append((need, sum(n * n for n in counts)) if need else (0, 0))
        return found

    def landings(self, pods):
        def fits(name):
            tallies = [(self._per(pods, width), name[:width], max_skew) for width, max_skew in self.rules]
            spread_allows = all(tally[own] + 1 - min(tally.values()) <= skew for tally, own, skew in tallies)
            return spread_allows and pods.count(name) < self.room[name]

        return [tuple(sorted([*pods, name])) for name in self.room if fits(name)]

    def evict(self, pods, node):
        """Where an eviction can lead, or nowhere if any of its outcomes would not help."""
        rest, before = list(pods), self.badness(pods)
        rest.remove(node)
        outcomes = self.landings(rest)
        results = map(self.badness, outcomes)
        safe = all(
            each != before and all(now <= then for now, then in zip(each, before, strict=True)) for each in results
        )
        return outcomes if safe else []

    def solved(self, pods):
        return not any(need for need, _ in self.badness(pods))

    def fewest_moves(self, pods, luck):
        """`luck` picks among an eviction's outcomes: min for the best, max for the worst. inf if nothing works."""

        @cache
        def moves(pods):
            if self.solved(pods):
                return 0
            choices = filter(None, (self.evict(pods, node) for node in set(pods)))
            return 1 + min((luck(map(moves, outcomes)) for outcomes in choices), default=inf)

        return moves(pods)


@st.composite
def clusters(draw):
    names = [f"{zone}{n}" for zone in "abc" for n in range(1, draw(st.integers(1, 2)) + 1)]
    pods = tuple(sorted(draw(st.lists(st.sampled_from([*names, *names[:2] * 2]), min_size=2, max_size=8))))
    return pods, {name: pods.count(name) + draw(st.sampled_from([9, 9, 2, 1, 0])) for name in names}


def planned(pods, puzzle):
    """The plan's length, or inf if it leaves a rule broken, after checking that each of its moves is safe."""
    keys = {1: labels.ZONE, 2: labels.HOSTNAME}
    rules = [spread(key=keys[width], max_skew=max_skew) for width, max_skew in puzzle.rules]
    plan = plan_of(snapshot(*app(" ".join(pods), rules=rules), on=nodes(" ".join(puzzle.room), **puzzle.room)))
    for move in plan.moves:
        after = [*pods, move.to_node]
        after.remove(move.from_node)
        assert tuple(sorted(after)) in puzzle.evict(pods, move.from_node)
        pods = tuple(sorted(after))
    assert bool([skip for skip in plan.skipped if skip.code != "within-rules"]) != puzzle.solved(pods)
    return len(plan.moves) if puzzle.solved(pods) else inf


@settings(max_examples=100)
@given(clusters())
def test_under_a_zone_rule_with_skew_1_a_plan_is_as_short_as_the_optimum(cluster):
    pods, room = cluster
    puzzle = Puzzle(room, [(1, 1)])
    assert planned(pods, puzzle) == puzzle.fewest_moves(pods, min)


@settings(max_examples=150)
@given(clusters(), st.integers(1, 3), st.sampled_from([None, 1, 2]))
def test_under_other_rules_a_plan_is_no_longer_than_the_best_that_needs_no_luck(cluster, zone_skew, host_skew):
    """Here the optimum depends on which node the scheduler picks, which no plan can choose."""
    pods, room = cluster
    puzzle = Puzzle(room, [(1, zone_skew), (2, host_skew)] if host_skew else [(1, zone_skew)])
    assert puzzle.fewest_moves(pods, min) <= planned(pods, puzzle) <= puzzle.fewest_moves(pods, max)
