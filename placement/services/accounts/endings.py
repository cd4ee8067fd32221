"""Ends the ways in that a user already holds. Each is deleted, so that nothing can bring it back."""

from datetime import datetime

from django.contrib.auth import SESSION_KEY
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session
from django.core import signing

from placement.models import Token


class _UncheckedSigner(signing.Signer):
    """Reads a stored session without its signature, because a command may be run with another key than the server."""

    def unsign(self, signed_value: str) -> str:
        return signed_value.partition(self.sep)[0]


def end_links(user: User, keep_since: datetime | None = None) -> None:
    """Ends the user's sign-in links, but for any made since `keep_since`. It must be called in a transaction."""
    # The user's row is locked, or two new links that race would each miss the other.
    User.objects.select_for_update().filter(pk=user.pk).first()
    links = Token.objects.filter(user=user, purpose=Token.Purpose.SIGN_IN)
    if keep_since:
        links = links.filter(created_at__lt=keep_since)
    links.delete()


def end_everything(user: User) -> None:
    """Ends the user's sessions, API tokens and sign-in links. Their password stays."""
    Token.objects.filter(user=user).delete()
    # Django keeps a session's user only inside its data.
    sessions = Session.objects.values_list("session_key", "session_data")
    reader = _UncheckedSigner()
    theirs = [key for key, data in sessions if reader.unsign_object(data).get(SESSION_KEY) == str(user.pk)]
    Session.objects.filter(session_key__in=theirs).delete()
