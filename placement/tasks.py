"""Celery's side: each task takes an id and calls a service. All state is in the database, none in the broker."""

import logging

from celery import shared_task
from django.utils import timezone
from kombu.exceptions import OperationalError

from placement.models import Job
from placement.services.fleet import batches
from placement.services.mirroring import sync, upkeep
from placement.services.monitoring import alerts, notifications, tallies
from placement.services.rebalance import schedules
from placement.services.reports import forecasts
from placement.services.worker import background, retention, runner

logger = logging.getLogger(__name__)


@shared_task
def tick() -> None:
    """Queues whatever is due: polls, scheduled rebalances, jobs that nobody is running, and forecasts."""
    for cluster in sync.claim_due():
        poll.apply_async((cluster.name,), expires=max(cluster.poll_seconds, 10))
    for job in schedules.fire_due(timezone.now()):
        run_job.delay(job.pk)
    for job_id in runner.claim_overdue():
        run_job.delay(job_id)
    for cluster_name in forecasts.claim_due():
        forecast.delay(cluster_name)
    background.end_unused_pollers()


@shared_task
def forecast(cluster: str) -> None:
    background.forecast(cluster)


@shared_task
def poll(cluster: str) -> None:
    """Polls a cluster, then starts the jobs that the poll found to be due: upkeep, and enforcing a default."""
    background.poll(cluster)
    if job := upkeep.waiting_job(cluster):
        run_job.delay(job.pk)
    if job := batches.enforce_due(cluster):
        run_job.delay(job.pk)


@shared_task
def run_job(job_id: int) -> None:
    runner.run(job_id)


@shared_task
def notify() -> None:
    """Counts the jobs that have ended, raises alerts, and queues the notifications that are due."""
    tallies.count_ended_jobs()
    alerts.look_at_findings()
    # Each destination gets its own task, so that one that hangs delays no other.
    for destination in notifications.due_destinations():
        deliver.apply_async((destination,), expires=60)


@shared_task
def deliver(destination: str) -> None:
    notifications.deliver(destination)


@shared_task
def prune() -> None:
    retention.prune(timezone.now())


def dispatch(job: Job) -> None:
    """Sends a job to a worker. If the broker is away, the job is safe in its row, and a later tick sends it."""
    try:
        run_job.apply_async((job.pk,), retry=False)
    except OperationalError as error:
        logger.warning("Could not queue job %s: %s", job.pk, error)
