from django.http import HttpRequest, HttpResponse

from dashboard.views.base import page, show_page
from dashboard.views.listing import paged, searched
from placement.models import Cluster, Workload
from placement.services.base.access import Actor


@page("GET")
def show(request: HttpRequest, actor: Actor, cluster: Cluster) -> HttpResponse:
    rows = actor.visible(Workload).filter(cluster=cluster, pending__gt=0).defer("value")
    return show_page(
        request,
        actor,
        "pending/show.html",
        cluster,
        workloads=paged(request, searched(request, rows, "name", "namespace"), 20),
    )
