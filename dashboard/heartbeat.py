"""A file that a worker or beat touches while it is in contact with the broker, for a container's probes to read."""

import os
from pathlib import Path
from typing import Any

from celery import Celery, bootsteps, signals

_SECONDS = 5


def _touch(**_: Any) -> None:
    Path(os.environ["ZONEWISE_HEARTBEAT_FILE"]).touch()


class _WhileConsuming(bootsteps.StartStopStep):
    """Stopped whenever the consumer loses its connection, and started again with the next one."""

    requires = ("celery.worker.consumer.tasks:Tasks",)
    timer: Any = None

    def start(self, parent: Any) -> None:
        _touch()
        self.timer = parent.timer.call_repeatedly(_SECONDS, _touch)

    def stop(self, parent: Any) -> None:
        if self.timer:
            self.timer.cancel()


def _on_beat_start(**_: Any) -> None:
    signals.after_task_publish.connect(_touch)


def install(app: Celery) -> None:
    if os.environ.get("ZONEWISE_HEARTBEAT_FILE"):
        app.steps["consumer"].add(_WhileConsuming)
        signals.beat_init.connect(_on_beat_start)
