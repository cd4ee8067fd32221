"""The orders in which a drill replays the displaced pods. There are too many to try all, so it tries the harshest."""

import hashlib
from collections.abc import Iterator, Mapping

from placement.engine.cluster.objects import Key, Pod
from placement.engine.predict.recovery import Order

NewPods = Mapping[Key, list[Pod]]

# Up to this many placements are spent on letting each doubtful workload come last in turn.
_MOST_PLACEMENTS = 1500
# Within that limit, each comes last after this many orders of the others.
_MOST_ROUNDS = 6
# The same two limits for the orders in which the pods of different workloads are mixed.
_MOST_SHUFFLED_PLACEMENTS = 300
_MOST_SHUFFLED_ROUNDS = 12
_AFTER_ALL = 2**32


def each_last(doubtful: list[Key], new_pods: NewPods) -> Iterator[Order]:
    """Yields orders of whole workloads. A workload with no rank comes first."""
    if not doubtful:
        return
    # Small pods that come first use up the gaps that a large one needs.
    by_size = sorted(doubtful, key=lambda key: new_pods[key][0].spec.scored_requests)
    largest_last = {key: rank for rank, key in enumerate(by_size, start=1)}
    rounds = min(_MOST_PLACEMENTS // (len(doubtful) * _count(new_pods)), _MOST_ROUNDS)
    if not rounds:
        yield of_workloads(largest_last, new_pods)
    last = len(new_pods) + 1
    for number, key in enumerate(by_size * rounds):
        is_first_round = number < len(by_size)
        others = largest_last if is_first_round else {other: scattered(number, other) % last for other in new_pods}
        yield of_workloads(others | {key: last}, new_pods)


def can_shuffle(new_pods: NewPods) -> bool:
    return _count(new_pods) <= _MOST_SHUFFLED_PLACEMENTS


def shuffled(doubtful: list[Key], new_pods: NewPods) -> Iterator[Order]:
    """Yields orders of single pods, as when the nodes are emptied one by one. Each doubtful workload ends some."""
    if not doubtful:
        return
    affordable = _MOST_SHUFFLED_PLACEMENTS // _count(new_pods)
    for number, last in enumerate((doubtful * _MOST_SHUFFLED_ROUNDS)[:affordable]):
        ranks = {}
        for key, pods in new_pods.items():
            # A workload's own pods keep their order, on which a StatefulSet insists.
            ranks[key] = sorted(scattered(number, key, turn) for turn in range(len(pods)))
        ranks[last][-1] = _AFTER_ALL
        yield Order(ranks, last_of_ties=number // len(doubtful) % 2 == 0)


def _count(new_pods: NewPods) -> int:
    return sum(map(len, new_pods.values()))


def of_workloads(ranks: Mapping[Key, int], new_pods: NewPods) -> Order:
    return Order({key: [rank] * len(new_pods[key]) for key, rank in ranks.items()})


def scattered(*parts: object) -> int:
    """A number that looks random, and is the same whenever the same question is asked."""
    return int.from_bytes(hashlib.blake2b(" ".join(map(str, parts)).encode(), digest_size=4).digest())
