from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from dashboard.forms.base import attempt
from dashboard.forms.guards import GuardsForm
from dashboard.views.base import page, show_page
from placement import tasks
from placement.engine.rebalance.guards import Guards
from placement.models import Cluster, Role
from placement.services.base.access import Actor
from placement.services.rebalance import draining, plans


@page("GET", "POST")
def show(request: HttpRequest, actor: Actor, cluster: Cluster) -> HttpResponse:
    actor.require(Role.ADMIN, cluster.name)
    if "restore" in request.POST:
        job = draining.start_restore(actor, cluster, request.POST["restore"])
        tasks.dispatch(job)
        return redirect("job", job.pk)
    form = GuardsForm(request.POST or None, guards=Guards())
    if form.is_valid():
        with attempt(form):
            guards = plans.read_guards(form.guards())
            plan = draining.plan(actor, cluster, request.POST.get("zone", ""), guards, name_check=form.name_check)
            return redirect("plan", plan.pk)
    return show_page(request, actor, "drain/show.html", cluster, form=form)
