from django.http import HttpRequest, HttpResponse

from dashboard.views.base import page, show_page
from placement.engine.cluster.objects import Key
from placement.models import Cluster, Workload
from placement.services.base.access import Actor
from placement.services.base.errors import Invalid
from placement.services.reports import zone_map

_MOST_SUGGESTIONS = 300


@page("GET")
def show(request: HttpRequest, actor: Actor, cluster: Cluster) -> HttpResponse:
    typed = request.GET.get("workload", "").strip()[:700]
    page_text = request.GET.get("page", "")[:9]
    page_number = int(page_text) if page_text.isdecimal() else 1
    picked = None
    problem = None
    try:
        picked = zone_map.find_workload(actor, cluster, typed) if typed else None
    except Invalid as error:
        problem = error
    suggestions = actor.visible(Workload).filter(cluster=cluster).values_list(*Key._fields)[:_MOST_SUGGESTIONS]
    return show_page(
        request,
        actor,
        "map/show.html",
        cluster,
        map=zone_map.draw(actor, cluster, picked, request.GET.get("node", ""), page_number),
        picked=picked,
        problem=problem,
        suggestions=sorted("/".join(key) for key in suggestions),
    )
