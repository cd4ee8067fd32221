from django.contrib import messages
from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from dashboard.forms.base import attempt
from dashboard.forms.clusters import ImportForm, SettingsForm
from dashboard.views.base import ask_to_confirm, page, show_page
from dashboard.views.listing import searched
from placement.engine.cluster import wording
from placement.models import Cluster, Role, Schedule, Workload
from placement.services.base.access import Actor
from placement.services.mirroring import clusters, missing, scheduler_profiles, unreadable
from placement.services.reports import safety

_WORST_FIRST = ("down", "unsafe", "degraded", "unknown", "safe")


@page("GET")
def home(request: HttpRequest, actor: Actor) -> HttpResponse:
    names = list(actor.visible(Cluster).values_list("name", flat=True))
    return redirect("overview", names[0]) if len(names) == 1 else redirect("clusters")


def _workloads_by_health(actor: Actor) -> dict[str, dict[str, int]]:
    """Returns, by cluster name, how many workloads have each health."""
    grouped = actor.visible(Workload).order_by().values_list("cluster_id", "health").annotate(Count("pk"))
    counts: dict[str, dict[str, int]] = {}
    for cluster_name, health, count in grouped:
        health_name = Workload.Health(health).name.lower()
        counts.setdefault(cluster_name, {})[health_name] = count
    return counts


@page("GET")
def index(request: HttpRequest, actor: Actor) -> HttpResponse:
    counts = _workloads_by_health(actor)
    found = searched(request, actor.visible(Cluster).prefetch_related("zones"), "name")
    rows = [(cluster, safety.of(actor, cluster), counts.get(cluster.name, {})) for cluster in found]
    rows.sort(key=lambda row: _WORST_FIRST.index(row[1].answer))
    safe = sum(verdict.answer == "safe" for _, verdict, _ in rows)
    return show_page(request, actor, "clusters/index.html", None, rows=rows, safe=safe)


@page("GET", "POST")
def upload(request: HttpRequest, actor: Actor) -> HttpResponse:
    actor.require(Role.ADMIN)
    form = ImportForm(request.POST or None, request.FILES or None)
    if form.is_valid():
        with attempt(form):
            data = form.cleaned_data["file"].read(clusters.largest_import() + 1)
            cluster, notes = clusters.import_saved(actor, form.cleaned_data["name"], data)
            on_overview = [*missing.notes(cluster), *unreadable.notes(actor, cluster)]
            skipped = [note for note in notes if note not in on_overview]
            messages.success(request, " ".join([f"Imported {cluster.name}.", *skipped]))
            return redirect("overview", cluster.name)
    return show_page(
        request,
        actor,
        "clusters/import.html",
        None,
        form=form,
        limit=clusters.largest_import(),
        command=clusters.saving_command(),
        karpenter_command=clusters.karpenter_saving_command(),
    )


@page("GET", "POST")
def configure(request: HttpRequest, actor: Actor, cluster: Cluster) -> HttpResponse:
    actor.require(Role.ADMIN, cluster.name)
    initial = {name: getattr(cluster, name) for name in clusters.SETTINGS} | cluster.node_controller
    initial["scheduler_profiles"] = scheduler_profiles.as_entries(cluster.scheduler_profiles)
    form = SettingsForm(
        request.POST or None, initial=initial | {"scheduler_configuration": clusters.scheduler_configuration(cluster)}
    )
    if form.is_valid():
        with attempt(form):
            clusters.configure(actor, cluster, **form.settings())
            messages.success(request, "Settings saved.")
            return redirect("settings", cluster.name)
    return show_page(request, actor, "settings/show.html", cluster, form=form)


def _consequences_of_removing(cluster: Cluster) -> list[str]:
    if cluster.imported:
        consequences = ["What was read from the file goes, with its findings. To have it back, import the file again."]
    else:
        schedules = wording.plural(Schedule.objects.filter(cluster=cluster.name).count(), "schedule")
        consequences = [
            f"Zonewise stops watching it, and drops its mirror, its settings and {schedules}.",
            "Nothing in the cluster changes. A zone that is drained stays cordoned.",
        ]
    return [
        *consequences,
        "Its audit log, history, policies, objectives and exemptions stay, and its defaults go back to Report only.",
    ]


@page("GET", "POST")
def remove(request: HttpRequest, actor: Actor, cluster: Cluster) -> HttpResponse:
    actor.require(Role.ADMIN)
    name = cluster.name
    if request.method != "POST":
        return ask_to_confirm(
            request,
            actor,
            cluster,
            action=f"Remove {'import' if cluster.imported else 'cluster'} {name}",
            consequences=_consequences_of_removing(cluster),
            back=reverse("settings", args=[name]),
        )
    clusters.remove(actor, cluster)
    messages.success(request, f"Removed {name}.")
    return redirect("clusters")


@page("POST")
def pause(request: HttpRequest, actor: Actor, cluster: Cluster) -> HttpResponse:
    clusters.configure(actor, cluster, paused="resume" not in request.POST)
    return redirect("rebalance", cluster.name)
