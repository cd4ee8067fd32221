"""One process at a time works on a cluster's mirror or on a job, and a dead one's turn passes on."""

import logging
import os
import socket
import threading
import uuid
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Self

from django.conf import settings
from django.db import Error, connection
from django.db.models import QuerySet
from django.utils import timezone

from placement.models.base import Leased

logger = logging.getLogger(__name__)


class LeaseLost(Exception):
    """Another process has taken over. Nothing more may be written or sent."""


def _process_space() -> str:
    """Names the set of processes whose ids this one can check. Containers can share a host name, but not this."""
    space = socket.gethostname()
    with suppress(OSError):
        pid_namespace = Path("/proc/self/ns/pid").stat().st_ino
        boot_id = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        space += f"/{pid_namespace}/{boot_id}"
    return space


def _has_ended(pid: int) -> bool:
    try:
        # Signal 0 sends nothing, and only checks that the process exists.
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    except PermissionError:
        # It exists, and is another user's.
        return False
    return False


def _next_expiry() -> datetime:
    return timezone.now() + timedelta(seconds=settings.LEASE_SECONDS)


def is_free(row: Leased) -> bool:
    """Whether the row's lease can be taken: nobody holds it, it has run out, or its holder is known to be dead."""
    if not row.lease_owner or row.lease_until is None or row.lease_until < timezone.now():
        return True
    space, pid, _ = row.lease_owner.split(" ")
    can_check_holder = os.name == "posix" and space == _process_space()
    return can_check_holder and _has_ended(int(pid))


class Lease:
    """The right to work on one row. As a context manager it is renewed in the background, and released at the end."""

    def __init__(self, rows: QuerySet[Any], owner: str) -> None:
        self._mine = rows.filter(lease_owner=owner)
        self._released = threading.Event()

    @classmethod
    def take(cls, row: Leased) -> Self | None:
        """Takes the row's lease, or returns None if someone else has it."""
        if not is_free(row):
            return None
        owner = f"{_process_space()} {os.getpid()} {uuid.uuid4().hex}"
        rows = type(row)._default_manager.filter(pk=row.pk)
        # The UPDATE is conditional, so of all who saw the row free, only one changes it.
        as_seen = rows.filter(lease_owner=row.lease_owner, lease_until=row.lease_until)
        if not as_seen.update(lease_owner=owner, lease_until=_next_expiry()):
            return None
        return cls(rows, owner)

    def update(self, **fields: Any) -> None:
        """Writes the fields and renews the lease, or raises LeaseLost if it is no longer ours.

        Inside a transaction, this guards the transaction's other writes too.
        """
        if not self._mine.update(lease_until=_next_expiry(), **fields):
            raise LeaseLost

    def _keep_alive(self) -> None:
        while not self._released.wait(settings.LEASE_SECONDS / 4):
            try:
                self.update()
            except LeaseLost:
                return
            except Error as error:
                logger.warning("Could not renew a lease: %s", error)
            finally:
                connection.close()

    def __enter__(self) -> Self:
        threading.Thread(target=self._keep_alive, name="lease", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._released.set()
        # If the database is away, the lease runs out by itself.
        with suppress(Error):
            self._mine.update(lease_owner="", lease_until=None)
