"""Keeps a short-lived credential until it expires, because getting one is slow and may be rate-limited."""

import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Annotated

import msgspec

from placement.kube.errors import BadConfig


class Issued(msgspec.Struct, rename="camel", frozen=True):
    """A credential, in the shape of an ExecCredential's status."""

    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: Annotated[datetime, msgspec.Meta(tz=True)] | None = None

    @property
    def expired(self) -> bool:
        return self.expiration_timestamp is not None and self.expiration_timestamp <= datetime.now(UTC)


class Keeper:
    def __init__(self, obtain: Callable[[float], Issued], issued: Issued | None = None) -> None:
        """`obtain` returns a new credential within the given seconds, or raises BadConfig."""
        self._obtain = obtain
        self._issued = issued
        self._obtaining = threading.Lock()
        self._failure = ""
        self._failed_at = float("-inf")

    def credential(self, timeout: float) -> Issued:
        """The credential that is kept, or a new one. Threads that ask together share one attempt, and its failure."""
        asked = time.monotonic()
        with self._obtaining:
            kept = self._issued
            if kept and not kept.expired:
                return kept
            if self._failed_at > asked:
                raise BadConfig(self._failure)
            try:
                issued = self._issued = self._obtain(timeout)
            except BadConfig as error:
                self._failure = str(error)
                self._failed_at = time.monotonic()
                raise
            return issued

    def discard(self, rejected: Issued) -> None:
        """Forgets a credential that the cluster rejected, unless another thread has replaced it already."""
        if self._issued is rejected:
            self._issued = None
