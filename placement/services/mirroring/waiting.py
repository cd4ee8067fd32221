"""Limits how long web requests wait on clusters, and how many at once, so that a silent cluster stalls nothing else.

Jobs, polls and commands have no such limits: each has a thread to spare, and a patience of its own.
"""

import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from django.conf import settings

from placement.services.base.errors import ClusterDown

# The most threads of a web process that all clusters together may hold.
THREADS = 12
# A cluster that gives back no thread in this time is taken to be stuck, and further requests do not queue for it.
_QUEUE_SECONDS = 2
# How many times the cluster timeout a request may go on calling clusters. A batch makes thousands of calls.
_TIMEOUTS_A_REQUEST = 20


class _Threads:
    """Counts the threads that each cluster holds.

    A cluster gets another only while it holds fewer than are free. One silent cluster therefore holds half of them,
    a second half of the rest, and so on, which leaves some for those that answer.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._held: Counter[str] = Counter()
        self._last_taken: dict[str, float] = {}

    def take(self, cluster_name: str) -> bool:
        def has_room() -> bool:
            return self._held[cluster_name] < THREADS - self._held.total()

        with self._changed:
            # A burst of requests to a healthy cluster queues for a moment.
            queue_until = self._last_taken.get(cluster_name, 0) + _QUEUE_SECONDS
            if not self._changed.wait_for(has_room, queue_until - time.monotonic()):
                return False
            self._held[cluster_name] += 1
            self._last_taken[cluster_name] = time.monotonic()
            return True

    def give_back(self, cluster_names: set[str]) -> None:
        with self._changed:
            self._held.subtract(cluster_names)
            self._changed.notify_all()


@dataclass
class _Request:
    began: float = field(default_factory=time.monotonic)
    cluster_names: set[str] = field(default_factory=set)


_threads = _Threads()
_request: ContextVar[_Request | None] = ContextVar("request", default=None)


@contextmanager
def limited() -> Iterator[None]:
    """Marks the block as a web request."""
    request = _Request()
    token = _request.set(request)
    try:
        yield
    finally:
        _request.reset(token)
        if request.cluster_names:
            _threads.give_back(request.cluster_names)


def admit(cluster_name: str) -> None:
    """Called before any wait on a cluster. Raises ClusterDown in a web request that may not wait on it.

    A request that is admitted keeps its thread to its end, so that it is not turned away with half of its work done.
    """
    request = _request.get()
    if request is None:
        return
    longest = _TIMEOUTS_A_REQUEST * settings.CLUSTER_TIMEOUT_SECONDS
    if time.monotonic() - request.began > longest:
        raise ClusterDown(f"{cluster_name} answers too slowly to finish this within {longest:g} s.")
    if cluster_name in request.cluster_names:
        return
    if not _threads.take(cluster_name):
        raise ClusterDown(f"Too many requests are waiting for {cluster_name} or another cluster. Try again shortly.")
    request.cluster_names.add(cluster_name)


def check_patience(cluster_name: str, since: float) -> None:
    """Raises ClusterDown in a web request that has waited too long for another's sync, since that monotonic time."""
    longest = settings.CLUSTER_TIMEOUT_SECONDS
    if _request.get() and time.monotonic() - since > longest:
        raise ClusterDown(f"A sync of {cluster_name} did not finish within {longest:g} s. The cluster may be down.")
