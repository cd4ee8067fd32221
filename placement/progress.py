"""Lets long work say how far it is. Only a command on a terminal listens, so everywhere else this does nothing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

_listeners: list[Callable[[str], None]] = []


@contextmanager
def listening(listener: Callable[[str], None]) -> Iterator[None]:
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


def note(detail: str) -> None:
    for listener in _listeners:
        listener(detail)
