from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect

from dashboard import reasons
from dashboard.views.base import page, show_page
from dashboard.views.listing import filtered, ordered, paged, searched
from placement import tasks
from placement.models import Cluster, Job, Plan, Role, Workload
from placement.models.job_data import JobAction, PlanResult, PodFate
from placement.services.base import jobs
from placement.services.base.access import Actor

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
