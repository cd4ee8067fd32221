"""Whether a Job replaces the pods that an outage takes from it, or gives up."""

from collections import defaultdict
from typing import NamedTuple

from placement.engine.cluster import kinds, labels, wording
from placement.engine.cluster.objects import BatchJob, Pod
from placement.engine.cluster.snapshot import Snapshot


class Retries(NamedTuple):
    # The lost pods that their controllers replace.
    pods: list[Pod]
    # Why a Job fails, or a blank if none does.
    failure: str = ""


def job_of(snapshot: Snapshot, pod: Pod) -> BatchJob | None:
    if pod.controller is None or pod.controller.kind != kinds.JOB:
        return None
    return snapshot.jobs.get((pod.namespace, pod.controller.name))


def of(snapshot: Snapshot, lost: list[Pod]) -> Retries:
    """Judges one workload's lost pods. Those of a CronJob may belong to several Jobs, and other kinds' to none."""
    by_job: dict[BatchJob | None, list[Pod]] = defaultdict(list)
    for pod in lost:
        by_job[job_of(snapshot, pod)].append(pod)
    replaced = []
    failure = ""
    for job, pods in by_job.items():
        retries = _of_job(job, pods) if job else Retries(pods)
        replaced += retries.pods
        failure = failure or retries.failure
    return Retries(replaced, failure)


def _of_job(job: BatchJob, lost: list[Pod]) -> Retries:
    if job.on_disruption == "Ignore":
        return Retries(lost)
    fails = f"Job {job.name} fails"
    if job.on_disruption == "FailJob":
        return Retries([], f"{fails}: its podFailurePolicy says so for a disrupted pod.")
    if job.retries_left is not None and len(lost) > job.retries_left:
        allowed = wording.plural(max(job.retries_left, 0), "more failure")
        return Retries([], f"{fails}: its backoffLimit allows {allowed}, and each lost pod is one.")
    retried = [pod for pod in lost if _index_is_retried(job, pod)]
    given_up = len(lost) - len(retried)
    if not given_up:
        return Retries(lost)
    if job.index_failures_left is not None and given_up > job.index_failures_left:
        return Retries([], f"{fails}: more of its indexes fail than maxFailedIndexes allows.")
    return Retries(retried, f"{fails} in the end: it does not retry {given_up} of its indexes.")


def _index_is_retried(job: BatchJob, pod: Pod) -> bool:
    if job.retries_per_index is None:
        return True
    counted = pod.annotations.get(labels.INDEX_FAILURES, "")
    failures_so_far = int(counted) if counted.isdecimal() else 0
    return job.on_disruption != "FailIndex" and failures_so_far < job.retries_per_index
