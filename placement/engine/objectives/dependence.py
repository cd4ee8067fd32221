"""Fails the workloads whose dependencies fall with a zone, and traces each such failure to its root."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple, Protocol

from placement.engine.cluster import wording
from placement.engine.cluster.objects import Key
from placement.engine.cluster.snapshot import Snapshot
from placement.engine.objectives.judgement import Result
from placement.engine.objectives.outlook import Scenario


class Fate(NamedTuple):
    """What a scenario does to a workload that others need, leaving aside what it needs itself."""

    result: Result
    # Goes on from "which".
    how: str = ""


class Graph(Protocol):
    snapshot: Snapshot

    def needs(self, key: Key) -> tuple[Key, ...]: ...

    def fate(self, key: Key, scenario: Scenario) -> Fate: ...


class Chain(NamedTuple):
    """From what a workload names itself, to the first workload along the way that does not withstand the loss."""

    links: tuple[Key, ...]
    fate: Fate

    @property
    def root(self) -> Key:
        return self.links[-1]

    def __str__(self) -> str:
        return f"it needs {', which needs '.join(map(str, self.links))}, which {self.fate.how}"


def broken_chains(graph: Graph, key: Key, scenario: Scenario) -> Iterator[Chain]:
    """Yields the shortest chain to each workload that this one rests on, and that falls or cannot be judged."""
    seen = {key}
    paths: deque[tuple[Key, ...]] = deque([()])
    while paths:
        path = paths.popleft()
        for needed in graph.needs(path[-1] if path else key):
            if needed in seen:
                continue
            seen.add(needed)
            links = (*path, needed)
            if needed not in graph.snapshot.workloads:
                yield Chain(links, Fate(Result.UNKNOWN, "does not exist"))
                continue
            fate = graph.fate(needed, scenario)
            if fate.result is not Result.PASS:
                yield Chain(links, fate)
            paths.append(links)


def named(keys: tuple[Key, ...]) -> str:
    return wording.listed(map(str, keys), 3)
