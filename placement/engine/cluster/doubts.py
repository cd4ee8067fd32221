"""Which workloads cannot be judged, because their manifest, one of their pods or such a pod's node is unreadable."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from placement.engine.cluster import groups, kinds, selectors
from placement.engine.cluster.objects import Key, UnreadableObject, Workload

if TYPE_CHECKING:
    from placement.engine.cluster.snapshot import Snapshot


def find(snapshot: Snapshot) -> dict[Key, str]:
    """Returns, for each such workload, a phrase that names the object and the cause. Nearly always there is none."""
    found: dict[Key, str] = {}
    if snapshot.unreadable:
        for concerned in (_by_manifest, _by_pod, _by_what_pods_rest_on, _by_group):
            for key, unreadable in concerned(snapshot):
                found.setdefault(key, str(unreadable))
    # A group stands or falls as one.
    for key, cause in list(found.items()):
        for sibling in snapshot.siblings(key):
            found.setdefault(sibling.key, cause)
    return found


def _by_manifest(snapshot: Snapshot) -> Iterator[tuple[Key, UnreadableObject]]:
    for of_kind in snapshot.unreadable.values():
        for unreadable in of_kind.values():
            key = Key(unreadable.namespace, unreadable.kind, unreadable.name)
            if key in snapshot.workloads:
                yield key, unreadable


def _by_pod(snapshot: Snapshot) -> Iterator[tuple[Key, UnreadableObject]]:
    yield from snapshot.owners_of_unreadable_pods.items()
    for _, pod in sorted(snapshot.unreadable_of("pods").items()):
        if pod.owners is None:
            yield from ((key, pod) for key, workload in snapshot.workloads.items() if _may_own(workload, pod))


def _may_own(workload: Workload, pod: UnreadableObject) -> bool:
    if workload.namespace != pod.namespace:
        return False
    if pod.labels is None or workload.selector is None:
        return True
    return selectors.matches(selectors.from_manifest(workload.selector), pod.labels)


def _by_what_pods_rest_on(snapshot: Snapshot) -> Iterator[tuple[Key, UnreadableObject]]:
    """A pod's node tells its zone, and its ReplicaSet or Job tells its workload and revision."""
    nodes = snapshot.unreadable_of("nodes")
    parents = {kinds.REPLICA_SET: snapshot.unreadable_of("replica_sets"), kinds.JOB: snapshot.unreadable_of("jobs")}
    if not nodes and not any(parents.values()):
        return
    for key in snapshot.workloads:
        for pod in snapshot.pods_of(key):
            if node := nodes.get(("", pod.node)):
                yield key, node
            if pod.controller and pod.controller.kind in parents:
                parent = parents[pod.controller.kind].get((pod.namespace, pod.controller.name))
                if parent:
                    yield key, parent


def _by_group(snapshot: Snapshot) -> Iterator[tuple[Key, UnreadableObject]]:
    for _, unreadable in sorted(snapshot.unreadable_of("stateful_sets").items()):
        for workload in snapshot.stateful_sets.values():
            if groups.may_join(workload, unreadable, snapshot.declared_groups):
                yield workload.key, unreadable
