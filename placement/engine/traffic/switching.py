"""Which Services could safely change to another routing, and what each would save."""

from collections.abc import Iterable

from msgspec.structs import asdict, replace

from placement.engine.cluster import wording
from placement.engine.cluster.objects import Routing, Service
from placement.engine.traffic import scaling, shares
from placement.engine.traffic.answer import Switch, Traffic, times
from placement.engine.traffic.routing import Router
from placement.engine.traffic.scaling import Scaling

CHOICES = (Routing.PREFER_CLOSE, Routing.PREFER_SAME_ZONE, Routing.AUTO, Routing.NONE)


def ranked(router: Router, services: Iterable[Service], routing: Routing) -> list[Switch]:
    """Returns the safe ones first, each kind by the share that it would save. Those that have the routing stay out."""
    switches = [_switch(router, service, routing) for service in services if _would_differ(service, routing)]
    return sorted(switches, key=lambda switch: (not switch.safe, -(switch.saves or 0), switch.namespace, switch.name))


def _would_differ(service: Service, routing: Routing) -> bool:
    synonyms = {Routing.PREFER_CLOSE, Routing.PREFER_SAME_ZONE}
    has_it = service.routing is routing or {service.routing, routing} == synonyms
    # No preference applies to a headless Service, and `internalTrafficPolicy: Local` overrules every one.
    return not (has_it or service.headless or service.routing is Routing.LOCAL)


def _switch(router: Router, service: Service, routing: Routing) -> Switch:
    # Only callers inside the cluster follow a preference, so they are the ones to compare.
    inside = replace(service, routing=Routing.NONE) if service.routing is Routing.EXTERNAL_LOCAL else service
    switched = replace(service, routing=routing)
    now, then = router.of(inside), router.of(switched)
    saves = None
    if now.cross_zone_share is not None and then.cross_zone_share is not None:
        saves = shares.rounded(now.cross_zone_share - then.cross_zone_share)
    risk = _risk(router, switched, then)
    return Switch(
        **asdict(then),
        routing_now=service.routing,
        cross_zone_share_now=now.cross_zone_share,
        peak_load_now=now.peak_load,
        saves=saves,
        safe=not risk,
        risk=risk,
    )


def _risk(router: Router, service: Service, then: Traffic) -> str:
    if then.unknown or not then.endpoints:
        return f"Unknown, because {then.unknown or 'it has no ready pod'}."
    if then.hints_off:
        return f"It would get no hints, because {then.hints_off}."
    if then.is_overloaded:
        return f"A pod in {wording.zone_name(then.busiest_zone)} would carry {times(then.peak_load)} the mean."
    snapshot = router.state.snapshot
    for key in then.workloads if service.routing.is_by_zone else ():
        if key in snapshot.autoscaler_of and key in snapshot.workloads:
            scaled = Scaling(router, service, then, snapshot.workloads[key])
            if bad := [count for count in scaled.autoscaled if not scaled.works(count)]:
                fault = "it would get no hints" if scaled.at(bad[0]).hints_off else "a pod would be overloaded"
                return f"The autoscaler of {key.name} may choose {scaling.spans(bad)} replicas, where {fault}."
    return ""
