from contextlib import nullcontext, suppress

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect

from dashboard import reasons
from dashboard.forms import guards
from dashboard.forms.base import attempt
from dashboard.forms.rebalancing import PlanForm
from dashboard.views.base import page, show_page
from dashboard.views.listing import paged
from placement import tasks
from placement.engine.rebalance.guards import Guards
from placement.models import Backoff, Cluster, Plan, Role
from placement.services.base.access import Actor
from placement.services.base.errors import Conflict, ServiceError
from placement.services.mirroring import clusters, names
from placement.services.rebalance import guard_checks, plans, schedules
from placement.services.reports import drills

_MOST_PODS_TO_DRAFT_UNASKED = 3000


@page("GET", "POST")
def index(request: HttpRequest, actor: Actor, cluster: Cluster) -> HttpResponse:
    if request.method == "POST":
        # A viewer's page has no form in which to show the refusal.
        actor.require_somewhere(Role.OPERATOR, cluster.name)
    form = PlanForm(request.POST or None, guards=Guards())
    form.offer_namespaces(actor.namespaces(Role.OPERATOR, cluster.name))
    if form.is_valid():
        # One workload is planned by a button on another page, which is where its refusal belongs.
        with nullcontext() if form.scope().name else attempt(form):
            plan = plans.make(
                actor, cluster, form.scope(), plans.read_guards(form.guards()), name_check=form.name_check
            )
            return redirect("plan", plan.pk)
    backoffs = actor.visible(Backoff).filter(cluster=cluster.name)[:50]
    earlier = (
        actor.visible(Plan)
        .filter(cluster=cluster.name)
        .defer("skipped", "workloads", "warnings", "remaining", "objectives")
        .select_related("job")
    )
    return show_page(
        request,
        actor,
        "rebalance/index.html",
        cluster,
        form=form,
        plans=paged(request, earlier, size=20),
        backoffs=[(backoff, actor.can(Role.OPERATOR, cluster.name, backoff.namespace)) for backoff in backoffs],
        automatic_pause="" if cluster.imported else schedules.automatic_pause(cluster),
        drafts_at_once=cluster.sizes.get("pods", 0) <= _MOST_PODS_TO_DRAFT_UNASKED,
        may_pause=actor.can(Role.OPERATOR, cluster.name),
    )


@page("GET")
def draft(request: HttpRequest, actor: Actor, cluster: Cluster) -> HttpResponse:
    """Renders the part of the page that shows an unsaved plan, and is fetched again whenever the form changes."""
    form = PlanForm(request.GET or None, guards=Guards())
    plan = None
    if form.is_valid():
        with attempt(form):
            plan = plans.draft(
                actor, cluster, form.scope(), plans.read_guards(form.guards()), name_check=form.name_check
            )
    return show_page(request, actor, "rebalance/draft.html", cluster, form=form, plan=plan)


def _doubts_about_guards(actor: Actor, plan: Plan) -> list[names.Doubt]:
    """Returns the names in the guards that match nothing now, unless the plan has been run and is history."""
    cluster = actor.visible(Cluster).filter(name=plan.cluster).first()
    if cluster is None or plan.job_id:
        return []
    return guard_checks.doubts(actor, cluster, plans.read_guards(plan.guards))


def _why_not_valid(plan: Plan) -> str:
    """Says why a plan that is still waiting to be run no longer can be. Returns a blank if it can."""
    if plan.expires_at is None:
        return ""
    try:
        plans.require_valid(plan)
    except Conflict as error:
        return str(error)
    return ""


def _successor(actor: Actor, plan: Plan) -> int | None:
    """Returns the id of the schedule's newest plan, if this one was superseded."""
    if plan.state != Plan.State.SUPERSEDED or plan.schedule_id is None:
        return None
    return actor.visible(Plan).filter(schedule=plan.schedule_id).values_list("pk", flat=True).first()


@page("GET", "POST")
def show(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    plan = get_object_or_404(actor.visible(Plan), pk=pk)
    if request.method == "POST":
        job = plans.start(actor, plan)
        tasks.dispatch(job)
        return redirect("job", job.pk)
    drill = None
    refusal = _why_not_valid(plan)
    if plan.drained_zone and plan.runnable and not refusal:
        with suppress(ServiceError):
            drill = drills.totals(drills.drill(actor, clusters.find(actor, plan.cluster), [plan.drained_zone]))
    draining = bool(plan.drained_zone)
    blocked, settled = reasons.split_skips(plan.skipped, draining=draining, show_all=draining or bool(plan.name))
    left_behind, of_nodes = reasons.split_remaining(plan.remaining)
    may_edit = actor.can(Role.ADMIN if draining else Role.OPERATOR, plan.cluster, plan.namespace)
    return show_page(
        request,
        actor,
        "rebalance/plan.html",
        plan.cluster,
        plan=plan,
        moves=paged(request, plan.moves),
        guards=guards.in_words(plan.guards),
        doubts=_doubts_about_guards(actor, plan),
        # The pods that remain say the same, and more exactly.
        blocked=[] if plan.remaining else blocked,
        left_behind=left_behind,
        of_nodes=of_nodes,
        refusal=refusal,
        successor=_successor(actor, plan),
        settled=settled,
        may_edit=may_edit and not refusal,
        drill=drill,
    )


@page("POST")
def clear_backoff(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    backoff = get_object_or_404(actor.visible(Backoff), pk=pk)
    plans.clear_backoffs(actor, backoff.cluster, backoff.key)
    messages.success(request, f"{backoff.key} may be moved again.")
    return redirect("rebalance", backoff.cluster)
