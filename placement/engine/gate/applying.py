"""Applies manifests to a snapshot, as the API server and the controllers would."""

import dataclasses
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from placement.engine.cluster import kinds, pools
from placement.engine.cluster.objects import Claim, HorizontalPodAutoscaler, Key, NodePool, Object, Pod, Workload
from placement.engine.cluster.snapshot import Name, Restatement, Snapshot
from placement.engine.gate import disks, on_nodes, rolling
from placement.engine.gate.admitting import Admission
from placement.engine.gate.proposal import DAEMON_SETS, PRIORITY_CLASSES, Manifest, Proposal
from placement.engine.predict import trying
from placement.engine.predict.rollout import RolloutPrediction
from placement.engine.scheduler import placing
from placement.engine.scheduler.fit import feasible_nodes
from placement.engine.scheduler.state import ClusterState

# The API server refuses a change to what matters in these, and fills them in itself.
_KEPT_AS_THEY_ARE = ("claims", "volumes", "storage_classes")
_NO_NODE = "No node would take it."


@dataclass
class Applied:
    snapshot: Snapshot
    # The same before the new pods of StatefulSets got their disks, on which another placement can be tried.
    without_new_disks: Snapshot
    # The manifests that made a difference, with those of objects that were removed.
    changed: dict[Key, Manifest] = field(default_factory=dict)
    # Of each workload that changed: how it was, and how its manifest was understood.
    starts: dict[Key, Restatement] = field(default_factory=dict)
    wanted: dict[Key, Workload] = field(default_factory=dict)
    predictions: dict[Key, RolloutPrediction] = field(default_factory=dict)
    by_chance: set[Key] = field(default_factory=set)
    stacking: set[Key] = field(default_factory=set)
    unknown_classes: set[str] = field(default_factory=set)


def apply(snapshot: Snapshot, proposal: Proposal, base: Proposal | None = None) -> Applied:
    """Objects that `base` has and the proposal lacks are deleted."""
    removed = {key: manifest for key, manifest in (base or {}).items() if key not in proposal}
    return _Applier(snapshot).run(proposal, removed)


def restarted(snapshot: Snapshot, applied: Applied) -> Snapshot:
    """Returns the snapshot after a plain restart of the workloads that `applied` restarts, where that would finish."""
    applier = _Applier(snapshot)
    again = []
    for key, wanted in applied.wanted.items():
        present = snapshot.workloads.get(key)
        if present and present.editable and not rolling.has_same_template(present, wanted):
            again.append(replace(present, template_digest="restarted", content_digest=""))
    if not again:
        return snapshot
    state = ClusterState(snapshot)
    applier.roll_those_that_finish(state, again)
    return _afresh(state.snapshot)


def _afresh(snapshot: Snapshot) -> Snapshot:
    """A restated snapshot keeps lookups, such as which objectives name others, that a new manifest can outdate."""
    return dataclasses.replace(snapshot, pods=dict(snapshot.pods))


def _name(value: Object) -> Name:
    return value.namespace, value.name


class _Applier:
    def __init__(self, snapshot: Snapshot) -> None:
        self.before = snapshot
        self.result = Applied(snapshot, snapshot)

    def run(self, proposal: Proposal, removed: Proposal) -> Applied:
        result, admission = self.result, Admission(self.before, proposal)
        snapshot = self._without(self._with_objects(proposal), removed)
        result.wanted = {
            workload.key: admission.admitted(workload) for workload in self._changed_workloads(snapshot, proposal)
        }
        absent: dict[str, dict[Name, Any]] = defaultdict(dict)
        for key, wanted in result.wanted.items():
            if _name(wanted) not in snapshot.objects(wanted.traits.mirrored_as):
                absent[wanted.traits.mirrored_as][_name(wanted)] = rolling.before_it_exists(wanted)
            if key in proposal:
                result.changed[key] = proposal[key]
        snapshot = snapshot.with_more(absent)
        changed_pools = {key.name for key, manifest in result.changed.items() if manifest.field == pools.NODE_POOLS}
        snapshot, displaced = on_nodes.without_drifted(snapshot, changed_pools)
        new_claims = snapshot.claims.keys() - self.before.claims.keys()
        snapshot = disks.with_shared_claims_bound(snapshot, new_claims, list(result.wanted.values()))

        state = ClusterState(snapshot)
        self._displace(state, displaced)
        for manifest in proposal.values():
            if manifest.field == DAEMON_SETS and isinstance(manifest.value, Workload):
                state = self._with_daemon_set(state, manifest, admission.admitted(manifest.value))
        self._roll_all(state)
        if result.changed:
            result.without_new_disks = _afresh(state.snapshot)
            result.snapshot = disks.with_own_claims_bound(result.without_new_disks, list(result.wanted))
        result.unknown_classes = admission.unknown_classes
        return result

    def _with_objects(self, proposal: Proposal) -> Snapshot:
        """Adds or replaces every object that has no pods."""
        changed: dict[str, dict[Name, Any]] = defaultdict(dict)
        for key, manifest in proposal.items():
            if isinstance(manifest.value, Workload) or manifest.field == PRIORITY_CLASSES:
                continue
            value, present = manifest.value, self.before.objects(manifest.field).get(_name(manifest.value))
            if isinstance(value, NodePool) and present:
                value = replace(value, used=present.used)
            if present is None or (value != present and manifest.field not in _KEPT_AS_THEY_ARE):
                changed[manifest.field][_name(value)] = value
                self.result.changed[key] = manifest
        claims: dict[Name, Claim] = changed.pop("claims", {})
        snapshot = self.before.with_more(changed)
        created = {name: disks.as_created(snapshot, claim) for name, claim in claims.items()}
        return snapshot.with_more({"claims": created} if created else {})

    def _without(self, snapshot: Snapshot, removed: Proposal) -> Snapshot:
        """Claims, volumes and namespaces stay, as most tools that prune leave them. A namespace loses its objective."""
        kept: dict[str, dict[Name, Any]] = {}
        for key, manifest in removed.items():
            name, kind = _name(manifest.value), manifest.field
            if kind in _KEPT_AS_THEY_ARE or (name not in snapshot.objects(kind) and key not in snapshot.workloads):
                continue
            self.result.changed[key] = manifest
            if name in snapshot.objects(kind):
                if kind not in kept:
                    kept[kind] = dict(snapshot.objects(kind))
                present = kept[kind].pop(name)
                if kind == "namespaces":
                    kept[kind][name] = replace(present, objective=None)
        if gone := {_name(pod) for key in removed for pod in snapshot.pods_of(key)}:
            kept["pods"] = {name: pod for name, pod in snapshot.pods.items() if name not in gone}
        return snapshot.with_objects({kind: {**snapshot.unreadable_of(kind), **kept[kind]} for kind in kept})

    def _changed_workloads(self, snapshot: Snapshot, proposal: Proposal) -> list[Workload]:
        """Also returns those that a changed autoscaler resizes."""
        stated = {key: workload for key, manifest in proposal.items() if (workload := manifest.workload)}
        rescaled = {
            key for key, scaler in snapshot.autoscaler_of.items() if scaler != self.before.autoscaler_of.get(key)
        }
        found = []
        for key in (*stated, *sorted(rescaled - stated.keys())):
            present = snapshot.objects(kinds.of(key.kind).mirrored_as).get((key.namespace, key.name))
            wanted = stated.get(key, present)
            if wanted is None:
                continue
            states_count = key in stated and proposal[key].states_replicas
            count = present.replicas if present and not states_count else wanted.replicas
            if present is None or count != present.replicas or key in rescaled:
                count = _within_range(count, snapshot.autoscaler_of.get(key))
            wanted = replace(wanted, replicas=count)
            if present is None or _differs(present, wanted):
                found.append(wanted)
        return found

    def _with_daemon_set(self, state: ClusterState, manifest: Manifest, daemon_set: Workload) -> ClusterState:
        snapshot, victims = on_nodes.with_daemon_set(state, daemon_set)
        if snapshot is not state.snapshot:
            self.result.changed[daemon_set.key] = manifest
            state = ClusterState(snapshot)
            self._displace(state, victims)
        return state

    def _roll_all(self, state: ClusterState) -> None:
        snapshot, result = state.snapshot, self.result
        for key in result.wanted:
            result.starts[key] = Restatement(snapshot.workloads[key], snapshot.pods_of(key))

        def turn(wanted: Workload) -> tuple[bool, bool, bool]:
            """Scaling is over at once, and a rollout takes its time. A Rollout follows the template it runs."""
            present = snapshot.workloads[wanted.key].replicas
            return bool(wanted.template_from), wanted.replicas >= present, wanted.replicas <= present

        for wanted in self.roll_those_that_finish(state, sorted(result.wanted.values(), key=turn)):
            self._keep(state, rolling.play(state, wanted))

    def roll_those_that_finish(self, state: ClusterState, waiting: list[Workload]) -> list[Workload]:
        """Returns the others. All rollouts run at once, so one may wait for the room or the pods of a later one."""
        while True:
            failed = []
            for wanted in waiting:
                rolled = rolling.play(state, wanted)
                if rolled.fails:
                    failed.append(wanted)
                else:
                    self._keep(state, rolled)
            if len(failed) in (0, len(waiting)):
                return failed
            waiting = failed

    def _keep(self, state: ClusterState, rolled: rolling.Rolled) -> None:
        self.result.predictions |= rolled.predictions
        self.result.by_chance |= rolled.by_chance
        self.result.stacking |= rolled.stacking
        replaced = []
        for key, change in rolled.changes.items():
            staying = {pod.name for pod in change.pods}
            replaced += [pod for pod in state.snapshot.pods_of(key) if pod.node and pod.name not in staying]
            trying.adopt(state, change)
        self._displace(state, rolled.victims, replaced)

    def _displace(self, state: ClusterState, victims: list[Pod], replaced: Sequence[Pod] = ()) -> None:
        """Evicts the pods, and places their successors, which may evict others in turn.

        A successor is made at once, while the pods that a rollout has `replaced` by its end may still hold their room.
        """
        waiting = self._evict(state, victims)
        while waiting:
            successor = max(waiting, key=lambda pod: pod.spec.priority)
            waiting.remove(successor)
            if early := _placed_beside(state, successor, replaced):
                _swap(state, successor, early)
                continue
            with state.trial():
                placed = placing.place(state, successor)
            if placed:
                waiting += self._evict(state, placed.victims)
                _swap(state, successor, placed.pod)

    def _evict(self, state: ClusterState, victims: list[Pod]) -> list[Pod]:
        """Returns the successors, which have no node yet."""
        successors = []
        for victim in victims:
            if state.snapshot.pods.get(_name(victim)) is victim and victim.active:
                successor = placing.successor(state, victim)
                successor = successor and replace(successor, unschedulable=_NO_NODE)
                _swap(state, victim, successor)
                successors += [successor] if successor else []
        return successors


def _placed_beside(state: ClusterState, pod: Pod, leaving: Sequence[Pod]) -> Pod | None:
    """The pod on the node that it gets before those that are leaving have gone, if one has room for it then."""
    if not leaving:
        return None
    with state.trial():
        for old in leaving:
            state.add(replace(old, terminating=True))
        placed = placing.place(state, pod) if feasible_nodes(state, pod) else None
    return placed.pod if placed else None


def _swap(state: ClusterState, old: Pod, new: Pod | None) -> None:
    snapshot = state.snapshot
    key = snapshot.top_owner(old)
    pods = [pod for pod in snapshot.pods_of(key) if pod is not old]
    trying.adopt(state, Restatement(snapshot.workloads[key], [*pods, new] if new else pods))


def _differs(present: Workload, wanted: Workload) -> bool:
    return not rolling.has_same_template(present, wanted) or rolling.with_present_template(present, wanted) != present


def _within_range(count: int, autoscaler: HorizontalPodAutoscaler | None) -> int:
    """An autoscaler leaves a workload that is scaled to zero alone."""
    return min(max(count, autoscaler.min_replicas), autoscaler.max_replicas) if autoscaler and count else count
