"""The rows of regions, zones and nodes, with what is requested of each."""

from collections.abc import Iterator
from typing import Any

from placement import models
from placement.engine.scheduler.state import ClusterState
from placement.models import Cluster
from placement.services.mirroring.mirror import IDENTITY, Writes, encode, reconciling

_ROOM = ("pods", "cpu_allocatable", "cpu_requested", "memory_allocatable", "memory_requested")


def writes(cluster: Cluster, state: ClusterState) -> Iterator[Writes]:
    nodes = _node_rows(cluster, state)
    zone_names = sorted({*state.index.zones, *state.snapshot.zones})
    zones = [_zone_row(cluster, zone, nodes) for zone in zone_names]
    for zone_row in zones:
        zone_row["fault_domain"] = zone_row["name"] in state.snapshot.fault_domains
    regions = [{"cluster_id": cluster.name, "name": name} for name in {node["region"] for node in nodes} if name]
    yield reconciling(models.Node, IDENTITY, cluster, nodes)
    yield reconciling(models.Zone, ("cluster_id", "name"), cluster, zones)
    yield reconciling(models.Region, ("cluster_id", "name"), cluster, regions)


def _node_rows(cluster: Cluster, state: ClusterState) -> list[dict[str, Any]]:
    room = {
        "pods": state.used("pods").tolist(),
        "cpu_allocatable": state.allocatable("cpu").tolist(),
        "cpu_requested": state.used("cpu").tolist(),
        "memory_allocatable": state.allocatable("memory").tolist(),
        "memory_requested": state.used("memory").tolist(),
    }
    rows = []
    for position, node in enumerate(state.index.nodes):
        row = {
            "cluster_id": cluster.name,
            "namespace": "",
            "name": node.name,
            "value": encode(node),
            "zone": node.zone,
            "region": node.region,
            "ready": node.ready,
            "cordoned": node.cordoned,
            "taints": [str(taint) for taint in node.taints],
        }
        rows.append(row | {column: amounts[position] for column, amounts in room.items()})
    return rows


def _zone_row(cluster: Cluster, zone: str, nodes: list[dict[str, Any]]) -> dict[str, Any]:
    inside = [node for node in nodes if node["zone"] == zone]
    row = {
        "cluster_id": cluster.name,
        "name": zone,
        "region": max((node["region"] for node in inside), default=""),
        "nodes": len(inside),
        "ready_nodes": sum(node["ready"] for node in inside),
        "usable_nodes": sum(node["ready"] and not node["cordoned"] for node in inside),
    }
    for column in _ROOM:
        row[column] = sum(node[column] for node in inside)
    return row
