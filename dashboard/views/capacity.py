"""The capacity page: the nodes to add, the headroom for each zone's loss, and a what-if that is kept in the address."""

import re
from itertools import zip_longest
from typing import Any, NamedTuple

import msgspec
from django.http import HttpRequest, HttpResponse

from dashboard.views.base import page, show_page
from dashboard.views.listing import paged
from placement.engine.capacity.what_if import Change, WhatIf
from placement.engine.cluster import pools
from placement.models import Cluster
from placement.services.base.access import Actor
from placement.services.base.errors import Invalid, ServiceError
from placement.services.reports import capacity

_TEMPLATE = "capacity/show.html"


class _Row(NamedTuple):
    """One change of nodes, as it was typed."""

    pool: str = ""
    zone: str = ""
    nodes: str = ""


@page("GET")
def show(request: HttpRequest, actor: Actor, cluster: Cluster) -> HttpResponse:
    query = request.GET
    typed = zip_longest(query.getlist("pool"), query.getlist("in"), query.getlist("nodes"), fillvalue="")
    rows = [row for row in (_Row(*map(str.strip, each)) for each in typed) if row.nodes]
    zone, further_zone, at_maximum = query.get("zone", ""), query.get("further", "").strip(), "max" in query
    context: dict[str, Any] = {
        "rows": [*rows, _Row()][: capacity.MOST_CHANGES],
        "usual_pool": "",
        "is_what_if": bool(rows or further_zone or at_maximum),
        "most_nodes": capacity.MOST_NODES,
        "most_changes": capacity.MOST_CHANGES,
    }
    try:
        what_if = WhatIf(tuple(map(_change, rows)), further_zone, at_maximum)
        answer = capacity.ask(actor, cluster, zone, what_if)
    except ServiceError as error:
        # A cluster with no zone is nothing that the reader got wrong.
        status = error.status if query else 200
        return show_page(request, actor, _TEMPLATE, cluster, status=status, problem=error, **context)
    if found := answer.capacity:
        context |= {
            "capacity": found,
            "usual_pool": (found.add[0].pool if found.add else next(iter(found.pools), "")),
            "losses": [(loss, loss.autoscalers_add and pools.describe(loss.autoscalers_add)) for loss in found.losses],
            "unfixable": paged(request, found.unfixable, size=100),
            # The body of the API request that asks the same.
            "call": {"cluster": cluster.name, "zone": zone, **msgspec.to_builtins(what_if)},
        }
    return show_page(request, actor, _TEMPLATE, cluster, answer=answer, **context)


def _change(row: _Row) -> Change:
    if not re.fullmatch(r"[-+]?[0-9]{1,9}", row.nodes):
        raise Invalid("Give the nodes as a whole number, such as 2, or -2 for fewer.")
    if not row.pool or not row.zone:
        raise Invalid("Name a pool and a zone for each number of nodes.")
    return Change(row.pool, row.zone, int(row.nodes))
