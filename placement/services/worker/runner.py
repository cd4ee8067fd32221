"""Claims jobs and runs them to their end, in a worker or in a command."""

import logging
import sys
import threading
import time
from collections.abc import Callable
from datetime import datetime, timedelta

from django.conf import settings
from django.db import InterfaceError, InternalError, OperationalError, transaction
from django.utils import timezone

from placement.engine.cluster.objects import Key
from placement.kube import write
from placement.models import Cluster, Job
from placement.services.base import jobs, leases
from placement.services.base.errors import ClusterDown, NotFound, ServiceError
from placement.services.base.jobs import Outcome, Run
from placement.services.base.leases import Lease, LeaseLost
from placement.services.editing import applying
from placement.services.fleet import batches
from placement.services.mirroring import sync
from placement.services.rebalance import draining, rebalancing

logger = logging.getLogger(__name__)

Report = Callable[[str], None]
_HANDLERS: dict[str, Callable[[Run], Outcome]] = {
    "apply": applying.run,
    "undo": applying.run,
    "bulk-apply": lambda handle: batches.run(handle, _run),
    "rebalance": rebalancing.run,
    "drain": draining.run_drain,
    "restore": draining.run_restore,
}
# Two rebalances of one cluster would each count on the same free room, so they take turns at this lock.
_REBALANCE_TURN = Key("", "rebalance", "")
_MOST_CLAIMS = 20
# InternalError is a session that PostgreSQL ended, or a write to what a failover has left a standby.
_DATABASE_AWAY = (OperationalError, InterfaceError, InternalError)

_room = threading.Semaphore(sys.maxsize)


def run_at_most(jobs_at_once: int) -> None:
    """Jobs wait for minutes, and must not take every thread of a worker from the polls. The rest stay queued."""
    global _room
    _room = threading.Semaphore(jobs_at_once)


def _overdue() -> datetime:
    """A message that was sent before this moment, and that no worker has acted on, is taken for lost."""
    return timezone.now() - timedelta(seconds=min(5, settings.LEASE_SECONDS / 3))


def _quietly(message: str) -> None:
    logger.info("%s", message)


def run(job_id: int, report: Report = _quietly) -> None:
    """Does nothing if the job has ended or someone else is running it, so a repeated message is harmless."""
    room = _room
    if room.acquire(blocking=False):
        try:
            _run(job_id, report)
        finally:
            room.release()


def _run(job_id: int, report: Report = _quietly) -> None:
    job = Job.objects.filter(pk=job_id, state__in=Job.OPEN).first()
    lease = Lease.take(job) if job and not jobs.stopping.is_set() else None
    if job is None or lease is None:
        return
    try:
        with lease:
            job.refresh_from_db()
            if job.is_open and (outcome := _outcome(job, lease, report)):
                _finish(job, lease, outcome)
    except (LeaseLost, jobs.TakenOver):
        logger.warning("Job %s was taken over by another worker.", job_id)
    except _DATABASE_AWAY:
        logger.warning("Job %s lost the database, and is resumed once that is back.", job_id)
        raise


@transaction.atomic
def _take_turn(job: Job, lease: Lease) -> bool:
    lease.update()
    if (holder := jobs.lock(job, _REBALANCE_TURN)) != job:
        lease.update(message=f"Waiting for job {holder.pk}, another rebalance of this cluster.")
    return holder == job


def _outcome(job: Job, lease: Lease, report: Report) -> Outcome | None:
    if job.cancel_requested and not job.steps.exists():
        return Outcome(Job.State.CANCELLED, "Cancelled before it changed anything.", {})
    if job.action in ("rebalance", "drain", "restore") and not _take_turn(job, lease):
        return None
    if job.claims >= _MOST_CLAIMS:
        return Outcome(Job.State.FAILED, f"Its worker died {job.claims} times.", {})
    lease.update(state=Job.State.RUNNING, claims=job.claims + 1)
    try:
        cluster = Cluster.objects.filter(name=job.cluster).first()
        if cluster is None:
            raise NotFound(f"Cluster {job.cluster} has been removed.")
        handle = Run(job, cluster, lease, report)
        with write.fenced(handle.check_before_write):
            return _through_outages(handle)
    except jobs.Stopping:
        # No death, so it is not counted as one, and the next tick may send the job on.
        message = "Its worker was stopped. Waiting for another."
        lease.update(claims=job.claims, dispatched_at=_overdue(), message=message)
        return None
    except ServiceError as error:
        return Outcome(Job.State.FAILED, str(error), {"code": error.code})
    except (LeaseLost, jobs.TakenOver, *_DATABASE_AWAY):
        raise
    except Exception:
        logger.exception("Job %s failed", job.pk)
        return Outcome(Job.State.FAILED, "An internal error stopped the job. The log has the details.", {})


def _through_outages(handle: Run) -> Outcome:
    """Handlers resume from their steps, so after a fault they are simply entered again."""
    since, last_progress = 0.0, None
    while True:
        try:
            return _HANDLERS[handle.job.action](handle)
        except ClusterDown as error:
            # Patience is for each outage. A good sync ends one of reading; only a finished step ends one of writing.
            handle.cluster.refresh_from_db()
            finished = handle.job.steps.exclude(state=Job.State.RUNNING).count()
            progress = finished, handle.cluster.synced_at if handle.cluster.error else None
            if progress != last_progress:
                since, last_progress = time.monotonic(), progress
            if time.monotonic() - since > settings.OUTAGE_PATIENCE_SECONDS or handle.cancelled:
                raise
            handle.say(f"Waiting for the cluster. {error}")
            handle.pause(1)


@transaction.atomic
def _finish(job: Job, lease: Lease, outcome: Outcome) -> None:
    now = timezone.now()
    lease.update(state=outcome.state, message=outcome.message, result=outcome.result, finished_at=now)
    unfinished = job.steps.filter(state=Job.State.RUNNING)
    for step in unfinished:
        jobs.audit_unanswered(job, step)
    unfinished.update(state=outcome.state, finished_at=now)
    job.locks.all().delete()
    sync.request_analysis(job.cluster)


def claim_overdue() -> list[int]:
    """Open jobs that nobody is running: their message was lost, their worker died, or they wait their turn."""
    now = timezone.now()
    return [
        job.pk
        for job in Job.objects.filter(state__in=Job.OPEN, dispatched_at__lt=_overdue()).order_by("pk")
        if leases.is_free(job)
        and Job.objects.filter(pk=job.pk, dispatched_at=job.dispatched_at).update(dispatched_at=now)
    ]


def interrupted(cluster: str) -> list[Job]:
    """Jobs that were begun, or were due to be, and that nobody is running."""
    overdue = _overdue()
    found = Job.objects.filter(cluster=cluster, state__in=Job.OPEN).order_by("pk")
    return [
        job for job in found if leases.is_free(job) and (job.state == Job.State.RUNNING or job.created_at < overdue)
    ]


def recover(cluster: str, report: Report) -> None:
    for job in interrupted(cluster):
        report(f"Resuming job {job.pk}: {job.action} of {job.subject}.")
        run(job.pk, report)
        job.refresh_from_db()
        report(f"Job {job.pk} {job.state}: {job.message}")


def run_and_wait(job: Job, report: Report) -> Job:
    """Runs the job here, or follows it if a server's worker got there first."""
    said = ""
    while True:
        run(job.pk, report)
        job.refresh_from_db()
        if not job.is_open:
            return job
        if job.message != said:
            report(said := job.message)
        for other in interrupted(job.cluster):
            run(other.pk, report)
        time.sleep(0.3)
