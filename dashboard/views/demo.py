from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from dashboard.views.base import page
from placement.engine.cluster.kinds import DEPLOYMENT
from placement.models import Cluster
from placement.services import demo
from placement.services.base.access import Actor


def _action(request: HttpRequest) -> str:
    """Returns the action that was asked for. A zone's buttons carry it as their name, since their value is the zone."""
    for action in demo.ZONE_ACTIONS:
        if action in request.POST:
            return action
    return request.POST.get("action", "")


@page("POST")
def act(request: HttpRequest, actor: Actor, cluster: Cluster) -> HttpResponse:
    """Makes something happen in the demo's cluster, and leads to the page on which the effect can be watched."""
    action = _action(request)
    target = request.POST.get(action) or request.POST.get("deployment", "")
    messages.success(request, demo.act(actor, cluster, action, target))
    if action in demo.ZONE_ACTIONS:
        return redirect("overview" if action == "restore" else "drill", cluster.name)
    namespace, _, name = target.partition("/")
    return redirect("workload", cluster.name, namespace, DEPLOYMENT, name)
