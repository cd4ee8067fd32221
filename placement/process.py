"""What every process of Zonewise sets as it starts: commands, workers and their child processes."""

import gc
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

# Another program that calls `placement.kube.write` has no jobs, and leaves this unset.
writes_need_a_job = threading.Event()
# Set before the settings are read, for a command that must work with no database and no data folder.
stores_nothing = threading.Event()
# Set where the database is a temporary one, which no other process opens and which goes when this one ends.
stores_for_this_run = threading.Event()


def set_up(**_: Any) -> None:
    writes_need_a_job.set()
    collect_less_often()
    # What exists by now was made by imports, and need never be searched for garbage.
    gc.freeze()
    # NumPy's import starts a thread for each core, and they spin for a while. We do no linear algebra to give them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def collect_less_often(**_: Any) -> None:
    """Imports and snapshots make many objects and next to no cycles, and by default every 700th starts a search."""
    gc.set_threshold(50_000)


@contextmanager
def importing() -> Iterator[None]:
    """Keeps the garbage collector away from what is imported inside, for a process that is set up before that."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
