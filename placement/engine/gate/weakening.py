"""Tells whether a workload's objective asks for less than it did."""

import math

from placement.engine.cluster.reasons import Reason
from placement.engine.gate.answer import GateCode
from placement.engine.objectives import line
from placement.engine.objectives.choosing import Choice, Source
from placement.engine.objectives.judgement import Judgement
from placement.engine.objectives.line import Objective

CODES = (GateCode.OBJECTIVE_WEAKENED, GateCode.OBJECTIVE_REMOVED)


def of(old: Choice, wanted_before: int, new: Choice | None, judgement: Judgement | None) -> Reason | None:
    """`new` and its judgement are None for a workload that is scaled to zero."""
    if old.objective is None:
        return None
    was_stated = old.source is not Source.DEFAULT
    if new is None or judgement is None:
        message = f"It is scaled to zero, which ends its objective {old.line}."
        return Reason(GateCode.OBJECTIVE_REMOVED, message) if was_stated else None
    if was_stated and new.source is Source.DEFAULT:
        return Reason(
            GateCode.OBJECTIVE_REMOVED, f"Its objective {old.line} is removed, leaving the default {new.line}."
        )
    if new.objective is None:
        return Reason(GateCode.OBJECTIVE_WEAKENED, f"Its objective {old.line} gives way to none. {new.why}")
    # Only a single replica must recover by default, since more of them have others to stand in.
    has_outgrown_default = wanted_before == 1 < judgement.wanted and old.objective.recover == line.EVENTUALLY
    if (
        _keeps_fewer(old, wanted_before, new, judgement.wanted)
        or (_seconds(new.objective) > _seconds(old.objective) and not has_outgrown_default)
        or not set(old.objective.needs) <= set(new.objective.needs)
        or old.objective.room == line.STANDING != new.objective.room
    ):
        why = f": {new.why[0].lower()}{new.why[1:]}" if new.source is Source.DEFAULT else "."
        return Reason(GateCode.OBJECTIVE_WEAKENED, f"Its objective falls from {old.line} to {new.line}{why}")
    return None


def _keeps_fewer(old: Choice, wanted_before: int, new: Choice, wanted: int) -> bool:
    assert old.objective is not None and new.objective is not None
    needed = new.objective.needed_of(wanted)
    if old.keep_is_default and new.keep_is_default and old.objective.keep != line.MAJORITY:
        # The default follows the number of replicas, so it gives something up only when it lets the workload go down.
        return not needed and bool(old.objective.needed_of(wanted_before))
    return needed < old.objective.needed_of(wanted)


def _seconds(objective: Objective) -> float:
    if isinstance(objective.recover, int):
        return objective.recover
    return 2**31 if objective.asks_for_recovery else math.inf
