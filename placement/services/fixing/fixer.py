"""The job that takes a plan's steps: one workload at a time, each verified, and none after the first surprise.

An edit is an ordinary apply job and a move an ordinary rebalance, each with its own checks, audit rows and rollback.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from django.conf import settings
from django.db import transaction
from msgspec.structs import replace

from placement.engine.cluster import wording
from placement.engine.fixes import moving
from placement.engine.fixes.remedies import Action, Remedy
from placement.engine.fixes.remedies import Step as PlannedStep
from placement.engine.rebalance.guards import Guards
from placement.models import FixPlan, Job, Step
from placement.models.job_data import FixData, FixResult, StepAction
from placement.models.jobs import JobState
from placement.services.base import access, jobs
from placement.services.base.children import ChildRunner
from placement.services.base.errors import ClusterDown, Conflict, Refused, ServiceError
from placement.services.base.jobs import Outcome, Run
from placement.services.editing import applying, previews
from placement.services.fixing import checking, fix_plans
from placement.services.mirroring import identity, sync
from placement.services.rebalance import plans

_PAUSE_SECONDS = 0.1


class _Halt(Exception):
    def __init__(self, state: JobState, message: str) -> None:
        super().__init__(message)
        self.state = state


def run(handle: Run, run_job: Callable[[int], None]) -> Outcome:
    """Runs a fix. `run_job` is given the id of each child job, and runs it to its end."""
    plan = FixPlan.objects.get(job=handle.job)
    if not handle.job.steps.exists():
        identity.same_cluster(plan.cluster, plan.at, plan.cluster_uid)
    remedies = [remedy for remedy in fix_plans.remedies_of(plan) if remedy.steps]
    children = ChildRunner(run_job)
    total = wording.plural(len(remedies), "workload")
    for done, remedy in enumerate(remedies):
        handle.say(f"Fixing {remedy.key}, {done + 1} of {total}.", done, len(remedies))
        try:
            _WorkloadFix(handle, remedy, children).run()
        except _Halt as halt:
            message = f"Fixed {done} of {total}. Stopped at {remedy.key}: {halt}"
            return Outcome(halt.state, message, _result(plan, handle.job, done, len(remedies) - done - 1))
    return Outcome(JobState.SUCCEEDED, f"Fixed and verified {total}.", _result(plan, handle.job, len(remedies), 0))


def _result(plan: FixPlan, job: Job, fixed: int, not_started: int) -> dict[str, object]:
    edited = job.steps.filter(action=StepAction.APPLY, state=JobState.SUCCEEDED)
    return FixResult(
        fix_plan=plan.pk, fixed=fixed, not_started=not_started, edited=[str(step.key) for step in edited]
    ).stored()


class _WorkloadFix:
    """One workload's steps. After a crash it goes on from those that were recorded."""

    def __init__(self, handle: Run, remedy: Remedy, children: ChildRunner) -> None:
        self._handle = handle
        self._remedy = remedy
        self._children = children
        self._actor = access.trusted(handle.job.actor)
        self._is_certain = all(step.certain for step in remedy.steps if step.action is Action.EDIT)

    def _recorded(self, position: int) -> Step | None:
        return self._handle.job.steps.filter(**self._remedy.key._asdict(), data__position=position).first()

    def run(self) -> None:
        steps = self._remedy.steps
        if self._recorded(len(steps) + 1):
            self._verify(len(steps) + 1)
            return
        for position, planned in enumerate(steps):
            if planned.action is Action.EDIT:
                self._take(position, StepAction.APPLY, planned.description, partial(self._edit, planned))
            else:
                self._take(position, StepAction.REBALANCE, planned.description, partial(self._move, planned))
        if self._recorded(len(steps)) or self._needs_evening_out():
            description = "Even out a rollout that ended in another of its likely ways"
            self._take(len(steps), StepAction.REBALANCE, description, partial(self._rebalance, moving.EVENING_OUT))
        self._verify(len(steps) + 1)

    def _take(
        self, position: int, action: StepAction, description: str, prepare: Callable[[], Callable[[], Job | None]]
    ) -> None:
        step = self._recorded(position) or self._begin(position, action, description, prepare)
        if step.state == JobState.RUNNING:
            self._follow(step)
        if step.state != JobState.SUCCEEDED:
            raise _Halt(JobState(step.state), step.message)

    def _begin(
        self, position: int, action: StepAction, description: str, prepare: Callable[[], Callable[[], Job | None]]
    ) -> Step:
        """Checks the step on fresh data, and then records it together with its child job."""
        handle, key = self._handle, self._remedy.key
        if handle.cancelled:
            raise _Halt(JobState.CANCELLED, "Cancelled.")
        if plans.has_outlived_plan(handle.job):
            raise _Halt(JobState.CANCELLED, plans.OUTLIVED)
        self._wait_until_settled()
        data = FixData(
            position=position, not_passing=checking.not_passing(handle.cluster.name) if not position else None
        )
        try:
            start_child = prepare()
            with transaction.atomic():
                child = start_child()
                return handle.begin(
                    action, key, f"{description}.", **replace(data, job=child.pk if child else None).stored()
                )
        except ClusterDown:
            raise
        except ServiceError as error:
            with transaction.atomic():
                step = handle.begin(action, key, "", **data.stored())
                handle.end(step, JobState.FAILED, str(error))
            return step

    def _edit(self, planned: PlannedStep) -> Callable[[], Job | None]:
        handle = self._handle
        preview = previews.preview_edit(self._actor, handle.cluster, self._remedy.key, planned.constraints)
        if preview.before != planned.placement_before:
            raise previews.conflict(preview.key, "the fix was previewed")
        if preview.refusals:
            raise applying.refusal(preview)
        return partial(applying.create_job, self._actor, handle.cluster, preview, parent=handle.job.pk)

    def _move(self, planned: PlannedStep) -> Callable[[], Job | None]:
        assert planned.guards is not None
        # After a rollout that may end in several ways, how many moves it takes was only an estimate.
        return self._rebalance(replace(planned.guards, max_per_run=len(planned.moves) if self._is_certain else 0))

    def _rebalance(self, guards: Guards) -> Callable[[], Job | None]:
        plan = plans.make(self._actor, self._handle.cluster, self._remedy.key, guards)
        if plan.moves:
            return partial(plans.start, self._actor, plan)
        if checking.unkept_promises(plan.cluster, self._remedy):
            raise Refused(" ".join(["No pod can be moved any more.", *(skip.reason for skip in plans.skips_of(plan))]))
        return lambda: None

    def _follow(self, step: Step) -> None:
        handle = self._handle
        child_id = FixData.read(step.data).job
        if child_id is None:
            handle.end(step, JobState.SUCCEEDED, "No move was needed.")
            return
        while (child := Job.objects.get(pk=child_id)).is_open:
            # A rollout is followed to its end whatever happens, so that a bad one is still rolled back.
            if step.action == StepAction.REBALANCE and not child.cancel_requested and handle.cancelled:
                with suppress(Conflict):
                    jobs.cancel(self._actor, child)
            self._children.keep_running(child_id)
            handle.pause(_PAUSE_SECONDS)
        handle.end(step, JobState(child.state), child.message)

    def _needs_evening_out(self) -> bool:
        if self._is_certain or self._remedy.steps[-1].action is Action.MOVE:
            return False
        self._wait_until_settled()
        unkept = checking.unkept_promises(self._handle.cluster.name, self._remedy)
        return any(finding.code in moving.MENDED_BY_MOVES for finding in unkept)

    def _wait_until_settled(self) -> None:
        """Brings the stored findings up to date, once the workload's old pods have gone or will not."""
        began = time.monotonic()
        while checking.is_settling(sync.fresh(self._handle.cluster), self._remedy):
            waited = time.monotonic() - began
            if waited > settings.STALLED_ROLLOUT_SECONDS or self._handle.cancelled:
                return
            self._handle.pause(jobs.pause_after(waited))

    def _verify(self, position: int) -> None:
        handle, remedy = self._handle, self._remedy
        step = self._recorded(position) or handle.begin(StepAction.VERIFY, remedy.key, "Verifying.", position=position)
        if step.state == JobState.RUNNING:
            self._wait_until_settled()
            surprise = self._surprise()
            mended = wording.listed([*remedy.clears, *remedy.eases], most=10)
            handle.end(
                step,
                JobState.FAILED if surprise else JobState.SUCCEEDED,
                surprise or f"Verified {remedy.key}: mended {mended}.",
            )
        if step.state != JobState.SUCCEEDED:
            raise _Halt(JobState(step.state), step.message)

    def _surprise(self) -> str:
        job = self._handle.job
        if unkept := checking.unkept_promises(job.cluster, self._remedy):
            return f"{unkept[0].code} was to go, and has not. {unkept[0].message}"
        first_step = self._recorded(0)
        assert first_step is not None
        if broken := checking.broken_objectives(job, FixData.read(first_step.data).not_passing or []):
            return f"The objective of {broken} was met before these steps, and no longer is."
        return ""
