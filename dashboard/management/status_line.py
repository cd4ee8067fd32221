"""One line on a terminal that says what a command is busy with, and is gone when the work is."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from placement import progress

_CLEAR_LINE = "\r\x1b[K"
_SECONDS_BETWEEN_UPDATES = 0.1
_USUAL_WIDTH = 80


@contextmanager
def showing(terminal: TextIO, title: str) -> Iterator[None]:
    """Writes nothing to a file or a pipe."""
    if not terminal.isatty() or os.environ.get("TERM") == "dumb":
        yield
        return
    started = last_update = time.monotonic()
    # A line that wraps could not be taken back.
    width = (os.get_terminal_size(terminal.fileno()).columns or _USUAL_WIDTH) - 1

    def draw(text: str) -> None:
        # The cursor stays at the start, so that a log message overwrites the line and does not continue it.
        terminal.write(f"{_CLEAR_LINE}{text[:width]}\r")
        terminal.flush()

    def update(detail: str) -> None:
        nonlocal last_update
        if (now := time.monotonic()) - last_update >= _SECONDS_BETWEEN_UPDATES:
            last_update = now
            draw(f"{title}: {detail} ({now - started:.0f} s)")

    draw(f"{title}...")
    try:
        with progress.listening(update):
            yield
    finally:
        draw("")
