"""Adds nodes until every loss's drill finds room enough, and then takes away each node that can go."""

from collections import Counter
from collections.abc import Iterator
from itertools import combinations_with_replacement

from placement.engine.capacity import packing
from placement.engine.capacity.checking import Checker
from placement.engine.capacity.sorts import Counts, Reach
from placement.engine.cluster.objects import Key
from placement.engine.objectives.outlook import Scenario

# Each round adds at least one node for a pod that would take it, so this is reached only through a fault.
_MOST_ROUNDS = 200
# Exchanges are tried for answers of up to this many nodes, and for this many drills.
_FEW_NODES = 12
_MOST_EXCHANGE_DRILLS = 24


class Unsettled(Exception):
    """However many nodes were added, the drills kept asking for more."""


def enough(checker: Checker, estimate: Counts) -> Counts:
    """Returns nodes with which every drill passes, starting from the estimate."""
    sure, step = Counter(estimate), 1
    # Which nodes end a contest for room cannot be told, so these are doubled until it ends.
    guessed: Counts = Counter()
    for _ in range(_MOST_ROUNDS):
        counts = sure + guessed
        failing = [scenario for scenario in checker.scenarios if not checker.suffices(counts, scenario)]
        if not failing:
            return counts
        if short := [scenario for scenario in failing if checker.outcome(counts, scenario).stranded]:
            sure += packing.nodes_for(checker.sorts, [checker.shortfall(counts, scenario) for scenario in short])
            continue
        hopeless = {scenario.zone: _beyond_help(checker, counts, scenario, step - 1) for scenario in failing}
        if any(hopeless.values()):
            for zone, keys in hopeless.items():
                checker.beyond_help[zone] |= keys
            guessed, step = Counter(), 1
            continue
        wanted = {position for scenario in failing for position in _for_contested(checker, counts, scenario)}
        guessed += Counter(dict.fromkeys(sorted(wanted), step))
        step *= 2
    raise Unsettled


def _beyond_help(checker: Checker, counts: Counts, scenario: Scenario, added_a_zone: int) -> set[Key]:
    """Returns the workloads that are still contested, although each of their rivals has had a node to itself."""
    outcome = checker.outcome(counts, scenario)
    rivals = min(outcome.displaced, len(checker.sorts.snapshot.nodes) + _FEW_NODES)
    # Rules that look at each other's pods can leave one out in some order, whatever the room.
    entangled_rivals = min(sum(outcome.entangled.values()), _FEW_NODES)
    return {
        key
        for key in checker.contested(counts, scenario)
        if added_a_zone >= (entangled_rivals if key in outcome.entangled else rivals)
    }


def _for_contested(checker: Checker, counts: Counts, scenario: Scenario) -> Iterator[int]:
    """Yields, for each contested workload, the largest sort that suits it in each zone."""
    sorts = checker.sorts
    for pod in checker.contested(counts, scenario).values():
        remoteness = {each: packing.remoteness(sorts, each, pod) for each in sorts.suiting(pod, scenario.zone)}
        nearest = [each for each in remoteness if remoteness[each] == min(remoteness.values())]
        by_size = sorted(nearest, key=lambda each: (sorts.all[each].size.room.get("cpu", 0), -each))
        yield from {sorts.all[each].zone: each for each in by_size}.values()


class _OutOfDrills(Exception):
    pass


class Pruning:
    """`counts` suffice at every moment, so that the work can stop at any."""

    def __init__(self, checker: Checker, counts: Counts, most_drills: int | None) -> None:
        self.counts = counts
        self.is_minimal = False
        self._checker = checker
        self._most_drills = most_drills
        self._scenarios = list(checker.scenarios)
        # By lost zone, the surviving nodes that were too few.
        self._too_few: dict[str, list[Counts]] = {scenario.zone: [] for scenario in checker.scenarios}

    def run(self) -> None:
        try:
            self._prune()
            last = self._checker.drills + _MOST_EXCHANGE_DRILLS
            while self.counts.total() <= _FEW_NODES and self._exchange(last):
                self._prune()
        except _OutOfDrills:
            return

    def _surviving(self, counts: Counts, scenario: Scenario) -> Counts:
        return Counter({each: n for each, n in counts.items() if self._checker.sorts.all[each].zone != scenario.zone})

    def _adopts(self, counts: Counts) -> bool:
        checker = self._checker
        # Answers that are known cost nothing, and the loss that failed last is the likeliest to fail again.
        for scenario in sorted(self._scenarios, key=lambda each: not checker.is_known(counts, each)):
            is_spent = self._most_drills is not None and checker.drills >= self._most_drills
            if is_spent and not checker.is_known(counts, scenario):
                raise _OutOfDrills
            if not checker.suffices(counts, scenario):
                self._scenarios.remove(scenario)
                self._scenarios.insert(0, scenario)
                self._too_few[scenario.zone].append(self._surviving(counts, scenario))
                return False
        self.counts, self.is_minimal = counts, False
        return True

    def _prune(self) -> None:
        """Ends after a round in which no single node could go. A sort that gives way is asked for twice as many."""
        sorts = self._checker.sorts.all
        steps = dict.fromkeys(self.counts, 1)
        is_settled = False
        while not is_settled:
            is_settled = True
            # Remote sorts first, then small ones, so that those which stay are few and easy to add.
            for each in sorted(self.counts, key=lambda each: (-sorts[each].reach, sorts[each].size.room.get("cpu", 0))):
                step = min(steps[each], self.counts[each])
                went = self._adopts(self.counts - Counter({each: step}))
                steps[each] = 2 * step if went else max(step // 2, 1)
                is_settled = is_settled and not went and step == 1
        self.is_minimal = True

    def _exchange(self, last_drill: int) -> bool:
        """Puts one node in the place of two, if the drills allow."""
        sorts = self._checker.sorts.all
        present = [each for each, sort in enumerate(sorts) if sort.reach is Reach.PRESENT]
        for pair in map(Counter, combinations_with_replacement(sorted(self.counts), 2)):
            devices = {device for each in pair for device in sorts[each].devices}
            no_dearer = [each for each in present if sorts[each].devices <= devices]
            for position in no_dearer if pair <= self.counts else ():
                if self._checker.drills >= last_drill:
                    return False
                counts = self.counts - pair + Counter([position])
                if not self._has_failed_with_more(counts) and self._adopts(counts):
                    return True
        return False

    def _has_failed_with_more(self, counts: Counts) -> bool:
        return any(
            self._surviving(counts, scenario) <= too_few
            for scenario in self._scenarios
            for too_few in self._too_few[scenario.zone]
        )
