"""Answers "are we safe if a zone goes?" from stored results, for the part of a cluster that the actor may see."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from django.db.models import Count, Sum

from placement.engine.cluster import labels, wording
from placement.models import Cluster, Forecast, Outage, Workload
from placement.services.base.access import Actor
from placement.services.mirroring import missing, unreadable
from placement.services.reports import single_zone

Answer = Literal["safe", "degraded", "unsafe", "down", "unknown"]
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


class _Verdict(NamedTuple):
    answer: Answer
    headline: str
    detail: str


def _unknown(detail: str) -> _Verdict:
    return _Verdict("unknown", "Unknown", detail)


def _workloads(count: int, singular: str, plural: str) -> str:
    """Returns a count of workloads with the verb that agrees with it, as in "2 workloads depend"."""
    return f"{wording.plural(count, 'workload')} {singular if count == 1 else plural}"


def of(actor: Actor, cluster: Cluster) -> Safety:
    """Returns whether the workloads that the actor may see would ride out the loss of a zone."""
    fault_domains = {zone.name for zone in cluster.zones.all() if zone.fault_domain}
    workloads = actor.visible(Workload).filter(cluster=cluster)
    confined = single_zone.of(workloads.filter(unknown_cause=""), fault_domains)
    unjudged = workloads.exclude(unknown_cause="").aggregate(workloads=Count("pk"), pending=Sum("pending", default=0))
    confined.pending += unjudged["pending"]
    costs = _costs_by_zone(actor, cluster)
    outages = list(actor.visible(Outage).filter(cluster=cluster.name, ended_at=None).order_by("zone"))
    verdict = _verdict(cluster, confined, costs, outages, unjudged["workloads"])
    if verdict.answer == "safe" and (objects := unreadable.visible(actor).filter(cluster=cluster).count()):
        verdict = _unknown(f"every known workload is safe, but {wording.plural(objects, 'object')} cannot be read.")
    if cluster.stale and verdict.answer == "safe":
        verdict = _unknown("the data is stale. When last seen, the cluster was safe.")
    return Safety(
        answer=verdict.answer,
        headline=verdict.headline,
        detail=verdict.detail,
        pending=confined.pending,
        costs=costs,
        outages=outages,
    )


def _costs_by_zone(actor: Actor, cluster: Cluster) -> dict[str, dict[str, int]]:
    by_zone = actor.visible(Forecast).filter(cluster=cluster).order_by("zone").values_list("zone")
    sums = [Sum(column) for column in _COSTS]
    return {zone: dict(zip(_COSTS, totals, strict=True)) for zone, *totals in by_zone.annotate(*sums)}


def _verdict(
    cluster: Cluster,
    confined: single_zone.Counts,
    costs: dict[str, dict[str, int]],
    outages: list[Outage],
    unjudged: int,
) -> _Verdict:
    if cluster.synced_at is None:
        return _unknown("the cluster has not been read yet.")
    if absent := missing.essentials(cluster):
        return _unknown(f"the file has no {absent}.")
    if outages:
        return _down(confined, outages)
    if unsafe := _unsafe(confined, costs):
        return unsafe
    if unjudged:
        return _unknown(f"{wording.plural(unjudged, 'workload')} could not be judged.")
    if confined.unknown:
        return _unknown(f"{_workloads(confined.unknown, 'depends', 'depend')} on nodes in no known zone.")
    if degraded := _degraded(confined, costs):
        return degraded
    if cluster.forecast_at is None:
        return _Verdict(
            "unknown", "Unknown so far", "every workload keeps a pod, but no worker has drilled the zones yet."
        )
    unmodelled = max((cost["unknown"] for cost in costs.values()), default=0)
    if unmodelled:
        depend = _workloads(unmodelled, "depends", "depend")
        return _unknown(f"every workload keeps a pod, but {depend} on what is not modelled.")
    return _Verdict(
        "safe", "Safe if a zone goes", "every workload keeps a pod, and every lost replica finds another node."
    )


def _down(confined: single_zone.Counts, outages: list[Outage]) -> _Verdict:
    zones = wording.listed(outage.zone for outage in outages)
    headline = f"Zone {zones} is failing" if len(outages) == 1 else f"Zones {zones} are failing"
    pods_have = f"{wording.plural(confined.pending, 'pod')} {'has' if confined.pending == 1 else 'have'}"
    workloads_depend = _workloads(confined.replicated + confined.lone, "depends", "depend")
    return _Verdict("down", headline, f"{pods_have} no node, and {workloads_depend} on a single zone.")


def _unsafe(confined: single_zone.Counts, costs: dict[str, dict[str, int]]) -> _Verdict | None:
    """Returns the verdict if some replicated workload would lose all of its ready pods with one zone."""
    # A pod that is bound but not ready counts in a distribution, and keeps nothing alive.
    ready_in_one_zone = sum(max(cost["dark"] - confined.dark[zone], 0) for zone, cost in costs.items())
    at_risk = confined.replicated + ready_in_one_zone
    if not at_risk:
        return None
    replicas = "ready replicas" if ready_in_one_zone else "replicas"
    detail = f"{_workloads(at_risk, 'has all its', 'have all their')} {replicas} in one zone"
    if stranding := _worst_stranding(costs):
        detail += f", and {stranding}"
    detail += "."
    if confined.dark[labels.NON_ZONAL]:
        detail += f" {wording.one_place(confined.fault_domains)}"
    return _Verdict("unsafe", "Not safe if a zone goes", detail)


def _degraded(confined: single_zone.Counts, costs: dict[str, dict[str, int]]) -> _Verdict | None:
    """Returns the verdict if a zone's loss would take a workload's only pod, or leave pods with no node."""
    harms = []
    if confined.lone:
        harms.append(f"{_workloads(confined.lone, 'has', 'have')} a single pod")
    if stranding := _worst_stranding(costs):
        harms.append(stranding)
    if not harms:
        return None
    return _Verdict("degraded", "Degraded if a zone goes", f"replicated workloads stay up, but {', and '.join(harms)}.")


def _worst_stranding(costs: dict[str, dict[str, int]]) -> str:
    """Says which zone's loss would leave the most pods with no node, or returns a blank if none would leave any."""
    worst = max(costs, key=lambda zone: costs[zone]["pending"], default="")
    stranded = costs[worst]["pending"] if worst else 0
    return f"losing zone {worst} would leave {wording.plural(stranded, 'pod')} with no node" if stranded else ""
