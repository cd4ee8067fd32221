"""Finds the changes of a workload's objective, and tells which of them ask for less."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache

from placement.engine.constraints.policy import PolicyError
from placement.engine.objectives import line
from placement.engine.objectives.choosing import Source
from placement.models import ResultSpan
from placement.services.reports.evidence import audit_trail
from placement.services.reports.evidence.audit_trail import AuditTrail
from placement.services.reports.evidence.values import AuditRow, Direction, Revision

_SET_IN_ZONEWISE = {Source.WORKLOAD, Source.GROUP, Source.SELECTOR, Source.NAMESPACE}


def of(spans: Sequence[ResultSpan], trail: AuditTrail) -> Iterator[Revision]:
    earlier = None
    last_readable = None
    for span in spans:
        # A blank line means that the objective was not known for a time, which is no change to it.
        if not span.objective:
            continue
        if earlier and (earlier.objective, earlier.source) != (span.objective, span.source):
            # A line that cannot be read must not hide that the one after it is weaker than the one before it.
            before = last_readable or earlier
            yield Revision(
                at=span.since,
                before=before.objective,
                source_before=before.source,
                wanted_before=before.wanted,
                after=span.objective,
                source=span.source,
                wanted=span.wanted,
                direction=direction(before.objective, span.objective, span.wanted),
                changes=audited(earlier, span, trail),
            )
        earlier = span
        if _parsed(span.objective):
            last_readable = span


def audited(earlier: ResultSpan, later: ResultSpan, trail: AuditTrail) -> list[AuditRow]:
    """The audit rows about objectives from the time of the change. An annotation or a default leaves none."""
    if _SET_IN_ZONEWISE.isdisjoint((earlier.source, later.source)):
        return []
    since = earlier.last_seen or earlier.since
    rows = trail.decided(audit_trail.OBJECTIVES, later.key, since, later.since)
    # A row from before the earlier span tells of that span's objective.
    return trail.shown(row for row in rows if row.at >= earlier.since)


def direction(before: str, after: str, wanted: int) -> Direction:
    """Compares what two lines ask of a workload that wants so many pods."""
    old, new = _parsed(before), _parsed(after)
    if old is None or new is None:
        return Direction.UNKNOWN
    if _asks_for_more(old, new, wanted):
        return Direction.WEAKER
    return Direction.STRONGER if _asks_for_more(new, old, wanted) else Direction.EQUAL


def _asks_for_more(one: line.Objective, other: line.Objective, wanted: int) -> bool:
    """Whether it does so in any respect."""
    keeps_more = one.needed_of(wanted) > other.needed_of(wanted)
    if one.room == line.STANDING and other.room != line.STANDING:
        return True
    return keeps_more or _time_allowed(one) < _time_allowed(other) or not set(one.needs) <= set(other.needs)


def _time_allowed(objective: line.Objective) -> tuple[bool, float]:
    return not objective.asks_for_recovery, objective.recover if isinstance(objective.recover, int) else math.inf


# Thousands of workloads share a handful of lines.
@lru_cache(maxsize=1024)
def _parsed(text: str) -> line.Objective | None:
    try:
        return line.parse(text)
    except PolicyError:
        return None
