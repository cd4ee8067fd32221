"""Job rows, their steps and their locks, and the handle through which a running job writes them."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from django.db import transaction
from django.utils import timezone

from placement.engine.cluster.objects import Key
from placement.models import Change, Cluster, Job, Lock, Role, Step
from placement.models.job_data import JobData
from placement.services.base import audit
from placement.services.base.access import Actor
from placement.services.base.errors import ClusterDown, Conflict, ServiceError
from placement.services.base.leases import Lease, LeaseLost

# Seconds between a job's looks at the cluster: quick at first, and easier on the API server in a long wait.
_FIRST_PAUSE = 0.15
_LONGEST_PAUSE = 2

# Set when this process is about to end. Its jobs are then left for other workers to resume.
stopping = threading.Event()


class Stopping(Exception):
    pass


class TakenOver(Exception):
    """The job's lease is lost. A sync inside the job must not take this for the loss of its own, and try again."""


def pause_after(seconds_unchanged: float) -> float:
    return min(_FIRST_PAUSE + seconds_unchanged / 10, _LONGEST_PAUSE)


def lock(job: Job, key: Key) -> Job:
    """Returns the job that holds the workload now, which is `job` unless another had it."""
    held, _ = Lock.objects.get_or_create(cluster=job.cluster, **key._asdict(), defaults={"job": job})
    return held.job


@transaction.atomic
def create(
    actor: Actor, action: str, cluster: str, key: Key, arguments: dict[str, Any], *, exclusive: bool = False
) -> Job:
    job = Job.objects.create(
        actor=actor.name,
        action=action,
        cluster=cluster,
        arguments=arguments,
        message="Waiting for a worker.",
        **key._asdict(),
    )
    if exclusive and (holder := lock(job, key)) != job:
        raise Conflict(f"Job {holder.pk} ({holder.action}) is working on {key}. Wait for it, or cancel it.")
    return job


@transaction.atomic
def cancel(actor: Actor, job: Job) -> Job:
    """The job stops at its next safe point. What it has done stays done."""
    actor.require(Role.OPERATOR, job.cluster, job.namespace)
    if not Job.objects.filter(pk=job.pk, state__in=Job.OPEN).update(cancel_requested=True):
        raise Conflict(f"Job {job.pk} has already ended.")
    audit.record(actor.name, "cancel-job", job.cluster, job.key, f"Cancelled job {job.pk}.", job=job)
    job.refresh_from_db()
    return job


def unanswered(action: str, summary: str) -> dict[str, Any]:
    """Step data for a call that is about to be made. ANSWERED clears it, along with the call's own audit row."""
    return {"unanswered": {"action": action, "summary": summary}}


ANSWERED: dict[str, Any] = {"unanswered": None}


def audit_unanswered(job: Job, step: Step) -> None:
    """For a step that ends while nobody knows whether its call was carried out."""
    if call := step.data.get("unanswered"):
        summary = f"{call['summary']} No answer was recorded, so it is unknown whether this was done."
        audit.record(job.actor, call["action"], step.cluster, step.key, summary, state=Change.State.INTENDED, job=job)


@dataclass
class Outcome:
    state: str
    message: str
    result: dict[str, Any]


@dataclass
class Run:
    """Every write goes through the lease, so a worker that was taken for dead can do no more."""

    job: Job
    cluster: Cluster
    lease: Lease
    report: Callable[[str], None]

    @property
    def cancelled(self) -> bool:
        return Job.objects.filter(pk=self.job.pk, cancel_requested=True).exists()

    def pause(self, seconds: float) -> None:
        if stopping.wait(seconds):
            raise Stopping

    def check_before_write(self) -> None:
        self.pause(0)
        try:
            self.lease.update()
        except LeaseLost:
            raise TakenOver from None

    @transaction.atomic
    def lock(self, key: Key) -> Job:
        self.lease.update()
        return lock(self.job, key)

    @transaction.atomic
    def unlock(self, key: Key) -> None:
        self.lease.update()
        self.job.locks.filter(**key._asdict()).delete()

    def say(self, message: str, done: int = 0, total: int = 0) -> None:
        if message != self.job.message:
            self.job.message = message
            self.lease.update(message=message, done=min(done, total), total=total)
            self.report(message)

    def step(self, action: str) -> Step | None:
        return self.job.steps.filter(action=action).first()

    @transaction.atomic
    def begin(self, action: str, key: Key, message: str, **data: Any) -> Step:
        self.lease.update()
        return self.job.steps.create(
            action=action, cluster=self.job.cluster, message=message, data=data, **key._asdict()
        )

    @transaction.atomic
    def note(self, step: Step, **data: Any) -> None:
        self.lease.update()
        step.data |= data
        step.save()

    @transaction.atomic
    def record(self, step: Step, data: JobData) -> None:
        """Stores `data` in the step, in place of what the step held in the same fields."""
        step.data = {name: value for name, value in step.data.items() if name not in data.__struct_fields__}
        self.note(step, **data.stored())

    @contextmanager
    def calling(self, step: Step, action: str, summary: str, **data: Any) -> Iterator[None]:
        """Around a call that is audited once it is known to be made. A refusal answers this attempt, and no earlier."""
        earlier = step.data.get("unanswered")
        self.note(step, **unanswered(action, summary), **data)
        try:
            yield
        except ServiceError as error:
            if not isinstance(error, ClusterDown):
                self.note(step, unanswered=earlier)
            raise

    @transaction.atomic
    def discard(self, step: Step) -> None:
        """For a step whose call is known not to have been made."""
        self.lease.update()
        step.delete()

    def end(self, step: Step, state: str, message: str, **data: Any) -> None:
        step.state, step.message, step.finished_at = state, message, timezone.now()
        with transaction.atomic():
            audit_unanswered(self.job, step)
            self.note(step, **data)
        self.report(message)
