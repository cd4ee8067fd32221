"""How far the job of a fix has come with each of its workloads."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from placement.engine.cluster.objects import Key
from placement.engine.fixes.remedies import Remedy
from placement.models import Job, Step, Workload
from placement.models.job_data import FixData, StepAction
from placement.models.jobs import JobState
from placement.services.editing import previews


class Progress(NamedTuple):
    remedy: Remedy
    state: str
    steps: list[Step]
    # As it is now. None if it has gone.
    workload: Workload | None
    # Whether its edit is the one that an undo would take back.
    can_undo: bool


def of(job: Job, remedies: Sequence[Remedy]) -> list[Progress]:
    names = {remedy.name for remedy in remedies}
    rows = Workload.objects.filter(cluster=job.cluster, name__in=names).defer("value", "pending_pods", "judgement")
    workloads = {row.key: row for row in rows}
    steps_of: dict[Key, list[Step]] = defaultdict(list)
    for step in job.steps.filter(name__in=names):
        steps_of[step.key].append(step)
    found = []
    for remedy in remedies:
        steps, workload = steps_of[remedy.key], workloads.get(remedy.key)
        can_undo = workload is not None and not job.is_open and _made_the_last_change(job, steps)
        found.append(Progress(remedy, _state(job, steps), steps, workload, can_undo))
    return found


def _state(job: Job, steps: list[Step]) -> str:
    if not steps:
        return JobState.QUEUED if job.is_open else "not-started"
    last = steps[-1]
    is_between_steps = last.state == JobState.SUCCEEDED and last.action != StepAction.VERIFY
    if is_between_steps:
        return JobState.RUNNING if job.is_open else Job.INCOMPLETE
    return last.state


def _made_the_last_change(job: Job, steps: list[Step]) -> bool:
    for step in steps:
        if step.action == StepAction.APPLY and (child := FixData.read(step.data).job):
            change = previews.last_change(job.cluster, step.key)
            return change is not None and change.job_id == child
    return False
