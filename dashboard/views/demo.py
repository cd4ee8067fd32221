"""The demo's own page: its story, and the controls that do to its cluster what happens to real ones."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from dashboard.views.base import page, show_page
from placement.engine.cluster.kinds import DEPLOYMENT
from placement.models import Cluster, Pod
from placement.services import demo
from placement.services.base.access import Actor
from placement.services.reports import safety


@page("GET", "POST")
def act(request: HttpRequest, actor: Actor, cluster: Cluster) -> HttpResponse:
    """Shows the story, or makes something happen and leads to the page on which the effect can be watched."""
    if request.method != "POST":
        return _show(request, actor, cluster)
    action = _action(request)
    target = request.POST.get(action) or request.POST.get("deployment", "")
    what_was_done = demo.act(actor, cluster, action, target)
    # A green notice would seem to contradict the failing verdict below it.
    if action != demo.VERIFY:
        messages.success(request, what_was_done)
    if action in (demo.VERIFY, *demo.ZONE_ACTIONS):
        return redirect("demo", cluster.name)
    namespace, _, name = target.partition("/")
    return redirect("workload", cluster.name, namespace, DEPLOYMENT, name)


def _action(request: HttpRequest) -> str:
    """Returns the action that was asked for. A zone's buttons carry it as their name, since their value is the zone."""
    for action in demo.ZONE_ACTIONS:
        if action in request.POST:
            return action
    return request.POST.get("action", "")


def _show(request: HttpRequest, actor: Actor, cluster: Cluster) -> HttpResponse:
    controls = demo.controls(actor, cluster)
    if controls is None:
        return redirect("overview", cluster.name)
    pods = actor.visible(Pod).filter(cluster=cluster)
    return show_page(
        request,
        actor,
        "demo/show.html",
        cluster,
        controls=controls,
        safety=safety.of(actor, cluster),
        pod_count=pods.count(),
        ready_pod_count=pods.filter(status="Ready").count(),
    )
