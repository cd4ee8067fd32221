"""The rows of regions, zones and nodes, with what is requested of each."""

from collections.abc import Iterator
from typing import Any

from placement import models
from placement.engine.scheduler.state import ClusterState
from placement.models import Cluster
from placement.services.mirroring.mirror import IDENTITY, Writes, encode

_ROOM = ("pods", "cpu_allocatable", "cpu_requested", "memory_allocatable", "memory_requested")


def _writes(model: type[Any], identity: tuple[str, ...], cluster: Cluster, rows: list[dict[str, Any]]) -> Writes:
    columns = rows[0] if rows else identity
    stored = {
        tuple(row[each] for each in identity): row for row in model.objects.filter(cluster=cluster).values(*columns)
    }
    wanted = {tuple(row[each] for each in identity): row for row in rows}
    changed = [row for key, row in wanted.items() if stored.get(key) != row]
    return Writes(model, identity, changed, list(stored.keys() - wanted.keys()))


def writes(cluster: Cluster, state: ClusterState) -> Iterator[Writes]:
    amounts = (
        state.used("pods"),
        state.allocatable("cpu"),
        state.used("cpu"),
        state.allocatable("memory"),
        state.used("memory"),
    )
    nodes = [
        {
            "cluster_id": cluster.name,
            "namespace": "",
            "name": node.name,
            "value": encode(node),
            "zone": node.zone,
            "region": node.region,
            "ready": node.ready,
            "cordoned": node.cordoned,
            "taints": list(map(str, node.taints)),
            **dict(zip(_ROOM, room, strict=True)),
        }
        for node, *room in zip(state.index.nodes, *(each.tolist() for each in amounts), strict=True)
    ]
    zones = []
    for zone in sorted({*state.index.zones, *state.snapshot.zones}):
        inside = [node for node in nodes if node["zone"] == zone]
        zones.append(
            {
                "cluster_id": cluster.name,
                "name": zone,
                "region": max((node["region"] for node in inside), default=""),
                "nodes": len(inside),
                "ready_nodes": sum(node["ready"] for node in inside),
                "usable_nodes": sum(node["ready"] and not node["cordoned"] for node in inside),
                **{column: sum(node[column] for node in inside) for column in _ROOM},
            }
        )
    regions = [{"cluster_id": cluster.name, "name": name} for name in {node["region"] for node in nodes} if name]
    yield _writes(models.Node, IDENTITY, cluster, nodes)
    yield _writes(models.Zone, ("cluster_id", "name"), cluster, zones)
    yield _writes(models.Region, ("cluster_id", "name"), cluster, regions)
