"""Gathers a cluster's evidence for a period, from the namespaces that the actor may see."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import TypeVar

from django.db.models import Max, Model, Q, QuerySet
from django.utils import timezone

from placement.engine.cluster.objects import Key
from placement.engine.objectives.judgement import Result
from placement.models import Cluster, Observation, Outage, ResultSpan, Role, Workload
from placement.services.base import database
from placement.services.base.access import Actor
from placement.services.mirroring import clusters, evidence_rows, version, workloads
from placement.services.reports import outages
from placement.services.reports.evidence import periods, records
from placement.services.reports.evidence.audit_trail import AuditTrail
from placement.services.reports.evidence.coverage import Coverage, share
from placement.services.reports.evidence.lapses import Finder
from placement.services.reports.evidence.periods import Period
from placement.services.reports.evidence.values import (
    ComparedWorkload,
    Evidence,
    ObjectiveRecord,
    OutageRecord,
    Summary,
)

M = TypeVar("M", bound=Model)


def is_removed(actor: Actor, name: str | None) -> bool:
    """Whether the name is that of a cluster which is no longer registered, and whose evidence is still kept."""
    if not name or Cluster.objects.filter(name=name).exists():
        return False
    return actor.visible(ResultSpan).filter(cluster=name).exists()


def gather(
    actor: Actor, name: str | None, since: str = "", until: str = "", namespaces: Sequence[str] = ()
) -> Evidence:
    """Without a name it takes the only cluster. See `periods.read` for `since` and `until`."""
    with database.consistent_read():
        cluster = Cluster(name=name or "") if is_removed(actor, name) else clusters.find(actor, name)
        now = timezone.now()
        period = periods.read(since, until, now)
        granted = [namespace for namespace in actor.namespaces(Role.VIEWER, cluster.name) if namespace]
        known = [] if actor.can(Role.VIEWER, cluster.name) else granted
        covered = _checked(actor, cluster, namespaces) or known
        if cluster.imported:
            moment = cluster.synced_at or now
            runs = [Observation(since=moment, until=moment, poll_seconds=0)]
            period = Period(moment, moment)
            spans = list(_spans_of_import(actor, cluster, covered, moment))
        else:
            runs = list(Observation.objects.filter(cluster=cluster.name))
            period = _up_to_last_poll(cluster, runs, period, now)
            touching = Q(until=None) | Q(until__gte=period.since)
            rows = _rows(actor, ResultSpan, cluster, covered).filter(touching, since__lte=period.until)
            spans = list(rows.order_by("pk"))
        coverage = Coverage(runs, period)
        # An import is judged by today's objectives, so every decision up to now bears on it.
        audited = Period(period.since, now) if cluster.imported else period
        finder = Finder(coverage, AuditTrail(actor, cluster.name, audited), known)
        spans_by_key = _by_key(spans)
        objectives = [records.of_objective(spans_by_key[key], finder) for key in sorted(spans_by_key)]
        return Evidence(
            cluster=cluster.name,
            imported=cluster.imported,
            namespaces=covered,
            since=period.since,
            until=period.until,
            made_at=now,
            made_by=actor.name,
            zonewise_build=version.current(),
            poll_seconds=coverage.poll_seconds or None,
            summary=_summary(objectives, spans_by_key, coverage),
            objectives=objectives,
            exemptions=records.of_exemptions(spans, finder),
            decisions=finder.trail.decisions(covered),
            outages=[] if cluster.imported else list(_outages(actor, cluster, covered, period)),
            gaps=coverage.gaps,
        )


def _checked(actor: Actor, cluster: Cluster, namespaces: Sequence[str]) -> list[str]:
    for namespace in namespaces:
        # A namespace that has been deleted still has its evidence.
        if not _rows(actor, ResultSpan, cluster, [namespace]).exists():
            workloads.check_namespace(actor, cluster, namespace)
    return sorted(set(namespaces))


def _rows(actor: Actor, model: type[M], cluster: Cluster, namespaces: Sequence[str]) -> QuerySet[M]:
    rows = actor.visible(model).filter(cluster=cluster.name)
    return rows.filter(namespace__in=namespaces) if namespaces else rows


def _up_to_last_poll(cluster: Cluster, runs: Sequence[Observation], period: Period, now: datetime) -> Period:
    """While polls are on time, the seconds since the last one are neither met nor a gap, so the period ends there."""
    if not runs or runs[-1].end or now - runs[-1].until > cluster.stale_after:
        return period
    # A new objective or exemption is judged at once, without a poll.
    last_change = ResultSpan.objects.filter(cluster=cluster.name, until=None).aggregate(at=Max("since"))["at"]
    if last_change and last_change > runs[-1].until:
        runs[-1].until = last_change
    return Period(period.since, min(period.until, runs[-1].until)) if runs[-1].until > period.since else period


def _spans_of_import(
    actor: Actor, cluster: Cluster, namespaces: Sequence[str], moment: datetime
) -> Iterator[ResultSpan]:
    for workload in _rows(actor, Workload, cluster, namespaces).only(*Key._fields, "judgement"):
        if judgement := workload.judged:
            columns = evidence_rows.columns(workload.key, judgement)
            yield ResultSpan(since=moment, related=judgement.roots, **columns)


def _by_key(spans: Sequence[ResultSpan]) -> dict[Key, list[ResultSpan]]:
    found = defaultdict(list)
    for span in spans:
        found[span.key].append(span)
    return found


def _summary(
    objectives: Sequence[ObjectiveRecord], spans_by_key: dict[Key, list[ResultSpan]], coverage: Coverage
) -> Summary:
    always_met = sometimes_unknown = sometimes_exempt = 0
    for record in objectives:
        results = {span.result for span in spans_by_key[Key(record.namespace, record.kind, record.name)]}
        always_met += results == {Result.PASS} and bool(record.seconds.met or record.result)
        sometimes_unknown += Result.UNKNOWN in results
        sometimes_exempt += Result.EXEMPT in results
    since, until = coverage.period
    missed = coverage.missed(since, until)
    return Summary(
        objectives=len(objectives),
        always_met=always_met,
        lapsed=sum(bool(record.lapses) for record in objectives),
        sometimes_unknown=sometimes_unknown,
        sometimes_exempt=sometimes_exempt,
        weakened=sum(record.weakened for record in objectives),
        observed_share=share(until - since - missed, until - since),
        no_data_seconds=missed.total_seconds(),
    )


def _outages(actor: Actor, cluster: Cluster, namespaces: Sequence[str], period: Period) -> Iterator[OutageRecord]:
    touching = Q(ended_at=None) | Q(ended_at__gte=period.since)
    found = actor.visible(Outage).filter(touching, cluster=cluster.name, began_at__lte=period.until)
    for outage in found.order_by("pk"):
        rows = [row for row in outages.compare(actor, outage).rows if not namespaces or row.key.namespace in namespaces]
        comparison = outages.Comparison(outage, rows)
        yield OutageRecord(
            zone=outage.zone,
            began_at=outage.began_at,
            ended_at=outage.ended_at,
            whole_zone=outage.whole_zone,
            retired=outage.retired,
            predicted=comparison.predicted,
            actual=comparison.actual,
            as_predicted=comparison.matching,
            workloads=[_compared(row) for row in rows],
        )


def _compared(row: outages.Row) -> ComparedWorkload:
    return ComparedWorkload(
        **row.key._asdict(),
        lost=row.lost,
        predicted=row.predicted,
        actual=row.actual,
        outcome=row.outcome.value,
        set_aside=row.set_aside.value if row.set_aside else None,
    )
