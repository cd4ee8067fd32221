"""The matrix of workloads by zone: how each objective fares when each zone is lost."""

from django.http import HttpRequest, HttpResponse

from dashboard.views.base import page, show_page
from dashboard.views.listing import filtered, paged, searched
from dashboard.views.workloads import with_result
from placement.models import Cluster, Role, Workload
from placement.services.base.access import Actor
from placement.services.reports import judgements, results


def _narrowed(request: HttpRequest, actor: Actor, cluster: Cluster, briefs: list[results.Brief]) -> list[results.Brief]:
    """Keeps those that fail without the address's `zone`, and that fall with its `root`."""
    if zone := request.GET.get("zone"):
        briefs = [brief for brief in briefs if zone in brief.failing_zones]
    if root := request.GET.get("root"):
        # Or else a guess at a name in another namespace could be told from a miss.
        is_visible = actor.can(Role.VIEWER, cluster.name, root.partition("/")[0])
        briefs = [brief for brief in briefs if is_visible and root in map(str, brief.roots)]
    return briefs


@page("GET")
def show(request: HttpRequest, actor: Actor, cluster: Cluster) -> HttpResponse:
    visible = actor.visible(Workload).filter(cluster=cluster)
    matching = searched(request, with_result(request, filtered(request, visible, "namespace")), "name", "namespace")
    briefs = paged(request, _narrowed(request, actor, cluster, results.worst_first(matching)))
    workloads = visible.only("cluster_id", "judgement").in_bulk([brief.pk for brief in briefs])
    judged = {brief.key: judgements.stored(actor, workloads[brief.pk]) for brief in briefs}
    # The columns are the losses that were judged, which leave out nodes in no zone and join AKS's fault domains.
    lost_zones: set[str] = set()
    rows = []
    for key, judgement in judged.items():
        by_zone = {in_zone.zone: in_zone for in_zone in judgement.zones} if judgement else {}
        lost_zones.update(by_zone)
        rows.append((key, judgement, by_zone))
    return show_page(
        request,
        actor,
        "matrix/show.html",
        cluster,
        briefs=briefs,
        rows=rows,
        lost_zones=sorted(lost_zones),
        namespaces=list(visible.order_by("namespace").values_list("namespace", flat=True).distinct()),
    )
