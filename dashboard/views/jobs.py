from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect

from dashboard.views.base import page, show_page
from dashboard.views.listing import filtered, ordered, paged, searched
from placement import tasks
from placement.engine.rebalance.plan import NOTHING_TO_DO
from placement.models import Cluster, Job, Plan, Role, Workload
from placement.services.base import jobs
from placement.services.base.access import Actor

_COLUMNS = {"started": ("-pk",), "subject": ("name", "-pk"), "state": ("state", "-pk"), "by": ("actor", "-pk")}


@page("GET")
def index(request: HttpRequest, actor: Actor, cluster: Cluster) -> HttpResponse:
    rows = filtered(request, actor.visible(Job).filter(cluster=cluster.name).defer("result"), "state")
    rows = ordered(request, searched(request, rows, "name", "namespace", "actor", "action"), _COLUMNS)
    return show_page(request, actor, "jobs/index.html", cluster, jobs=paged(request, rows), states=Job.State.values)


@page("GET")
def show(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    job = get_object_or_404(actor.visible(Job), pk=pk)
    plans = actor.visible(Plan).values_list("pk", flat=True)
    return show_page(
        request,
        actor,
        "jobs/show.html",
        job.cluster,
        job=job,
        steps=job.steps.all(),
        workload=actor.visible(Workload).filter(cluster=job.cluster, **job.key._asdict()).first(),
        plan_id=job.result.get("plan") or plans.filter(job=job).first(),
        blocked=[
            each
            for each in job.result.get("skipped", ())
            if each["code"] not in NOTHING_TO_DO or (job.action == "drain" and each["code"] == "never-moves")
        ],
        may_edit=actor.can(Role.OPERATOR, job.cluster, job.namespace),
    )


@page("POST")
def cancel(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    tasks.dispatch(jobs.cancel(actor, get_object_or_404(actor.visible(Job), pk=pk)))
    return redirect("job", pk)
