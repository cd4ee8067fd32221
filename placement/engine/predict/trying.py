"""Tries an edit on the model, and gives the cluster as it would be afterwards, so that another can be tried on that."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from placement.engine.cluster import admission, kinds, replicas
from placement.engine.cluster.objects import Owner, Pod, ReplicaSet, Status, Workload
from placement.engine.cluster.snapshot import Name, Restatement, Snapshot, by_name
from placement.engine.constraints import fields
from placement.engine.constraints.edit import edit
from placement.engine.constraints.policy import Policy
from placement.engine.predict import borrowing, harm, rollout, timing
from placement.engine.scheduler.state import ClusterState


class Trial(NamedTuple):
    edited: Workload
    judgement: harm.Judgement
    # How the rollout ends, unless the edit starts several.
    ending: rollout.Ending | None = None


def try_edit(state: ClusterState, workload: Workload, policy: Policy, *, ways_out: bool = True) -> Trial:
    """Judges the policy as a preview does, but for what only the API server can tell. Raises PolicyError."""
    edited = fields.with_placement(workload, edit(state, workload, policy).placement)
    pairs = borrowing.rollouts_started(state.snapshot, workload, edited)
    if len(pairs) > 1:
        return Trial(edited, harm.judge(state, workload, edited, policy))
    ending = rollout.ending(state, *pairs[0])
    return Trial(edited, harm.of_rollout(state, *pairs[0], policy, ending.prediction, seeks_ways_out=ways_out), ending)


def snapshot_after(state: ClusterState, workload: Workload, edited: Workload) -> Snapshot:
    """Returns the state's snapshot as the predicted rollout leaves it, finished or not. `state` stays as it was."""
    with ExitStack() as undo:
        for before, after in borrowing.rollouts_started(state.snapshot, workload, edited):
            if before.template_from:
                undo.enter_context(assuming(state, rolled_out(state, before, after)))
        return state.snapshot.restated(rolled_out(state, workload, edited))


def adopt(state: ClusterState, change: Restatement) -> None:
    """Makes the change in the state and in its snapshot."""
    present = state.snapshot.pods_of(change.workload.key)
    staying = set(map(id, present)) & set(map(id, change.pods))
    for pod in present:
        if id(pod) not in staying:
            state.remove(pod)
    for pod in change.pods:
        if id(pod) not in staying:
            state.add(pod)
    state.snapshot = state.snapshot.restated(change)


@contextmanager
def assuming(state: ClusterState, change: Restatement) -> Iterator[None]:
    """Adopts the change, and takes it back on exit together with all else that was added or removed inside."""
    snapshot = state.snapshot
    try:
        with state.trial():
            adopt(state, change)
            yield
    finally:
        state.snapshot = snapshot


def rolled_out(
    state: ClusterState, workload: Workload, edited: Workload, ending: rollout.Ending | None = None
) -> Restatement:
    """Returns the workload as the predicted rollout leaves it, finished or not."""
    snapshot = state.snapshot
    end = ending or rollout.ending(state, workload, edited)
    created = end.created
    revision = replicas.template_hash(snapshot, edited) or workload.status.revision
    is_new = edited.template_digest != workload.template_digest and not replicas.template_hash(snapshot, edited)
    if is_new and workload.traits.revision_label:
        # The next edit must be told from this one, so its template and its pods get a revision of their own.
        revision = _new_revision(workload, edited)
        edited = replace(edited, template_digest=revision)
        created = [_of_revision(pod, workload, revision) for pod in created]
    born = max((pod.created for pod in snapshot.pods_of(workload.key)), default=0) + 1
    created = [_named(pod, workload, revision, number, born) for number, pod in enumerate(created)]
    # They will take as long to start as those that they replace.
    start = timing.start_seconds(snapshot.pods_of(workload.key))
    created = [replace(pod, start_seconds=start) for pod in created]
    pods = [pod if pod.node else replace(pod, unschedulable=end.prediction.cause) for pod in (*end.kept, *created)]

    has_replica_sets = workload.traits.template_hash_label and revision
    replica_sets = _replica_sets(snapshot, edited, revision, pods) if has_replica_sets else {}
    if workload.template_from or not workload.traits.mirrored_as:
        # The template that was edited is not its own.
        edited = replace(snapshot.workloads[workload.key], template_digest=edited.template_digest)
    status = Status(total=len(pods), available=sum(pod.ready for pod in pods), revision=revision)
    return Restatement(replace(edited, status=status), pods, replica_sets)


def _new_revision(workload: Workload, edited: Workload) -> str:
    encoded = msgspec.json.encode([workload.template_digest, edited.placement], order="deterministic")
    return hashlib.blake2b(encoded, digest_size=5).hexdigest()


def _of_revision(pod: Pod, workload: Workload, revision: str) -> Pod:
    label = workload.traits.revision_label
    pod_labels = pod.labels | {label: revision}
    rules = admission.relabelled(pod.spec.rules, label, pod.labels, pod_labels)
    return replace(pod, labels=pod_labels, spec=replace(pod.spec, rules=rules))


def _named(pod: Pod, workload: Workload, revision: str, number: int, born: float) -> Pod:
    """Gives a simulated pod an identity. A StatefulSet's pod has its name already."""
    keeps_its_name = workload.traits.has_ordinals or not workload.traits.mirrored_as
    name = pod.name if keeps_its_name else f"{workload.name}-{revision}-{born:.0f}-{number}"
    controller = pod.controller
    if workload.traits.template_hash_label and revision:
        controller = Owner(kinds.REPLICA_SET, f"{workload.name}-{revision}")
    return replace(pod, name=name, uid=f"{name}@{born:.0f}", controller=controller, created=born)


def _replica_sets(snapshot: Snapshot, edited: Workload, revision: str, pods: list[Pod]) -> dict[Name, ReplicaSet]:
    """Returns the workload's ReplicaSets, with one for the revision, each wanting the pods that it is left with."""
    own = list(snapshot.replica_sets_of(edited.key))
    if all(replica_set.template_hash != revision for replica_set in own):
        own.append(
            ReplicaSet(
                edited.namespace,
                f"{edited.name}-{revision}",
                owner=Owner(edited.kind, edited.name),
                revision=max((replica_set.revision for replica_set in own), default=0) + 1,
                template_digest=edited.template_digest,
                template_hash=revision,
            )
        )
    counts = Counter(replicas.revision_of(edited, pod) for pod in pods)
    return by_name(replace(replica_set, replicas=counts[replica_set.template_hash]) for replica_set in own)
