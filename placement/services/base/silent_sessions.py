"""Frees the rows that a process had locked in PostgreSQL when it froze, or when its node was cut off.

PostgreSQL would wait hours for such a client, and no lease could pass on meanwhile. Its own
idle_in_transaction_session_timeout does not help: in the middle of a bulk write a session does not count as idle.
"""

import logging
import threading
from contextlib import suppress

from django.conf import settings
from django.db import Error, connection

logger = logging.getLogger(__name__)

# Only sessions with our own name, so never an administrator's or a backup's.
_END_SILENT_BLOCKERS = """
    SELECT pid, pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = current_user
    AND application_name = current_setting('application_name')
    AND wait_event_type = 'Client' AND state_change < now() - make_interval(secs => %s)
    AND pid IN (SELECT unnest(pg_blocking_pids(pid)) FROM pg_stat_activity WHERE wait_event_type = 'Lock')
"""


def exempt_transaction() -> None:
    """Keeps the current transaction from being ended, when it computes for longer than a lease between statements."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SELECT set_config('application_name', 'zonewise (long transaction)', true)")


def _end_blockers() -> None:
    with connection.cursor() as cursor:
        cursor.execute(_END_SILENT_BLOCKERS, [settings.LEASE_SECONDS])
        for pid, _ in cursor.fetchall():
            logger.warning("Ended PostgreSQL session %s, which held a lock and had fallen silent.", pid)


def _end_blockers_until(until: threading.Event) -> None:
    while not until.wait(settings.LEASE_SECONDS / 4):
        # A database that is away holds no locks, and every task reports it already.
        with suppress(Error):
            _end_blockers()
        connection.close_if_unusable_or_obsolete()


def keep_ending_blockers(until: threading.Event) -> None:
    """Starts a thread that ends silent sessions until the event is set.

    It needs a thread of its own, because every thread of the pool may be waiting for the lock.
    """
    if connection.vendor == "postgresql":
        threading.Thread(target=_end_blockers_until, args=(until,), name="silent-sessions", daemon=True).start()
