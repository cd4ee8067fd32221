"""Rolls a batch's workloads a few at a time, and starts no more after the first failure.

Each workload is an ordinary apply job, with its own conflict check, audit row and rollback. The bulk job has one step
for each of these child jobs. Enforcement goes on past a failure that may pass, since it comes back to that workload.
"""

from collections.abc import Callable

from django.db import transaction

from placement.engine.cluster import wording
from placement.models import Batch, Job, Preview, Step
from placement.models.job_data import BulkApplyArguments, BulkApplyResult, ChildJobData, StepAction
from placement.models.jobs import JobState
from placement.services.base import retrying
from placement.services.base.access import Actor
from placement.services.base.children import ChildRunner
from placement.services.base.errors import Conflict, Refused
from placement.services.base.jobs import Outcome, Run
from placement.services.editing import applying
from placement.services.fleet import drafts

_PAUSE_SECONDS = 0.3


class BatchRoller:
    def __init__(self, handle: Run, actor: Actor, batch: Batch, run_job: Callable[[int], None]) -> None:
        self._handle = handle
        self._actor = actor
        self._batch = batch
        self._children = ChildRunner(run_job)
        self._previews = list(batch.previews.order_by("pk"))
        self._arguments = BulkApplyArguments.read(handle.job.arguments)

    def roll(self, reason_to_stop: Callable[[], str]) -> Outcome:
        """Starts child jobs until all have run, one fails, or there is a reason to stop. Waits for those it began."""
        total = len(self._previews)
        stop_reason = ""
        while True:
            steps = self._tend_children()
            done = _count(steps, JobState.SUCCEEDED)
            rolling = _count(steps, JobState.RUNNING)
            stop_reason = stop_reason or reason_to_stop()
            halted = bool(stop_reason) or self._halting_failure(steps) is not None
            if not halted and len(steps) < total and rolling < self._most_at_once(self._previews[len(steps)]):
                if self._start_child(self._previews[len(steps)], may_wait=rolling > 0):
                    continue
            elif not rolling:
                return self._outcome(steps, stop_reason)
            self._handle.say(f"{done} of {wording.plural(total, 'workload')} done, {rolling} rolling.", done, total)
            self._handle.pause(_PAUSE_SECONDS)

    def _most_at_once(self, preview: Preview) -> int:
        """Returns how many workloads may be rolling once this one has started."""
        return 1 if drafts.waits_its_turn(preview) else self._arguments.at_once

    def _tend_children(self) -> list[Step]:
        """Ends the step of each child job that has ended, keeps the others running, and returns all the steps."""
        job = self._handle.job
        children = {child.pk: child for child in Job.objects.filter(arguments__parent=job.pk).order_by("pk")}
        steps = list(job.steps.all())
        for step in steps:
            if step.state != JobState.RUNNING:
                continue
            child = children[ChildJobData.read(step.data).job]
            if child.is_open:
                self._children.keep_running(child.pk)
            else:
                may_pass = retrying.may_pass(child.result)
                self._handle.end(step, JobState(child.state), f"{step.key}: {child.message}", may_pass=may_pass)
        return steps

    def _start_child(self, preview: Preview, *, may_wait: bool) -> bool:
        """Creates the preview's job and its step. Returns False if the workload is locked and worth waiting for."""
        handle = self._handle
        try:
            with transaction.atomic():
                child = applying.create_job(self._actor, handle.cluster, preview, parent=handle.job.pk)
                message = f"Applying {preview.constraints} to {preview.key}."
                handle.begin(StepAction.APPLY, preview.key, message, **ChildJobData(job=child.pk).stored())
        except (Conflict, Refused) as error:
            # The lock may be one of our own children's, on another member of the same group.
            if may_wait and isinstance(error, Conflict):
                return False
            with transaction.atomic():
                step = handle.begin(StepAction.APPLY, preview.key, "")
                handle.end(step, JobState.FAILED, f"{preview.key}: {error}", **retrying.failure_of(error).stored())
        return True

    def _halting_failure(self, steps: list[Step]) -> Step | None:
        """Returns the first failure after which no more workloads are started."""
        for step in _failures(steps):
            if self._arguments.enforces is None or not retrying.may_pass(step.data):
                return step
        return None

    def _outcome(self, steps: list[Step], stop_reason: str) -> Outcome:
        total = len(self._previews)
        applied = _count(steps, JobState.SUCCEEDED)
        summary = f"Applied {self._batch.default or 'the line'} to {applied} of {wording.plural(total, 'workload')}."
        failures = _failures(steps)
        result = BulkApplyResult(
            batch=self._batch.pk,
            applied=applied,
            not_started=total - len(steps),
            skipped=drafts.skipped_in(self._batch),
            may_pass=bool(failures) and all(retrying.may_pass(step.data) for step in failures),
        ).stored()
        if failure := self._halting_failure(steps):
            return Outcome(JobState.FAILED, f"{summary} Halted at {failure.message}", result)
        if failures:
            return Outcome(JobState.FAILED, f"{summary} The rest are tried again later. {failures[0].message}", result)
        if applied < total:
            return Outcome(JobState.CANCELLED, f"{summary} {stop_reason}", result)
        return Outcome(JobState.SUCCEEDED, summary, result)


def _count(steps: list[Step], state: JobState) -> int:
    return sum(step.state == state for step in steps)


def _failures(steps: list[Step]) -> list[Step]:
    return [step for step in steps if step.state in (JobState.FAILED, JobState.CANCELLED)]
