"""One process at a time works on a cluster's mirror or on a job, and a dead one's turn passes on."""

import logging
import os
import socket
import threading
import uuid
from contextlib import suppress
from datetime import timedelta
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
        space += (
            f"/{Path('/proc/self/ns/pid').stat().st_ino}/{Path('/proc/sys/kernel/random/boot_id').read_text().strip()}"
        )
    return space


def is_free(row: Leased) -> bool:
    if not row.lease_owner or row.lease_until is None or row.lease_until < timezone.now():
        return True
    space, pid, _ = row.lease_owner.split(" ")
    if os.name == "posix" and space == _process_space():
        try:
            os.kill(int(pid), 0)
        except ProcessLookupError:
            return True
        except PermissionError:
            pass
    return False


class Lease:
    def __init__(self, rows: QuerySet[Any], owner: str) -> None:
        self._mine = rows.filter(lease_owner=owner)
        self._released = threading.Event()

    @classmethod
    def take(cls, row: Leased) -> Self | None:
        """A conditional UPDATE: of all who saw the row free, one changes it."""
        if not is_free(row):
            return None
        owner = f"{_process_space()} {os.getpid()} {uuid.uuid4().hex}"
        rows = type(row)._default_manager.filter(pk=row.pk)
        as_seen = rows.filter(lease_owner=row.lease_owner, lease_until=row.lease_until)
        until = timezone.now() + timedelta(seconds=settings.LEASE_SECONDS)
        return cls(rows, owner) if as_seen.update(lease_owner=owner, lease_until=until) else None

    def update(self, **fields: Any) -> None:
        """Writes the fields and renews the lease, if it is still ours. In a transaction, this fences the rest."""
        if not self._mine.update(lease_until=timezone.now() + timedelta(seconds=settings.LEASE_SECONDS), **fields):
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
