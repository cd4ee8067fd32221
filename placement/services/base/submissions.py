"""Lets the first of several identical requests act, and gives the others its answer, in any number of processes."""

import base64
import time
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from django.utils import timezone
from django.utils.crypto import salted_hmac

from placement.models import Submission
from placement.services.base.errors import Conflict

if TYPE_CHECKING:
    from cryptography.fernet import Fernet

KEPT_FOR = timedelta(hours=1)
_LONGEST_HANDLING = timedelta(minutes=3)
_SECONDS_BETWEEN_LOOKS = 0.1


class Claim:
    """The right to act on a request. `fingerprint` is the same for identical requests, and cannot be guessed.

    An answer may hold a new token, so it is encrypted with a key that is made from the fingerprint and never stored.
    """

    def __init__(self, fingerprint: str) -> None:
        self._digest = salted_hmac("submission digest", fingerprint, algorithm="sha256").hexdigest()
        self._key = salted_hmac("submission key", fingerprint, algorithm="sha256").digest()

    def take(self) -> bytes | None:
        """Returns None if the caller is the one to act, and otherwise waits for the answer of the one who is."""
        while True:
            submission, is_first = Submission.objects.get_or_create(digest=self._digest)
            if is_first:
                return None
            if submission.answer:
                return self._cipher().decrypt(submission.answer)
            if timezone.now() - submission.at > _LONGEST_HANDLING:
                raise Conflict("This form was sent before, and how that ended is unknown. Check before you resend it.")
            time.sleep(_SECONDS_BETWEEN_LOOKS)

    def settle(self, answer: bytes) -> None:
        Submission.objects.filter(digest=self._digest).update(answer=self._cipher().encrypt(answer).decode())

    def release(self) -> None:
        """Lets the same request be tried again."""
        Submission.objects.filter(digest=self._digest).delete()

    def _cipher(self) -> "Fernet":
        # Here and not above, so that commands and workers do not pay for importing it.
        from cryptography.fernet import Fernet

        return Fernet(base64.urlsafe_b64encode(self._key))


def prune(now: datetime) -> None:
    Submission.objects.filter(at__lt=now - KEPT_FOR).delete()
