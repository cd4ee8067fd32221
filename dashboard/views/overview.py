from django.db.models import Count, Q
from django.http import HttpRequest, HttpResponse

from dashboard.views.base import page, paged, show_page
from placement.models import Cluster, Workload
from placement.services import exposure
from placement.services.access import Actor

Health = Workload.Health
_SHOWING = {"attention": [Health.CRITICAL, Health.WARNING], "critical": [Health.CRITICAL], "ok": [Health.OK]}


@page("GET")
def show(request: HttpRequest, actor: Actor, cluster: Cluster) -> HttpResponse:
    visible = actor.visible(Workload).filter(cluster=cluster)
    rows = visible.defer("value", "pending_pods").prefetch_related("findings")
    if search := request.GET.get("q", "").strip()[:253]:
        rows = rows.filter(Q(name__icontains=search) | Q(namespace__icontains=search))
    if namespace := request.GET.get("namespace"):
        rows = rows.filter(namespace=namespace)
    if healths := _SHOWING.get(request.GET.get("show", "")):
        rows = rows.filter(health__in=healths)
    return show_page(
        request,
        actor,
        "overview/show.html",
        cluster,
        workloads=paged(request, rows),
        namespaces=visible.order_by("namespace").values_list("namespace", flat=True).distinct(),
        totals=visible.aggregate(all=Count("pk"), attention=Count("pk", filter=Q(health__in=_SHOWING["attention"]))),
        exposure=exposure.of(visible),
    )
