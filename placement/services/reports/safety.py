"""Answers "are we safe if a zone goes?" from stored results, for the part of a cluster that the actor may see."""

from dataclasses import dataclass

from django.db.models import Count, Q, QuerySet, Sum

from placement.engine.objectives.judgement import Result
from placement.models import Cluster, Forecast, Outage, Workload
from placement.services.base.access import Actor
from placement.services.mirroring import unreadable
from placement.services.reports import results, verdict

Answer = verdict.Answer
_COSTS = ("lost", "rescheduled", "pending", "dark", "unknown")


@dataclass
class Safety:
    answer: Answer
    headline: str
    detail: str
    pending: int
    # By zone, once it has been drilled: the totals of its Forecast rows.
    costs: dict[str, dict[str, int]]
    outages: list[Outage]
    # The detail in pieces, so that a page can link each count to its workloads.
    phrases: tuple[verdict.Phrase, ...] = ()
    # The workloads whose recovery counts on new nodes.
    needing_nodes: int = 0


def of(actor: Actor, cluster: Cluster) -> Safety:
    """Returns whether the workloads that the actor may see would ride out the loss of a zone."""
    workloads = actor.visible(Workload).filter(cluster=cluster).order_by()
    totals = workloads.aggregate(
        failing=Count("pk", filter=Q(result=Result.FAIL)),
        unknown=Count("pk", filter=Q(result=Result.UNKNOWN)),
        exempt=Count("pk", filter=Q(result=Result.EXEMPT)),
        passing=Count("pk", filter=Q(result=Result.PASS)),
        down=Count("pk", filter=Q(result=Result.FAIL, down=True)),
        needing_nodes=Count("pk", filter=results.FILTERS[verdict.NEEDS_NODES]),
        pending=Sum("pending", default=0),
    )
    pending = totals.pop("pending")
    counts = verdict.Counts(**totals, has_outage=_has_outage(workloads))
    unread = unreadable.visible(actor).filter(cluster=cluster).count()
    found = verdict.of(cluster, counts, unread, stale=cluster.stale)
    return Safety(
        answer=found.answer,
        headline=found.headline,
        detail=found.detail,
        pending=pending,
        costs=_costs_by_zone(actor, cluster),
        outages=list(actor.visible(Outage).filter(cluster=cluster.name, ended_at=None).order_by("zone")),
        phrases=found.phrases,
        needing_nodes=counts.needing_nodes,
    )


def _has_outage(workloads: QuerySet[Workload]) -> bool:
    # SQLite cannot look for an element of a JSON list, so this looks in its text. No cause's code holds another's.
    any_cause = Q()
    for cause in sorted(verdict.OUTAGE_CAUSES):
        any_cause |= Q(judgement__causes__icontains=cause.value)
    return workloads.filter(any_cause, result=Result.FAIL).exists()


def _costs_by_zone(actor: Actor, cluster: Cluster) -> dict[str, dict[str, int]]:
    by_zone = actor.visible(Forecast).filter(cluster=cluster).order_by("zone").values_list("zone")
    sums = [Sum(column) for column in _COSTS]
    return {zone: dict(zip(_COSTS, totals, strict=True)) for zone, *totals in by_zone.annotate(*sums)}
