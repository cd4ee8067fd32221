"""The extra replica of a surge move. The original count lives on the workload, and so outlasts a crash."""

from contextlib import suppress

from placement.engine.cluster import labels
from placement.engine.cluster.objects import Key, Workload
from placement.engine.cluster.rules import Document
from placement.kube import errors, read, write
from placement.models import Change, Cluster, Job, Step
from placement.models.job_data import MoveData, StepAction
from placement.models.jobs import JobState
from placement.services.base import audit, installation
from placement.services.base.errors import ClusterDown
from placement.services.mirroring.connections import connected

RESTORE_ACTION = "restore-replicas"
_ATTEMPTS = 10


def is_raised(workload: Workload) -> bool:
    return labels.SURGE in workload.annotations


def is_ours(cluster: str, workload: Workload) -> bool:
    """Whether a move of this installation's accounts for the workload's surge mark."""
    return _accounting_step(cluster, workload) is not None


def is_left_over(cluster: str, workload: Workload) -> bool:
    """Whether the surge mark is ours, and its move is no longer under way to take it back."""
    step = _accounting_step(cluster, workload)
    return step is not None and step.state != JobState.RUNNING


def _accounting_step(cluster: str, workload: Workload) -> Step | None:
    """Returns our move that the mark comes from. An earlier release's marks name no owner, so the steps decide."""
    if installation.is_another(workload.annotations.get(labels.SURGED_BY)):
        return None
    original = workload.annotations[labels.SURGE]
    moves = Step.objects.filter(cluster=cluster, **workload.key._asdict(), action=StepAction.MOVE, data__surge=True)
    for step in moves.reverse():
        move = MoveData.read(step.data)
        if (move.workload_uid, str(move.replicas)) != (workload.uid, original):
            continue
        # `kubectl rollout undo` can bring back the mark of a move that ended long ago, with no replica added.
        may_be_in_force = original == str(workload.replicas - 1)
        is_signed = labels.SURGED_BY in workload.annotations
        return step if is_signed or not may_be_in_force or not _was_taken_back(step, move) else None
    return None


def _was_taken_back(step: Step, move: MoveData) -> bool:
    """Whether the move ended by itself, which restores the count, or upkeep has restored it since."""
    if step.state == JobState.SUCCEEDED or move.code is not None:
        return True
    later = Change.objects.filter(cluster=step.cluster, **step.key._asdict(), at__gt=step.started_at)
    return later.filter(action=RESTORE_ACTION).exists()


def add_replica(cluster: Cluster, workload: Workload) -> bool:
    """Raises the replica count by one. Returns False if the workload has changed since the move was planned."""
    body = {
        "metadata": {"annotations": {labels.SURGE: str(workload.replicas), labels.SURGED_BY: installation.own_id()}},
        "spec": {"replicas": workload.replicas + 1},
    }
    with connected(cluster) as connection, suppress(errors.Conflict, errors.NotFound):
        live = read.get_workload(connection, workload.key)
        if (live.workload.uid, live.workload.generation) == (workload.uid, workload.generation):
            write.patch_workload(connection, live, body)
            return True
    return False


def restore(cluster: Cluster, key: Key, actor: str = "", job: Job | None = None) -> None:
    """Puts the count back, unless someone else has changed it since. Given an actor, it writes an audit row."""
    with connected(cluster) as connection, suppress(errors.NotFound):
        for _ in range(_ATTEMPTS):
            live = read.get_workload(connection, key)
            original = live.workload.annotations.get(labels.SURGE)
            if original is None or installation.is_another(live.workload.annotations.get(labels.SURGED_BY)):
                return
            body: Document = {"metadata": {"annotations": {labels.SURGE: None, labels.SURGED_BY: None}}}
            # The numbers can agree by chance: `kubectl rollout undo` brings old annotations back from a ReplicaSet.
            untouched = original == str(live.workload.replicas - 1) and write.last_set_replicas(connection, key)
            if untouched:
                body["spec"] = {"replicas": int(original)}
            with suppress(errors.Conflict):
                restored = write.patch_workload(connection, live, body).workload
                if actor:
                    _audit_restored(actor, cluster, live.workload, restored, job)
                return
        raise ClusterDown(f"{key} changes too often for its replica count to be restored.")


def _audit_restored(actor: str, cluster: Cluster, before: Workload, after: Workload, job: Job | None) -> None:
    summary = "Ended an interrupted surge."
    if after.replicas == before.replicas:
        summary = "Removed the mark of a surge. Someone else has set the replica count since, so it stays."
    counts = {"before": {"replicas": before.replicas}, "after": {"replicas": after.replicas}}
    audit.record(actor, RESTORE_ACTION, cluster.name, before.key, summary, job=job, **counts)
