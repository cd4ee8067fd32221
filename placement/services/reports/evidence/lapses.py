"""Joins a workload's failing spans into lapses, and says what is on record about the end of each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from placement.engine.cluster import wording
from placement.engine.cluster.objects import Key
from placement.engine.objectives.choosing import Source
from placement.engine.objectives.judgement import Result
from placement.engine.predict.stranding import Failure
from placement.models import ResultSpan
from placement.services.reports.evidence import audit_trail, revisions
from placement.services.reports.evidence.audit_trail import AuditTrail
from placement.services.reports.evidence.coverage import Coverage
from placement.services.reports.evidence.values import Direction, EndedBy, Ending, Lapse

_ENDS: dict[str, Ending] = {
    ResultSpan.End.DELETED: Ending(code=EndedBy.DELETION, message="The workload was deleted."),
    ResultSpan.End.NO_OBJECTIVE: Ending(
        code=EndedBy.NO_OBJECTIVE, message="The workload was scaled to zero, and so has no objective."
    ),
    ResultSpan.End.UNREAD: Ending(
        code=EndedBy.UNKNOWN, message="Unknown: the workload is no longer seen, and may still exist."
    ),
    ResultSpan.End.CLUSTER_REMOVED: Ending(
        code=EndedBy.UNKNOWN, message="Unknown: the cluster was removed from Zonewise."
    ),
}


@dataclass
class Finder:
    coverage: Coverage
    trail: AuditTrail
    # Those that the reader may know of. Empty for all.
    namespaces: Sequence[str]

    def within(self, span: ResultSpan) -> tuple[datetime, datetime]:
        """The part of the span that lies in the period."""
        period = self.coverage.period
        since = max(span.since, period.since)
        return since, max(min(span.until or period.until, period.until), since)

    def observed(self, span: ResultSpan) -> timedelta:
        since, until = self.within(span)
        return until - since - self.coverage.missed(since, until)

    def ended_at(self, span: ResultSpan) -> datetime | None:
        return span.until if span.until and span.until <= self.coverage.period.until else None

    def lapses(self, spans: Sequence[ResultSpan]) -> Iterator[Lapse]:
        """An unknown result does not end a lapse, as nothing shows that the objective was met."""
        run: list[ResultSpan] = []
        for span in spans:
            if span.result == Result.FAIL or (run and span.result == Result.UNKNOWN):
                run.append(span)
                if span.end and self.ended_at(span):
                    yield self._lapse(run, _ENDS[span.end])
                    run = []
            elif run:
                yield self._lapse(run, self._ending(run, span))
                run = []
        if run:
            yield self._lapse(run, None)

    def _lapse(self, run: Sequence[ResultSpan], ending: Ending | None) -> Lapse:
        failing = [span for span in run if span.result == Result.FAIL]
        began_at, until = self.within(run[0])[0], self.within(run[-1])[1]
        causes = " ".join(span.causes for span in failing).split()
        related = [key for key in _related(failing) if not self.namespaces or key.namespace in self.namespaces]
        return Lapse(
            objective=failing[0].objective,
            began_at=began_at,
            may_have_begun_earlier=min(self.coverage.blind_since(began_at), run[0].since) < began_at,
            ended_at=until if ending else None,
            seconds=(until - began_at).total_seconds(),
            failing_seconds=sum(map(self.observed, failing), timedelta()).total_seconds(),
            causes=[cause.value for cause in Failure if cause in causes],
            messages=list(dict.fromkeys(span.summary for span in failing)),
            depends_on=[str(key) for key in related],
            ended_by=ending,
        )

    def _ending(self, run: Sequence[ResultSpan], after: ResultSpan) -> Ending:
        """What happened between the last sight of it failing and `after`, in which it is met or exempt."""
        if after.exemption:
            reason, author = after.exemption["reason"], after.exemption["author"]
            return Ending(code=EndedBy.EXEMPTION, message=f"An exemption by {author}: {reason}")
        last = next(span for span in reversed(run) if span.result == Result.FAIL)
        change = revisions.direction(last.objective, after.objective, after.wanted)
        if change not in (Direction.EQUAL, Direction.STRONGER):
            message = f"The objective was weakened from {last.objective} to {after.objective}."
            if last.source == after.source == Source.DEFAULT and last.wanted != after.wanted:
                message += f" The default follows the replicas, which went from {last.wanted} to {after.wanted}."
            return Ending(code=EndedBy.OBJECTIVE, message=message, changes=revisions.audited(last, after, self.trail))
        return self._mending(last, after)

    def _mending(self, last: ResultSpan, after: ResultSpan) -> Ending:
        assert last.until is not None
        window = last.last_seen or last.since, after.since
        jobs = self.trail.of_jobs([last.key, *_related([last])], *window)
        settings = self.trail.decided(audit_trail.SETTINGS, last.key, *window)
        changes = self.trail.shown([*jobs, *settings])
        if self.coverage.missed(self.coverage.blind_since(last.until), after.since):
            return Ending(code=EndedBy.UNKNOWN, message="Unknown: it ended while there was no data.", changes=changes)
        if settings:
            return Ending(code=EndedBy.SETTINGS, message="It ended when Zonewise's settings changed.", changes=changes)
        if jobs:
            named = wording.listed(f"job {row.job} of {row.actor}" for row in changes) or "a job in another namespace"
            what = "it" if any(job.key == last.key for job in jobs) else "a workload that it depends on"
            return Ending(code=EndedBy.JOB, message=f"It ended while {named} was changing {what}.", changes=changes)
        if self.coverage.was_upgraded(last.until, after.since):
            message = "Unknown: it ended when Zonewise was upgraded, and the new version may judge otherwise."
            return Ending(code=EndedBy.UNKNOWN, message=message)
        return Ending(code=EndedBy.CLUSTER, message="A change in the cluster. No Zonewise job was changing it.")


def _related(spans: Sequence[ResultSpan]) -> list[Key]:
    keys: set[Key] = set()
    for span in spans:
        keys.update(Key(*key) for key in span.related or ())
    return sorted(keys)
