"""Supplies the analysis with each zone's drill: a fresh one where that is cheap, and else the stored forecast."""

import weakref
from collections import defaultdict
from datetime import timedelta

import msgspec
from django.conf import settings
from django.db.models import TextField
from django.db.models.functions import Cast
from django.utils import timezone

from placement.engine.cluster.objects import Key
from placement.engine.cluster.snapshot import Snapshot
from placement.engine.objectives import outlook
from placement.engine.objectives.outlook import Comebacks
from placement.engine.predict.comeback import Comeback
from placement.engine.scheduler.state import ClusterState
from placement.models import Cluster, Forecast

# Up to this many pods, drilling every zone adds less to a poll than waiting for its watches does.
MOST_PODS_DRILLED_IN_A_POLL = 500
_FORECAST_LIFETIME = timedelta(minutes=30)


class _StoredLoss(msgspec.Struct, frozen=True, gc=False):
    kind: str
    name: str
    # An earlier release stored none.
    comeback: Comeback | None = None


_decode_losses = msgspec.json.Decoder(list[_StoredLoss]).decode
_latest: tuple[weakref.ref[Snapshot], dict[str, Comebacks]] | None = None


def rests_on_forecasts(cluster: Cluster, pods: int) -> bool:
    """An import is drilled at once whatever its size, because it may never see a worker."""
    if cluster.imported or pods <= MOST_PODS_DRILLED_IN_A_POLL:
        return False
    return pods > settings.LARGE_CLUSTER_PODS or has_forecast(cluster)


def has_forecast(cluster: Cluster) -> bool:
    """Whether a worker keeps the forecast up to date. Where only commands are run, none does."""
    if cluster.forecast_at is None:
        return False
    # A cluster that has been idle for long has an old forecast, whose successor is claimed as soon as it changes.
    last_sign = max(cluster.forecast_at, cluster.next_forecast_at)
    return cluster.forecast_revision == cluster.revision or timezone.now() - last_sign < _FORECAST_LIFETIME


def of(cluster: Cluster, snapshot: Snapshot, state: ClusterState | None = None) -> dict[str, Comebacks]:
    """`state` is that of the snapshot, if the caller has one already."""
    if not rests_on_forecasts(cluster, len(snapshot.pods)):
        return _drilled(state or ClusterState(snapshot))
    # The room that an old forecast counted on may be long gone.
    return stored(cluster) if has_forecast(cluster) else {}


def _drilled(state: ClusterState) -> dict[str, Comebacks]:
    global _latest
    drills = outlook.of(state)
    _latest = weakref.ref(state.snapshot), drills
    return drills


def just_drilled(snapshot: Snapshot) -> dict[str, Comebacks] | None:
    """The drills that this process's last analysis made, if it was of this very snapshot."""
    latest = _latest
    return latest[1] if latest and latest[0]() is snapshot else None


def stored(cluster: Cluster) -> dict[str, Comebacks]:
    by_zone: dict[str, dict[Key, Comeback]] = defaultdict(dict)
    rows = Forecast.objects.filter(cluster=cluster).order_by()
    for zone, namespace, losses in rows.values_list("zone", "namespace", Cast("workloads", TextField())):
        for loss in _decode_losses(losses):
            if loss.comeback:
                by_zone[zone][Key(namespace, loss.kind, loss.name)] = loss.comeback
    return dict(by_zone)
