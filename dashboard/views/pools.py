"""The node pools, and the form in which an admin states what the cluster does not show of one."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from dashboard.forms.base import attempt
from dashboard.forms.pools import PoolForm
from dashboard.views.base import ask_to_confirm, page, show_page, show_warnings
from dashboard.views.listing import paged
from placement.models import Cluster, Role
from placement.services.base.access import Actor
from placement.services.fleet import pools


@page("GET")
def index(request: HttpRequest, actor: Actor, cluster: Cluster) -> HttpResponse:
    return show_page(request, actor, "pools/index.html", cluster, pools=paged(request, pools.listed(actor, cluster)))


@page("GET", "POST")
def state(request: HttpRequest, actor: Actor, cluster: Cluster) -> HttpResponse:
    """States the pool that the address names, or else one that the form names."""
    actor.require(Role.ADMIN, cluster.name)
    name = request.GET.get("name", "")
    pool = pools.find(actor, cluster, name) if name else None
    form = PoolForm(request.POST or None, pool)
    if form.is_valid():
        with attempt(form):
            stated = pools.state(actor, cluster, form.statement(), form.name_check)
            messages.success(request, f"Stated pool {stated.name}.")
            show_warnings(request, form)
            return redirect("pools", cluster.name)
    return show_page(request, actor, "pools/state.html", cluster, form=form, pool=pool)


@page("GET", "POST")
def delete(request: HttpRequest, actor: Actor, cluster: Cluster, pool: str) -> HttpResponse:
    actor.require(Role.ADMIN, cluster.name)
    if request.method != "POST":
        pools.require_stated(cluster, pool, [stated.name for stated in pools.statements(actor, cluster)])
        return ask_to_confirm(
            request,
            actor,
            cluster,
            action=f"Withdraw what is stated of pool {pool}",
            consequences=[
                "Answers go back to what the cluster itself shows, so an objective that counts on the pool may fail.",
                "Nothing changes in the cluster or the cloud.",
            ],
            back=reverse("pools", args=[cluster.name]),
        )
    pools.delete(actor, cluster, pool)
    messages.success(request, f"Withdrew what was stated of pool {pool}.")
    return redirect("pools", cluster.name)
