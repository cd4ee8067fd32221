from contextlib import suppress
from typing import Any
from urllib.parse import urlencode

from django.contrib import messages
from django.core.paginator import Page
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse

from dashboard.forms.base import attempt
from dashboard.forms.objectives import ExemptionForm, ObjectiveForm, TargetForm, typed_target
from dashboard.views.base import ask_to_confirm, page, show_page, show_warnings
from dashboard.views.listing import paged, searched
from placement.engine.cluster.declared import GROUP, Target
from placement.models import Cluster, Exemption, Objective, Role, Workload
from placement.services.base.access import Actor
from placement.services.base.errors import ServiceError
from placement.services.objectives import exemptions, objectives, targets
from placement.services.reports import judgements

_TARGET_FIELDS = ("namespace", "workload", "selector")
_SEARCHED = ("namespace", "name", "selector")


def _with_controls(actor: Actor, rows: Page[Any]) -> Page[Any]:
    """Notes on each row whether the actor may change it, and the query that opens a form on its target."""
    for row in rows:
        row.may_edit = actor.can(Role.OPERATOR, row.cluster, row.namespace)
        workload = f"{row.kind}/{row.name}" if row.kind else ""
        row.query = urlencode(dict(zip(_TARGET_FIELDS, (row.namespace, workload, row.selector), strict=True)))
    return rows


@page("GET")
def index(request: HttpRequest, actor: Actor, cluster: Cluster) -> HttpResponse:
    declared = searched(request, targets.with_result(objectives.listed(actor, cluster.name)), *_SEARCHED, "line")
    exempt = searched(request, exemptions.listed(actor, cluster.name), *_SEARCHED, "reason")
    return show_page(
        request,
        actor,
        "objectives/index.html",
        cluster,
        objectives=_with_controls(actor, paged(request, declared, 25)),
        exemptions=_with_controls(actor, paged(request, exempt.order_by("until", "pk"), 25, "exemptions_page")),
    )


def _asked_for(request: HttpRequest) -> dict[str, Any]:
    """The target that a link has put in the address, as the form's first values."""
    return {name: request.GET.get(name, "") for name in _TARGET_FIELDS}


def _show_form(request: HttpRequest, actor: Actor, cluster: Cluster, template: str, form: TargetForm) -> HttpResponse:
    """Shows the form, with how the workload or the group that it was opened on stands now."""
    workload: Workload | None = None
    with suppress(ServiceError):
        target = targets.canonical(typed_target(**_asked_for(request)))
        workload = targets.named_workloads(actor, cluster, target).first()
    form.offer_namespaces(actor.namespaces(Role.OPERATOR, cluster.name))
    judged = judgements.stored(actor, workload) if workload else None
    target_fields = [form[name] for name in _TARGET_FIELDS]
    return show_page(
        request, actor, template, cluster, form=form, target_fields=target_fields, workload=workload, judged=judged
    )


def _to_result(cluster: Cluster, target: Target) -> HttpResponse:
    """A workload's own page shows what the change did to it."""
    if target.kind in ("", GROUP):
        return redirect("objectives", cluster.name)
    return redirect("workload", cluster.name, *target.key)


@page("GET", "POST")
def set_objective(request: HttpRequest, actor: Actor, cluster: Cluster) -> HttpResponse:
    actor.require_somewhere(Role.OPERATOR, cluster.name)
    initial = _asked_for(request)
    with suppress(ServiceError):
        initial["objective"] = objectives.find(actor, cluster.name, typed_target(**initial)).line
    form = ObjectiveForm(request.POST or None, initial=initial)
    if form.is_valid():
        with attempt(form):
            row = objectives.save(actor, cluster, form.target(), form.cleaned_data["objective"], form.name_check)
            messages.success(request, f"Set the objective of {row.subject[:400]}.")
            show_warnings(request, form)
            return _to_result(cluster, row.target)
    return _show_form(request, actor, cluster, "objectives/set.html", form)


@page("GET", "POST")
def exempt(request: HttpRequest, actor: Actor, cluster: Cluster) -> HttpResponse:
    actor.require_somewhere(Role.OPERATOR, cluster.name)
    initial = _asked_for(request)
    with suppress(ServiceError):
        in_force = exemptions.find(actor, cluster.name, typed_target(**initial))
        initial |= {"reason": in_force.reason, "until": in_force.last_day}
    form = ExemptionForm(request.POST or None, initial=initial)
    if form.is_valid():
        with attempt(form):
            given = form.cleaned_data
            row = exemptions.exempt(actor, cluster, form.target(), given["reason"], given["until"], form.name_check)
            messages.success(request, f"Exempted {row.subject[:400]} through {row.last_day}.")
            show_warnings(request, form)
            return _to_result(cluster, row.target)
    return _show_form(request, actor, cluster, "objectives/exempt.html", form)


@page("GET", "POST")
def delete_objective(request: HttpRequest, actor: Actor, cluster: Cluster, pk: int) -> HttpResponse:
    row = get_object_or_404(actor.visible(Objective), cluster=cluster.name, pk=pk)
    actor.require(Role.OPERATOR, cluster.name, row.namespace)
    if request.method != "POST":
        return ask_to_confirm(
            request,
            actor,
            cluster,
            action="Delete this objective",
            consequences=[
                f"{row.line} is no longer asked of {row.subject}.",
                "The next source applies: an annotation, a wider objective, or else the default.",
            ],
            back=reverse("objectives", args=[cluster.name]),
        )
    objectives.delete(actor, row)
    messages.success(request, f"Deleted the objective of {row.subject[:400]}.")
    return redirect("objectives", cluster.name)


@page("GET", "POST")
def end_exemption(request: HttpRequest, actor: Actor, cluster: Cluster, pk: int) -> HttpResponse:
    row = get_object_or_404(actor.visible(Exemption), cluster=cluster.name, pk=pk)
    actor.require(Role.OPERATOR, cluster.name, row.namespace)
    if request.method != "POST":
        return ask_to_confirm(
            request,
            actor,
            cluster,
            action="End this exemption",
            consequences=[
                f"{row.author} exempted {row.subject} through {row.last_day}: {row.reason}",
                "Whatever it covers and misses its objective fails at once, unless another exemption covers it.",
            ],
            back=reverse("objectives", args=[cluster.name]),
        )
    exemptions.end(actor, row)
    messages.success(request, f"Ended the exemption of {row.subject[:400]}.")
    return redirect("objectives", cluster.name)
