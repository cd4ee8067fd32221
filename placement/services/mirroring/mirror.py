"""Moves snapshots into and out of the database."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from operator import itemgetter
from sys import intern
from typing import Any

import msgspec
from django.db.models import QuerySet
from django.utils import timezone

from placement import models
from placement.engine.cluster import kinds, objects, rules
from placement.engine.cluster.declared import DeclaredObjective, Exemption, NodeController, StatedPool
from placement.engine.cluster.difference import Difference
from placement.engine.cluster.groups import Group
from placement.engine.cluster.profiles import Profile
from placement.engine.cluster.snapshot import CUSTOM_OWNERS, Name, Snapshot, by_name
from placement.kube import containing, resources
from placement.kube.mirrored import Resource
from placement.models import Cluster
from placement.models.mirror import Mirrored
from placement.services.base import database
from placement.services.base.errors import NotFound

_OWN_TABLES: dict[str, type[Mirrored]] = {
    "replica_sets": models.ReplicaSet,
    "jobs": models.BatchJob,
    "namespaces": models.Namespace,
    "volumes": models.Volume,
    "claims": models.Claim,
    "storage_classes": models.StorageClass,
    "budgets": models.Budget,
    "autoscalers": models.Autoscaler,
}
IDENTITY = ("cluster_id", "namespace", "name")
_NO_SPEC = objects.PodSpec()
_ROWS_A_FETCH = 500
# A row's id, and then the columns that hold its object.
_Row = tuple[Any, ...]

# The last snapshot of each cluster that this process saw, with its revision.
_remembered: dict[str, tuple[str, Snapshot]] = {}


def encode(value: object) -> str:
    return msgspec.json.encode(value).decode()


def settings_of(cluster: Cluster) -> dict[str, Any]:
    """The fields of a snapshot that come from the cluster's row and from people, and not from its objects."""
    defaults = cluster.scheduler_defaults
    objectives = models.Objective.objects.filter(cluster=cluster.name)
    exemptions = models.Exemption.objects.filter(cluster=cluster.name, until__gt=timezone.now())
    minor = re.match(r"v?1\.(\d+)", cluster.version)
    return {
        "missing": frozenset(cluster.missing_kinds),
        "minor_version": int(minor[1]) if minor else None,
        "can_grow": cluster.can_grow,
        "declared_zones": tuple(cluster.declared_zones),
        "declared_groups": msgspec.convert(cluster.declared_groups, tuple[Group, ...]),
        "default_spread": None if defaults is None else tuple(map(rules.spread_from_manifest, defaults)),
        "scheduler_profiles": {name: Profile(profile) for name, profile in cluster.scheduler_profiles.items()},
        "node_controller": msgspec.convert(cluster.node_controller, NodeController),
        "stated_pools": msgspec.convert(cluster.stated_pools, tuple[StatedPool, ...]),
        "objectives": tuple(DeclaredObjective(row.scope, row.line) for row in objectives),
        "exemptions": tuple(Exemption(row.scope, row.reason, row.author, row.until.isoformat()) for row in exemptions),
    }


def with_settings(snapshot: Snapshot, cluster: Cluster) -> Snapshot:
    """The snapshot with the cluster's present settings. The same object if it has them, so that it keeps its caches."""
    wanted = settings_of(cluster)
    unchanged = all(getattr(snapshot, name) == value for name, value in wanted.items())
    return snapshot if unchanged else replace(snapshot, **wanted)


def remember(cluster: Cluster, snapshot: Snapshot) -> None:
    _remembered[cluster.name] = cluster.revision, snapshot


def reread(cluster: Cluster) -> None:
    """Refreshes the cluster's row, and raises NotFound if it has been removed."""
    try:
        cluster.refresh_from_db()
    except Cluster.DoesNotExist:
        raise NotFound(f"Cluster {cluster.name} has been removed.") from None


def load(cluster: Cluster) -> Snapshot:
    """The mirror as a snapshot, from memory if it has not changed. Refreshes `cluster` to the same moment."""
    with database.consistent_read():
        reread(cluster)
        revision, snapshot = _remembered.get(cluster.name, ("", None))
        if snapshot is None or not revision or revision != cluster.revision:
            snapshot = _read(cluster)
    snapshot = with_settings(snapshot, cluster)
    remember(cluster, snapshot)
    return snapshot


def _is_plain(resource: Resource) -> bool:
    """Whether its rows hold only the value. Those of pods, nodes and workloads also have columns to query."""
    return resource not in (resources.PODS, resources.NODES) and not kinds.of(resource.kind).mirrored_as


def _table_of(resource: Resource) -> tuple[type[Mirrored], dict[str, Any]]:
    """The model that stores a kind, and the column values that tell its rows from other kinds' there."""
    if resource is resources.NODES:
        return models.Node, {}
    if kinds.of(resource.kind).mirrored_as:
        return models.Workload, {"kind": resource.kind}
    if resource.field in _OWN_TABLES:
        return _OWN_TABLES[resource.field], {}
    return models.OtherObject, {"kind": resource.field}


def _read(cluster: Cluster) -> Snapshot:
    by_kind: dict[str, dict[Name, Any]] = {}
    for resource in resources.RESOURCES:
        values = _read_pods(cluster) if resource is resources.PODS else _read_values(cluster, resource)
        by_kind[resource.field] = by_name(values)
    decode_owner = msgspec.json.Decoder(objects.CustomOwner).decode
    owners = models.OtherObject.objects.filter(cluster=cluster, kind__startswith=CUSTOM_OWNERS)
    for kind, row in owners.order_by().values_list("kind", "value"):
        owner = decode_owner(row)
        by_kind.setdefault(kind, {})[owner.namespace, owner.name] = owner
    decode_unreadable = msgspec.json.Decoder(objects.UnreadableObject).decode
    for row in models.UnreadableObject.objects.filter(cluster=cluster).order_by().values_list("value", flat=True):
        unreadable = decode_unreadable(row)
        by_kind.setdefault(unreadable.mirrored_as, {})[unreadable.namespace, unreadable.name] = unreadable
    return Snapshot().with_objects(by_kind)


def _read_values(cluster: Cluster, resource: Resource) -> Iterator[objects.Object]:
    model, columns = _table_of(resource)
    rows: QuerySet[Any] = model._default_manager.filter(cluster=cluster, **columns)
    if model is models.Workload:
        # The other rows are of workloads that are known only through their pods.
        rows = rows.exclude(editable=False, template_digest="")
    return _decoded(resource, rows, ("value",), lambda row: resource.value_decoder.decode(row[1]))


def _read_pods(cluster: Cluster) -> Iterator[objects.Object]:
    decode_pod = msgspec.json.Decoder(objects.Pod).decode
    decode_spec = cache(msgspec.json.Decoder(objects.PodSpec).decode)
    last = objects.Pod("", "")

    def decode(row: _Row) -> objects.Pod:
        """A workload's pods mostly come in a run. They share what they have in common, to save memory."""
        nonlocal last
        pod = decode_pod(row[1])
        last = msgspec.structs.replace(
            pod,
            spec=decode_spec(row[2]),
            labels=last.labels if pod.labels == last.labels else pod.labels,
            annotations=last.annotations if pod.annotations == last.annotations else pod.annotations,
            controller=last.controller if pod.controller == last.controller else pod.controller,
            namespace=intern(pod.namespace),
            node=intern(pod.node),
            phase=intern(pod.phase),
        )
        return last

    return _decoded(resources.PODS, models.Pod.objects.filter(cluster=cluster), ("value", "spec"), decode)


def _decoded(
    resource: Resource, rows: QuerySet[Any], columns: tuple[str, ...], decode: Callable[[_Row], objects.Object]
) -> Iterator[objects.Object]:
    for row in rows.order_by().values_list("pk", *columns).iterator(_ROWS_A_FETCH):
        try:
            yield decode(row)
        except msgspec.DecodeError as error:
            namespace, name = rows.values_list("namespace", "name").get(pk=row[0])
            yield containing.from_mirror(resource, namespace, name, error)


@dataclass
class Writes:
    """Changes to one table, worked out before the transaction so that it can be short."""

    model: type[Any]
    identity: tuple[str, ...]
    changed: Iterable[dict[str, Any]]
    gone: list[tuple[Any, ...]]

    def commit(self) -> None:
        database.delete(self.model, self.identity, self.gone)
        database.upsert(self.model, self.identity, self.changed)


def _pod_status(pod: objects.Pod) -> str:
    if pod.terminating:
        return "Terminating"
    if pod.finished:
        return pod.phase
    if not pod.node:
        return "Pending"
    if pod.ready:
        return "Ready"
    return "Starting" if pod.phase == "Pending" else "NotReady"


def object_writes(cluster: Cluster, difference: Difference) -> Iterator[Writes]:
    """The writes for every kind but nodes and workloads, which are written with their analysis."""
    for resource in resources.RESOURCES:
        if _is_plain(resource):
            yield _plain_writes(cluster, difference, resource.field, *_table_of(resource))
    for kind in difference.names:
        if kind.startswith(CUSTOM_OWNERS):
            yield _plain_writes(cluster, difference, kind, models.OtherObject, {"kind": kind})
    yield _pod_writes(cluster, difference)
    yield _unreadable_writes(cluster, difference.after)


def reconciling(model: type[Any], identity: tuple[str, ...], cluster: Cluster, rows: list[dict[str, Any]]) -> Writes:
    """The writes that make the cluster's rows in this table equal to `rows`."""
    key_of = itemgetter(*identity)
    columns = rows[0] if rows else identity
    stored = {key_of(row): row for row in model.objects.filter(cluster=cluster).values(*columns)}
    wanted = {key_of(row): row for row in rows}
    changed = [row for key, row in wanted.items() if stored.get(key) != row]
    return Writes(model, identity, changed, list(stored.keys() - wanted.keys()))


def _unreadable_writes(cluster: Cluster, snapshot: Snapshot) -> Writes:
    rows = []
    for of_kind in snapshot.unreadable.values():
        rows += [_row(cluster, value) | {"kind": value.kind, "cause": value.cause} for value in of_kind.values()]
    return reconciling(models.UnreadableObject, (*IDENTITY, "kind"), cluster, rows)


def _row(cluster: Cluster, value: objects.Object) -> dict[str, Any]:
    return {"cluster_id": cluster.name, "namespace": value.namespace, "name": value.name, "value": encode(value)}


def _plain_writes(
    cluster: Cluster, difference: Difference, kind: str, model: type[Mirrored], columns: dict[str, Any]
) -> Writes:
    names = difference.names.get(kind, set())
    present = difference.after.objects(kind)
    changed = (_row(cluster, present[name]) | columns for name in sorted(names) if name in present)
    gone = [(cluster.name, *name, *columns.values()) for name in names if name not in present]
    return Writes(model, (*IDENTITY, *columns), changed, gone)


def _pod_writes(cluster: Cluster, difference: Difference) -> Writes:
    """The rows are made as they are written. All at once, they would take as much memory as the snapshot."""
    snapshot = difference.after
    names = sorted(difference.pods | _rezoned_pods(difference))
    encode_spec = cache(encode)

    def row(pod: objects.Pod) -> dict[str, Any]:
        owner = snapshot.top_owner(pod)
        return {
            "cluster_id": cluster.name,
            "namespace": pod.namespace,
            "name": pod.name,
            "value": encode(msgspec.structs.replace(pod, spec=_NO_SPEC)),
            "node": pod.node,
            "zone": snapshot.zone_of.get(pod.node, ""),
            "status": _pod_status(pod),
            "owner_kind": owner.kind,
            "owner_name": owner.name,
            "spec": encode_spec(pod.spec),
        }

    changed = (row(snapshot.pods[name]) for name in names if name in snapshot.pods)
    return Writes(models.Pod, IDENTITY, changed, [(cluster.name, *name) for name in names if name not in snapshot.pods])


def _rezoned_pods(difference: Difference) -> set[Name]:
    """Pods whose node is now in another zone. A pod's row names its zone, so it changes although the pod has not."""
    old_zones, new_zones = difference.before.zone_of, difference.after.zone_of
    relabelled = {node for _, node in difference.names["nodes"] if new_zones.get(node) != old_zones.get(node)}
    if not relabelled:
        return set()
    return {name for name, pod in difference.after.pods.items() if pod.node in relabelled}
