"""The rows of each Service's traffic. A poll works out only those that its changes can reach."""

from typing import Any

from placement import models
from placement.engine.cluster.difference import Difference
from placement.engine.cluster.objects import Routing, Service
from placement.engine.cluster.snapshot import Name
from placement.engine.scheduler.state import ClusterState
from placement.engine.traffic import routing
from placement.engine.traffic.answer import Traffic
from placement.engine.traffic.routing import Router
from placement.models import Cluster
from placement.services.mirroring.mirror import IDENTITY, Writes, encode, reconciling


def writes(cluster: Cluster, state: ClusterState, difference: Difference, *, all_of_them: bool) -> Writes:
    router = Router(state)
    if all_of_them or difference.names["nodes"] or difference.unreadable_changed:
        rows = [_row(cluster, router.of(service)) for service in routing.services(state)]
        for unreadable in state.snapshot.unreadable_of("services").values():
            unknown = Traffic(unreadable.namespace, unreadable.name, Routing.OTHER, {}, unknown=str(unreadable))
            rows.append(_row(cluster, unknown))
        return reconciling(models.ServiceTraffic, IDENTITY, cluster, rows)
    changed, gone = [], []
    for name in sorted(_reached(state, difference)):
        service: Service | None = state.snapshot.objects("services").get(name)
        if service and service.sends_to_pods:
            changed.append(_row(cluster, router.of(service)))
        else:
            gone.append((cluster.name, *name))
    return Writes(models.ServiceTraffic, IDENTITY, changed, gone)


def _reached(state: ClusterState, difference: Difference) -> set[Name]:
    names = set(difference.names.get("services", ()))
    owners = set()
    for snapshot, pod in difference.pod_versions():
        names.update((pod.namespace, service) for service in state.services_of(pod))
        owners.add(snapshot.top_owner(pod))
    for name, service in state.snapshot.objects("services").items():
        if service.caller and routing.parse_caller(service.caller, service.namespace) in owners:
            names.add(name)
    return names


def _row(cluster: Cluster, traffic: Traffic) -> dict[str, Any]:
    return {
        "cluster_id": cluster.name,
        "namespace": traffic.namespace,
        "name": traffic.name,
        "value": encode(traffic),
        "routing": traffic.routing.value,
        "zone_local": traffic.zone_local,
        "cross_zone_share": traffic.cross_zone_share,
        "peak_load": traffic.peak_load,
        "needs_attention": traffic.needs_attention,
        "workloads": "".join(map(models.ServiceTraffic.mark_of, traffic.workloads)),
    }
