"""Drills every zone in the background, so that the first screen need not."""

import time
from collections.abc import Iterable, Iterator
from datetime import timedelta
from itertools import groupby
from operator import itemgetter
from typing import Any

import msgspec
from django.db import transaction
from django.db.models import F, Q
from django.utils import timezone

from placement.engine.objectives import outlook
from placement.engine.predict.losses import Loss
from placement.engine.scheduler.state import ClusterState
from placement.models import Cluster, Forecast
from placement.services.base import database
from placement.services.mirroring import mirror, outlooks, sync, zones

_IDENTITY = ("cluster_id", "zone", "namespace")
_COUNTED = ("lost", "rescheduled", "pending", "dark", "unknown", "workloads")
# A forecast rests for this many times its own duration, so that polls keep most of a worker's time.
_REST = 15
# After this, a forecast whose worker died is claimed again.
_CLAIM = timedelta(minutes=5)


def claim_due() -> list[str]:
    """Claims the clusters whose mirror has changed since their forecast, and returns their names, oldest first.

    Of two beats, only one gets each cluster.
    """
    now = timezone.now()
    due = Cluster.objects.filter(next_forecast_at__lte=now).exclude(revision=F("forecast_revision"))
    claimed = []
    for name in due.order_by(F("forecast_at").asc(nulls_first=True)).values_list("name", flat=True):
        if due.filter(name=name).update(next_forecast_at=now + _CLAIM):
            claimed.append(name)
    return claimed


def put_back(name: str) -> None:
    """Gives up the claim on a cluster, so that its forecast is due again at once."""
    Cluster.objects.filter(name=name).update(next_forecast_at=timezone.now())


def note_outages() -> None:
    """Begins an Outage for each failing zone and ends the others. Every sync does this by itself."""
    zones.note_outages()


def refresh(name: str) -> None:
    """Drills each of the cluster's zones and stores the forecasts.

    A failing zone keeps its last forecast, which is what the outage is compared with.
    """
    began = time.monotonic()
    with database.consistent_read():
        cluster = Cluster.objects.filter(name=name).first()
        if cluster is None:
            return
        state = ClusterState(mirror.load(cluster))
        failing = [zone.name for zone in cluster.zones.all() if zone.failing]
    rows: list[dict[str, Any]] = []
    for scenario in outlook.scenarios(state):
        if scenario.zone not in failing:
            rows.extend(_forecast_rows(name, state, scenario))
    rest = timedelta(seconds=_REST * (time.monotonic() - began))
    with transaction.atomic():
        # An import that has been replaced meanwhile is another cluster, whose forecast is still due.
        same_cluster = Cluster.objects.filter(Q(imported=False) | Q(synced_at=cluster.synced_at), name=name)
        still_exists = same_cluster.update(
            forecast_revision=cluster.revision, forecast_at=cluster.synced_at, next_forecast_at=timezone.now() + rest
        )
        changed = still_exists and _store(name, rows, kept_zones=failing)
        if changed and outlooks.rests_on_forecasts(cluster, len(state.snapshot.pods)):
            sync.request_analysis(name)


def _store(cluster: str, rows: list[dict[str, Any]], kept_zones: list[str]) -> bool:
    """Makes `rows` the cluster's forecasts outside `kept_zones`, and returns whether any had to be written."""
    replaceable = Forecast.objects.filter(cluster=cluster).exclude(zone__in=kept_zones)
    stored = _by_identity(replaceable.values(*_IDENTITY, *_COUNTED))
    wanted = _by_identity(rows)
    gone = list(stored.keys() - wanted.keys())
    changed = [row for identity, row in wanted.items() if stored.get(identity) != row]
    database.delete(Forecast, _IDENTITY, gone)
    database.upsert(Forecast, _IDENTITY, changed)
    return bool(gone or changed)


def _by_identity(rows: Iterable[dict[str, Any]]) -> dict[tuple[str, ...], dict[str, Any]]:
    identity_of = itemgetter(*_IDENTITY)
    return {identity_of(row): row for row in rows}


def _forecast_rows(cluster: str, state: ClusterState, scenario: outlook.Scenario) -> Iterator[dict[str, Any]]:
    """Drills the zone, and yields the columns of one Forecast for each namespace that would lose pods."""
    result = outlook.drilled(state, scenario)
    in_order = sorted(result.workloads, key=lambda loss: (loss.namespace, loss.kind, loss.name))
    for namespace, group in groupby(in_order, key=lambda loss: loss.namespace):
        losses = list(group)
        yield {
            "cluster_id": cluster,
            "zone": scenario.zone,
            "namespace": namespace,
            "lost": sum(loss.lost for loss in losses),
            "rescheduled": sum(loss.rescheduled for loss in losses),
            "pending": sum(loss.pending for loss in losses),
            "dark": sum(loss.goes_dark for loss in losses),
            "unknown": sum(bool(loss.unknown) for loss in losses),
            "workloads": [_stored_loss(state, loss) for loss in losses],
        }


def _stored_loss(state: ClusterState, loss: Loss) -> dict[str, Any]:
    return {
        "kind": loss.kind,
        "name": loss.name,
        "replicas": loss.replicas,
        "template_digest": state.snapshot.workloads[loss.key].template_digest,
        "lost": loss.lost,
        "rescheduled": loss.rescheduled,
        "pending": loss.pending,
        "pending_if_nodes_deleted": loss.pending_if_nodes_deleted,
        "preempted_pending": loss.preempted_pending,
        "pending_before": sum(pod.active and not pod.node for pod in state.snapshot.pods_of(loss.key)),
        # Through JSON, so that it compares equal to what is read back.
        "comeback": msgspec.json.decode(msgspec.json.encode(loss.comeback)),
    }
