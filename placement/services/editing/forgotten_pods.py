"""Evicts the Pending pods of a rollout that Kubernetes would not get back to by itself.

Such a pod serves nothing, and no budget protects it. Its successor is tried afresh.
"""

import time

from django.db import transaction

from placement.engine.cluster import replicas
from placement.engine.cluster.objects import Pod, Workload
from placement.engine.cluster.snapshot import Snapshot
from placement.engine.scheduler.fit import fit, unknowns
from placement.engine.scheduler.state import ClusterState
from placement.kube import write
from placement.models import Step
from placement.models.job_data import PendingEviction, RolloutData
from placement.services.base import audit, jobs
from placement.services.base.jobs import Run
from placement.services.mirroring.connections import connected

_AUDIT_ACTION = "evict-pending"
# The scheduler's own words for a pod that another pod's anti-affinity keeps off a node.
_REPELLED = "existing pods anti-affinity"
_RETRY_GRACE_SECONDS = 2
# Should the model be wrong, new pods must not keep putting the deadline off.
_MOST_EVICTIONS_A_REPLICA = 3


def release(run: Run, step: Step, snapshot: Snapshot, workload: Workload) -> None:
    """Evicts each of the workload's forgotten pods, until the step has used up its evictions."""
    now = time.time()
    waiting_since = RolloutData.read(step.data).waiting_since
    for pod in snapshot.pods_of(workload.key):
        if not pod.unschedulable:
            continue
        reason = _why_forgotten(snapshot, workload, pod, seconds_waited=now - waiting_since.get(pod.uid, now))
        if not reason:
            continue
        if RolloutData.read(step.data).released >= _MOST_EVICTIONS_A_REPLICA * workload.replicas:
            return
        _evict(run, step, pod, reason)


def _why_forgotten(snapshot: Snapshot, workload: Workload, pod: Pod, *, seconds_waited: float) -> str:
    """Says why Kubernetes will not get back to this unschedulable pod. Returns blank if it will."""
    if not replicas.is_current(snapshot, workload, pod):
        # A StatefulSet waits for ever on a Pending pod of a template that it no longer has.
        if workload.traits.has_ordinals and workload.status.observed and replicas.will_restart(workload, pod):
            return "it is Pending under the previous rules"
        return ""
    # When the pod that repelled it goes, the scheduler (seen in 1.34) tries it again only five minutes later.
    if _REPELLED in pod.unschedulable and seconds_waited > _RETRY_GRACE_SECONDS:
        state = ClusterState(snapshot)
        if fit(state, pod).feasible and not unknowns(state, pod):
            return "it fits now, and the scheduler has not tried it again"
    return ""


def _evict(run: Run, step: Step, pod: Pod, reason: str) -> None:
    eviction = PendingEviction(uid=pod.uid, name=pod.name, summary=f"Evicted Pending pod {pod.name}: {reason}.")
    data = RolloutData.read(step.data)
    data.released += 1
    data.releasing = eviction
    intent = f"Evicting Pending pod {pod.name}: {reason}."
    with run.calling(step, _AUDIT_ACTION, intent, **data.stored()), connected(run.cluster) as connection:
        answer = write.evict(connection, pod.namespace, pod.name, pod.uid)
    _record_answer(run, step, eviction, made=answer.outcome is write.EvictionAnswer.EVICTED)


def settle_interrupted_eviction(run: Run, step: Step, snapshot: Snapshot) -> None:
    """If a crash came between an eviction and its record, records what the cluster shows to have happened."""
    eviction = RolloutData.read(step.data).releasing
    if eviction is None:
        return
    pod = snapshot.pods.get((step.namespace, eviction.name))
    is_gone = pod is None or pod.uid != eviction.uid or pod.terminating
    _record_answer(run, step, eviction, made=is_gone)


def _record_answer(run: Run, step: Step, eviction: PendingEviction, *, made: bool) -> None:
    with transaction.atomic():
        run.note(step, releasing=None, **jobs.ANSWERED)
        if made:
            audit.record(run.job.actor, _AUDIT_ACTION, step.cluster, step.key, eviction.summary, job=run.job)
    if made:
        run.say(eviction.summary)
