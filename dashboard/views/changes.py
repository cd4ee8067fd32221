import re

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404

from dashboard.views.base import page, show_page
from dashboard.views.listing import filtered, ordered, paged, searched
from placement.models import Change, Cluster
from placement.services.base import audit
from placement.services.base.access import Actor

_COLUMNS = {"when": ("-pk",), "who": ("actor", "-pk"), "action": ("action", "-pk"), "subject": ("name", "-pk")}


def _found(request: HttpRequest, rows: QuerySet[Change]) -> QuerySet[Change]:
    """Searches the rows. "#12" and "change 12" find that change, and a bare 12 also what has 12 in its text."""
    by_text = searched(request, rows, "name", "namespace", "actor", "action", "summary")
    cited = re.fullmatch(r"(change *#?|#)?([0-9]{1,18})", request.GET.get("q", "").strip().lower())
    if cited is None:
        return by_text
    by_number = rows.filter(pk=cited[2])
    return by_number if cited[1] else by_number | by_text


@page("GET")
def index(request: HttpRequest, actor: Actor, cluster: Cluster) -> HttpResponse:
    rows = filtered(request, actor.visible(Change).filter(cluster__in=[cluster.name, ""]), "namespace", "kind", "name")
    if not (request.GET.get("upkeep") or request.GET.get("q")):
        rows = rows.exclude(audit.ROUTINE)
    rows = ordered(request, _found(request, rows), _COLUMNS)
    return show_page(
        request, actor, "changes/index.html", cluster, changes=paged(request, rows, 30), sort_columns=_COLUMNS
    )


@page("GET")
def show(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    change = get_object_or_404(actor.visible(Change), pk=pk)
    return show_page(request, actor, "changes/show.html", change.cluster, change=change)
