"""Holds an outage against the drill that was stored before it began."""

from dataclasses import dataclass
from typing import Literal

from placement.engine.cluster.objects import Key
from placement.models import Cluster, Forecast, Outage, Workload
from placement.services.base.access import Actor


@dataclass
class Row:
    key: Key
    lost: int
    # Replicas with no node outside the zone.
    predicted: int
    actual: int
    still_in_zone: int

    @property
    def outcome(self) -> Literal["as predicted", "not replaced yet", "differs"]:
        if self.still_in_zone:
            return "not replaced yet"
        return "as predicted" if self.predicted == self.actual else "differs"


@dataclass
class Comparison:
    outage: Outage
    # What needs a look comes first.
    rows: list[Row]

    @property
    def predicted(self) -> int:
        return sum(row.predicted for row in self.rows)

    @property
    def actual(self) -> int:
        return sum(row.actual for row in self.rows)

    @property
    def matching(self) -> int:
        return sum(row.outcome == "as predicted" for row in self.rows)

    @property
    def waiting(self) -> int:
        return sum(row.still_in_zone for row in self.rows)


def ongoing(actor: Actor, cluster: Cluster) -> list[Comparison]:
    outages = list(actor.visible(Outage).filter(cluster=cluster.name, ended_at=None))
    if not outages:
        return []
    workloads = actor.visible(Workload).filter(cluster=cluster).order_by()
    now = {
        Key(*key): (replicas, zones)
        for replicas, zones, *key in workloads.values_list("replicas", "zones", *Key._fields)
    }
    comparisons = []
    for outage in outages:
        rows = []
        for forecast in actor.visible(Forecast).filter(cluster=cluster, zone=outage.zone):
            for loss in forecast.workloads:
                key = Key(forecast.namespace, loss["kind"], loss["name"])
                # Nothing is predicted of pods that are never replaced, such as a DaemonSet's.
                if key in now and loss["rescheduled"] + loss["pending"]:
                    replicas, zones = now[key]
                    inside = zones.get(outage.zone, 0)
                    short = max(replicas - sum(zones.values()) + inside, 0)
                    rows.append(Row(key, loss["lost"], loss["pending"] + loss["pending_before"], short, inside))
        rows.sort(key=lambda row: (row.outcome == "as predicted", -row.actual))
        comparisons.append(Comparison(outage, rows))
    return comparisons
