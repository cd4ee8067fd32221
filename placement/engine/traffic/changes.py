"""What an edit, a move or an outage does to the Services that are routed by zone."""

from collections.abc import Collection
from itertools import groupby
from operator import attrgetter

from placement.engine.cluster.objects import Key, Service
from placement.engine.scheduler.state import ClusterState
from placement.engine.traffic import answer, routing
from placement.engine.traffic.answer import LoadChange, Traffic
from placement.engine.traffic.routing import Router


def routed_by_zone(state: ClusterState, key: Key) -> list[Service]:
    """Returns the Services that ask for routing by zone, and select one of the workload's pods."""
    found: dict[str, Service] = {}
    # Pods of one revision differ in their labels only where each has an identity, as a StatefulSet's do.
    for _, alike in groupby(state.snapshot.pods_of(key), attrgetter("labels")):
        found |= {service.name: service for service in state.zone_routed_services_of(next(alike))}
    return [found[name] for name in sorted(found)]


def of_workloads(before: ClusterState, after: ClusterState, changed: Collection[Key]) -> list[LoadChange]:
    """Lists each Service that these workloads serve or call, also if its load stays as it is."""
    reached = {(key.namespace, service.name): service for key in changed for service in routed_by_zone(after, key)}
    for service in after.snapshot.objects("services").values():
        is_called = service.caller and routing.parse_caller(service.caller, service.namespace) in changed
        if is_called and service.sends_to_pods and service.routing.is_by_zone:
            reached[service.namespace, service.name] = service
    if not reached:
        return []
    old, new = Router(before), Router(after)
    return answer.worst_first(_change(old.of(service), new.of(service)) for service in reached.values())


def of_loss(state: ClusterState, nodes: frozenset[str], namespaces: Collection[str]) -> list[LoadChange]:
    """Lists the Services that differ at the moment of the loss, before any pod is replaced."""
    old, new = Router(state), Router(state, lost=nodes)
    shown = [each for each in routing.services(state) if each.routing.is_by_zone and each.namespace in namespaces]
    return _differing([_change(old.of(service), new.of(service)) for service in shown])


def between(before: ClusterState, after: ClusterState) -> list[LoadChange]:
    """Lists the Services that differ, where they may have been added or routed anew themselves."""
    old, new = Router(before), Router(after)
    found = []
    for service in routing.services(after):
        earlier: Service | None = before.snapshot.objects("services").get((service.namespace, service.name))
        if service.routing.is_by_zone or (earlier and earlier.routing.is_by_zone):
            was = old.of(earlier) if earlier else Traffic(service.namespace, service.name, service.routing, {})
            found.append(_change(was, new.of(service)))
    return _differing(found)


def _differing(changes: list[LoadChange]) -> list[LoadChange]:
    return answer.worst_first(change for change in changes if change.before != change.after)


def _change(before: Traffic, after: Traffic) -> LoadChange:
    return LoadChange(
        namespace=after.namespace,
        name=after.name,
        routing=after.routing,
        peak_load_before=before.peak_load,
        peak_load_after=after.peak_load,
        pods_before=sum(before.endpoints.values()),
        pods_after=sum(after.endpoints.values()),
        zone_local_before=before.zone_local,
        zone_local_after=after.zone_local,
    )
