"""When, within a period, Zonewise had data on a cluster."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import accumulate, pairwise

from placement.models import Observation
from placement.services.reports.evidence.periods import Period
from placement.services.reports.evidence.values import Gap, GapCause

_MESSAGES = {
    GapCause.BEFORE_RECORDS: "Before the first sync of which a record is kept.",
    GapCause.POLL_FAILED: "A poll failed, and none succeeded in this time.",
    GapCause.NO_POLL: "No poll finished, as when Zonewise is not running.",
    GapCause.CLUSTER_REMOVED: "The cluster had been removed from Zonewise.",
}


class Coverage:
    """`runs` are all of the cluster's, oldest first."""

    def __init__(self, runs: Sequence[Observation], period: Period) -> None:
        self.period = period
        self.gaps = _gaps(runs, period)
        in_period = [run for run in runs if run.until >= period.since and run.since <= period.until]
        self.poll_seconds = max((run.poll_seconds for run in in_period), default=None)
        self.has_data_at_end = any(run.until >= period.until for run in in_period)
        self._upgrades = [later.since for earlier, later in pairwise(runs) if earlier.version != later.version]
        self._starts = [gap.since for gap in self.gaps]
        self._ends = [gap.until for gap in self.gaps]
        self._missed_before = list(accumulate((gap.until - gap.since for gap in self.gaps), initial=timedelta()))

    def missed(self, since: datetime, until: datetime) -> timedelta:
        """How much of this time had no data."""
        return self._missed_until(until) - self._missed_until(since)

    def _missed_until(self, moment: datetime) -> timedelta:
        begun = bisect_right(self._starts, moment)
        if not begun:
            return timedelta()
        return self._missed_before[begun] - max(self._ends[begun - 1] - moment, timedelta())

    def blind_since(self, moment: datetime) -> datetime:
        """The start of the gap that this moment lies in or ends. Without one, the moment itself."""
        position = bisect_left(self._ends, moment)
        return min(self._starts[position], moment) if position < len(self.gaps) else moment

    def was_upgraded(self, since: datetime, until: datetime) -> bool:
        return any(since <= at <= until for at in self._upgrades)


def _gaps(runs: Sequence[Observation], period: Period) -> list[Gap]:
    gaps = []
    seen_until, cause = period.since, GapCause.BEFORE_RECORDS
    for run in runs:
        if run.since > period.until:
            break
        if run.since > seen_until:
            gaps.append(_gap(seen_until, run.since, cause))
        seen_until = max(seen_until, run.until)
        cause = GapCause(run.end) if run.end in _MESSAGES else GapCause.NO_POLL
    if seen_until < period.until:
        gaps.append(_gap(seen_until, period.until, cause))
    return gaps


def _gap(since: datetime, until: datetime, cause: GapCause) -> Gap:
    return Gap(since=since, until=until, seconds=(until - since).total_seconds(), cause=cause, message=_MESSAGES[cause])


def share(part: timedelta, whole: timedelta) -> float | None:
    """Rounds down to six places, so that only the whole is ever 1."""
    if not whole:
        return None
    return (part // timedelta.resolution) * 1_000_000 // (whole // timedelta.resolution) / 1_000_000
