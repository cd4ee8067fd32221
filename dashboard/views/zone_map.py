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
    typed, number = request.GET.get("workload", "").strip()[:700], request.GET.get("page", "")[:9]
    picked, problem = None, None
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
        map=zone_map.draw(
            actor, cluster, picked, request.GET.get("node", ""), int(number) if number.isdecimal() else 1
        ),
        picked=picked,
        problem=problem,
        suggestions=sorted("/".join(each) for each in suggestions),
    )
