"""Drills every zone in the background, so that the first screen need not, and notes outages as they happen."""

import time
from collections.abc import Iterator
from datetime import timedelta
from itertools import groupby
from typing import Any

from django.db import transaction
from django.db.models import F
from django.utils import timezone

from placement.engine.cluster.snapshot import is_real_zone
from placement.engine.predict import drill
from placement.engine.scheduler.state import ClusterState
from placement.models import Cluster, Forecast, Outage, Zone
from placement.services.base import database
from placement.services.mirroring import mirror

_IDENTITY = ("cluster_id", "zone", "namespace")
_COUNTED = ("lost", "rescheduled", "pending", "dark", "unknown", "workloads")
# A forecast rests for this many times its own duration, so that polls keep most of a worker's time.
_REST = 15
# After this, a forecast whose worker died is claimed again.
_CLAIM = timedelta(minutes=5)


def claim_due() -> list[str]:
    """Clusters whose mirror has changed since their forecast, oldest first. Of two beats, only one gets each."""
    now = timezone.now()
    due = Cluster.objects.filter(next_forecast_at__lte=now).exclude(revision=F("forecast_revision"))
    return [
        name
        for name in due.order_by(F("forecast_at").asc(nulls_first=True)).values_list("name", flat=True)
        if due.filter(name=name).update(next_forecast_at=now + _CLAIM)
    ]


def put_back(name: str) -> None:
    Cluster.objects.filter(name=name).update(next_forecast_at=timezone.now())


def note_outages() -> None:
    zones = Zone.objects.filter(cluster__imported=False, ready_nodes__lt=F("nodes")).exclude(name="")
    failing = {(zone.cluster_id, zone.name) for zone in zones if zone.failing}
    ongoing = {(each.cluster, each.zone): each.pk for each in Outage.objects.filter(ended_at=None)}
    if over := [pk for where, pk in ongoing.items() if where not in failing]:
        Outage.objects.filter(pk__in=over).update(ended_at=timezone.now())
    begun = [Outage(cluster=cluster, zone=zone) for cluster, zone in failing - ongoing.keys()]
    Outage.objects.bulk_create(begun, ignore_conflicts=True)


def refresh(name: str) -> None:
    """A failing zone keeps its last forecast, which is what the outage is compared with."""
    began = time.monotonic()
    with database.consistent_read():
        cluster = Cluster.objects.filter(name=name).first()
        if cluster is None:
            return
        state = ClusterState(mirror.load(cluster))
        failing = [zone.name for zone in cluster.zones.all() if zone.failing]
    zones = [zone for zone in state.index.zones if is_real_zone(zone) and zone not in failing]
    rows = [row | {"cluster_id": name, "zone": zone} for zone in zones for row in _costs(state, zone)]
    rest = timedelta(seconds=_REST * (time.monotonic() - began))
    with transaction.atomic():
        if Cluster.objects.filter(name=name).update(
            forecast_revision=cluster.revision, forecast_at=cluster.synced_at, next_forecast_at=timezone.now() + rest
        ):
            stored = Forecast.objects.filter(cluster=name).exclude(zone__in=failing)
            known = {tuple(row[each] for each in _IDENTITY): row for row in stored.values(*_IDENTITY, *_COUNTED)}
            wanted = {tuple(row[each] for each in _IDENTITY): row for row in rows}
            database.delete(Forecast, _IDENTITY, list(known.keys() - wanted.keys()))
            database.upsert(Forecast, _IDENTITY, [row for key, row in wanted.items() if known.get(key) != row])


def _costs(state: ClusterState, zone: str) -> Iterator[dict[str, Any]]:
    result = drill.drill(state, state.index.names(state.index.zones[zone]), what_ifs=False)
    in_order = sorted(result.workloads, key=lambda loss: (loss.namespace, loss.kind, loss.name))
    for namespace, group in groupby(in_order, key=lambda loss: loss.namespace):
        losses = list(group)
        yield {
            "namespace": namespace,
            **{count: sum(getattr(loss, count) for loss in losses) for count in ("lost", "rescheduled", "pending")},
            "dark": sum(loss.goes_dark for loss in losses),
            "unknown": sum(bool(loss.unknown) for loss in losses),
            "workloads": [
                {each: getattr(loss, each) for each in ("kind", "name", "lost", "rescheduled", "pending")}
                | {"pending_before": sum(not pod.node for pod in state.snapshot.pods_of(loss.key) if pod.active)}
                for loss in losses
            ],
        }
