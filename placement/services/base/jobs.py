"""Job rows, their steps and their locks, and the handle through which a running job writes them."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from placement.engine.cluster.objects import Key
from placement.models import Change, Cluster, Job, Lock, Role, Step
from placement.models.job_data import JobAction, JobData, UnansweredCall
from placement.models.jobs import JobState
from placement.services.base import audit
from placement.services.base.access import Actor
from placement.services.base.errors import ClusterDown, Conflict, ServiceError
from placement.services.base.leases import Lease, LeaseLost

# Seconds between a job's looks at the cluster: quick at first, and easier on the API server in a long wait.
_FIRST_PAUSE = 0.15
_LONGEST_PAUSE = 2

# Any kind of step may hold an UnansweredCall under this key, beside its own data.
_UNANSWERED = "unanswered"
# The step data that clears it. Write this in the same transaction as the call's own audit row.
ANSWERED: dict[str, Any] = {_UNANSWERED: None}

# The jobs that lists leave out unless they are asked for.
ROUTINE = Q(action=JobAction.UPKEEP, state=JobState.SUCCEEDED)

# Set when this process is about to end. Its jobs are then left for other workers to resume.
stopping = threading.Event()


class Stopping(Exception):
    """This process is about to end, so the job is left for another worker."""


class TakenOver(Exception):
    """The job's lease is lost. A sync inside the job must not take this for the loss of its own, and try again."""


def pause_after(seconds_unchanged: float) -> float:
    """Returns how many seconds a job waits before it looks again at something that has not changed for a while."""
    return min(_FIRST_PAUSE + seconds_unchanged / 10, _LONGEST_PAUSE)


def lock(job: Job, key: Key) -> Job:
    """Locks the workload for `job` if it is free, and returns the job that holds it now."""
    held, _ = Lock.objects.get_or_create(cluster=job.cluster, **key._asdict(), defaults={"job": job})
    return held.job


@transaction.atomic
def create(
    actor: Actor, action: str, cluster: str, key: Key, arguments: dict[str, Any], *, exclusive: bool = False
) -> Job:
    """Stores a queued job. With `exclusive` it also locks the workload, or raises Conflict if another job has it."""
    job = Job.objects.create(
        actor=actor.name,
        action=action,
        cluster=cluster,
        arguments=arguments,
        message="Waiting for a worker.",
        **key._asdict(),
    )
    if exclusive:
        holder = lock(job, key)
        if holder != job:
            raise Conflict(f"Job {holder.pk} ({holder.action}) is working on {key}. Wait for it, or cancel it.")
    return job


@transaction.atomic
def cancel(actor: Actor, job: Job) -> Job:
    """Asks a job to stop at its next safe point. What it has done stays done."""
    actor.require(Role.OPERATOR, job.cluster, job.namespace)
    if not Job.objects.filter(pk=job.pk, state__in=Job.OPEN).update(cancel_requested=True):
        raise Conflict(f"Job {job.pk} has already ended.")
    audit.record(actor.name, "cancel-job", job.cluster, job.key, f"Cancelled job {job.pk}.", job=job)
    job.refresh_from_db()
    return job


def unanswered(action: str, summary: str) -> dict[str, Any]:
    """Returns the step data that marks a call as about to be made."""
    return {_UNANSWERED: UnansweredCall(action=action, summary=summary).stored()}


def audit_unanswered(job: Job, step: Step) -> None:
    """Writes an audit row if the step is ending while nobody knows whether its call was carried out."""
    stored_call = step.data.get(_UNANSWERED)
    if not stored_call:
        return
    call = UnansweredCall.read(stored_call)
    summary = f"{call.summary} No answer was recorded, so it is unknown whether this was done."
    audit.record(job.actor, call.action, step.cluster, step.key, summary, state=Change.State.INTENDED, job=job)


@dataclass
class Outcome:
    """How a job ended."""

    state: JobState
    message: str
    result: dict[str, Any]


@dataclass
class Run:
    """The handle through which a running job writes its progress, steps and locks.

    Every write goes through the lease, so a worker that was taken for dead can do no more.
    """

    job: Job
    cluster: Cluster
    lease: Lease
    report: Callable[[str], None]

    @property
    def cancelled(self) -> bool:
        return Job.objects.filter(pk=self.job.pk, cancel_requested=True).exists()

    def pause(self, seconds: float) -> None:
        """Waits, and raises Stopping as soon as this process is about to end."""
        if stopping.wait(seconds):
            raise Stopping

    def check_before_write(self) -> None:
        """Raises if this worker may no longer write to the cluster, because it is stopping or has lost the job."""
        self.pause(0)
        try:
            self.lease.update()
        except LeaseLost:
            raise TakenOver from None

    @transaction.atomic
    def lock(self, key: Key) -> Job:
        """Locks the workload for this job if it is free, and returns the job that holds it now."""
        self.lease.update()
        return lock(self.job, key)

    @transaction.atomic
    def unlock(self, key: Key) -> None:
        self.lease.update()
        self.job.locks.filter(**key._asdict()).delete()

    def say(self, message: str, done: int = 0, total: int = 0) -> None:
        """Stores and reports the job's progress, unless the message is the same as the last one."""
        if message != self.job.message:
            self.job.message = message
            self.lease.update(message=message, done=min(done, total), total=total)
            self.report(message)

    def step(self, action: str) -> Step | None:
        """Returns the job's first step with this action, if it has begun one."""
        return self.job.steps.filter(action=action).first()

    @transaction.atomic
    def begin(self, action: str, key: Key, message: str, **data: Any) -> Step:
        """Stores a new running step. Call this before the call to the cluster that the step stands for."""
        self.lease.update()
        return self.job.steps.create(
            action=action, cluster=self.job.cluster, message=message, data=data, **key._asdict()
        )

    @transaction.atomic
    def note(self, step: Step, **data: Any) -> None:
        """Saves the step with these fields of its data changed and the others kept."""
        self.lease.update()
        step.data |= data
        step.save()

    @transaction.atomic
    def record(self, step: Step, data: JobData) -> None:
        """Stores `data` in the step, in place of what the step held in the same fields.

        Every field of `data` is replaced, so read it from the step just before you change it.
        """
        step.data = {name: value for name, value in step.data.items() if name not in data.__struct_fields__}
        self.note(step, **data.stored())

    @contextmanager
    def calling(self, step: Step, action: str, summary: str, **data: Any) -> Iterator[None]:
        """Marks the step as having an unanswered call, before the body makes that call.

        The caller clears the mark with ANSWERED when it audits the call. If the call is refused, this attempt is known
        not to be made, but an earlier one may have been, so the earlier mark is put back.
        """
        earlier = step.data.get(_UNANSWERED)
        self.note(step, **unanswered(action, summary), **data)
        try:
            yield
        except ServiceError as error:
            if not isinstance(error, ClusterDown):
                self.note(step, unanswered=earlier)
            raise

    @transaction.atomic
    def discard(self, step: Step) -> None:
        """Deletes a step whose call is known not to have been made."""
        self.lease.update()
        step.delete()

    def end(self, step: Step, state: JobState, message: str, **data: Any) -> None:
        """Ends the step and reports its message. A call that is still unanswered gets an audit row."""
        step.state = state
        step.message = message
        step.finished_at = timezone.now()
        with transaction.atomic():
            audit_unanswered(self.job, step)
            self.note(step, **data)
        self.report(message)
