from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from dashboard.views.base import page
from placement.engine.cluster.kinds import DEPLOYMENT
from placement.models import Cluster
from placement.services import demo
from placement.services.base.access import Actor


@page("POST")
def act(request: HttpRequest, actor: Actor, cluster: Cluster) -> HttpResponse:
    """Leads to the page on which the effect can be watched."""
    action = next((each for each in ("kill", "restore") if each in request.POST), request.POST.get("action", ""))
    target = request.POST.get(action) or request.POST.get("deployment", "")
    messages.success(request, demo.act(actor, cluster, action, target))
    if action in ("kill", "restore"):
        return redirect("drill" if action == "kill" else "overview", cluster.name)
    namespace, _, name = target.partition("/")
    return redirect("workload", cluster.name, namespace, DEPLOYMENT, name)
