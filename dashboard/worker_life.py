"""What a worker's start and stop mean for the jobs that it runs."""

from typing import Any

from celery import signals

from placement import process


def _keep_threads_for_polls(sender: Any, **_: Any) -> None:
    # Imported late: Celery loads this module before Django has loaded the models.
    from placement.services.worker import runner

    runner.run_at_most(max(1, sender.concurrency * 3 // 4))


def _end_silent_sessions(**_: Any) -> None:
    from placement.services.base import jobs, silent_sessions

    silent_sessions.keep_ending_blockers(until=jobs.stopping)


def _hand_jobs_over(**_: Any) -> None:
    from placement.services.base import jobs

    jobs.stopping.set()


def install() -> None:
    signals.worker_init.connect(process.set_up)
    signals.worker_init.connect(_keep_threads_for_polls)
    signals.worker_init.connect(_end_silent_sessions)
    # Celery waits for running tasks, and a job can last hours, or be waiting for this very pod to go.
    signals.worker_shutting_down.connect(_hand_jobs_over)
