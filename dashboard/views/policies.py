from collections import Counter, defaultdict

from django.contrib import messages
from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect

from dashboard.forms.base import attempt
from dashboard.forms.fleet import DefaultForm, GroupForm, PolicyFileForm
from dashboard.views.base import download, page, show_page, show_warnings
from dashboard.views.listing import paged
from placement import tasks
from placement.models import AppliedPolicy, Batch, Cluster, DefaultPolicy, Role, Workload
from placement.services.base import documents
from placement.services.base.access import Actor
from placement.services.fleet import batches, defaults, groups, policy_files


def _find(actor: Actor, cluster: Cluster, pk: int) -> DefaultPolicy:
    return get_object_or_404(actor.visible(DefaultPolicy), cluster=cluster.name, pk=pk)


def _defaults_with_standings(actor: Actor, cluster: Cluster) -> list[tuple[DefaultPolicy, list[tuple[str, int]]]]:
    """Pairs each default with how many of its workloads have each standing."""
    governed = actor.visible(Workload).filter(cluster=cluster, standing__isnull=False)
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for standing, count in governed.order_by().values_list("standing").annotate(Count("pk")):
        if standing:
            counts[standing["default"]][standing["code"]] += count
    visible = actor.visible(DefaultPolicy).filter(cluster=cluster.name)
    return [(default, sorted(counts[default.name].items())) for default in visible]


@page("GET", "POST")
def index(request: HttpRequest, actor: Actor, cluster: Cluster) -> HttpResponse:
    """Lists the cluster's policies and groups. A POST imports a policy file or declares a group."""
    declaring = "members" in request.POST
    importing = bool(request.POST) and not declaring
    file_form = PolicyFileForm(request.POST if importing else None, request.FILES or None)
    group_form = GroupForm(request.POST if declaring else None)
    if file_form.is_valid():
        with attempt(file_form):
            data = file_form.cleaned_data["file"].read(documents.LARGEST + 1)
            changes = policy_files.import_file(actor, cluster, data, name_check=file_form.name_check)
            messages.success(request, f"Imported the file: {len(changes)} changed.")
            show_warnings(request, file_form)
            return redirect("policies", cluster.name)
    if group_form.is_valid():
        with attempt(group_form):
            groups.declare(actor, cluster, **group_form.cleaned_data)
            return redirect("policies", cluster.name)
    applied = actor.visible(AppliedPolicy).filter(cluster=cluster.name, default="")
    return show_page(
        request,
        actor,
        "policies/index.html",
        cluster,
        rows=_defaults_with_standings(actor, cluster),
        applied=paged(request, applied.order_by("namespace", "name", "kind"), size=25),
        groups=groups.listed(actor, cluster),
        file_form=file_form,
        group_form=group_form,
    )


@page("GET")
def export(request: HttpRequest, actor: Actor, cluster: Cluster) -> HttpResponse:
    return download(f"{cluster.name}-policies.yaml", policy_files.export(actor, cluster))


@page("GET", "POST")
def edit(request: HttpRequest, actor: Actor, cluster: Cluster, pk: int | None = None) -> HttpResponse:
    default = (
        DefaultPolicy(cluster=cluster.name, constraints="spread=soft") if pk is None else _find(actor, cluster, pk)
    )
    governed = (
        actor.visible(Workload).filter(cluster=cluster, standing__default=default.name).defer("value", "pending_pods")
    )
    form = DefaultForm(request.POST or None, initial=defaults.settings_of(default))
    if form.is_valid():
        with attempt(form):
            defaults.save(actor, default, name_check=form.name_check, **form.cleaned_data)
            messages.success(request, f"Saved default {default.name}.")
            show_warnings(request, form)
            return redirect("default", cluster.name, default.pk)
    return show_page(
        request,
        actor,
        "policies/default.html",
        cluster,
        form=form,
        pk=pk,
        default=default,
        workloads=paged(request, governed),
    )


@page("POST")
def delete(request: HttpRequest, actor: Actor, cluster: Cluster, pk: int) -> HttpResponse:
    defaults.delete(actor, _find(actor, cluster, pk))
    messages.success(request, "Deleted the default. Workloads keep the rules that it gave them.")
    return redirect("policies", cluster.name)


@page("GET")
def scheduler_configuration(request: HttpRequest, actor: Actor, cluster: Cluster, pk: int) -> HttpResponse:
    return download(
        "scheduler-configuration.yaml", defaults.as_scheduler_configuration(cluster, _find(actor, cluster, pk))
    )


@page("POST")
def preview(request: HttpRequest, actor: Actor, cluster: Cluster, pk: int) -> HttpResponse:
    return redirect("batch", batches.preview(actor, cluster, _find(actor, cluster, pk)).pk)


@page("GET", "POST")
def batch(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    found = get_object_or_404(actor.visible(Batch), pk=pk)
    if request.method == "POST":
        job = batches.start(actor, found)
        tasks.dispatch(job)
        return redirect("job", job.pk)
    previews = found.previews.order_by("pk")
    return show_page(
        request,
        actor,
        "policies/batch.html",
        found.cluster,
        batch=found,
        previews=paged(request, previews, 25),
        restarted=sum(previews.values_list("rollout__restarted", flat=True)),
        at_once=batches.AT_ONCE,
        may_edit=actor.can(Role.OPERATOR, found.cluster, found.namespace),
    )
