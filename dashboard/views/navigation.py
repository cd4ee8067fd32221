"""The side bar's links, grouped by what people come to do."""

from typing import NamedTuple

from django.urls import reverse
from django.utils.http import urlencode

from placement.models import Cluster, Role
from placement.services.base.access import Actor


class _Screen(NamedTuple):
    # The name of its route, of its icon and of its folder of templates.
    name: str
    text: str
    is_of_cluster: bool = True
    needs_live_cluster: bool = False
    needs_admin: bool = False


class Link(NamedTuple):
    name: str
    text: str
    url: str


_GROUPS = {
    "Check": (
        _Screen("overview", "Overview"),
        _Screen("workloads", "Workloads"),
        _Screen("matrix", "Zone matrix"),
        _Screen("traffic", "Traffic"),
        _Screen("objectives", "Objectives"),
    ),
    "Fix": (
        _Screen("pending", "Pending pods"),
        _Screen("rebalance", "Rebalance"),
        _Screen("policies", "Policies"),
        _Screen("schedules", "Schedules", needs_live_cluster=True),
    ),
    "Plan": (
        _Screen("drill", "Drill"),
        _Screen("capacity", "Capacity"),
        _Screen("pools", "Pools"),
        _Screen("gate", "Check a change", is_of_cluster=False),
    ),
    "Watch": (
        _Screen("map", "Zone map"),
        _Screen("nodes", "Zones and nodes"),
        _Screen("jobs", "Jobs", needs_live_cluster=True),
        _Screen("changes", "Changes"),
        _Screen("evidence", "Evidence"),
    ),
    "Administer": (
        _Screen("drain", "Drain a zone", needs_live_cluster=True, needs_admin=True),
        _Screen("settings", "Settings", needs_admin=True),
        _Screen("people", "People", is_of_cluster=False, needs_admin=True),
        _Screen("notifications", "Notifications", is_of_cluster=False, needs_admin=True),
    ),
}
# Pages with no link of their own, and the screen under which each is marked.
_MARKED_UNDER = {"fixes": "workloads"}


def groups(actor: Actor, cluster: Cluster | None) -> dict[str, list[Link]]:
    """Returns the links that the actor may use, by the title of their group. A group with none is left out."""
    offered = {}
    for title, screens in _GROUPS.items():
        if links := [_link(screen, cluster) for screen in screens if _is_offered(screen, actor, cluster)]:
            offered[title] = links
    return offered


def section_of(template: str) -> str:
    """Returns the name of the screen to which a page belongs."""
    folder = template.partition("/")[0]
    return _MARKED_UNDER.get(folder, folder)


def _is_offered(screen: _Screen, actor: Actor, cluster: Cluster | None) -> bool:
    if not screen.is_of_cluster:
        return not screen.needs_admin or actor.can(Role.ADMIN)
    if cluster is None or (screen.needs_live_cluster and cluster.imported):
        return False
    return not screen.needs_admin or actor.can(Role.ADMIN, cluster.name)


def _link(screen: _Screen, cluster: Cluster | None) -> Link:
    url = reverse(screen.name, args=[cluster.name] if cluster and screen.is_of_cluster else [])
    # The gate works with no cluster, but whoever comes from one most likely means that one.
    if screen.name == "gate" and cluster:
        url += f"?{urlencode({'cluster': cluster.name})}"
    return Link(screen.name, screen.text, url)
