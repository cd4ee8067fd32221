"""Notices pods that a controller wants and does not create, as when admission control refuses them.

Such a pod is never Pending. The roles cannot read events and a StatefulSet's status says nothing, so they are counted.
"""

import time

from placement.engine.cluster import replicas, wording
from placement.engine.cluster.objects import Workload
from placement.engine.cluster.snapshot import Snapshot
from placement.models import Cluster, Step
from placement.models.job_data import RolloutData
from placement.services.base.jobs import Run
from placement.services.mirroring import admission


def count(snapshot: Snapshot, workload: Workload) -> int:
    """Returns how many pods the workload's controller should create now, with nothing else to wait for."""
    if not workload.status.observed:
        return 0
    if workload.traits.has_ordinals:
        return _missing_ordinals(snapshot, workload)
    revision = replicas.template_hash(snapshot, workload)
    replica_set = snapshot.replica_sets.get((workload.namespace, f"{workload.name}-{revision}"))
    if replica_set is None:
        return 0
    created = sum(replicas.is_current(snapshot, workload, pod) for pod in snapshot.pods_of(workload.key))
    return max(replica_set.replicas - created, 0)


def _missing_ordinals(snapshot: Snapshot, workload: Workload) -> int:
    first = workload.strategy.first_ordinal
    missing = 0
    for ordinal in range(first, first + workload.replicas):
        pod = snapshot.pods.get((workload.namespace, f"{workload.name}-{ordinal}"))
        if pod is None:
            missing += 1
        # In order, the controller goes no further than the first pod that is not ready.
        if workload.strategy.ordered and not (pod and pod.ready and pod.active):
            break
    return missing


def seconds_refused(run: Run, step: Step, snapshot: Snapshot, workload: Workload, *, new_pods: int) -> float:
    """Returns for how long pods have been missing with none being created, and keeps that clock in the step."""
    # A pod that is terminating still counts against a quota, which may have room once it is gone.
    is_refused = count(snapshot, workload) > 0 and not _has_terminating_pods(snapshot, workload)
    data = RolloutData.read(step.data)
    created_when_refused = new_pods if is_refused else None
    if created_when_refused != data.created_when_refused:
        data.created_when_refused = created_when_refused
        data.refused_since = time.time() if is_refused else None
        run.record(step, data)
    return 0 if data.refused_since is None else time.time() - data.refused_since


def _has_terminating_pods(snapshot: Snapshot, workload: Workload) -> bool:
    return any(pod.terminating and snapshot.top_owner(pod) == workload.key for pod in snapshot.pods.values())


def explain(cluster: Cluster, snapshot: Snapshot, workload: Workload) -> str:
    """Says that pods were not created, and why: in the controller's words, in a dry run's, or where to look."""
    summary = f"{wording.plural(count(snapshot, workload), 'pod')} could not be created"
    cause = admission.creation_failure(cluster, workload.key)
    cause = cause or admission.of_edit(cluster, workload, workload.placement).refusal
    if cause:
        return f"{summary}: {cause}."
    return (
        f"{summary}, as happens when a quota, Pod Security or a webhook refuses pods. For the cause, see the events in "
        f"`kubectl describe -n {workload.namespace} {workload.kind.lower()}/{workload.name}`."
    )
