from collections import Counter, defaultdict
from copy import copy
from typing import Any

from django.contrib import messages
from django.core.paginator import Page
from django.db.models import Count, Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse

from dashboard.forms.base import attempt
from dashboard.forms.fleet import DefaultForm, GroupForm, PolicyFileForm
from dashboard.views.base import ask_to_confirm, download, page, show_page, show_warnings
from dashboard.views.listing import paged
from placement import tasks
from placement.engine.cluster import wording
from placement.engine.cluster.objects import Key
from placement.engine.cluster.reasons import Reason
from placement.models import AppliedPolicy, Batch, Cluster, DefaultPolicy, Role, Workload
from placement.services.base import documents
from placement.services.base.access import Actor
from placement.services.editing import policies
from placement.services.fleet import batches, defaults, groups, policy_files, setbacks
from placement.services.mirroring import mutes


def _find(actor: Actor, cluster: Cluster, pk: int) -> DefaultPolicy:
    return get_object_or_404(actor.visible(DefaultPolicy), cluster=cluster.name, pk=pk)


def _defaults_with_standings(
    actor: Actor, cluster: Cluster
) -> list[tuple[DefaultPolicy, list[tuple[str, int]], Reason | None]]:
    """Returns each default with how many of its workloads have each standing, and why it is paused."""
    governed = actor.visible(Workload).filter(cluster=cluster, standing__isnull=False)
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for standing, count in governed.order_by().values_list("standing").annotate(Count("pk")):
        if standing:
            counts[standing["default"]][standing["code"]] += count
    visible = actor.visible(DefaultPolicy).filter(cluster=cluster.name)
    return [(default, sorted(counts[default.name].items()), defaults.pause_of(default)) for default in visible]


def _with_rights(actor: Actor, cluster: Cluster, rows: Page[Any]) -> Page[Any]:
    """Notes on each row whether the actor may remove it."""
    for row in rows:
        row.may_edit = actor.can(Role.OPERATOR, cluster.name, row.namespace)
    return rows


@page("GET", "POST")
def index(request: HttpRequest, actor: Actor, cluster: Cluster) -> HttpResponse:
    """Lists the cluster's policies and groups. A POST imports a policy file or declares a group."""
    if request.method == "POST":
        # A viewer's page has no form in which to show the refusal.
        actor.require_somewhere(Role.OPERATOR, cluster.name)
    declaring = "members" in request.POST
    importing = bool(request.POST) and not declaring
    file_form = PolicyFileForm(request.POST if importing else None, request.FILES or None)
    group_form = GroupForm(request.POST if declaring else None)
    group_form.offer_namespaces(actor.namespaces(Role.OPERATOR, cluster.name))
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
    held = policies.with_status(actor.visible(AppliedPolicy).filter(cluster=cluster.name))
    # A default's own page lists the workloads that follow it, but not those that have gone.
    applied = held.filter(Q(default="") | Q(status="orphaned"))
    return show_page(
        request,
        actor,
        "policies/index.html",
        cluster,
        rows=_defaults_with_standings(actor, cluster),
        applied=_with_rights(actor, cluster, paged(request, applied.order_by("namespace", "name", "kind"), size=25)),
        mutes=_with_rights(actor, cluster, paged(request, mutes.listed(actor, cluster.name), 25, "mutes_page")),
        groups=groups.listed(actor, cluster),
        file_form=file_form,
        group_form=group_form,
    )


@page("GET")
def export(request: HttpRequest, actor: Actor, cluster: Cluster) -> HttpResponse:
    return download(f"{cluster.name}-policies.yaml", policy_files.export(actor, cluster))


def _governed(actor: Actor, default: DefaultPolicy) -> QuerySet[Workload]:
    rows = actor.visible(Workload).filter(cluster=default.cluster, standing__default=default.name)
    return rows.defer("value", "pending_pods")


def _preview(actor: Actor, cluster: Cluster, default: DefaultPolicy) -> HttpResponse:
    return redirect("batch", batches.preview(actor, cluster, default).pk)


def _save(request: HttpRequest, actor: Actor, default: DefaultPolicy, form: DefaultForm) -> DefaultPolicy:
    # A copy, so that the page around a refused form still shows the default as it is stored.
    saved = defaults.save(actor, copy(default), name_check=form.name_check, **form.cleaned_data)
    messages.success(request, f"Saved default {saved.name}.")
    show_warnings(request, form)
    return saved


@page("GET", "POST")
def edit(request: HttpRequest, actor: Actor, cluster: Cluster, pk: int | None = None) -> HttpResponse:
    if pk is None:
        actor.require_somewhere(Role.OPERATOR, cluster.name)
        default = DefaultPolicy(cluster=cluster.name, constraints="spread=soft")
    else:
        default = _find(actor, cluster, pk)
    may_edit = pk is None or actor.can(Role.OPERATOR, cluster.name, default.namespace)
    form = DefaultForm(request.POST or None, initial=defaults.settings_of(default))
    if may_edit:
        form.offer_namespaces(actor.namespaces(Role.OPERATOR, cluster.name))
    else:
        form.make_read_only()
    has_unsaved_edits = False
    if form.is_valid():
        with attempt(form):
            if "save-and-preview" in request.POST:
                return _preview(actor, cluster, _save(request, actor, default, form))
            if "preview" not in request.POST:
                return redirect("default", cluster.name, _save(request, actor, default, form).pk)
            # Saving may start enforcement, so a preview never does it unasked.
            has_unsaved_edits = form.cleaned_data != defaults.settings_of(default)
            if not has_unsaved_edits:
                return _preview(actor, cluster, default)
    return show_page(
        request,
        actor,
        "policies/default.html",
        cluster,
        form=form,
        pk=pk,
        default=default,
        pause=defaults.pause_of(default),
        may_edit=may_edit,
        has_unsaved_edits=has_unsaved_edits,
        back_off=setbacks.back_off_of(default) if pk else None,
        workloads=paged(request, _governed(actor, default)),
    )


@page("GET", "POST")
def delete(request: HttpRequest, actor: Actor, cluster: Cluster, pk: int) -> HttpResponse:
    default = _find(actor, cluster, pk)
    actor.require(Role.OPERATOR, cluster.name, default.namespace)
    if request.method != "POST":
        governed = wording.plural(_governed(actor, default).count(), "workload")
        return ask_to_confirm(
            request,
            actor,
            cluster,
            action=f"Delete default {default.name}",
            consequences=[
                f"{default.constraints} is no longer the default for {governed}, or for new ones.",
                "Workloads keep the rules that it gave them. Another default that covers them takes over.",
            ],
            back=reverse("default", args=[cluster.name, pk]),
        )
    defaults.delete(actor, default)
    messages.success(request, "Deleted the default. Workloads keep the rules that it gave them.")
    return redirect("policies", cluster.name)


@page("POST")
def retry(request: HttpRequest, actor: Actor, cluster: Cluster, pk: int) -> HttpResponse:
    """Lifts a halt or a back-off or, if the form names a workload, lets the default be applied there again."""
    default = _find(actor, cluster, pk)
    key = Key(*(request.POST.get(name, "") for name in Key._fields))
    if key.name:
        setbacks.retry_workload(actor, default, key)
        messages.success(request, f"The default may be applied to {key} again.")
    else:
        setbacks.retry(actor, default)
        messages.success(request, "Enforcement goes on at the next poll.")
    return redirect("default", cluster.name, pk)


@page("GET")
def scheduler_configuration(request: HttpRequest, actor: Actor, cluster: Cluster, pk: int) -> HttpResponse:
    return download(
        "scheduler-configuration.yaml", defaults.as_scheduler_configuration(cluster, _find(actor, cluster, pk))
    )


@page("POST")
def preview(request: HttpRequest, actor: Actor, cluster: Cluster, pk: int) -> HttpResponse:
    return _preview(actor, cluster, _find(actor, cluster, pk))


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
