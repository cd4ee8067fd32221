"""Runs the jobs that another job has started."""

import threading
from collections.abc import Callable

from django.db import connection


class ChildRunner:
    """Runs each child in a thread rather than through the broker, so that a command needs no worker."""

    def __init__(self, run_job: Callable[[int], None]) -> None:
        self._run_job = run_job
        self._threads: dict[int, threading.Thread] = {}

    def keep_running(self, job_id: int) -> None:
        thread = self._threads.get(job_id)
        if thread is None or not thread.is_alive():
            self._threads[job_id] = threading.Thread(target=self._run, args=(job_id,), daemon=True)
            self._threads[job_id].start()

    def _run(self, job_id: int) -> None:
        try:
            self._run_job(job_id)
        finally:
            connection.close()
