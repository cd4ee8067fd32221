"""The drill page, which predicts what the loss of some zones or nodes would do."""

from typing import Any

from django.http import HttpRequest, HttpResponse

from dashboard import outage_chart
from dashboard.views.base import page, show_page
from dashboard.views.listing import paged
from placement.engine.predict.headroom import Headroom
from placement.engine.predict.losses import Drill
from placement.models import Cluster, Zone
from placement.services.base.access import Actor
from placement.services.base.errors import ServiceError
from placement.services.reports import drills, outages

_TEMPLATE = "drill/show.html"


@page("GET")
def show(request: HttpRequest, actor: Actor, cluster: Cluster) -> HttpResponse:
    """Drills the zones and nodes in the address. With none, it compares outages with their predictions."""
    zones = request.GET.getlist("zone")
    nodes = request.GET.get("nodes", "").replace(",", " ").split()
    namespace = request.GET.get("namespace", "").strip()
    if not zones and not nodes:
        return show_page(request, actor, _TEMPLATE, cluster, **_outages(request, actor, cluster))

    asked: dict[str, Any] = {"chosen": zones, "lost": [*zones, *nodes]}
    try:
        drill = drills.drill(actor, cluster, zones, nodes, namespace)
    except ServiceError as error:
        return show_page(request, actor, _TEMPLATE, cluster, status=error.status, problem=error, **asked)

    result, verdict = drills.verdict(drill)
    return show_page(
        request,
        actor,
        _TEMPLATE,
        cluster,
        drill=drill,
        result=result,
        verdict=verdict,
        room_needed=drills.room(drill),
        chart=outage_chart.of(drill.timeline),
        rooms=_room_now_and_after(cluster, drill),
        unreplaced=sum(loss.unreplaced for loss in drill.workloads),
        losses=paged(request, drill.workloads, size=100),
        failing_jobs=sum(loss.job_fails for loss in drill.workloads),
        totals=drills.totals(drill),
        # The body of the API request that asks the same.
        call={"cluster": cluster.name, "zones": zones, "nodes": nodes, "namespace": namespace},
        **asked,
    )


def _outages(request: HttpRequest, actor: Actor, cluster: Cluster) -> dict[str, Any]:
    """Compares the past outage that the address names, or else those that are going on, or else the last one."""
    past = outages.past(actor, cluster)
    asked = [outage for outage in past if str(outage.pk) == request.GET.get("outage")]
    comparisons = [] if asked else outages.ongoing(actor, cluster)
    if past and not comparisons:
        comparisons = [outages.compare(actor, (asked or past)[0])]
    shown = [comparison.outage for comparison in comparisons]
    return {"comparisons": comparisons, "other_outages": [outage for outage in past if outage not in shown]}


def _room_now_and_after(cluster: Cluster, drill: Drill) -> list[tuple[Zone, Headroom]]:
    """Pairs each surviving zone, as it is now, with the room that it would have left."""
    zones_now = {zone.name: zone for zone in cluster.zones.all()}
    return [(zones_now[headroom.zone], headroom) for headroom in drill.headroom if headroom.zone in zones_now]
