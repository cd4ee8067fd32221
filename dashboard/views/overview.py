from typing import Any

from django.db.models import Count, Q
from django.http import HttpRequest, HttpResponse

from dashboard.views.base import page, show_page
from dashboard.views.workloads import NEEDING_ATTENTION
from placement.models import Cluster, Role, Workload
from placement.services.base.access import Actor
from placement.services.mirroring import unreadable
from placement.services.reports import safety

_MOST_ROWS = 15


def _troubled_row(actor: Actor, cluster: Cluster, workload: Workload) -> dict[str, Any]:
    """Describes a workload by its worst finding, and the first fix for it that Zonewise can carry out."""
    unmuted = [finding for finding in workload.findings.all() if not finding.muted_reason]
    worst, *others = [finding for finding in unmuted if finding.severity != "info"]
    doable = (fix for fix in worst.fixes if fix["constraints"] or fix["rebalance"])
    return {
        "workload": workload,
        "may_edit": actor.can(Role.OPERATOR, cluster.name, workload.namespace),
        "finding": worst,
        "fix": next(doable, None),
        "others": others,
    }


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
        unreadable_notes=unreadable.notes(actor, cluster),
        totals=visible.aggregate(all=Count("pk"), attention=Count("pk", filter=troubled)),
        troubled=[_troubled_row(actor, cluster, row) for row in rows if row.health in NEEDING_ATTENTION],
        others=[row for row in rows if row.health not in NEEDING_ATTENTION],
    )
