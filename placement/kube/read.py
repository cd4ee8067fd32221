"""Reads a cluster: one paged list of each kind, and from then on only what changed."""

import math
import time
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple, Self, cast

import msgspec

from placement import progress
from placement.engine.cluster.objects import Key, Object, UnreadableObject, Workload
from placement.engine.cluster.snapshot import Name
from placement.kube import containing, errors, replies, wire
from placement.kube.connection import Connection
from placement.kube.mirrored import Resource
from placement.kube.resources import BY_KIND, PODS, RESOURCES

PAGE_SIZE = 1000
MOST_ADDED_KINDS = 32
# A busy watch is cut short with a clean 200, so one that closes proves nothing unless it had fallen silent.
_SILENCE_SECONDS = 0.5
_LULL_SECONDS = 0.1
_MOST_WATCHES = 10
_LIST_ATTEMPTS = 3
# Lets the server answer from its watch cache. With the usual version 0, it would not answer in pages.
_FROM_THE_CACHE = {"resourceVersion": 1, "resourceVersionMatch": "NotOlderThan"}

_versioned = msgspec.json.Decoder(wire.Versioned)


@dataclass
class Changes:
    """What became of one kind. After a list, `objects` is all there is; after a watch, None marks a deletion.

    An object that could not be decoded is among them as an UnreadableObject.
    """

    version: str
    listed: bool
    objects: dict[Name, Object | None] = field(default_factory=dict)
    # An optional kind that the cluster does not serve, or does not let us read.
    missing: bool = False

    def same_objects(self, other: "Changes") -> bool:
        return (self.listed, self.missing, self.objects) == (other.listed, other.missing, other.objects)


@dataclass
class _Watched(Changes):
    last_heard: float = math.inf

    def note(self, name: Name, value: Object | None) -> None:
        if value is None and self.listed:
            self.objects.pop(name, None)
        else:
            self.objects[name] = value


class LiveWorkload(NamedTuple):
    workload: Workload
    version: str


class Reading:
    """Reads each kind's changes since its version in `versions`, or lists it if it has none or is in `relist`.

    An idle watch lasts a second, so the kinds are read side by side. Those in `relist` are taken to be small.
    """

    def __init__(self, connection: Connection, versions: Mapping[str, str], relist: Collection[str] = ()) -> None:
        self._connection = connection
        self._relist = relist
        self._watched = {
            field: _Watched(version, listed=False)
            for field, version in versions.items()
            if version and field not in relist
        }
        self._pool = ThreadPoolExecutor(len(RESOURCES) + MOST_ADDED_KINDS, thread_name_prefix="read")
        self._kinds = {resource.field: self._pool.submit(self.read, resource) for resource in RESOURCES}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown()

    def add(self, field: str, read: Callable[[], Changes]) -> None:
        """Reads one more kind beside the others, for a kind that only their objects tell of."""
        self._kinds[field] = self._pool.submit(read)

    def read(self, resource: Resource) -> Changes:
        try:
            watched = self._watched.get(resource.field)
            if watched and _watch(self._connection, resource, watched):
                return watched
            self._watched.pop(resource.field, None)
            cached = None if resource.field in self._relist else self._read_from_the_cache(resource)
            return cached or list_objects(self._connection, resource)
        except (errors.Forbidden, errors.NotFound) as error:
            if resource.optional:
                return Changes("", listed=True, missing=True)
            if isinstance(error, errors.NotFound):
                raise errors.NotFound(
                    f"The cluster does not serve {resource.plural} in {resource.api_version}."
                ) from error
            message = f"Missing permission to list and watch {resource.plural} in all namespaces. {error}"
            raise errors.Forbidden(message, error.status) from error

    def _read_from_the_cache(self, resource: Resource) -> Changes | None:
        """Lists a large kind from the server's memory, which spares etcd, and then watches what that lags behind.

        Returns None if the kind is small, or the cache is too far behind to be caught up with.
        """
        present = _peek(self._connection, resource)
        if present.length + present.metadata.remaining_item_count <= PAGE_SIZE:
            return None
        try:
            target = int(present.metadata.resource_version)
            listed = _list_pages(self._connection, resource, _FROM_THE_CACHE)
            watched = self._watched[resource.field] = _Watched(listed.version, listed=True, objects=listed.objects)
            if _catch_up(self._connection, resource, watched, target):
                return watched
        except (errors.Unreachable, errors.TooManyRequests):
            raise
        except (errors.KubeError, ValueError):
            # Besides a version that is too old, a gateway may not know this way to list.
            pass
        self._watched.pop(resource.field, None)
        return None

    def at_first_lull(self) -> dict[str, Changes]:
        """The changes so far, once every kind has been listed or its watch has fallen quiet.

        A watch replays at once and then idles, so this is very likely all. Only `result` can tell for sure.
        """
        while wait(self._kinds.values(), timeout=_LULL_SECONDS / 4).not_done:
            so_far = {field: self._if_quiet(field) for field in self._kinds}
            if all(so_far.values()):
                return cast(dict[str, Changes], so_far)
        return self.result()

    def _if_quiet(self, field: str) -> Changes | None:
        if self._kinds[field].done():
            return self._kinds[field].result()
        watched = self._watched.get(field)
        if watched and time.monotonic() - watched.last_heard >= _LULL_SECONDS:
            return Changes(watched.version, watched.listed, watched.objects.copy())
        return None

    def result(self) -> dict[str, Changes]:
        return {field: future.result() for field, future in self._kinds.items()}


def read_all(connection: Connection, versions: Mapping[str, str], relist: Collection[str] = ()) -> dict[str, Changes]:
    with Reading(connection, versions, relist) as reading:
        return reading.result()


def list_objects(connection: Connection, resource: Resource) -> Changes:
    """Lists a kind page by page, and starts again if the server's continue token expires on the way."""
    for _ in range(_LIST_ATTEMPTS - 1):
        with suppress(errors.Expired):
            return _list_pages(connection, resource, {})
    return _list_pages(connection, resource, {})


def _page(connection: Connection, resource: Resource, query: Mapping[str, object]) -> replies.Page:
    body = b"".join(connection.stream(resource.path(), {"limit": PAGE_SIZE, **query}, resource.accept))
    return replies.page(resource, body)


def _peek(connection: Connection, resource: Resource) -> replies.Page:
    """A page of one object, which tells the kind's present version and how many there are."""
    return _page(connection, resource, {"limit": 1})


def _list_pages(connection: Connection, resource: Resource, first_query: Mapping[str, object]) -> Changes:
    changes = Changes("", listed=True)
    page = _page(connection, resource, first_query)
    with ThreadPoolExecutor(1, thread_name_prefix="page") as pool:
        while True:
            # The server encodes the next page while this one is converted.
            token = page.metadata.next_page
            following = pool.submit(_page, connection, resource, {"continue": token}) if token else None
            for value in page.values():
                changes.objects[value.namespace, value.name] = value
            changes.version = page.metadata.resource_version
            if following is None:
                return changes
            read = len(changes.objects)
            progress.note(f"{read:,} of {read + page.metadata.remaining_item_count:,} {resource.plural}")
            page = following.result()


def count_pods(connection: Connection) -> int:
    """Estimates the number of pods without listing them. 0 if that is forbidden, which a sync will then report."""
    try:
        page = _peek(connection, PODS)
    except errors.Forbidden:
        return 0
    return page.length + page.metadata.remaining_item_count


def _watch(connection: Connection, resource: Resource, changes: _Watched) -> bool:
    """Brings `changes` up to the present by watching. Returns False if the kind must be listed again instead."""
    with suppress(errors.Expired, ValueError):
        target = int(_peek(connection, resource).metadata.resource_version)
        # A version from the future means that etcd was restored from a backup; a watch would wait for it in silence.
        return int(changes.version) <= target and _catch_up(connection, resource, changes, target)
    return False


def _catch_up(connection: Connection, resource: Resource, changes: _Watched, target: int) -> bool:
    with suppress(msgspec.DecodeError):
        for _ in range(_MOST_WATCHES):
            if int(changes.version) >= target or _replay(connection, resource, changes, target):
                return True
    return False


def _replay(connection: Connection, resource: Resource, changes: _Watched, target: int) -> bool:
    """Adds one watch's events to `changes`, and returns whether that caught up."""
    query = {
        "watch": "true",
        "resourceVersion": changes.version,
        "timeoutSeconds": 1,
        "allowWatchBookmarks": "true",
    }
    changes.last_heard = time.monotonic()
    for event in replies.events(resource, connection.stream(resource.path(), query, resource.accept)):
        version = event.version
        # A cluster that never falls silent is caught up with once we pass the moment at which we began. What
        # came after that is the next poll's, so that it cannot spoil the work done since the lull.
        if event.type != "BOOKMARK" and version <= target:
            value = event.value()
            changes.note((value.namespace, value.name), None if event.type == "DELETED" else value)
        changes.version = str(min(version, target))
        if version >= target:
            return True
        changes.last_heard = time.monotonic()
    return time.monotonic() - changes.last_heard >= _SILENCE_SECONDS


def live_workload(kind: str, body: bytes) -> LiveWorkload:
    """Decodes the API server's reply with one workload. Raises MalformedObject, with the cause, if it cannot."""
    value = containing.from_json(BY_KIND[kind], body)
    if isinstance(value, UnreadableObject):
        raise errors.MalformedObject(f"{value}.")
    return LiveWorkload(cast(Workload, value), _versioned.decode(body).metadata.resource_version)


def get_workload(connection: Connection, key: Key) -> LiveWorkload:
    return live_workload(key.kind, connection.get(BY_KIND[key.kind].path(key.namespace, key.name)))
