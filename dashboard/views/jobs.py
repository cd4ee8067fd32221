from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect

from dashboard import reasons
from dashboard.views.base import page, show_page
from dashboard.views.listing import filtered, ordered, paged, searched
from placement import tasks
from placement.models import Cluster, FixPlan, Job, Plan, Role, Workload
from placement.models.job_data import JobAction, PlanResult, PodFate
from placement.services.base import jobs
from placement.services.base.access import Actor
from placement.services.fixing import fix_plans, progress
from placement.services.fixing.totals import Totals

_COLUMNS = {"started": ("-pk",), "subject": ("name", "-pk"), "state": ("state", "-pk"), "by": ("actor", "-pk")}


@page("GET")
def index(request: HttpRequest, actor: Actor, cluster: Cluster) -> HttpResponse:
    rows = filtered(request, actor.visible(Job).filter(cluster=cluster.name).defer("result"), "state")
    if not (request.GET.get("upkeep") or request.GET.get("q")):
        rows = rows.exclude(jobs.ROUTINE)
    rows = ordered(request, searched(request, rows, "name", "namespace", "actor", "action"), _COLUMNS)
    return show_page(
        request,
        actor,
        "jobs/index.html",
        cluster,
        jobs=paged(request, rows),
        states=Job.State.values,
        sort_columns=_COLUMNS,
    )


def _plan_id(actor: Actor, job: Job) -> int | None:
    """Returns the plan that the job made, or else the one that it carries out."""
    if job.result.get("plan"):
        return PlanResult.read(job.result).plan
    return actor.visible(Plan).filter(job=job).values_list("pk", flat=True).first()


def _fix(request: HttpRequest, actor: Actor, job: Job) -> dict[str, Any] | None:
    """Describes a page of the workloads that the job fixes, if that is what it does."""
    plan = actor.visible(FixPlan).filter(job=job).first() if job.action == JobAction.FIX else None
    if plan is None:
        return None
    remedies = fix_plans.remedies_of(plan)
    shown = paged(request, [remedy for remedy in remedies if remedy.steps])
    return {"plan": plan, "totals": Totals.of(remedies), "page": shown, "rows": progress.of(job, list(shown))}


@page("GET")
def show(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    job = get_object_or_404(actor.visible(Job), pk=pk)
    blocked, _ = reasons.split_skips(job.result.get("skipped", ()), draining=job.action == JobAction.DRAIN)
    left_behind, of_nodes = reasons.split_remaining(job.result.get("remaining", ()))
    return show_page(
        request,
        actor,
        "jobs/show.html",
        job.cluster,
        job=job,
        steps=job.steps.all(),
        workload=actor.visible(Workload).filter(cluster=job.cluster, **job.key._asdict()).first(),
        fix=_fix(request, actor, job),
        plan_id=_plan_id(actor, job),
        # The pods that remain after a drain say the same, and more exactly.
        blocked=[] if "remaining" in job.result else blocked,
        left_behind=left_behind,
        of_nodes=of_nodes,
        unconfirmed=[touched for touched in job.result.get("pods", ()) if touched["fate"] != PodFate.MOVED],
        may_edit=actor.can(Role.OPERATOR, job.cluster, job.namespace),
    )


@page("POST")
def cancel(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    tasks.dispatch(jobs.cancel(actor, get_object_or_404(actor.visible(Job), pk=pk)))
    return redirect("job", pk)
