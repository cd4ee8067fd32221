from typing import Any

from django.db.models import Count, Q
from django.http import HttpRequest, HttpResponse

from dashboard.views.base import page, show_page
from dashboard.views.workloads import NEEDING_ATTENTION
from placement.models import Cluster, Role, Workload
from placement.services.base.access import Actor
from placement.services.reports import safety

_MOST_ROWS = 15


def _worst_with_fix(workload: Workload) -> dict[str, Any]:
    """The worst finding, and the first of its fixes that Zonewise can carry out."""
    worst, *others = (each for each in workload.findings.all() if not each.muted_reason and each.severity != "info")
    doable = (fix for fix in worst.fixes if fix["constraints"] or fix["rebalance"])
    return {"finding": worst, "fix": next(doable, None), "others": others}


@page("GET")
def show(request: HttpRequest, actor: Actor, cluster: Cluster) -> HttpResponse:
    visible = actor.visible(Workload).filter(cluster=cluster)
    troubled = Q(health__in=NEEDING_ATTENTION)
    rows = visible.defer("value", "pending_pods").prefetch_related("findings")[:_MOST_ROWS]
    return show_page(
        request,
        actor,
        "overview/show.html",
        cluster,
        safety=safety.of(actor, cluster),
        totals=visible.aggregate(all=Count("pk"), attention=Count("pk", filter=troubled)),
        troubled=[
            {"workload": each, "may_edit": actor.can(Role.OPERATOR, cluster.name, each.namespace)}
            | _worst_with_fix(each)
            for each in rows
            if each.health in NEEDING_ATTENTION
        ],
        others=[each for each in rows if each.health not in NEEDING_ATTENTION],
    )
