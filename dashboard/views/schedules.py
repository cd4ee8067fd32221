from datetime import datetime
from typing import NamedTuple

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse

from dashboard.forms.base import attempt
from dashboard.forms.rebalancing import ScheduleForm
from dashboard.views.base import ask_to_confirm, page, show_page, show_warnings
from placement.engine.cluster.reasons import Reason
from placement.engine.rebalance.guards import SCHEDULED
from placement.models import Cluster, Job, Role, Schedule
from placement.services.base.access import Actor
from placement.services.mirroring.connections import require_live
from placement.services.rebalance import holds, plans, schedules


def _find(actor: Actor, cluster: Cluster, pk: int) -> Schedule:
    return get_object_or_404(actor.visible(Schedule), cluster=cluster.name, pk=pk)


class _Row(NamedTuple):
    schedule: Schedule
    last_run: Job | None
    last_run_reason: Reason | None
    next_runs: list[datetime]
    next_run_reason: Reason | None


def _row(schedule: Schedule, cluster: Cluster) -> _Row:
    last_run = holds.last_run(schedule)
    return _Row(
        schedule=schedule,
        last_run=last_run,
        last_run_reason=holds.of_last_run(last_run),
        next_runs=schedules.next_runs(schedule) if schedule.enabled else [],
        next_run_reason=holds.of_next_run(schedule, cluster),
    )


@page("GET")
def index(request: HttpRequest, actor: Actor, cluster: Cluster) -> HttpResponse:
    rows = [_row(schedule, cluster) for schedule in actor.visible(Schedule).filter(cluster=cluster.name)]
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
