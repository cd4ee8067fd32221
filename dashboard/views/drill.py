from typing import Any

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse

from dashboard.views.base import page, show_page
from placement.models import Cluster
from placement.services import drills
from placement.services.access import Actor
from placement.services.errors import ServiceError


@page("GET")
def show(request: HttpRequest, actor: Actor, cluster: Cluster) -> HttpResponse:
    zones, nodes = request.GET.getlist("zone"), request.GET.get("nodes", "").replace(",", " ").split()
    context: dict[str, Any] = {"chosen": zones, "lost": [*zones, *nodes]}
    if request.GET:
        try:
            result = drills.drill(actor, cluster, zones, nodes, request.GET.get("namespace", "").strip())
        except ServiceError as error:
            return show_page(request, actor, "drill/show.html", cluster, status=error.status, error=error, **context)
        context |= {
            "drill": result,
            "unreplaced": sum(loss.lost - loss.rescheduled - loss.pending for loss in result.workloads),
            "losses": Paginator(result.workloads, 100).get_page(request.GET.get("page")),
            "totals": drills.totals(result),
        }
    return show_page(request, actor, "drill/show.html", cluster, **context)
