from django.http import HttpRequest, HttpResponse

from dashboard.views.base import page, paged, show_page
from placement.models import Change, Cluster
from placement.services.access import Actor


@page("GET")
def index(request: HttpRequest, actor: Actor, cluster: Cluster) -> HttpResponse:
    rows = actor.visible(Change).filter(cluster__in=[cluster.name, ""])
    rows = rows.filter(**{name: request.GET[name] for name in ("namespace", "kind", "name") if request.GET.get(name)})
    return show_page(request, actor, "changes/index.html", cluster, changes=paged(request, rows, 30))
