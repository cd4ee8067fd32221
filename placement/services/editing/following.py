"""Follows a rollout until it is whole, stuck, or no longer ours to follow."""

import time
from dataclasses import dataclass
from enum import Enum, auto

from django.conf import settings

from placement.engine.cluster import labels, replicas, wording
from placement.engine.cluster.objects import Pod, Workload
from placement.engine.cluster.rules import Document
from placement.engine.cluster.snapshot import Snapshot
from placement.engine.predict import explain
from placement.engine.scheduler.fit import fit
from placement.engine.scheduler.state import ClusterState
from placement.models import Step
from placement.models.job_data import RolloutData
from placement.services.base import jobs
from placement.services.base.errors import Conflict
from placement.services.base.jobs import Run
from placement.services.editing import forgotten_pods, uncreated_pods
from placement.services.mirroring import sync, upkeep


class End(Enum):
    WHOLE = auto()
    UNSCHEDULABLE = auto()
    # The controller cannot create the pods, so they are not even Pending.
    NOT_CREATED = auto()
    STALLED = auto()
    CANCELLED = auto()


@dataclass
class Followed:
    """How a rollout ended, and the cluster and the workload as they were then."""

    end: End
    snapshot: Snapshot
    workload: Workload
    detail: str = ""


@dataclass
class Patience:
    """How much a rollout may lag before it counts as stuck."""

    # Pods that were Pending anyway, and whose staying so is no fault of the change.
    tolerated: int
    unschedulable_seconds: float
    stalled_seconds: float

    @property
    def uncreated_seconds(self) -> float:
        """No new node helps a pod that is refused, so it does not get the longer wait of a cluster that can grow."""
        return min(self.unschedulable_seconds, float(settings.ROLLBACK_SECONDS))


def follow(run: Run, step: Step, uid: str, placement: Document, patience: Patience) -> Followed:
    """Watches the step's workload until its rollout ends. Raises Conflict if someone else changes or deletes it."""
    last_counts = None
    progressed_at = time.monotonic()
    while True:
        snapshot, workload = _look(run, step, uid, placement)
        if _is_whole(snapshot, workload, patience.tolerated):
            return Followed(End.WHOLE, snapshot, workload)
        if run.cancelled:
            return Followed(End.CANCELLED, snapshot, workload)
        forgotten_pods.release(run, step, snapshot, workload)

        pods = snapshot.pods_of(workload.key)
        new_pods = [pod for pod in pods if replicas.is_current(snapshot, workload, pod)]
        waiting = [pod for pod in new_pods if pod.unschedulable]
        overdue = _clock_waiting_pods(run, step, waiting, patience)
        if len(overdue) > patience.tolerated:
            return Followed(End.UNSCHEDULABLE, snapshot, workload, _explain_overdue(snapshot, overdue, patience))

        ready = sum(pod.ready for pod in new_pods)
        # A pod that has waited long for a new node gets the whole time to turn ready.
        counts = ready, workload.replicas, sum(bool(pod.node) for pod in new_pods)
        if counts != last_counts:
            last_counts = counts
            progressed_at = time.monotonic()
        idle = time.monotonic() - progressed_at
        progress = f"{ready} of {workload.replicas} new pods are ready"
        is_stalled = idle > patience.stalled_seconds + (patience.unschedulable_seconds if waiting else 0)
        refused_for = uncreated_pods.seconds_refused(run, step, snapshot, workload, new_pods=len(new_pods))
        if refused_for > patience.uncreated_seconds or (is_stalled and uncreated_pods.count(snapshot, workload)):
            return Followed(
                End.NOT_CREATED, snapshot, workload, uncreated_pods.explain(run.cluster, snapshot, workload)
            )
        if is_stalled:
            return Followed(End.STALLED, snapshot, workload, f"{progress}, and no more became so in {idle:.0f} s.")

        if waiting:
            progress += f", {len(waiting)} Pending"
        run.say(f"Rolling out: {progress} ({wording.counts(snapshot.distribution(pods))}).", ready, workload.replicas)
        run.pause(jobs.pause_after(idle))


def _look(run: Run, step: Step, uid: str, placement: Document) -> tuple[Snapshot, Workload]:
    """Reads the cluster again, and checks that the workload is still the same one with the same placement."""
    snapshot = sync.fresh(run.cluster)
    workload = snapshot.workloads.get(step.key)
    if workload and not workload.editable and step.key in snapshot.doubts:
        raise Conflict(f"The rollout can no longer be followed: {snapshot.doubts[step.key]}.")
    if workload is None or workload.uid != uid:
        raise Conflict(f"{step.key} was deleted during its rollout.")
    forgotten_pods.settle_interrupted_eviction(run, step, snapshot)
    if workload.placement != placement:
        raise Conflict(
            f"Someone changed the placement of {step.key} during its rollout, and it was left as they set it."
        )
    if labels.EXPOSE_ZONE in placement:
        # Such pods do not start until they are told their zone, and there may be no server to poll.
        upkeep.do_within(run, snapshot)
    return snapshot, workload


def _is_whole(snapshot: Snapshot, workload: Workload, tolerated: int) -> bool:
    """Whether the rollout is over and every pod is available, but for at most `tolerated` unschedulable ones."""
    if not workload.status.observed or replicas.is_rolling(snapshot, workload):
        return False
    if workload.strategy.paused or workload.strategy.type == "OnDelete":
        return True
    pods = snapshot.pods_of(workload.key)
    ready = sum(pod.ready for pod in pods)
    waiting = sum(1 for pod in pods if pod.unschedulable)
    # An OrderedReady StatefulSet creates no pod beyond one that is Pending.
    all_created = len(pods) == workload.replicas or (waiting > 0 and workload.strategy.ordered)
    none_starting = ready + waiting == len(pods) and workload.status.available >= ready
    return all_created and none_starting and waiting <= tolerated


def _clock_waiting_pods(run: Run, step: Step, waiting: list[Pod], patience: Patience) -> list[Pod]:
    """Records in the step since when each pod has waited, and returns those that have waited too long.

    Each pod has its own clock, because a rollout in which pods wait briefly in turn is not stuck.
    """
    data = RolloutData.read(step.data)
    since = {pod.uid: data.waiting_since.get(pod.uid, time.time()) for pod in waiting}
    if since != data.waiting_since:
        data.waiting_since = since
        run.record(step, data)
    return [pod for pod in waiting if time.time() - since[pod.uid] > patience.unschedulable_seconds]


def cause_of(snapshot: Snapshot, pod: Pod) -> str:
    """Says why the pod finds no node, in the scheduler's own words if the model sees no reason."""
    state = ClusterState(snapshot)
    pod_fit = fit(state, pod)
    return pod.unschedulable if pod_fit.feasible else f"{explain.summary(state, pod_fit)}."


def _explain_overdue(snapshot: Snapshot, overdue: list[Pod], patience: Patience) -> str:
    stranded = wording.plural(len(overdue), "new pod")
    return f"{stranded} found no node in {patience.unschedulable_seconds:g} s. {cause_of(snapshot, overdue[0])}"
