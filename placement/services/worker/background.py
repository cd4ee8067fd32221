"""Decides where a worker's polls and forecasts run: in its own thread or, for a large cluster, in another process.

Threads share one interpreter. Beside one that computes for seconds, another waits its turn again after every row that
it reads, so a page or a poll would all but stand still.
"""

import threading
from contextlib import closing

from django.conf import settings

from placement.models import Cluster
from placement.services.base.side_process import SideProcess
from placement.services.mirroring import sync
from placement.services.reports import forecasts

# Set where the worker lives in the web server's process.
beside_pages = threading.Event()

_pollers: dict[str, SideProcess] = {}
# However many clusters are due, forecasts take one thread's share of a worker and one core of its machine.
_forecasting = threading.Lock()
_FORECAST_NICENESS = 10


def poll(name: str) -> None:
    """Polls a cluster: in this thread, or in a process of its own if it is large and pages are served here."""
    poller = _pollers.get(name)
    if poller is None:
        most_pods = settings.LARGE_CLUSTER_PODS if beside_pages.is_set() else None
        if sync.poll(name, most_pods):
            return
        # The process stays, so that it need not load the mirror for every poll.
        poller = _pollers.setdefault(name, SideProcess(sync.poll))
    poller.call_unless_busy(name)


def end_unused_pollers() -> None:
    """Ends the polling process of each cluster that has been removed."""
    for name in list(_pollers):
        if Cluster.objects.filter(name=name).exists():
            continue
        if poller := _pollers.pop(name, None):
            poller.close()


def forecast(name: str) -> None:
    """Refreshes a cluster's forecast, or puts it back for a later tick if another is being worked out."""
    if not _forecasting.acquire(blocking=False):
        forecasts.put_back(name)
        return
    try:
        sizes = Cluster.objects.filter(name=name).values_list("sizes", flat=True).first() or {}
        if sizes.get("pods", 0) <= settings.LARGE_CLUSTER_PODS:
            forecasts.refresh(name)
            return
        with closing(SideProcess(forecasts.refresh, _FORECAST_NICENESS)) as process:
            process.call_unless_busy(name)
    finally:
        _forecasting.release()
