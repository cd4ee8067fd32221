from django.contrib import messages
from django.db.models import Max
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse

from dashboard.forms.base import attempt
from dashboard.forms.rebalancing import ScheduleForm
from dashboard.views.base import ask_to_confirm, page, show_page, show_warnings
from placement.engine.rebalance.guards import SCHEDULED
from placement.models import Cluster, Job, Role, Schedule
from placement.models.job_data import JobAction, RebalanceArguments
from placement.services.base.access import Actor
from placement.services.mirroring.connections import require_live
from placement.services.rebalance import plans, schedules


def _find(actor: Actor, cluster: Cluster, pk: int) -> Schedule:
    return get_object_or_404(actor.visible(Schedule), cluster=cluster.name, pk=pk)


def _last_runs(actor: Actor, cluster: Cluster) -> dict[int | None, Job]:
    """Returns the newest job of each schedule, by the schedule's id."""
    runs = actor.visible(Job).filter(cluster=cluster.name, action=JobAction.REBALANCE).defer("result")
    newest = runs.order_by().values("arguments__schedule").annotate(last=Max("pk")).values("last")
    return {RebalanceArguments.read(job.arguments).schedule: job for job in runs.filter(pk__in=newest)}


@page("GET")
def index(request: HttpRequest, actor: Actor, cluster: Cluster) -> HttpResponse:
    last_runs = _last_runs(actor, cluster)
    rows = []
    for schedule in actor.visible(Schedule).filter(cluster=cluster.name):
        next_runs = schedules.next_runs(schedule) if schedule.enabled else []
        rows.append((schedule, next_runs, last_runs.get(schedule.pk)))
    return show_page(request, actor, "schedules/index.html", cluster, rows=rows)


@page("GET", "POST")
def edit(request: HttpRequest, actor: Actor, cluster: Cluster, pk: int | None = None) -> HttpResponse:
    schedule = Schedule(cluster=cluster.name, cron="0 3 * * *") if pk is None else _find(actor, cluster, pk)
    if pk is None:
        actor.require_somewhere(Role.OPERATOR, cluster.name)
        require_live(cluster)
    may_edit = pk is None or actor.can(Role.OPERATOR, cluster.name, schedule.namespace)
    initial = {name: getattr(schedule, name) for name in schedules.FIELDS}
    form = ScheduleForm(request.POST or None, initial=initial, guards=plans.read_guards(schedule.guards, SCHEDULED))
    if may_edit:
        form.offer_namespaces(actor.namespaces(Role.OPERATOR, cluster.name))
    else:
        form.make_read_only()
    if form.is_valid():
        with attempt(form):
            schedules.save(actor, schedule, name_check=form.name_check, **form.settings())
            messages.success(request, f"Saved schedule {schedule.name}.")
            show_warnings(request, form)
            return redirect("schedules", cluster.name)
    return show_page(request, actor, "schedules/edit.html", cluster, form=form, pk=pk, may_edit=may_edit)


@page("GET", "POST")
def delete(request: HttpRequest, actor: Actor, cluster: Cluster, pk: int) -> HttpResponse:
    schedule = _find(actor, cluster, pk)
    actor.require(Role.OPERATOR, cluster.name, schedule.namespace)
    if request.method != "POST":
        return ask_to_confirm(
            request,
            actor,
            cluster,
            action=f"Delete schedule {schedule.name}",
            consequences=[
                f"Its timetable ({schedule.cron}), windows and guards go, and it never runs again.",
                "A run that is under way starts no further move. Its plans and jobs stay.",
            ],
            back=reverse("schedule", args=[cluster.name, pk]),
        )
    schedules.delete(actor, schedule)
    messages.success(request, f"Deleted schedule {schedule.name}.")
    return redirect("schedules", cluster.name)
