"""The navigation and notices around every page."""

from typing import Any

from dashboard.views import navigation
from placement.models import Cluster, Job, Role
from placement.services import demo
from placement.services.base.access import Actor
from placement.services.mirroring import missing


def context(actor: Actor, cluster: Cluster | str | None) -> dict[str, Any]:
    """Returns what base.html takes. If the actor sees no cluster of that name, the frame has none."""
    visible = list(actor.visible(Cluster))
    by_name = {candidate.name: candidate for candidate in visible}
    current = by_name.get(str(cluster)) if cluster else None
    zones = list(current.zones.all()) if current else []
    operated = actor.namespaces(Role.OPERATOR, current.name) if current else []
    return {
        "clusters": visible,
        "cluster": current,
        "navigation": navigation.groups(actor, current),
        "zones": sorted(zones, key=lambda zone: not zone.name),
        "missing_essentials": missing.essentials(current) if current else "",
        "missing_notes": missing.notes(current) if current else [],
        "is_admin": actor.can(Role.ADMIN, current.name if current else ""),
        "is_operator_somewhere": bool(operated),
        "operated_namespaces": operated,
        "manages_people": actor.can(Role.ADMIN),
        "open_jobs": actor.visible(Job).filter(cluster=current.name, state__in=Job.OPEN).count() if current else 0,
        "story": demo.story_of(actor, current) if current else None,
    }
