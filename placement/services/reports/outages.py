"""Holds an outage against the drill that was stored before it began."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from django.db.models import QuerySet

from placement.engine.cluster.objects import Key
from placement.models import Cluster, Forecast, Outage, Workload
from placement.services.base.access import Actor


class Agreement(StrEnum):
    """How what happened to a workload compares with its forecast. The values are public."""

    AS_PREDICTED = "as predicted"
    NOT_REPLACED_YET = "not replaced yet"
    DIFFERS = "differs"


@dataclass
class Row:
    key: Key
    lost: int
    # Replicas with no node outside the zone.
    predicted: int
    actual: int
    still_in_zone: int

    @property
    def outcome(self) -> Agreement:
        if self.still_in_zone:
            return Agreement.NOT_REPLACED_YET
        return Agreement.AS_PREDICTED if self.predicted == self.actual else Agreement.DIFFERS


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
        return sum(row.outcome is Agreement.AS_PREDICTED for row in self.rows)

    @property
    def waiting(self) -> int:
        return sum(row.still_in_zone for row in self.rows)


class _Present(NamedTuple):
    replicas: int
    zones: dict[str, int]


def ongoing(actor: Actor, cluster: Cluster) -> list[Comparison]:
    """Compares each of the cluster's ongoing outages with its forecast."""
    outages = list(actor.visible(Outage).filter(cluster=cluster.name, ended_at=None))
    if not outages:
        return []
    workloads = actor.visible(Workload).filter(cluster=cluster).order_by()
    present: dict[Key, _Present] = {}
    for namespace, kind, name, replicas, zones in workloads.values_list(
        "namespace", "kind", "name", "replicas", "zones"
    ):
        present[Key(namespace, kind, name)] = _Present(replicas, zones)
    comparisons = []
    for outage in outages:
        forecasts = actor.visible(Forecast).filter(cluster=cluster, zone=outage.zone)
        comparisons.append(Comparison(outage, _compare(forecasts, present)))
    return comparisons


def _compare(forecasts: QuerySet[Forecast], present: dict[Key, _Present]) -> list[Row]:
    rows = []
    for forecast in forecasts:
        for loss in forecast.workloads:
            key = Key(forecast.namespace, loss["kind"], loss["name"])
            # Nothing is predicted of pods that are never replaced, such as a DaemonSet's.
            is_replaced = loss["rescheduled"] or loss["pending"]
            if key not in present or not is_replaced:
                continue
            workload = present[key]
            inside = workload.zones.get(forecast.zone, 0)
            outside = sum(workload.zones.values()) - inside
            rows.append(
                Row(
                    key=key,
                    lost=loss["lost"],
                    predicted=loss["pending"] + loss["pending_before"],
                    actual=max(workload.replicas - outside, 0),
                    still_in_zone=inside,
                )
            )
    return sorted(rows, key=lambda row: (row.outcome is Agreement.AS_PREDICTED, -row.actual))
