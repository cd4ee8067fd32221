"""Works out how far the demo's story has come, from the cluster's state and from what has been seen of it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Literal, NamedTuple

from placement.engine.cluster.objects import Key
from placement.engine.objectives.judgement import Judgement, Result
from placement.models import Job, Workload
from placement.services.demo import faults
from placement.services.demo.faults import Fault
from placement.services.demo.kills import Fate, Kill


class Chapter(StrEnum):
    VERIFY = "verify"
    KILL = "kill"
    REVIVE = "revive"
    FIX = "fix"
    KILL_AGAIN = "kill_again"


_TITLES = {
    Chapter.VERIFY: "Verify a cluster that looks healthy",
    Chapter.KILL: "Kill a zone, and watch the prediction come true",
    Chapter.REVIVE: "Revive the zone",
    Chapter.FIX: "Fix the cluster",
    Chapter.KILL_AGAIN: "Kill the zone again, and watch the objectives hold",
}
Progress = Literal["done", "skipped", "now", "later"]


class StoryStep(NamedTuple):
    number: int
    chapter: Chapter
    title: str
    progress: Progress
    # Whether it is the present step or the one that led to it, whose outcome the reader still needs.
    is_recent: bool


@dataclass
class Story:
    cluster: str
    judgements: dict[Key, Judgement]
    # What the reader's verification found, or None before it.
    verified: list[Fault] | None
    # Oldest first.
    kills: Sequence[Kill]
    dead_zones: list[str]
    # The newest fix.
    fix_job: Job | None

    @property
    def is_safe(self) -> bool:
        return faults.is_safe(self.judgements)

    @property
    def unsafe_kill(self) -> Kill | None:
        """The last kill of a cluster that was predicted to fail."""
        return next((kill for kill in reversed(self.kills) if not kill.was_safe), None)

    @property
    def safe_kill(self) -> Kill | None:
        return next((kill for kill in reversed(self.kills) if kill.was_safe), None)

    @property
    def has_held(self) -> bool:
        kill = self.safe_kill
        return kill is not None and kill.came_to_rest and not kill.missed

    @property
    def fates_after_fix(self) -> list[Fate]:
        """How the workloads that failed before the fix fare in the kill after it, and any other that fails now."""
        if self.safe_kill is None:
            return []
        keys = {fate.key for kill in self.kills for fate in kill.notable}
        for fault in self.verified or ():
            keys.update((fault.key, *fault.dependants))
        return [fate for fate in self.safe_kill.fates if fate.key in keys]

    @property
    def is_recovering(self) -> bool:
        return bool(self.kills) and not self.kills[-1].is_over and not self.dead_zones

    @property
    def zone_to_kill(self) -> str:
        """The zone that was killed before the fix, or else the one whose loss fails or failed the most workloads."""
        if self.unsafe_kill:
            return self.unsafe_kill.zone
        failures: Counter[str] = Counter()
        for judgement in [*self.judgements.values(), *(fault.judgement for fault in self.verified or ())]:
            failures.update({in_zone.zone: int(in_zone.result is Result.FAIL) for in_zone in judgement.zones})
        return max(sorted(failures), key=failures.__getitem__, default="")

    @property
    def severity_to_fix(self) -> str:
        """The least severe findings that the fix must cover. Warnings take minutes more, and are left if possible."""
        critical = Workload.objects.filter(cluster=self.cluster, health=Workload.Health.CRITICAL)
        critical_keys = {Key(*key) for key in critical.values_list(*Key._fields)}
        at_fault = {fault.key for fault in faults.find(self.cluster, self.judgements)}
        return "critical" if at_fault <= critical_keys else "warning"

    @cached_property
    def chapter(self) -> Chapter | None:
        """The present chapter, or None once the story has been told."""
        if self.has_held:
            return None
        if self.kills and not self.kills[-1].is_over:
            return _during(self.kills[-1])
        if self.fix_job and self.fix_job.is_open:
            return Chapter.FIX
        if self.is_safe:
            return Chapter.KILL_AGAIN
        if self.fix_job or self._is_done(Chapter.KILL):
            return Chapter.FIX
        return Chapter.KILL if self.verified is not None or self.kills else Chapter.VERIFY

    @cached_property
    def steps(self) -> list[StoryStep]:
        chapters = list(Chapter)
        reached = chapters.index(self.chapter) if self.chapter else len(chapters)
        steps = []
        for position, chapter in enumerate(chapters):
            progress: Progress = "now" if position == reached else "later"
            if position < reached:
                progress = "done" if self._is_done(chapter) else "skipped"
            steps.append(StoryStep(position + 1, chapter, _TITLES[chapter], progress, reached - position in (0, 1)))
        return steps

    @property
    def present(self) -> StoryStep | None:
        return next((step for step in self.steps if step.progress == "now"), None)

    def _is_done(self, chapter: Chapter) -> bool:
        match chapter:
            case Chapter.VERIFY:
                return self.verified is not None
            case Chapter.KILL:
                return any(kill.came_to_rest and not kill.was_safe for kill in self.kills)
            case Chapter.REVIVE:
                return any(kill.is_over and not kill.was_safe for kill in self.kills)
            case Chapter.FIX:
                return self.is_safe or self.safe_kill is not None
            case Chapter.KILL_AGAIN:
                return self.has_held


def _during(kill: Kill) -> Chapter:
    if kill.was_safe:
        return Chapter.KILL_AGAIN
    return Chapter.KILL if kill.is_watched and not kill.came_to_rest else Chapter.REVIVE
