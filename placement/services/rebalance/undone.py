"""Notices that a move onto a new node was undone, so that Zonewise does not fight an autoscaler's consolidation."""

from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from placement.engine.cluster import wording
from placement.engine.cluster.objects import Key
from placement.engine.cluster.snapshot import Snapshot
from placement.models import Backoff, Cluster, Job, Step
from placement.models.job_data import JobAction, MoveData, StepAction
from placement.services.mirroring import mirror

# How long a move is watched, and how long its workload is then held. A weekly schedule must still notice.
_WATCHED_FOR = timedelta(days=8)
_HELD_FOR = timedelta(days=8)


def backoffs(cluster: str) -> list[Backoff]:
    """Returns an unsaved back-off for each workload whose move was undone, unless that has been remembered."""
    return [backoff for _, backoff in _find(cluster)]


def remember(cluster: str) -> None:
    """Saves those back-offs. A move leads to one only once, so that clearing it allows another try."""
    for step, backoff in _find(cluster):
        with transaction.atomic():
            Step.objects.filter(pk=step.pk).update(data=step.data | {"undone": True})
            values = {"until": backoff.until, "reason": backoff.reason}
            Backoff.objects.update_or_create(
                cluster=cluster, **step.key._asdict(), defaults=values, create_defaults=values | {"failures": 0}
            )


def _find(cluster: str) -> list[tuple[Step, Backoff]]:
    moves = Step.objects.filter(
        cluster=cluster, action=StepAction.MOVE, state=Job.State.SUCCEEDED, started_at__gt=timezone.now() - _WATCHED_FOR
    )
    watched = list(moves.filter(job__action=JobAction.REBALANCE, data__has_key="new_node"))
    row = Cluster.objects.filter(name=cluster).first() if watched else None
    if row is None:
        return []
    snapshot = mirror.load(row)
    found: dict[Key, tuple[Step, Backoff]] = {}
    for step in watched:
        move = MoveData.read(step.data)
        if not _is_undone(snapshot, step.key, move):
            continue
        # Where a later job has moved its pods, as a drain does, the cause may be Zonewise itself.
        if not moves.filter(**step.key._asdict(), pk__gt=step.pk).exclude(job=step.job_id).exists():
            until = timezone.now() + _HELD_FOR
            backoff = Backoff(cluster=cluster, **step.key._asdict(), failures=0, until=until, reason=_reason(move))
            found[step.key] = step, backoff
    return [(step, backoff) for step, backoff in found.values() if not MoveData.read(step.data).undone]


def _is_undone(snapshot: Snapshot, key: Key, move: MoveData) -> bool:
    """Whether the node is gone and its zone has lost the pod again, with no rollout or scaling to explain that."""
    workload = snapshot.workloads.get(key)
    if workload is None or move.landed_node in snapshot.zone_of or move.zones_before is None:
        return False
    if (workload.uid, workload.template_digest, workload.replicas) != (move.workload_uid, move.template, move.replicas):
        return False
    running = [pod for pod in snapshot.pods_of(key) if pod.node in snapshot.zone_of]
    zone = move.landed_zone or ""
    has_lost_it = snapshot.distribution(running).get(zone, 0) <= move.zones_before.get(zone, 0)
    return has_lost_it and len(running) >= workload.replicas


def _reason(move: MoveData) -> str:
    zone = wording.zone_name(move.landed_zone or "")
    return (
        f"A move onto the new node {move.landed_node} was undone: the node is gone, probably consolidated by the "
        f"autoscaler, and the pod has left {zone}. Another move would buy a node for the same end. Keep a node with "
        f"room in {zone} that the autoscaler may not remove, or set min-domains so that the rule counts {zone} even "
        "when it has no node. Then rebalance with --retry."
    )
