"""Watches a killed zone, and holds what became of each objective against the judgement from before.

The stored results cannot tell that by themselves. While a zone is down they ask about the loss of a further one, and
they forget a shortage of pods as soon as it is over.
"""

import time
from collections.abc import Collection
from dataclasses import dataclass

from placement.engine.cluster.objects import Key
from placement.engine.objectives import line
from placement.engine.objectives.judgement import Judgement, Result
from placement.models import Node, Outage, OutageComparison, Pod
from placement.services.base.database import consistent_read
from placement.services.demo import faults

# An outage that departs from its drill must come to an end too, or the story could not say so.
_PATIENCE_SECONDS = 90


@dataclass
class Fate:
    """One workload in one outage. The counts are of ready pods or, for a group, of whole members."""

    key: Key
    before: Judgement
    predicted: Result
    latest: Judgement
    fewest: int
    fell_short: bool = False
    # From the kill until it was last seen without all its pods.
    away_seconds: float = 0
    fell_with_root: bool = False

    def note(self, judgement: Judgement, seconds: float) -> None:
        self.latest = judgement
        self.fewest = min(self.fewest, judgement.ready)
        self.fell_short |= judgement.ready < (judgement.needed or 0)
        if judgement.ready < judgement.wanted:
            self.away_seconds = seconds

    @property
    def misses_recovery(self) -> bool:
        objective = line.parse(self.before.objective)
        if objective.recover == line.EVENTUALLY and self.before.needs_node_deletion:
            # It may wait for someone to delete the dead Nodes, and with that the watch ends.
            return False
        is_late = isinstance(objective.recover, int) and self.away_seconds > objective.recover
        return is_late or (objective.asks_for_recovery and self.latest.ready < self.latest.wanted)

    @property
    def result(self) -> Result:
        return Result.FAIL if self.fell_short or self.misses_recovery or self.fell_with_root else Result.PASS


class Kill:
    """The loss of one zone, from the moment at which its nodes fall silent until the cluster is whole again."""

    def __init__(self, cluster: str, zone: str, nodes: Collection[str], judgements: dict[Key, Judgement]) -> None:
        self.cluster = cluster
        self.zone = zone
        self.was_safe = faults.is_safe(judgements)
        self.fates = _predicted_fates(zone, judgements)
        # Kubernetes has done all that it will do about the loss.
        self.came_to_rest = False
        # False once the zone is revived, its Nodes are deleted or another is killed: none of that was predicted.
        self.is_watched = True
        self.is_over = False
        self._nodes = set(nodes)
        self._killed_at = self._last_down_at = time.monotonic()

    @property
    def missed(self) -> list[Fate]:
        return [fate for fate in self.fates if fate.result is Result.FAIL]

    @property
    def surprises(self) -> list[Fate]:
        return [fate for fate in self.fates if fate.result is not fate.predicted]

    @property
    def notable(self) -> list[Fate]:
        """The workloads that were predicted to fail, and any other that did."""
        missed = self.missed if self.came_to_rest else []
        return [fate for fate in self.fates if fate.predicted is Result.FAIL or fate in missed]

    def look(self, dead_nodes: set[str]) -> None:
        """Takes in what the last poll stored."""
        now = time.monotonic()
        if dead_nodes != self._nodes:
            self.is_watched = False
        with consistent_read():
            judgements = faults.stored_judgements(self.cluster)
            if self.is_watched:
                self._note(judgements, now - self._killed_at)
                self.came_to_rest |= self._is_at_rest() or now - self._killed_at > _PATIENCE_SECONDS
            if dead_nodes:
                self._last_down_at = now
            else:
                self.is_over = self._is_whole(judgements) or now - self._last_down_at > _PATIENCE_SECONDS

    def _note(self, judgements: dict[Key, Judgement], seconds: float) -> None:
        for fate in self.fates:
            if fate.key in judgements:
                fate.note(judgements[fate.key], seconds)
        missed = {fate.key for fate in self.missed}
        for fate in self.fates:
            # A webhook's victim is not counted here: its own missing pods have to show that it was refused.
            if line.parse(fate.before.objective).needs:
                fate.fell_with_root = not missed.isdisjoint(fate.before.roots)

    def _is_at_rest(self) -> bool:
        pods = Pod.objects.filter(cluster=self.cluster)
        # A DaemonSet's pods are never evicted.
        to_evict = pods.filter(node__in=self._nodes).exclude(owner_kind="DaemonSet")
        if to_evict.exclude(status="Terminating").exists() or pods.filter(status="Starting").exists():
            return False
        # For a moment, a replacement that will find a node looks like one that will not.
        ongoing = OutageComparison.objects.filter(cluster=self.cluster, outage__zone=self.zone, outage__ended_at=None)
        losses = [loss for comparison in ongoing for loss in comparison.losses]
        return bool(losses) and all(loss.still_in_zone or loss.actual <= loss.predicted for loss in losses)

    def _is_whole(self, judgements: dict[Key, Judgement]) -> bool:
        ready_nodes = Node.objects.filter(cluster=self.cluster, name__in=self._nodes, ready=True).count()
        if ready_nodes < len(self._nodes) or Outage.objects.filter(cluster=self.cluster, ended_at=None).exists():
            return False
        return all(judgement.ready >= judgement.wanted for judgement in judgements.values())


def _predicted_fates(zone: str, judgements: dict[Key, Judgement]) -> list[Fate]:
    fates = []
    for key, judgement in judgements.items():
        predicted = next((in_zone.result for in_zone in judgement.zones if in_zone.zone == zone), Result.UNKNOWN)
        if predicted is not Result.UNKNOWN and judgement.result is not Result.EXEMPT:
            fates.append(Fate(key, judgement, predicted, latest=judgement, fewest=judgement.ready))
    return fates
