"""Each Service's traffic as the last sync found it, and what-ifs on the mirror. Nothing in the cluster changes."""

from collections.abc import Sequence

from django.db.models import QuerySet
from msgspec.structs import replace

from placement.engine.cluster import wording
from placement.engine.cluster.objects import Key, Routing
from placement.engine.scheduler.state import ClusterState
from placement.engine.traffic import routing, switching
from placement.engine.traffic.answer import Switch, Traffic
from placement.engine.traffic.routing import Router
from placement.models import Cluster, Role, ServiceTraffic, Workload
from placement.services.base.access import Actor
from placement.services.base.errors import Invalid, Refused
from placement.services.mirroring import mirror, missing, workloads

ROUTINGS = tuple(choice.value for choice in switching.CHOICES)


def why_unknown(cluster: Cluster) -> str:
    """Says why there is nothing to tell of any Service, so that an empty list does not pass for a healthy one."""
    if "services" not in cluster.missing_kinds:
        return ""
    if cluster.imported:
        return "Traffic is unknown: the imported file has no Services. Add svc to the kinds that kubectl gets."
    return "Traffic is unknown: the credentials may not list and watch Services."


def stored(actor: Actor, cluster: Cluster) -> QuerySet[ServiceTraffic]:
    return actor.visible(ServiceTraffic).filter(cluster=cluster)


def of_workload(actor: Actor, workload: Workload) -> QuerySet[ServiceTraffic]:
    in_namespace = actor.visible(ServiceTraffic).filter(cluster=workload.cluster_id, namespace=workload.namespace)
    return in_namespace.filter(workloads__contains=ServiceTraffic.mark_of(workload.key))


def listed(
    actor: Actor, cluster: Cluster, namespaces: Sequence[str] = (), other_routing: str = "", caller: str = ""
) -> Sequence[Traffic]:
    """Returns the Services that the actor may see, with `caller` in place of their callers if one is given.

    With `other_routing`, each is a Switch to that routing, and they are ranked.
    """
    workloads.check_namespaces(actor, cluster, namespaces)
    wanted = _routing(other_routing) if other_routing else None
    if cause := why_unknown(cluster):
        raise Refused(cause)
    if not wanted and not caller:
        rows = stored(actor, cluster)
        return [row.traffic for row in (rows.filter(namespace__in=namespaces) if namespaces else rows)]
    state = ClusterState(mirror.load(cluster))
    missing.require_essentials(cluster, "A what-if")
    services = [
        service
        for service in routing.services(state)
        if (not namespaces or service.namespace in namespaces)
        and actor.can(Role.VIEWER, cluster.name, service.namespace)
    ]
    if caller:
        key = _caller(actor, cluster, state, caller, namespaces)
        services = [replace(service, caller="/".join(key)) for service in services]
    router = Router(state)
    if wanted:
        return switching.ranked(router, services, wanted)
    return sorted(map(router.of, services), key=lambda traffic: not traffic.needs_attention)


def headline(found: Sequence[Traffic], other_routing: str = "") -> str:
    services = wording.plural(len(found), "Service")
    if other_routing:
        safe = sum(isinstance(each, Switch) and each.safe for each in found)
        return f"{safe} of {services} could switch safely to {_routing(other_routing)}."
    if not found:
        return "No Service selects pods."
    asking = [each for each in found if each.routing.is_by_zone]
    counts = {
        "overloaded": sum(each.is_overloaded for each in asking),
        "with hints off": sum(bool(each.hints_off) for each in asking),
        "unknown": sum(bool(each.unknown) for each in found),
    }
    troubles = ", ".join(f"{count} {trouble}" for trouble, count in counts.items() if count)
    asks = f"{len(asking)} of {services} {'asks' if len(asking) == 1 else 'ask'} for routing by zone"
    return f"{asks}: {troubles}." if troubles else f"{asks}."


def _routing(typed: str) -> Routing:
    for choice in switching.CHOICES:
        if choice.lower() == typed.strip().lower():
            return choice
    hint = wording.did_you_mean(typed[:60], ROUTINGS)
    raise Invalid(f"{typed[:60]!r} is no routing to switch to.{hint} Give one of {', '.join(ROUTINGS)}.", "routing")


def _caller(actor: Actor, cluster: Cluster, state: ClusterState, typed: str, namespaces: Sequence[str]) -> Key:
    key = routing.parse_caller(typed[:1000], namespaces[0] if len(namespaces) == 1 else "")
    if key is None or not key.namespace:
        raise Invalid("Name the caller as NAMESPACE/KIND/NAME, such as shop/deployment/web.", "caller")
    workloads.check_namespace(actor, cluster, key.namespace)
    return workloads.in_snapshot(state.snapshot, key).key
