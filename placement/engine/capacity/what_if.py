"""The cluster as it would be with more nodes, fewer nodes, a further zone, or its pod autoscalers at their maximum."""

import dataclasses
from collections import Counter, defaultdict
from typing import NamedTuple

from msgspec.structs import replace

from placement.engine.capacity.sorts import Counts, Sorts
from placement.engine.cluster import replicas, wording
from placement.engine.cluster.objects import Key, Pod
from placement.engine.cluster.rules import Value
from placement.engine.cluster.snapshot import Snapshot, by_name
from placement.engine.predict import drill
from placement.engine.predict.recovery import recover
from placement.engine.scheduler.state import ClusterState


class Change(Value, frozen=True, omit_defaults=False):
    """More nodes for a pool in a zone, or with a negative number fewer."""

    pool: str
    zone: str
    nodes: int


class WhatIf(Value, frozen=True, omit_defaults=False):
    changes: tuple[Change, ...] = ()
    # A zone that has no node yet, and in which any pool may get some.
    further_zone: str = ""
    at_maximum: bool = False

    @property
    def further_zones(self) -> tuple[str, ...]:
        return (self.further_zone,) if self.further_zone else ()


class Impossible(ValueError):
    """The what-if does not fit the cluster. The message says why."""


class Supposed(NamedTuple):
    snapshot: Snapshot
    # For each node that the what-if has added, the real one that it copies.
    copies: dict[str, str]
    notes: list[str]


def apply(snapshot: Snapshot, what_if: WhatIf) -> Supposed:
    """Pods of removed nodes, and those that the autoscalers add, are placed by the scheduler. No other pod moves."""
    if not what_if.changes and not what_if.at_maximum:
        return Supposed(snapshot, {}, [])
    sorts = Sorts(snapshot, what_if.further_zones)
    added, removed = _nodes(sorts, what_if)
    new_pods = drill.displaced(snapshot, removed)
    changed = sorts.added_to(snapshot, added, "supposed")
    changed = dataclasses.replace(
        changed,
        nodes={name: node for name, node in changed.nodes.items() if node.name not in removed},
        pods={name: pod for name, pod in changed.pods.items() if pod.node not in removed},
    )
    notes = []
    if what_if.at_maximum:
        extra = drill.autoscalers_extra_pods(snapshot, defaultdict(list))
        for key, pods in extra.items():
            new_pods[key] = [*new_pods.get(key, ()), *pods]
        notes.append(f"At their maximum, the autoscalers add {wording.plural(sum(map(len, extra.values())), 'pod')}.")
    changed, left_out = _with_pods(changed, new_pods)
    if left_out:
        notes.append(f"Even with every zone up, this what-if leaves {wording.plural(left_out, 'pod')} Pending.")
    copies = {node.name: node.like for name, node in changed.nodes.items() if name not in snapshot.nodes}
    return Supposed(changed, copies, notes)


def _nodes(sorts: Sorts, what_if: WhatIf) -> tuple[Counts, frozenset[str]]:
    """Returns the nodes to add, each of its pool's commonest sort, and those to remove, the emptiest first."""
    snapshot, pools = sorts.snapshot, {pool.name: pool for pool in sorts.pools}
    net: Counter[tuple[str, str]] = Counter()
    for change in what_if.changes:
        if change.pool not in pools:
            hint = wording.did_you_mean(change.pool, pools)
            raise Impossible(f"There is no pool {change.pool}.{hint} The pools are {wording.listed(pools, 12)}.")
        net[change.pool, change.zone] += change.nodes
    requested: Counter[str] = Counter()
    for pod in snapshot.pods.values():
        requested[pod.node] += pod.spec.scored_requests[0] * pod.active
    added: Counts = Counter()
    removed: list[str] = []
    for (pool, zone), nodes in net.items():
        if nodes > 0:
            fitting = [each for each, sort in enumerate(sorts.all) if (sort.pool.name, sort.zone) == (pool, zone)]
            if not fitting:
                raise Impossible(
                    f"Pool {pool} cannot get a node in zone {zone}: it has no node to copy, or the zone is down or "
                    "no availability zone."
                )
            added[fitting[0]] = nodes
            continue
        present = [name for name in pools[pool].members if snapshot.zone_of[name] == zone]
        if len(present) < -nodes:
            raise Impossible(f"Pool {pool} has {wording.plural(len(present), 'node')} in zone {zone}, not {-nodes}.")
        removed += sorted(present, key=requested.__getitem__)[:-nodes]
    return added, frozenset(removed)


def _with_pods(snapshot: Snapshot, new_pods: dict[Key, list[Pod]]) -> tuple[Snapshot, int]:
    """Returns the snapshot with the pods placed or Pending, and the number that are Pending."""
    state = ClusterState(dataclasses.replace(snapshot, found_pools=()))
    # Nobody is evicted for these pods, which would only hide the lack of room in another workload.
    patient = {pod.spec: replace(pod.spec, preempts=False) for pods in new_pods.values() for pod in pods}
    as_they_are = {spec: original for original, spec in patient.items()}
    queued = {key: [replace(pod, spec=patient[pod.spec]) for pod in pods] for key, pods in new_pods.items()}
    pods, left_out = dict(snapshot.pods), 0
    for key, recovery in recover(state, queued, explained=False).items():
        left_out += len(recovery.stranded)
        for number, pod in enumerate((*recovery.placed, *recovery.stranded)):
            is_free = (pod.namespace, pod.name) not in pods
            name = pod.name if is_free else f"{key.name}:supposed:{number}-{replicas.ordinal(pod)}"
            pods |= by_name([replace(pod, name=name, spec=as_they_are[pod.spec])])
    return dataclasses.replace(snapshot, pods=pods), left_out
