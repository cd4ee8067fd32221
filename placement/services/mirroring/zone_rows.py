"""The rows of zones. A zone that has lost its nodes keeps its row, so that it is still seen to be down."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from placement.engine.cluster.difference import Difference
from placement.models import Cluster, Zone
from placement.services.mirroring import outage_rows
from placement.services.mirroring.mirror import reconciling

_ROOM = ("pods", "cpu_allocatable", "cpu_requested", "memory_allocatable", "memory_requested")


@dataclass
class ZoneWrites:
    """Writes the zones and their outages. It decides inside the transaction, as a zone may be retired meanwhile."""

    cluster: Cluster
    difference: Difference
    # The rows of the nodes, by zone. A declared zone may have none.
    nodes: dict[str, list[dict[str, Any]]]
    zones_that_lost_nodes: set[str]
    # The time of the same sync's samples.
    at: datetime

    def commit(self) -> None:
        reconciling(Zone, ("cluster_id", "name"), self.cluster, self._rows()).commit()
        if not self.cluster.imported:
            for outage, zone in outage_rows.note(self.cluster.name, self.at):
                outage_rows.compare(outage, zone, self.difference.before, self.difference.after)

    def _rows(self) -> list[dict[str, Any]]:
        stored = {zone.name: zone for zone in Zone.objects.filter(cluster=self.cluster)}
        rows = []
        for name in sorted(self.nodes.keys() | stored.keys()):
            row = _zone_row(self.cluster, name, self.nodes.get(name, []))
            row["fault_domain"] = name in self.difference.after.fault_domains
            if name in stored and self._is_lost(stored[name], Zone(**row)):
                rows.append(row | {"lost": True, "region": stored[name].region})
            elif name in self.nodes:
                rows.append(row)
        return rows

    def _is_lost(self, earlier: Zone, now: Zone) -> bool:
        if self.cluster.imported or now.expected_nodes or not self.difference.before.is_real_zone(now.name):
            return False
        return earlier.failing or now.name in self.zones_that_lost_nodes


def _zone_row(cluster: Cluster, zone: str, nodes: list[dict[str, Any]]) -> dict[str, Any]:
    row = {
        "cluster_id": cluster.name,
        "name": zone,
        "region": max((node["region"] for node in nodes), default=""),
        "nodes": len(nodes),
        "ready_nodes": sum(node["ready"] for node in nodes),
        "usable_nodes": sum(node["ready"] and not node["cordoned"] for node in nodes),
        "booting_nodes": sum(node["booting"] for node in nodes),
        "stopped_nodes": sum(node["leaving"] and not node["ready"] for node in nodes),
        "lost": False,
    }
    for column in _ROOM:
        row[column] = sum(node[column] for node in nodes)
    return row
