"""The preview of tried fixes. Every Fix button posts to `search`, which leads to `show`."""

from collections import defaultdict
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect

from dashboard.views.base import page, show_page
from dashboard.views.listing import paged
from placement import tasks
from placement.engine.cluster.objects import Key
from placement.engine.fixes.remedies import Remainder, Remedy
from placement.models import Cluster, FixPlan, Role
from placement.services.base.access import Actor
from placement.services.base.errors import Conflict
from placement.services.fixing import fix_plans
from placement.services.fixing.totals import Totals

WORKLOADS_ON_A_PAGE = 20


@page("POST")
def search(request: HttpRequest, actor: Actor, cluster: Cluster) -> HttpResponse:
    scope = Key(*(request.POST.get(part, "") for part in Key._fields))
    plan = fix_plans.make(actor, cluster, scope, least=request.POST.get("severity") or "warning")
    return redirect("fix-plan", plan.pk)


def _why_not_valid(plan: FixPlan) -> str:
    """Says why a plan that has not been started no longer can be. Returns a blank if it can."""
    if plan.job_id:
        return ""
    try:
        fix_plans.require_valid(plan)
    except Conflict as error:
        return str(error)
    return ""


def _row(remedy: Remedy) -> dict[str, Any]:
    """Groups the findings that remain by their advice, since one cause often gives several."""
    by_advice: dict[tuple[str, ...], list[Remainder]] = defaultdict(list)
    for remainder in remedy.remains:
        by_advice[tuple(advice.message for advice in remainder.advice)].append(remainder)
    return {"remedy": remedy, "last_step": remedy.steps[-1] if remedy.steps else None, "remains": by_advice.values()}


@page("GET", "POST")
def show(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    plan = get_object_or_404(actor.visible(FixPlan), pk=pk)
    if request.method == "POST":
        job = fix_plans.start(actor, plan)
        tasks.dispatch(job)
        return redirect("job", job.pk)
    remedies = fix_plans.remedies_of(plan)
    shown = paged(request, remedies, WORKLOADS_ON_A_PAGE)
    return show_page(
        request,
        actor,
        "fixes/show.html",
        plan.cluster,
        plan=plan,
        totals=Totals.of(remedies),
        page=shown,
        rows=[_row(remedy) for remedy in shown],
        refusal=_why_not_valid(plan),
        may_edit=actor.can(Role.OPERATOR, plan.cluster, plan.namespace),
    )
