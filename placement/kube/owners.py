"""Reads how many pods the objects of custom kinds want, for those kinds that own pods in this cluster.

Each such kind is listed and then watched like any other. It is no fault if the credentials may not: the count is then
unknown.
"""

import hashlib
import re
from collections.abc import Mapping
from functools import lru_cache, partial
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from placement.engine.cluster import kinds
from placement.engine.cluster.objects import CustomOwner
from placement.engine.cluster.rules import Natural
from placement.engine.cluster.snapshot import CUSTOM_OWNERS, Name, Snapshot
from placement.kube import errors, wire
from placement.kube.connection import Connection
from placement.kube.mirrored import Resource
from placement.kube.read import MOST_ADDED_KINDS, Changes, Reading

# Whoever creates a pod chooses this text. A custom kind's group has a dot, which rules out Secrets and ConfigMaps.
_CUSTOM_API_VERSION = re.compile(r"[a-z0-9-]+(\.[a-z0-9-]+)+/[a-z0-9]+")


class OwnerKind(NamedTuple):
    api_version: str
    kind: str

    @property
    def field(self) -> str:
        """Its name in a snapshot, which has to fit a short column."""
        return CUSTOM_OWNERS + hashlib.blake2b(f"{self.api_version}/{self.kind}".encode(), digest_size=8).hexdigest()

    @property
    def served_kind(self) -> str:
        """The kind without the group that tells it from a built-in kind of the same name."""
        return self.kind.partition(".")[0]


class _Spec(wire.Wire, frozen=True):
    # A custom kind may mean something other than a number by it.
    replicas: Any = None


class _Object(wire.Object, frozen=True):
    spec: _Spec = _Spec()


class _ScaleSpec(wire.Wire, frozen=True):
    replicas: Natural = 0


class _Scale(wire.Wire, frozen=True):
    spec: _ScaleSpec = _ScaleSpec()


class _Served(wire.Wire, frozen=True):
    name: str
    kind: str
    namespaced: bool


class _Discovery(wire.Wire, frozen=True):
    resources: list[_Served] | None = None


def kinds_in(snapshot: Snapshot) -> list[OwnerKind]:
    """The custom kinds that own pods or ReplicaSets, and are not mirrored in full."""
    owners = {pod.controller for pod in snapshot.pods.values() if pod.controller and pod.controller.api_version}
    owners.update(replica_set.owner for replica_set in snapshot.replica_sets.values() if replica_set.owner)
    found = set()
    for owner in owners:
        if _CUSTOM_API_VERSION.fullmatch(owner.api_version) and not kinds.of(owner.kind).mirrored_as:
            found.add(OwnerKind(owner.api_version, owner.kind))
    return sorted(found)[:MOST_ADDED_KINDS]


@lru_cache(maxsize=256)
def resource_of(kind: OwnerKind, plural: str = "") -> Resource:
    def convert(source: _Object) -> CustomOwner:
        metadata, replicas = source.metadata, source.spec.replicas
        is_count = type(replicas) is int and 0 <= replicas < 2**31
        return CustomOwner(
            namespace=metadata.namespace,
            name=metadata.name,
            kind=kind.kind,
            uid=metadata.uid,
            generation=metadata.generation,
            replicas=replicas if is_count else None,
        )

    return Resource(kind.field, kind.kind, kind.api_version, plural, _Object, convert, optional=True)


def add_to(reading: Reading, connection: Connection, snapshot: Snapshot) -> None:
    """Has the reading cover the kinds that own the snapshot's pods, and drop those that no longer own any."""
    wanted = {kind.field: kind for kind in kinds_in(snapshot)}
    for field, kind in wanted.items():
        reading.add(field, partial(_read, reading, connection, kind, snapshot.objects(field)))
    for field in snapshot.custom_owner_kinds:
        if field not in wanted:
            reading.add(field, _nothing)


def _nothing() -> Changes:
    return Changes("", listed=True)


def _read(reading: Reading, connection: Connection, kind: OwnerKind, known: Mapping[Name, CustomOwner]) -> Changes:
    try:
        served = msgspec.json.decode(connection.get(f"/apis/{kind.api_version}"), type=_Discovery).resources or []
        plurals = [entry.name for entry in served if entry.kind == kind.served_kind and entry.namespaced]
        plural = next((name for name in plurals if "/" not in name), None)
        if plural is None:
            return _nothing()
        resource = resource_of(kind, plural)
        changes = reading.read(resource)
        if changes.missing:
            return _nothing()
        if any(entry.name == f"{plural}/scale" for entry in served):
            _add_scales(connection, resource, changes, known)
    except (errors.KubeError, msgspec.DecodeError):
        # An operator's own API server or conversion webhook may be down, which must not stop the sync.
        return _nothing()
    return changes


def _add_scales(
    connection: Connection, resource: Resource, changes: Changes, known: Mapping[Name, CustomOwner]
) -> None:
    """Asks the scale subresource of each object that has no `spec.replicas`, once for each change of its spec."""
    present = changes.objects if changes.listed else {**known, **changes.objects}
    for name, owner in list(present.items()):
        if not isinstance(owner, CustomOwner) or owner.replicas is not None or owner.scale_asked:
            continue
        earlier = known.get(name)
        if earlier and earlier.scale_asked and (earlier.uid, earlier.generation) == (owner.uid, owner.generation):
            changes.objects[name] = earlier
            continue
        try:
            replicas = msgspec.json.decode(connection.get(f"{resource.path(*name)}/scale"), type=_Scale).spec.replicas
        except errors.Forbidden:
            return
        except (errors.Unreachable, errors.TooManyRequests):
            raise
        except (errors.KubeError, msgspec.DecodeError):
            replicas = None
        changes.objects[name] = replace(owner, replicas=replicas, scale_asked=True)
