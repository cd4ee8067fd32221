from django.http import HttpRequest, HttpResponse

from dashboard.views.base import page, show_page
from dashboard.views.listing import filtered, ordered, paged, searched
from placement.models import Change, Cluster
from placement.services.base.access import Actor

_COLUMNS = {"when": ("-pk",), "who": ("actor", "-pk"), "action": ("action", "-pk"), "subject": ("name", "-pk")}


@page("GET")
def index(request: HttpRequest, actor: Actor, cluster: Cluster) -> HttpResponse:
    rows = filtered(request, actor.visible(Change).filter(cluster__in=[cluster.name, ""]), "namespace", "kind", "name")
    rows = ordered(request, searched(request, rows, "name", "namespace", "actor", "action", "summary"), _COLUMNS)
    return show_page(request, actor, "changes/index.html", cluster, changes=paged(request, rows, 30))
