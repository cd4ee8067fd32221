"""Python's garbage collector, set alike in commands, workers and their child processes."""

import gc
from typing import Any


def collect_less_often(**_: Any) -> None:
    """Imports and snapshots make many objects and next to no cycles, and by default every 700th starts a search."""
    gc.set_threshold(50_000)
