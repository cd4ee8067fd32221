from django.contrib import messages
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from dashboard.views.base import page, show_page
from dashboard.views.listing import filtered, ordered, paged, searched
from placement.models import Cluster, Node
from placement.services.base.access import Actor
from placement.services.mirroring import zones

_COLUMNS = {
    "name": ("name",),
    "zone": ("zone", "name"),
    "status": ("ready", "-cordoned", "zone", "name"),
    "pods": ("-pods", "name"),
    "cpu": ("-cpu_requested", "name"),
    "memory": ("-memory_requested", "name"),
}


@page("GET")
def show(request: HttpRequest, actor: Actor, cluster: Cluster) -> HttpResponse:
    rows = actor.visible(Node).filter(cluster=cluster).defer("value").order_by(*_COLUMNS["status"])
    # No label value can be a dash, so it is free to stand for the nodes that have no zone.
    rows = rows.filter(zone="") if request.GET.get("zone") == "-" else filtered(request, rows, "zone")
    if request.GET.get("show") == "unusable":
        rows = rows.filter(Q(ready=False) | Q(cordoned=True))
    rows = ordered(request, searched(request, rows, "name"), _COLUMNS)
    return show_page(request, actor, "nodes/show.html", cluster, nodes=paged(request, rows), sort_columns=_COLUMNS)


@page("POST")
def retire_zone(request: HttpRequest, actor: Actor, cluster: Cluster) -> HttpResponse:
    zone = request.POST.get("zone", "")
    zones.retire(actor, cluster, zone)
    messages.success(request, f"Retired zone {zone}. Its outage is over.")
    return redirect("overview", cluster.name)
