from typing import Any

from django.http import HttpRequest, HttpResponse

from dashboard.views.base import page, show_page
from dashboard.views.listing import paged
from placement.models import Cluster
from placement.services.base.access import Actor
from placement.services.base.errors import ServiceError
from placement.services.reports import drills, outages


@page("GET")
def show(request: HttpRequest, actor: Actor, cluster: Cluster) -> HttpResponse:
    zones, nodes = request.GET.getlist("zone"), request.GET.get("nodes", "").replace(",", " ").split()
    namespace = request.GET.get("namespace", "").strip()
    context: dict[str, Any] = {"chosen": zones, "lost": [*zones, *nodes]}
    if not zones and not nodes:
        return show_page(request, actor, "drill/show.html", cluster, comparisons=outages.ongoing(actor, cluster))
    try:
        result = drills.drill(actor, cluster, zones, nodes, namespace)
    except ServiceError as error:
        return show_page(request, actor, "drill/show.html", cluster, status=error.status, problem=error, **context)
    now = {zone.name: zone for zone in cluster.zones.all()}
    context |= {
        "drill": result,
        "rooms": [(now[room.zone], room) for room in result.headroom if room.zone in now],
        "unreplaced": sum(loss.lost - loss.rescheduled - loss.pending for loss in result.workloads),
        "losses": paged(request, result.workloads, 100),
        "totals": drills.totals(result),
        "call": {"cluster": cluster.name, "zones": zones, "nodes": nodes, "namespace": namespace},
    }
    return show_page(request, actor, "drill/show.html", cluster, **context)
