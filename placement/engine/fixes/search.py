"""Finds the ways to mend one workload, and orders them from the most complete and least disruptive."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import NamedTuple

from placement.engine.cluster import wording
from placement.engine.cluster.objects import Key
from placement.engine.cluster.reasons import Reason
from placement.engine.cluster.snapshot import Restatement
from placement.engine.findings.subject import SEVERITIES, FindingCode
from placement.engine.fixes import edits, looks, moving, on_growth
from placement.engine.fixes.edits import Edited
from placement.engine.fixes.looks import Look, Ranks
from placement.engine.fixes.moving import EVENING_OUT, Moved
from placement.engine.fixes.remedies import Action, Option, Step
from placement.engine.fixes.workbench import Workbench
from placement.engine.rebalance.guards import ObstacleCode

HARMS_ANOTHER = "harms-another"
LEFT_TO_CHANCE = "left-to-chance"


class Way(NamedTuple):
    """Steps that mend something, and make nothing worse for the workload itself."""

    option: Option
    change: Restatement
    look: Look
    # How many targets of each severity it leaves.
    leaves: tuple[int, ...]
    downtime: str = ""

    @property
    def edits(self) -> list[Step]:
        return [step for step in self.option.steps if step.action is Action.EDIT]

    @property
    def is_complete(self) -> bool:
        return not any(self.leaves)

    @property
    def needs_new_nodes(self) -> bool:
        return any(step.new_nodes for step in self.option.steps)

    def rank(self) -> tuple[tuple[int, ...], bool, bool, bool, int]:
        """Sorts the best first. Among equals, the candidates' own order decides, which gives up least protection."""
        restarts = any(step.restarts for step in self.option.steps)
        return self.leaves, bool(self.downtime), self.needs_new_nodes, restarts, len(self.option.steps)


@dataclass
class Search:
    bench: Workbench
    key: Key
    targets: Ranks
    before: Look
    now: float
    # Whether Zonewise would be allowed to restart its pods.
    may_restart: bool
    # Why pods may not move, from outside the snapshot.
    held: Reason | None = None
    # What stood in the way, for the advice on what remains.
    obstacle: Reason | None = None
    refusals: list[Reason] = field(default_factory=list)

    def by_moves(self) -> Iterator[Way]:
        if moving.MENDED_BY_MOVES.isdisjoint(self.targets):
            return
        if moved := self._moved(self.before):
            with self.bench.assuming(moved.change):
                way = self._way([moved.step], moved.change)
            if way:
                yield way

    def by_edits(self, *, with_moves: bool) -> Iterator[Way]:
        """Yields each edit that helps and, `with_moves`, each that helps more when moves follow it."""
        state = self.bench.state
        workload = state.snapshot.workloads[self.key]
        holder = edits.template_holder(state, workload)
        if holder is None:
            return
        for candidate in dict.fromkeys(edits.candidates(state, holder, self.before, self.targets)):
            for policy in edits.variants(state, holder, self.before, candidate):
                edited = edits.tried(state, workload, holder, self.before, policy)
                if not isinstance(edited, Edited):
                    if edited:
                        self.refusals.append(edited)
                        # A soft host rule makes no rollout safe, and none unsafe.
                        break
                    continue
                ways = self._after_edit(edited, with_moves=with_moves)
                yield from ways
                if any(not looks.risen(self.before, way.look) for way in ways):
                    break

    def _after_edit(self, edited: Edited, *, with_moves: bool) -> list[Way]:
        with self.bench.assuming(edited.change):
            look = self.bench.look(self.key)
            ways = [self._way([edited.step], edited.change, edited.downtime, look)]
            still_uneven = any(look.ranks.get(code, len(SEVERITIES)) <= self.targets[code] for code in self._movable)
            moved = self._moved(look) if with_moves and still_uneven else None
            if moved:
                with self.bench.assuming(moved.change):
                    change = moved.change.after(edited.change)
                    ways.append(self._way([edited.step, moved.step], change, edited.downtime))
        found = [way for way in ways if way and not self._dips_in_place_of_a_move(way)]
        return [way for way in found if all(self._holds_after(end, way, with_moves) for end in edited.other_ends)]

    def _holds_after(self, other_end: Restatement, way: Way, with_moves: bool) -> bool:
        """Whether the way does no harm and keeps its promises if its rollout ends so. The job then evens it out."""
        promised = {*way.option.clears, *way.option.eases}
        with ExitStack() as undo:
            undo.enter_context(self.bench.assuming(other_end))
            look = self.bench.look(self.key)
            harm = looks.harm(self.before, look)
            if not harm and with_moves and not promised <= self._mended(look):
                workload = self.bench.state.snapshot.workloads[self.key]
                moved = None if self.held else moving.tried(self.bench.state, workload, look, EVENING_OUT, self.now)
                if isinstance(moved, Moved):
                    undo.enter_context(self.bench.assuming(moved.change))
                    look = self.bench.look(self.key)
            if not harm and promised <= self._mended(look):
                return True
        message = (
            f"Room is so short that {way.edits[0].constraints} could end with {wording.counts(look.assessment.zones)}, "
            "depending on which old pod stops first. Make room for one more pod in each zone, and ask again."
        )
        self.refusals.append(Reason(LEFT_TO_CHANCE, message, {"mends": sorted(promised)}))
        return False

    def _mended(self, look: Look) -> set[str]:
        clears, eases = looks.progress(self.targets, look.ranks)
        return {*clears, *eases}

    def _dips_in_place_of_a_move(self, way: Way) -> bool:
        """Where an eviction is too much for the objective, so is a restart that does no more than it would."""
        is_held = self.obstacle is not None and self.obstacle.code == ObstacleCode.BREAKS_OBJECTIVE
        return (
            is_held and way.edits[0].may_dip and [*way.option.clears, *way.option.eases] == [FindingCode.SKEW_EXCEEDED]
        )

    @property
    def _movable(self) -> set[str]:
        return {code for code in self.targets if code in moving.MENDED_BY_MOVES}

    def _moved(self, look: Look) -> Moved | None:
        if self.held:
            self.obstacle = self.held
            return None
        state = self.bench.state
        workload = state.snapshot.workloads[self.key]
        obstacles = []
        for guards in moving.guards_for(state, workload, look, may_restart=self.may_restart):
            moved = moving.tried(state, workload, look, guards, self.now)
            if isinstance(moved, Moved):
                return moved
            if moved.code in (ObstacleCode.WITHIN_RULES, ObstacleCode.NO_RULE):
                return None
            obstacles.append((guards.surge, moved))
        # Why no pod can be evicted says more than why a surge, the second best, is out too.
        self.obstacle = self.obstacle or min(obstacles, key=lambda obstacle: obstacle[0])[1]
        return None

    def _way(self, steps: list[Step], change: Restatement, downtime: str = "", look: Look | None = None) -> Way | None:
        """Judges the change that is being assumed."""
        look = look or self.bench.look(self.key)
        clears, eases = looks.progress(self.targets, look.ranks)
        unearned = on_growth.unearned(self.before, look, adds_nodes=any(step.new_nodes for step in steps))
        clears, eases = ([code for code in codes if code not in unearned] for codes in (clears, eases))
        if not (clears or eases):
            return None
        option = Option(steps, clears, eases)
        if harm := looks.harm(self.before, look):
            self.refuse_as_harmful(option, self.key, harm)
            return None
        left = [rank for code, rank in self.targets.items() if code not in clears and code not in eases]
        left += looks.risen(self.before, look)
        leaves = tuple(left.count(rank) for rank in range(len(SEVERITIES)))
        return Way(option, change, look, leaves, downtime)

    def refuse_as_harmful(self, option: Option, harmed: Key, harm: str) -> None:
        # Whoever may see this workload need not be allowed to see those of other namespaces.
        whom = harmed.name if harmed.namespace == self.key.namespace else "a workload in another namespace"
        steps = ", then ".join(step.description[0].lower() + step.description[1:] for step in option.steps)
        message = (
            f"It would help to {steps}, but that gives {whom} {harm}. Add room, or do it yourself if that is worth it."
        )
        self.refusals.append(Reason(HARMS_ANOTHER, message, {"mends": [*option.clears, *option.eases]}))

    def refusal_for(self, code: str) -> Reason | None:
        """Returns what spoke against a way that would have mended this finding, or else against the first edit."""
        specific = [refusal for refusal in self.refusals if code in refusal.fields.get("mends", ())]
        general = [refusal for refusal in self.refusals if "mends" not in refusal.fields]
        return next(iter([*specific, *general]), None)
