from django.http import HttpRequest, HttpResponse

from dashboard.views.base import page, paged, show_page
from placement.models import Cluster, Node
from placement.services.access import Actor


@page("GET")
def show(request: HttpRequest, actor: Actor, cluster: Cluster) -> HttpResponse:
    rows = actor.visible(Node).filter(cluster=cluster).defer("value").order_by("ready", "-cordoned", "zone", "name")
    if "zone" in request.GET:
        rows = rows.filter(zone=request.GET["zone"])
    if search := request.GET.get("q", "").strip()[:253]:
        rows = rows.filter(name__icontains=search)
    return show_page(request, actor, "nodes/show.html", cluster, nodes=paged(request, rows, 100))
