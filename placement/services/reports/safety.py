"""Answers "are we safe if a zone goes?" from stored results, for the part of a cluster that the actor may see."""

from dataclasses import dataclass
from typing import Literal

from django.db.models import Sum

from placement.engine.cluster import wording
from placement.models import Cluster, Forecast, Outage, Workload
from placement.services.base.access import Actor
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


def _workloads(count: int, singular: str, plural: str) -> str:
    return f"{wording.plural(count, 'workload')} {singular if count == 1 else plural}"


def of(actor: Actor, cluster: Cluster) -> Safety:
    confined = single_zone.of(actor.visible(Workload).filter(cluster=cluster))
    totals = actor.visible(Forecast).filter(cluster=cluster).order_by("zone").values_list("zone")
    costs = {
        zone: dict(zip(_COSTS, row, strict=True)) for zone, *row in totals.annotate(*(Sum(each) for each in _COSTS))
    }
    outages = list(actor.visible(Outage).filter(cluster=cluster.name, ended_at=None).order_by("zone"))
    answer, headline, detail = _verdict(cluster, confined, costs, outages)
    if cluster.stale and answer == "safe":
        answer, headline, detail = "unknown", "Unknown", "the data is stale. When last seen, the cluster was safe."
    return Safety(answer, headline, detail, confined.pending, costs, outages)


def _verdict(
    cluster: Cluster, confined: single_zone.Counts, costs: dict[str, dict[str, int]], outages: list[Outage]
) -> tuple[Answer, str, str]:
    if cluster.synced_at is None:
        return "unknown", "Unknown", "the cluster has not been read yet."
    if absent := [kind for kind in ("nodes", "pods") if kind in cluster.missing_kinds]:
        return "unknown", "Unknown", f"the file has no {' or '.join(absent)}."
    if outages:
        zones = wording.listed(each.zone for each in outages)
        in_one = confined.replicated + confined.lone
        return (
            "down",
            f"Zone {zones} is failing" if len(outages) == 1 else f"Zones {zones} are failing",
            f"{wording.plural(confined.pending, 'pod')} {'has' if confined.pending == 1 else 'have'} no node, "
            f"and {_workloads(in_one, 'depends', 'depend')} on a single zone.",
        )
    worst = max(costs, key=lambda zone: costs[zone]["pending"], default="")
    stranded = costs[worst]["pending"] if worst else 0
    stranding = f"losing zone {worst} would leave {wording.plural(stranded, 'pod')} with no node"
    # A pod that is bound but not ready counts in a distribution, and keeps nothing alive.
    barely = sum(max(cost["dark"] - confined.dark[zone], 0) for zone, cost in costs.items())
    if in_one := confined.replicated + barely:
        single = _workloads(in_one, "has all its", "have all their") + f" {'ready ' * bool(barely)}replicas in one zone"
        return "unsafe", "Not safe if a zone goes", f"{single}, and {stranding}." if stranded else f"{single}."
    if confined.unknown:
        return "unknown", "Unknown", f"{_workloads(confined.unknown, 'depends', 'depend')} on nodes in no known zone."
    harms = [f"{_workloads(confined.lone, 'has', 'have')} a single pod"] * bool(confined.lone)
    if harms := harms + [stranding] * bool(stranded):
        return "degraded", "Degraded if a zone goes", f"replicated workloads stay up, but {', and '.join(harms)}."
    if cluster.forecast_at is None:
        return "unknown", "Unknown so far", "every workload keeps a pod, but no worker has drilled the zones yet."
    if doubtful := max((cost["unknown"] for cost in costs.values()), default=0):
        detail = f"every workload keeps a pod, but {_workloads(doubtful, 'depends', 'depend')} on what is not modelled."
        return "unknown", "Unknown", detail
    return "safe", "Safe if a zone goes", "every workload keeps a pod, and every lost replica finds another node."
