"""Follows a rollout until it is whole, stuck, or no longer ours to follow."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

from django.db import transaction

from placement.engine.cluster import labels, replicas, wording
from placement.engine.cluster.kinds import STATEFUL_SET
from placement.engine.cluster.objects import Pod, Workload
from placement.engine.cluster.rules import Document
from placement.engine.cluster.snapshot import Snapshot
from placement.engine.predict import explain
from placement.engine.scheduler.fit import fit, unknowns
from placement.engine.scheduler.state import ClusterState
from placement.kube import write
from placement.models import Step
from placement.services.base import audit, jobs
from placement.services.base.errors import Conflict
from placement.services.base.jobs import Run
from placement.services.mirroring import sync
from placement.services.mirroring.connections import connected

_RETRY_GRACE_SECONDS = 2


class End(Enum):
    WHOLE = auto()
    UNSCHEDULABLE = auto()
    STALLED = auto()
    CANCELLED = auto()


@dataclass
class Followed:
    end: End
    snapshot: Snapshot
    workload: Workload
    detail: str = ""


@dataclass
class Patience:
    # Pods that were Pending anyway, and whose staying so is no fault of the change.
    tolerated: int
    unschedulable_seconds: float
    stalled_seconds: float


def _unschedulable(pods: list[Pod]) -> list[Pod]:
    return [pod for pod in pods if pod.unschedulable]


def _is_whole(snapshot: Snapshot, workload: Workload, tolerated: int) -> bool:
    if not workload.status.observed or replicas.is_rolling(snapshot, workload):
        return False
    if workload.strategy.paused or workload.strategy.type == "OnDelete":
        return True
    pods = snapshot.pods_of(workload.key)
    ready, waiting = sum(pod.ready for pod in pods), len(_unschedulable(pods))
    # An OrderedReady StatefulSet creates no pod beyond one that is Pending.
    complete = len(pods) == workload.replicas or (waiting > 0 and workload.strategy.ordered)
    return complete and ready + waiting == len(pods) and waiting <= tolerated and workload.status.available >= ready


def _forgotten(snapshot: Snapshot, workload: Workload, step: Step) -> Iterator[tuple[Pod, str]]:
    """Pending pods that Kubernetes will not get back to by itself, each with the reason."""
    waited = {uid: time.time() - since for uid, since in step.data.get("waiting_since", {}).items()}
    for pod in _unschedulable(snapshot.pods_of(workload.key)):
        if not replicas.is_current(snapshot, workload, pod):
            # A StatefulSet waits for ever on a Pending pod of a template that it no longer has.
            if workload.kind == STATEFUL_SET and workload.status.observed and replicas.will_restart(workload, pod):
                yield pod, "it is Pending under the previous rules"
        # When the pod that repelled it goes, the scheduler (seen in 1.34) tries it again only five minutes later.
        elif "existing pods anti-affinity" in pod.unschedulable and waited.get(pod.uid, 0) > _RETRY_GRACE_SECONDS:
            state = ClusterState(snapshot)
            if fit(state, pod).feasible and not unknowns(state, pod):
                yield pod, "it fits now, and the scheduler has not tried it again"


def _release_forgotten_pods(run: Run, step: Step, snapshot: Snapshot, workload: Workload) -> None:
    """Such a pod serves nothing, and no budget protects it. Its successor is tried afresh."""
    for pod, reason in _forgotten(snapshot, workload, step):
        released = step.data.get("released", 0)
        # Should the model be wrong, new pods must not keep putting the deadline off.
        if released >= 3 * workload.replicas:
            return
        releasing = {"uid": pod.uid, "name": pod.name, "summary": f"Evicted Pending pod {pod.name}: {reason}."}
        intent = f"Evicting Pending pod {pod.name}: {reason}."
        with (
            run.calling(step, "evict-pending", intent, released=released + 1, releasing=releasing),
            connected(run.cluster) as connection,
        ):
            eviction = write.evict(connection, pod.namespace, pod.name, pod.uid)
        _record_release(run, step, made=eviction.outcome is write.EvictionAnswer.EVICTED)


def _record_release(run: Run, step: Step, *, made: bool) -> None:
    summary = step.data["releasing"]["summary"]
    with transaction.atomic():
        run.note(step, releasing=None, **jobs.ANSWERED)
        if made:
            audit.record(run.job.actor, "evict-pending", step.cluster, step.key, summary, job=run.job)
    if made:
        run.say(summary)


def follow(run: Run, step: Step, uid: str, placement: Document, patience: Patience) -> Followed:
    last_progress, progressed_at = "", time.monotonic()
    while True:
        # Pods that are told their zone do not start until we do so, and there may be no server to poll.
        snapshot = sync.fresh(run.cluster, maintain=labels.EXPOSE_ZONE in placement)
        workload = snapshot.workloads.get(step.key)
        if workload is None or workload.uid != uid:
            raise Conflict(f"{step.key} was deleted during its rollout.")
        if releasing := step.data.get("releasing"):
            # A crash came between the eviction and its record. The cluster knows whether it was made.
            pod = snapshot.pods.get((step.namespace, releasing["name"]))
            _record_release(run, step, made=pod is None or pod.uid != releasing["uid"] or pod.terminating)
        if workload.placement != placement:
            raise Conflict(
                f"Someone changed the placement of {step.key} during its rollout, and it was left as they set it."
            )
        if _is_whole(snapshot, workload, patience.tolerated):
            return Followed(End.WHOLE, snapshot, workload)
        if run.cancelled:
            return Followed(End.CANCELLED, snapshot, workload)
        _release_forgotten_pods(run, step, snapshot, workload)
        pods = snapshot.pods_of(workload.key)
        current = [pod for pod in pods if replicas.is_current(snapshot, workload, pod)]
        waiting = _unschedulable(current)
        # Each pod has its own clock, kept in the step: a rollout in which pods wait briefly in turn is not stuck.
        known = step.data.get("waiting_since", {})
        since = {pod.uid: known.get(pod.uid, time.time()) for pod in waiting}
        if since != known:
            run.note(step, waiting_since=since)
        overdue = [pod for pod in waiting if time.time() - since[pod.uid] > patience.unschedulable_seconds]
        if len(overdue) > patience.tolerated:
            state = ClusterState(snapshot)
            result = fit(state, overdue[0])
            cause = overdue[0].unschedulable if result.feasible else f"{explain.summary(state, result)}."
            stranded = wording.plural(len(overdue), "new pod")
            detail = f"{stranded} found no node in {patience.unschedulable_seconds:g} s. {cause}"
            return Followed(End.UNSCHEDULABLE, snapshot, workload, detail)
        ready = sum(pod.ready for pod in current)
        progress = f"{ready} of {workload.replicas} new pods are ready"
        if progress != last_progress:
            last_progress, progressed_at = progress, time.monotonic()
        idle = time.monotonic() - progressed_at
        if idle > patience.stalled_seconds + (patience.unschedulable_seconds if waiting else 0):
            return Followed(End.STALLED, snapshot, workload, f"{progress}, and no more became so in {idle:.0f} s.")
        unplaced = f", {len(waiting)} Pending" if waiting else ""
        run.say(
            f"Rolling out: {progress}{unplaced} ({wording.counts(snapshot.distribution(pods))}).",
            ready,
            workload.replicas,
        )
        run.pause(jobs.pause_after(idle))
