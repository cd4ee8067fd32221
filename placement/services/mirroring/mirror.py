"""Moves snapshots into and out of the database."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import msgspec

from placement import models
from placement.engine.cluster import kinds, objects, rules
from placement.engine.cluster.difference import Difference
from placement.engine.cluster.groups import Group
from placement.engine.cluster.snapshot import Name, Snapshot
from placement.models import Cluster
from placement.models.mirror import Mirrored
from placement.services.base import database
from placement.services.base.errors import NotFound

# Kinds whose rows hold nothing but the value. Nodes and workloads are written with their analysis.
_PLAIN: dict[str, tuple[type[Mirrored], type[objects.Object]]] = {
    "replica_sets": (models.ReplicaSet, objects.ReplicaSet),
    "jobs": (models.BatchJob, objects.BatchJob),
    "namespaces": (models.Namespace, objects.Namespace),
    "volumes": (models.Volume, objects.Volume),
    "claims": (models.Claim, objects.Claim),
    "storage_classes": (models.StorageClass, objects.StorageClass),
    "budgets": (models.Budget, objects.Budget),
    "autoscalers": (models.Autoscaler, objects.HorizontalPodAutoscaler),
}
IDENTITY = ("cluster_id", "namespace", "name")
_NO_SPEC = objects.PodSpec()

# The last snapshot of each cluster that this process saw, with its revision.
_remembered: dict[str, tuple[str, Snapshot]] = {}


def encode(value: object) -> str:
    return msgspec.json.encode(value).decode()


def settings_of(cluster: Cluster) -> dict[str, Any]:
    """The fields of a snapshot that are not objects."""
    defaults = cluster.scheduler_defaults
    minor = re.match(r"v?1\.(\d+)", cluster.version)
    return {
        "missing": frozenset(cluster.missing_kinds),
        "minor_version": int(minor[1]) if minor else None,
        "can_grow": cluster.can_grow,
        "declared_zones": tuple(cluster.declared_zones),
        "declared_groups": msgspec.convert(cluster.declared_groups, tuple[Group, ...]),
        "default_spread": None if defaults is None else tuple(map(rules.spread_from_manifest, defaults)),
    }


def with_settings(snapshot: Snapshot, cluster: Cluster) -> Snapshot:
    wanted = settings_of(cluster)
    unchanged = all(getattr(snapshot, name) == value for name, value in wanted.items())
    return snapshot if unchanged else replace(snapshot, **wanted)


def remember(cluster: Cluster, snapshot: Snapshot) -> None:
    _remembered[cluster.name] = cluster.revision, snapshot


def reread(cluster: Cluster) -> None:
    try:
        cluster.refresh_from_db()
    except Cluster.DoesNotExist:
        raise NotFound(f"Cluster {cluster.name} has been removed.") from None


def load(cluster: Cluster) -> Snapshot:
    """The mirror as it stands. Brings `cluster` up to the same moment."""
    with database.consistent_read():
        reread(cluster)
        revision, snapshot = _remembered.get(cluster.name, ("", None))
        if snapshot is None or not revision or revision != cluster.revision:
            snapshot = _read(cluster)
    snapshot = with_settings(snapshot, cluster)
    remember(cluster, snapshot)
    return snapshot


def _read(cluster: Cluster) -> Snapshot:
    def values(model: type[Mirrored], kind: type[objects.Object], /, **filters: object) -> dict[Name, Any]:
        rows = model._default_manager.filter(cluster=cluster, **filters).order_by().values_list("value", flat=True)
        return {(each.namespace, each.name): each for each in map(msgspec.json.Decoder(kind).decode, rows)}

    decode_pod = msgspec.json.Decoder(objects.Pod).decode
    decode_spec = cache(msgspec.json.Decoder(objects.PodSpec).decode)
    rows = models.Pod.objects.filter(cluster=cluster).order_by().values_list("value", "spec").iterator()
    pods = (msgspec.structs.replace(decode_pod(value), spec=decode_spec(spec)) for value, spec in rows)
    plain: dict[str, Any] = {field: values(model, kind) for field, (model, kind) in _PLAIN.items()}
    return Snapshot(
        nodes=values(models.Node, objects.Node),
        pods={(pod.namespace, pod.name): pod for pod in pods},
        deployments=values(models.Workload, objects.Workload, kind=kinds.DEPLOYMENT, editable=True),
        stateful_sets=values(models.Workload, objects.Workload, kind=kinds.STATEFUL_SET, editable=True),
        rollouts=values(models.Workload, objects.Workload, kind=kinds.ROLLOUT, editable=True),
        **plain,
    )


@dataclass
class Writes:
    """Changes to one table, worked out before the transaction so that it can be short."""

    model: type[Any]
    identity: tuple[str, ...]
    changed: list[dict[str, Any]]
    gone: list[tuple[Any, ...]]

    def commit(self) -> None:
        database.delete(self.model, self.identity, self.gone)
        database.upsert(self.model, self.identity, self.changed)


def _pod_status(pod: objects.Pod) -> str:
    if pod.terminating:
        return "Terminating"
    if pod.finished or not pod.node:
        return pod.phase[:20] if pod.finished else "Pending"
    return "Ready" if pod.ready else "Starting" if pod.phase == "Pending" else "NotReady"


def object_writes(cluster: Cluster, difference: Difference) -> Iterator[Writes]:
    before, after = difference.before, difference.after

    def row(value: objects.Object) -> dict[str, Any]:
        return {"cluster_id": cluster.name, "namespace": value.namespace, "name": value.name, "value": encode(value)}

    def writes(model: type[Mirrored], field: str, names: set[Name], to_row: Callable[[Any], dict[str, Any]]) -> Writes:
        present = getattr(after, field)
        changed = [to_row(present[name]) for name in sorted(names) if name in present]
        return Writes(model, IDENTITY, changed, [(cluster.name, *name) for name in names if name not in present])

    for field, (model, _) in _PLAIN.items():
        yield writes(model, field, difference.names[field], row)

    zones, encode_spec = after.zone_of, cache(encode)

    def pod_row(pod: objects.Pod) -> dict[str, Any]:
        owner = after.top_owner(pod)
        place = {"node": pod.node, "zone": zones.get(pod.node, ""), "status": _pod_status(pod)}
        owned = {"owner_kind": owner.kind, "owner_name": owner.name, "spec": encode_spec(pod.spec)}
        return row(msgspec.structs.replace(pod, spec=_NO_SPEC)) | place | owned

    # A pod's row names its zone, which changes with its node's labels.
    relabelled = {node for _, node in difference.names["nodes"] if zones.get(node) != before.zone_of.get(node)}
    rezoned = {name for name, pod in after.pods.items() if pod.node in relabelled} if relabelled else set()
    yield writes(models.Pod, "pods", difference.pods | rezoned, pod_row)
