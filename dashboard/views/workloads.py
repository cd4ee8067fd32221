"""The heat table of every workload, its exports, and an edit of several at once."""

import msgspec
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from dashboard.forms.base import attempt
from dashboard.forms.policy import LineForm
from dashboard.views.base import download, page, show_page
from dashboard.views.listing import filtered, ordered, paged, searched
from placement.engine.cluster.objects import Key
from placement.engine.constraints import line
from placement.engine.constraints.policy import PRESETS
from placement.engine.objectives.judgement import Result
from placement.models import Cluster, Finding, Role, Workload
from placement.services.base.access import Actor
from placement.services.fleet import selections
from placement.services.mirroring import workloads
from placement.services.reports import report_csv, results

Health = Workload.Health
NEEDING_ATTENTION = Q(health__in=[Health.CRITICAL, Health.WARNING]) | Q(result__in=[Result.FAIL, Result.UNKNOWN])
_SHOWING = {
    "attention": NEEDING_ATTENTION,
    "critical": Q(health=Health.CRITICAL),
    "warning": Q(health=Health.WARNING),
    "unknown": Q(health=Health.UNKNOWN),
    "ok": Q(health=Health.OK),
}
_COLUMNS = {
    "name": ("name", "namespace"),
    "namespace": ("namespace", "name"),
    "health": ("health", "-pending", "namespace", "name"),
    "replicas": ("-replicas", "name"),
    "pending": ("-pending", "name"),
}


def with_result(request: HttpRequest, rows: QuerySet[Workload]) -> QuerySet[Workload]:
    return rows.filter(results.FILTERS.get(request.GET.get("result", ""), Q()))


def _listed(request: HttpRequest, actor: Actor, cluster: Cluster) -> QuerySet[Workload]:
    rows = filtered(request, actor.visible(Workload).filter(cluster=cluster), "namespace", "kind")
    rows = with_result(request, rows).filter(_SHOWING.get(request.GET.get("show", ""), Q()))
    if code := request.GET.get("finding"):
        rows = rows.filter(pk__in=Finding.objects.filter(code=code, muted_reason="").values("workload"))
    return ordered(request, searched(request, rows, "name", "namespace"), _COLUMNS)


def _keys(picked: list[str]) -> list[Key]:
    """Reads NAMESPACE/KIND/NAME values, and leaves out any of another shape."""
    keys = []
    for text in picked:
        parts = text.split("/")
        if len(parts) == len(Key._fields):
            keys.append(Key(*parts))
    return keys


@page("GET", "POST")
def index(request: HttpRequest, actor: Actor, cluster: Cluster) -> HttpResponse:
    if request.method == "POST":
        # A viewer's page has no form in which to show the refusal.
        actor.require_somewhere(Role.OPERATOR, cluster.name)
    form = LineForm(request.POST or None, initial={"constraints": "spread=soft"})
    picked = request.POST.getlist("picked")
    if form.is_valid():
        with attempt(form):
            batch = selections.preview(actor, cluster, _keys(picked), form.line())
            return redirect("batch", batch.pk)
    visible = actor.visible(Workload).filter(cluster=cluster)
    listed = _listed(request, actor, cluster).defer("value", "pending_pods", "judgement")
    rows = paged(request, listed.prefetch_related("findings"))
    return show_page(
        request,
        actor,
        "workloads/index.html",
        cluster,
        status=400 if form.errors else 200,
        workloads=rows,
        sort_columns=_COLUMNS,
        namespaces=list(visible.order_by("namespace").values_list("namespace", flat=True).distinct()),
        editable_in={row.namespace for row in rows if actor.can(Role.OPERATOR, cluster.name, row.namespace)},
        picked=picked,
        form=form,
        presets=[(preset, line.format_line(preset.policy)) for preset in PRESETS],
    )


@page("GET")
def as_csv(request: HttpRequest, actor: Actor, cluster: Cluster) -> HttpResponse:
    report = workloads.report(_listed(request, actor, cluster))
    return download(f"{cluster.name}-report.csv", report_csv.write(report), "text/csv")


@page("GET")
def as_json(request: HttpRequest, actor: Actor, cluster: Cluster) -> HttpResponse:
    report = workloads.report(_listed(request, actor, cluster))
    text = msgspec.json.format(msgspec.json.encode(report)).decode()
    return download(f"{cluster.name}-report.json", text, "application/json")
