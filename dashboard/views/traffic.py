"""The Traffic page: every Service, one of them in a picture, and a what-if that is kept in the address."""

from collections.abc import Sequence
from typing import Any

from django.core.paginator import Page
from django.db.models import Count, Q
from django.http import HttpRequest, HttpResponse

from dashboard.views.base import page, show_page
from dashboard.views.listing import filtered, paged, searched
from placement.engine.traffic.answer import Traffic
from placement.models import Cluster
from placement.services.base.access import Actor
from placement.services.base.errors import ServiceError
from placement.services.reports import traffic

_TEMPLATE = "traffic/show.html"


@page("GET")
def show(request: HttpRequest, actor: Actor, cluster: Cluster) -> HttpResponse:
    routing, caller = request.GET.get("routing", "").strip(), request.GET.get("caller", "").strip()
    namespaces = traffic.stored(actor, cluster).order_by("namespace").values_list("namespace", flat=True).distinct()
    context: dict[str, Any] = {
        "namespaces": list(namespaces),
        "routings": traffic.ROUTINGS,
        "is_what_if": bool(routing or caller),
        "unknown": traffic.why_unknown(cluster),
    }
    try:
        context |= (
            _what_if(request, actor, cluster, routing, caller)
            if routing or caller
            else _as_it_is(request, actor, cluster)
        )
    except ServiceError as error:
        return show_page(request, actor, _TEMPLATE, cluster, status=error.status, problem=error, **context)
    return show_page(request, actor, _TEMPLATE, cluster, **context)


def _picked(request: HttpRequest) -> tuple[str, str]:
    namespace, _, name = request.GET.get("service", "").partition("/")
    return namespace, name


def _listing(rows: Page[Any], shown: Sequence[Traffic], picked: Traffic | None) -> dict[str, Any]:
    return {"rows": rows, "services": shown, "picked": picked or next(iter(shown), None)}


def _as_it_is(request: HttpRequest, actor: Actor, cluster: Cluster) -> dict[str, Any]:
    visible = traffic.stored(actor, cluster)
    matching = searched(request, filtered(request, visible, "namespace"), "name", "namespace")
    rows = paged(request, matching)
    namespace, name = _picked(request)
    picked = visible.filter(namespace=namespace, name=name).first() if name else None
    totals = matching.aggregate(
        services=Count("pk"),
        zone_local=Count("pk", filter=Q(zone_local=True)),
        attention=Count("pk", filter=Q(needs_attention=True)),
    )
    return _listing(rows, [row.traffic for row in rows], picked.traffic if picked else None) | {"totals": totals}


def _what_if(request: HttpRequest, actor: Actor, cluster: Cluster, routing: str, caller: str) -> dict[str, Any]:
    namespace = request.GET.get("namespace", "")
    found = traffic.listed(actor, cluster, [namespace] if namespace else [], routing, caller)
    if request.GET.get("q"):
        matching = searched(request, traffic.stored(actor, cluster), "name", "namespace")
        names = set(matching.values_list("namespace", "name"))
        found = [each for each in found if (each.namespace, each.name) in names]
    rows = paged(request, found)
    picked = next((each for each in found if (each.namespace, each.name) == _picked(request)), None)
    return _listing(rows, list(rows), picked) | {
        "headline": traffic.headline(found, routing),
        "is_switch": bool(routing),
    }
