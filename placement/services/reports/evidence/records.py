"""Turns stored spans into the record of an objective, and into those of exemptions."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

import msgspec

from placement.engine.cluster.declared import Exemption
from placement.engine.objectives import choosing
from placement.engine.objectives.judgement import Result
from placement.models import ResultSpan
from placement.services.reports.evidence import revisions
from placement.services.reports.evidence.coverage import share
from placement.services.reports.evidence.lapses import Finder
from placement.services.reports.evidence.values import Direction, ExemptionRecord, ObjectiveRecord, Seconds

# After these, the workload may well have lived on unseen.
_LOST_SIGHT = (ResultSpan.End.UNREAD, ResultSpan.End.CLUSTER_REMOVED)


def of_objective(spans: Sequence[ResultSpan], finder: Finder) -> ObjectiveRecord:
    """`spans` are those of one workload that touch the period, oldest first."""
    observed: dict[str, timedelta] = defaultdict(timedelta)
    for span in spans:
        observed[span.result] += finder.observed(span)
    with_data = sum(observed.values(), timedelta())
    total = _lifetime(spans, finder)
    last = spans[-1]
    is_over = bool(finder.ended_at(last))
    changes = list(revisions.of(spans, finder.trail))
    return ObjectiveRecord(
        **last.key._asdict(),
        objective=last.objective,
        source=last.source,
        result=last.result if finder.coverage.has_data_at_end and not is_over else None,
        ended_at=last.until if is_over and last.end not in _LOST_SIGHT else None,
        seconds=Seconds(
            total=total.total_seconds(),
            met=observed[Result.PASS].total_seconds(),
            failed=observed[Result.FAIL].total_seconds(),
            unknown=observed[Result.UNKNOWN].total_seconds(),
            exempt=observed[Result.EXEMPT].total_seconds(),
            no_data=(total - with_data).total_seconds(),
        ),
        met_share=share(observed[Result.PASS], total),
        met_share_of_observed=share(observed[Result.PASS], with_data),
        weakened=any(change.direction is Direction.WEAKER for change in changes),
        revisions=changes,
        lapses=list(finder.lapses(spans)),
        doubts=list(dict.fromkeys(span.summary for span in spans if span.result == Result.UNKNOWN)),
    )


def _lifetime(spans: Sequence[ResultSpan], finder: Finder) -> timedelta:
    """The period, less the time in which the workload is known to have been absent or to have had no objective."""
    period = finder.coverage.period
    total = timedelta()
    counted_until = period.since
    is_out_of_sight = False
    for span in spans:
        since, until = finder.within(span)
        # One that is first seen after a gap may have been there throughout it.
        since = counted_until if is_out_of_sight else max(finder.coverage.blind_since(since), counted_until)
        total += max(until - since, timedelta())
        counted_until = max(until, counted_until)
        is_out_of_sight = span.end in _LOST_SIGHT
    return total + (period.until - counted_until if is_out_of_sight else timedelta())


def of_exemptions(spans: Iterable[ResultSpan], finder: Finder) -> list[ExemptionRecord]:
    covered: dict[Exemption, list[ResultSpan]] = defaultdict(list)
    for span in spans:
        if span.exemption:
            covered[msgspec.convert(span.exemption, Exemption)].append(span)
    records = []
    for exemption, excused in covered.items():
        is_over = all(finder.ended_at(span) for span in excused)
        records.append(
            ExemptionRecord(
                scope=choosing.describe(exemption.scope),
                reason=exemption.reason,
                author=exemption.author,
                until=datetime.fromisoformat(exemption.until),
                applied_from=min(finder.within(span)[0] for span in excused),
                applied_until=max(finder.within(span)[1] for span in excused) if is_over else None,
                workloads=sorted({str(span.key) for span in excused}),
                failing=sorted({str(span.key) for span in excused if span.unexempted == Result.FAIL}),
            )
        )
    return sorted(records, key=lambda record: (record.applied_from, record.scope))
