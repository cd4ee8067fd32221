"""Claims jobs and runs them to their end, in a worker or in a command."""

import logging
import sys
import threading
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.db import InterfaceError, InternalError, OperationalError, transaction
from django.utils import timezone

from placement.engine.cluster.objects import Key
from placement.kube import write
from placement.models import Cluster, Job, Lock, Role
from placement.models.job_data import JobAction
from placement.models.jobs import JobState
from placement.services.base import jobs, leases, retrying
from placement.services.base.access import Actor
from placement.services.base.errors import ClusterDown, NotFound, ServiceError
from placement.services.base.jobs import Outcome, Run
from placement.services.base.leases import Lease, LeaseLost
from placement.services.editing import applying
from placement.services.fixing import fixer
from placement.services.fleet import batches, setbacks
from placement.services.mirroring import sync, upkeep
from placement.services.rebalance import draining, rebalancing
from placement.services.worker import retention

logger = logging.getLogger(__name__)

Report = Callable[[str], None]


@dataclass(frozen=True)
class _JobKind:
    # Runs the job to its end. After a fault it is called again, and must go on from the job's steps.
    handler: Callable[[Run], Outcome]
    # Whether the job waits until no other such job of its cluster is running.
    takes_rebalance_turn: bool = False
    # Adds what the job had done to the outcome of a failure that cut the handler short.
    account: Callable[[Job, Outcome], Outcome] | None = None
    # Called in the transaction that ends the job, however it ends.
    on_end: Callable[[Job, Outcome], None] | None = None


def _run_upkeep(handle: Run) -> Outcome:
    retention.prune_upkeep(handle.cluster.name)
    return upkeep.run(handle, sync.fresh(handle.cluster))


_JOB_KINDS: dict[str, _JobKind] = {
    JobAction.APPLY: _JobKind(applying.run),
    JobAction.UNDO: _JobKind(applying.run),
    JobAction.BULK_APPLY: _JobKind(
        lambda handle: batches.run(handle, run_job=_claim_and_run), on_end=setbacks.halt_if_lasting
    ),
    JobAction.FIX: _JobKind(lambda handle: fixer.run(handle, run_job=_claim_and_run)),
    JobAction.REBALANCE: _JobKind(rebalancing.run, takes_rebalance_turn=True, account=rebalancing.account),
    JobAction.DRAIN: _JobKind(draining.run_drain, takes_rebalance_turn=True, account=draining.account_for_drain),
    JobAction.RESTORE: _JobKind(draining.run_restore, takes_rebalance_turn=True),
    JobAction.UPKEEP: _JobKind(_run_upkeep),
}
_ACTIONS_THAT_TAKE_TURNS = {action for action, kind in _JOB_KINDS.items() if kind.takes_rebalance_turn}
# Two rebalances of one cluster would each count on the same free room, so they take turns at this lock.
REBALANCE_TURN = Key("", "rebalance", "")
_MOST_CLAIMS = 20
# InternalError is a session that PostgreSQL ended, or a write to what a failover has left a standby.
_DATABASE_AWAY = (OperationalError, InterfaceError, InternalError)

# One place for each job that this process may run at once.
_room = threading.Semaphore(sys.maxsize)


def run_at_most(jobs_at_once: int) -> None:
    """Limits how many jobs this process runs at once. The rest stay queued.

    Jobs wait for minutes, and must not take every thread of a worker from the polls.
    """
    global _room
    _room = threading.Semaphore(jobs_at_once)


def _overdue() -> datetime:
    """Returns the moment before which a message that no worker has acted on is taken for lost."""
    return timezone.now() - timedelta(seconds=min(5, settings.LEASE_SECONDS / 3))


def _quietly(message: str) -> None:
    logger.info("%s", message)


def run(job_id: int, report: Report = _quietly) -> None:
    """Runs a job in this thread, if the process has room for another.

    It does nothing if the job has ended or someone else is running it, so a repeated message is harmless.
    """
    room = _room
    if room.acquire(blocking=False):
        try:
            _claim_and_run(job_id, report)
        finally:
            room.release()
    elif Job.objects.filter(pk=job_id, action=JobAction.UPKEEP).exists():
        # Pods wait for it and it is brief, so it does not queue behind jobs that take minutes.
        _claim_and_run(job_id, report)


def _claim_and_run(job_id: int, report: Report = _quietly) -> None:
    job = Job.objects.filter(pk=job_id, state__in=Job.OPEN).first()
    if job is None or jobs.stopping.is_set():
        return
    lease = Lease.take(job)
    if lease is None:
        return
    try:
        with lease:
            # Another worker may have ended the job before we got the lease.
            job.refresh_from_db()
            if not job.is_open:
                return
            if outcome := _attempt(job, lease, report):
                _finish(job, lease, outcome)
    except (LeaseLost, jobs.TakenOver):
        logger.warning("Job %s was taken over by another worker.", job_id)
    except _DATABASE_AWAY:
        logger.warning("Job %s lost the database, and is resumed once that is back.", job_id)
        raise


@transaction.atomic
def _take_turn(job: Job, lease: Lease) -> bool:
    """Returns whether the job has the cluster's rebalance turn. If not, its message says whom it waits for."""
    lease.update()
    holder = jobs.lock(job, REBALANCE_TURN)
    if holder != job:
        lease.update(message=f"Waiting for job {holder.pk}, another rebalance of this cluster.")
    return holder == job


def _attempt(job: Job, lease: Lease, report: Report) -> Outcome | None:
    """Runs a claimed job and returns how it ended, or None if it stays open for a later attempt."""
    if job.cancel_requested and not job.steps.exists():
        return Outcome(JobState.CANCELLED, "Cancelled before it changed anything.", {})
    if job.action in _ACTIONS_THAT_TAKE_TURNS and not _take_turn(job, lease):
        return None
    if job.claims >= _MOST_CLAIMS:
        return _cut_short(job, f"Its worker died {job.claims} times.", {})
    lease.update(state=JobState.RUNNING, claims=job.claims + 1)
    try:
        cluster = Cluster.objects.filter(name=job.cluster).first()
        if cluster is None:
            raise NotFound(f"Cluster {job.cluster} has been removed.")
        handle = Run(job, cluster, lease, report)
        with write.fenced(handle.check_before_write):
            return _run_through_outages(handle)
    except jobs.Stopping:
        # The worker did not die, so this claim is not counted, and the next tick may send the job on.
        message = "Its worker was stopped. Waiting for another."
        lease.update(claims=job.claims, dispatched_at=_overdue(), message=message)
        return None
    except ServiceError as error:
        return _cut_short(job, str(error), retrying.failure_of(error).stored())
    except (LeaseLost, jobs.TakenOver, *_DATABASE_AWAY):
        raise
    except Exception:
        logger.exception("Job %s failed", job.pk)
        return _cut_short(job, "An internal error stopped the job. The log has the details.", {})


def _cut_short(job: Job, message: str, result: dict[str, Any]) -> Outcome:
    """Returns the outcome of a job whose handler gave none."""
    failure = Outcome(JobState.FAILED, message, result)
    kind = _JOB_KINDS.get(job.action)
    try:
        return kind.account(job, failure) if kind and kind.account else failure
    except _DATABASE_AWAY:
        raise
    except Exception:
        # Whatever broke the job may break this too, and the job must still end.
        logger.exception("Could not sum up job %s", job.pk)
        return Outcome(JobState.FAILED, f"{message} The job's steps show what it had done.", result)


def _run_through_outages(handle: Run) -> Outcome:
    """Calls the job's handler, and calls it again while the cluster is down, for as long as patience lasts."""
    handler = _JOB_KINDS[JobAction(handle.job.action)].handler
    outage_began = 0.0
    last_progress = None
    while True:
        try:
            return handler(handle)
        except ClusterDown as error:
            # Patience is for each outage, and any progress since the last fault means that this is a new one.
            progress = _progress_of(handle)
            if progress != last_progress:
                outage_began = time.monotonic()
                last_progress = progress
            if time.monotonic() - outage_began > settings.OUTAGE_PATIENCE_SECONDS or handle.cancelled:
                raise
            handle.say(f"Waiting for the cluster. {error}")
            handle.pause(1)


def _progress_of(handle: Run) -> tuple[int, datetime | None]:
    """Returns a value that changes when an outage ends.

    A good sync ends an outage of reading. Only a finished step ends one of writing.
    """
    handle.cluster.refresh_from_db()
    finished_steps = handle.job.steps.exclude(state=JobState.RUNNING).count()
    last_good_sync = handle.cluster.synced_at if handle.cluster.error else None
    return finished_steps, last_good_sync


@transaction.atomic
def _finish(job: Job, lease: Lease, outcome: Outcome) -> None:
    """Stores the job's outcome, ends the steps that it left running, and frees its locks."""
    now = timezone.now()
    lease.update(state=outcome.state, message=outcome.message, result=outcome.result, finished_at=now)
    unfinished = job.steps.filter(state=JobState.RUNNING)
    for step in unfinished:
        jobs.audit_unanswered(job, step)
    unfinished.update(state=outcome.state, finished_at=now)
    job.locks.all().delete()
    kind = _JOB_KINDS.get(job.action)
    if kind and kind.on_end:
        kind.on_end(job, outcome)
    sync.request_analysis(job.cluster)


def claim_overdue() -> list[int]:
    """Returns the ids of open jobs that nobody is running, for the caller to send to a worker again.

    Such a job's message was lost, or its worker died, or it waits its turn.
    """
    now = timezone.now()
    claimed = []
    for job in Job.objects.filter(state__in=Job.OPEN, dispatched_at__lt=_overdue()).order_by("pk"):
        if not leases.is_free(job):
            continue
        # Of several ticks that saw the job overdue, only one changes its row.
        if Job.objects.filter(pk=job.pk, dispatched_at=job.dispatched_at).update(dispatched_at=now):
            claimed.append(job.pk)
    return claimed


def waiting(cluster: str) -> list[Job]:
    """Returns the cluster's open jobs that nobody is running, oldest first."""
    return [
        job for job in Job.objects.filter(cluster=cluster, state__in=Job.OPEN).order_by("pk") if leases.is_free(job)
    ]


def interrupted(cluster: str) -> list[Job]:
    """Returns the waiting jobs that were begun, or that a worker would have begun by now if there were one."""
    overdue = _overdue()
    return [job for job in waiting(cluster) if job.state == JobState.RUNNING or job.created_at < overdue]


def _resume(job: Job, report: Report) -> None:
    """Runs someone else's job in this thread, and says so. An earlier one may have run it already, as its child."""
    job.refresh_from_db()
    if job.is_open:
        report(f"Resuming job {job.pk}: {job.action} of {job.subject}.")
        run_and_wait(job, report)
        report(f"Job {job.pk} {job.state}: {job.message}")


def recover(cluster: str, report: Report) -> None:
    """Resumes the cluster's interrupted jobs in this thread, one after another."""
    for job in interrupted(cluster):
        _resume(job, report)


def make_way(cluster: str, keys: Collection[Key], report: Report) -> bool:
    """Resumes the interrupted jobs that hold one of these locks, and no other. Returns whether there was any."""
    holders = {lock.job_id for lock in Lock.objects.filter(cluster=cluster) if lock.key in keys}
    in_the_way = [job for job in interrupted(cluster) if job.pk in holders]
    for job in in_the_way:
        _resume(job, report)
    return bool(in_the_way)


def resume_all(actor: Actor, cluster: Cluster, report: Report) -> list[Job]:
    """Does a server's work once, in this thread: every waiting job, then the upkeep that is due. Returns those jobs."""
    actor.require(Role.OPERATOR, cluster.name)
    resumed = waiting(cluster.name)
    for job in resumed:
        _resume(job, report)
    upkeep.lift_back_offs(cluster.name)
    sync.fresh(cluster, maintain=True)
    if due := upkeep.waiting_job(cluster.name):
        resumed.append(run_and_wait(due, report))
    return resumed


def run_and_wait(job: Job, report: Report) -> Job:
    """Runs the job here, or follows it if a server's worker got there first."""
    last_reported = ""
    while True:
        run(job.pk, report)
        job.refresh_from_db()
        if not job.is_open:
            return job
        if job.message != last_reported:
            last_reported = job.message
            report(job.message)
        # The job may be waiting its turn behind one whose worker has died.
        if job.action in _ACTIONS_THAT_TAKE_TURNS and not job.locks.exists():
            make_way(job.cluster, [REBALANCE_TURN], report)
        time.sleep(0.3)
