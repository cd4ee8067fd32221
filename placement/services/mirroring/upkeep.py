"""Upkeep: telling pods their zone, setting their deletion costs, and restoring a count that a surge left raised.

A poll only queues it as a job. Applies and rebalances do it themselves for their own subject, since there may be no
server to poll. Either way each workload gets a step and an audit row.
"""

import logging
from collections.abc import Collection
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from placement.engine.cluster import wording
from placement.engine.cluster.objects import Key
from placement.engine.cluster.snapshot import Snapshot
from placement.kube import errors as kube
from placement.kube import write
from placement.models import Change, Cluster, Job, Step
from placement.models.job_data import JobAction, StepAction, UpkeepData, UpkeepResult
from placement.models.jobs import JobState
from placement.services.base import access, audit, jobs, retrying
from placement.services.base.errors import ClusterError
from placement.services.base.jobs import Outcome, Run
from placement.services.mirroring import chores, surge
from placement.services.mirroring.chores import Chores
from placement.services.mirroring.connections import connected

logger = logging.getLogger(__name__)


# Queuing the job


def waiting_job(cluster: str) -> Job | None:
    return Job.objects.filter(cluster=cluster, action=JobAction.UPKEEP, state__in=Job.OPEN).first()


def maintain(cluster: Cluster, snapshot: Snapshot) -> None:
    """Queues an upkeep job if there is work for one. Call it under the cluster's lease, so that there is only one."""
    if _not_backing_off(cluster.name, chores.due(cluster.name, snapshot)) and not waiting_job(cluster.name):
        jobs.create(access.trusted("zonewise"), JobAction.UPKEEP, cluster.name, audit.WHOLE_CLUSTER, {})


def _last_steps(cluster: str, keys: Collection[Key]) -> dict[Key, Step]:
    """Returns the last step that an upkeep job has ended for each of these workloads, if it is recent."""
    if not keys:
        return {}
    # Long enough to remember a failure when its back-off is over, so that the next one counts as a repeat.
    recent = Step.objects.filter(cluster=cluster, started_at__gt=timezone.now() - 2 * retrying.LONGEST_BACK_OFF)
    ended = recent.filter(job__action=JobAction.UPKEEP, finished_at__isnull=False)
    return {step.key: step for step in ended if step.key in keys}


def _not_backing_off(cluster: str, due: dict[Key, Chores]) -> dict[Key, Chores]:
    """Leaves out the workloads whose upkeep was refused a short while ago, which must not cost a job at every poll."""
    held = {key for key, step in _last_steps(cluster, due).items() if _is_backing_off(step)}
    return {key: needed for key, needed in due.items() if key not in held}


def _is_backing_off(step: Step) -> bool:
    assert step.finished_at is not None
    return timezone.now() < step.finished_at + _back_off_after(step)


def _back_off_after(step: Step) -> timedelta:
    if step.state == JobState.SUCCEEDED:
        return timedelta()
    data = UpkeepData.read(step.data)
    return retrying.LONGEST_BACK_OFF if data.lacks_permission else retrying.back_off(data.failures)


def lift_back_offs(cluster: str) -> None:
    """Lets the next upkeep job try every workload again."""
    for step in Step.objects.filter(job__cluster=cluster, job__action=JobAction.UPKEEP, data__failures__gt=0):
        step.data |= UpkeepData(failures=0, lacks_permission=False).stored()
        step.save()


# Doing it


def run(handle: Run, snapshot: Snapshot) -> Outcome:
    """Runs an upkeep job on a snapshot that was read after the job began."""
    cluster = handle.cluster.name
    due = _not_backing_off(cluster, chores.due(cluster, snapshot, handle.job))
    last_steps = _last_steps(cluster, due)
    for key, needed in due.items():
        if handle.cancelled:
            return Outcome(JobState.CANCELLED, "Cancelled. What is left is due again at the next poll.", {})
        last = last_steps.get(key)
        _keep_up(handle, key, needed, earlier_failures=UpkeepData.read(last.data).failures if last else 0)
    return _outcome(list(handle.job.steps.all()))


def do_within(handle: Run, snapshot: Snapshot) -> None:
    """Does the upkeep of another job's subject, as steps of that job. A refusal fails its step, and not the job."""
    for key, needed in chores.due(handle.cluster.name, snapshot, handle.job).items():
        _keep_up(handle, key, needed, earlier_failures=0)


def _keep_up(handle: Run, key: Key, needed: Chores, earlier_failures: int) -> None:
    """Does one workload's chores. If the cluster refuses one, that is recorded, and the other workloads go on."""
    step = _open_step(handle, key)
    data = UpkeepData.read(step.data)
    try:
        if needed.ends_surge:
            _end_surge(handle, step, data)
        _annotate_pods(handle, step, needed, data)
    except ClusterError as error:
        logger.warning("Could not keep up %s in %s: %s", key, handle.cluster.name, error)
        data.failures = earlier_failures + 1
        data.lacks_permission = isinstance(error.__cause__, kube.MissingPermission)
        _close_step(handle, step, data, error)
        if isinstance(error.__cause__, kube.Unreachable):
            # Every other workload would wait as long in vain.
            raise
    else:
        data.failures = 0
        data.lacks_permission = False
        _close_step(handle, step, data)


def _open_step(handle: Run, key: Key) -> Step:
    """Returns the job's one upkeep step for the workload, to which a rollout comes back for each new pod."""
    step = handle.job.steps.filter(action=StepAction.UPKEEP, **key._asdict()).first()
    return step or handle.begin(StepAction.UPKEEP, key, f"Keeping up {key}.")


def _end_surge(handle: Run, step: Step, data: UpkeepData) -> None:
    with handle.calling(step, surge.RESTORE_ACTION, "Ending an interrupted surge."):
        surge.restore(handle.cluster, step.key, handle.job.actor, job=handle.job)
    data.ended_surge = True
    handle.note(step, **data.stored(), **jobs.ANSWERED)


def _annotate_pods(handle: Run, step: Step, needed: Chores, data: UpkeepData) -> None:
    if not (needed.zones or needed.costs):
        return
    _record_intent(handle, step, data)
    for pod, annotations in needed.zones:
        with connected(handle.cluster) as connection:
            write.annotate_pod(connection, pod, annotations)
        data.told_zone += 1
    for pod, annotations in needed.costs:
        with connected(handle.cluster) as connection:
            write.annotate_pod(connection, pod, annotations)
        data.costs_updated += 1


@transaction.atomic
def _record_intent(handle: Run, step: Step, data: UpkeepData) -> None:
    if data.change is None:
        job = handle.job
        summary = f"Annotating the pods of {step.key}."
        change = audit.record(
            job.actor, audit.ANNOTATE_PODS, job.cluster, step.key, summary, state=Change.State.INTENDED, job=job
        )
        data.change = change.pk
    handle.record(step, data)


def _annotations_made(data: UpkeepData) -> list[str]:
    sentences = []
    if data.told_zone:
        sentences.append(
            f"Told {wording.plural(data.told_zone, 'pod')} {'its' if data.told_zone == 1 else 'their'} zone."
        )
    if data.costs_updated:
        sentences.append(f"Updated the deletion cost of {wording.plural(data.costs_updated, 'pod')}.")
    return sentences


@transaction.atomic
def _close_step(handle: Run, step: Step, data: UpkeepData, error: ClusterError | None = None) -> None:
    """Ends the step, and has it and its audit row say all that the job has done to the workload so far."""
    made = _annotations_made(data)
    refusal = [str(error)] if error else []
    if data.change is not None:
        state = Change.State.DONE if made else Change.State.FAILED
        if not made and error and isinstance(error.__cause__, kube.Unreachable):
            state = Change.State.INTENDED
        Change.objects.filter(pk=data.change).update(state=state, summary=" ".join(made + refusal))
    ended_surge = ["Ended an interrupted surge."] if data.ended_surge else []
    message = " ".join([f"{step.key}:", *ended_surge, *made, *refusal])
    handle.end(step, JobState.FAILED if error else JobState.SUCCEEDED, message, **data.stored())


def _outcome(steps: list[Step]) -> Outcome:
    refused = [step for step in steps if step.state == JobState.FAILED]
    kept_up = len(steps) - len(refused)
    if not refused:
        message = f"Kept up {wording.plural(kept_up, 'workload')}." if steps else "Nothing was left to do."
        return Outcome(JobState.SUCCEEDED, message, UpkeepResult(kept_up=kept_up, left=0).stored())
    # Credentials that may only read are a choice, and no failure.
    failed = [step for step in refused if not UpkeepData.read(step.data).lacks_permission]
    is_repeat = all(UpkeepData.read(step.data).failures > 1 for step in failed)
    result = UpkeepResult(kept_up=kept_up, left=len(refused), is_repeat=is_repeat)
    message = (
        f"Kept up {kept_up} of {wording.plural(len(steps), 'workload')}; the rest are tried again later. "
        f"{(failed or refused)[0].message}"
    )
    return Outcome(JobState.FAILED if failed else JobState.CANCELLED, message, result.stored())
