from contextlib import suppress

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect

from dashboard.forms.base import attempt
from dashboard.forms.rebalancing import PlanForm
from dashboard.views.base import page, show_page
from dashboard.views.listing import paged
from placement import tasks
from placement.engine.rebalance.guards import Guards
from placement.engine.rebalance.plan import NOTHING_TO_DO
from placement.models import Backoff, Cluster, Plan, Role
from placement.services.base.access import Actor
from placement.services.base.errors import ServiceError
from placement.services.mirroring import clusters
from placement.services.rebalance import plans, schedules
from placement.services.reports import drills

_MOST_PODS_TO_DRAFT_UNASKED = 3000


@page("GET", "POST")
def index(request: HttpRequest, actor: Actor, cluster: Cluster) -> HttpResponse:
    form = PlanForm(request.POST or None, guards=Guards())
    if form.is_valid():
        with attempt(form):
            return redirect("plan", plans.make(actor, cluster, form.scope(), plans.read_guards(form.guards())).pk)
    return show_page(
        request,
        actor,
        "rebalance/index.html",
        cluster,
        form=form,
        plans=paged(
            request,
            actor.visible(Plan).filter(cluster=cluster.name).defer("skipped", "workloads").select_related("job"),
            20,
        ),
        backoffs=actor.visible(Backoff).filter(cluster=cluster.name)[:50],
        automatic_pause="" if cluster.imported else schedules.automatic_pause(cluster),
        drafts_at_once=cluster.sizes.get("pods", 0) <= _MOST_PODS_TO_DRAFT_UNASKED,
        may_pause=actor.can(Role.OPERATOR, cluster.name),
    )


@page("GET")
def draft(request: HttpRequest, actor: Actor, cluster: Cluster) -> HttpResponse:
    """A part of the page, which follows its form."""
    form, plan = PlanForm(request.GET or None, guards=Guards()), None
    if form.is_valid():
        with attempt(form):
            plan = plans.draft(actor, cluster, form.scope(), plans.read_guards(form.guards()))
    return show_page(request, actor, "rebalance/draft.html", cluster, form=form, plan=plan)


@page("GET", "POST")
def show(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    plan = get_object_or_404(actor.visible(Plan), pk=pk)
    if request.method == "POST":
        job = plans.start(actor, plan)
        tasks.dispatch(job)
        return redirect("job", job.pk)
    drill = None
    if plan.drained_zone and plan.runnable:
        with suppress(ServiceError):
            drill = drills.totals(drills.drill(actor, clusters.find(actor, plan.cluster), [plan.drained_zone]))
    blocked = [each for each in plan.skipped if plan.name or plan.drained_zone or each["code"] not in NOTHING_TO_DO]
    return show_page(
        request,
        actor,
        "rebalance/plan.html",
        plan.cluster,
        plan=plan,
        moves=paged(request, plan.moves),
        blocked=blocked,
        settled=[]
        if plan.name or plan.drained_zone
        else [each for each in plan.skipped if each["code"] in NOTHING_TO_DO],
        may_edit=actor.can(Role.ADMIN if plan.drained_zone else Role.OPERATOR, plan.cluster, plan.namespace),
        drill=drill,
    )


@page("POST")
def clear_backoff(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    backoff = get_object_or_404(actor.visible(Backoff), pk=pk)
    plans.clear_backoffs(actor, backoff.cluster, backoff.key)
    messages.success(request, f"{backoff.key} may be moved again.")
    return redirect("rebalance", backoff.cluster)
