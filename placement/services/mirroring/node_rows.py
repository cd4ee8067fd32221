"""The rows of regions, zones and nodes, with what is requested of each."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from django.utils import timezone

from placement import models
from placement.engine.cluster.difference import Difference
from placement.engine.scheduler.state import ClusterState
from placement.models import Cluster
from placement.services.mirroring import mirror
from placement.services.mirroring.mirror import IDENTITY, Writes, encode, reconciling
from placement.services.mirroring.node_life import NodeLife
from placement.services.mirroring.zone_rows import ZoneWrites


def writes(
    cluster: Cluster, state: ClusterState, difference: Difference | None = None, at: datetime | None = None
) -> Iterator[Writes | ZoneWrites]:
    """Yields the writes that follow from `difference`, seen at `at`. By default, that from the stored mirror, now."""
    if difference is None:
        difference = Difference(mirror.load(cluster), state.snapshot)
    life = NodeLife(cluster, difference.before, difference.after)
    nodes = _node_rows(cluster, state, life)
    by_zone: dict[str, list[dict[str, Any]]] = {zone: [] for zone in state.snapshot.zones}
    for node in nodes:
        by_zone.setdefault(node["zone"], []).append(node)
    regions = [{"cluster_id": cluster.name, "name": name} for name in {node["region"] for node in nodes} if name]
    yield reconciling(models.Node, IDENTITY, cluster, nodes)
    yield ZoneWrites(cluster, difference, by_zone, life.zones_that_lost_nodes(), at or timezone.now())
    yield reconciling(models.Region, ("cluster_id", "name"), cluster, regions)


def _node_rows(cluster: Cluster, state: ClusterState, life: NodeLife) -> list[dict[str, Any]]:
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
            "booting": life.is_booting(node),
            "leaving": life.is_leaving(node),
            "taints": [str(taint) for taint in node.taints],
        }
        rows.append(row | {column: amounts[position] for column, amounts in room.items()})
    return rows
