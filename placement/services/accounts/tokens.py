"""API tokens and one-time sign-in links."""

import hashlib
import secrets
from datetime import datetime, timedelta
from typing import Any

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from placement.models import Role, Token
from placement.services.accounts import endings, people
from placement.services.base import audit
from placement.services.base.access import Actor
from placement.services.base.errors import Invalid, NotFound, Refused

DEFAULT_DAYS = 90
LONGEST_DAYS = 3650
# The provider never tells us that someone has left, so their tokens must run out by themselves.
LONGEST_DAYS_WITH_PROVIDER = 90
LINK_LIFETIME = timedelta(hours=12)
# Noting every use would make a write of every read.
_USE_NOTED_EVERY = timedelta(minutes=10)


def _digest(secret: str) -> str:
    # The secrets are 256 random bits, so a slow or salted hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def _store(user: User, purpose: Token.Purpose, lifetime: timedelta, **more: Any) -> tuple[Token, str]:
    secret = f"zw_{secrets.token_urlsafe(32)}"
    expires_at = timezone.now() + lifetime
    token = Token.objects.create(user=user, purpose=purpose, digest=_digest(secret), expires_at=expires_at, **more)
    return token, secret


def _store_link(user: User, keep_since: datetime | None = None) -> str:
    endings.end_links(user, keep_since)
    _, secret = _store(user, Token.Purpose.SIGN_IN, LINK_LIFETIME)
    return secret


def _require_owner_or_admin(actor: Actor, user: User) -> None:
    if not actor.is_signed_in_as(user):
        actor.require(Role.ADMIN)


def _require_enabled(user: User) -> None:
    if not user.is_active:
        raise Refused(f"{user.username} is disabled. Enable the user first.")


def listed(actor: Actor) -> QuerySet[Token]:
    return actor.visible(Token).filter(purpose=Token.Purpose.API).select_related("user")


@transaction.atomic
def issue(actor: Actor, user: User, role: Role, days: int = DEFAULT_DAYS, name: str = "") -> tuple[Token, str]:
    """Returns a new API token and its secret. It does what its user may do at each request, up to `role`."""
    _require_owner_or_admin(actor, user)
    _require_enabled(user)
    longest = LONGEST_DAYS_WITH_PROVIDER if people.uses_provider(user) else LONGEST_DAYS
    if not 1 <= days <= longest:
        raise Invalid(f"A token of this user lasts from 1 to {longest} days.", "days")
    if len(name) > 100 or not name.isprintable():
        raise Invalid("A token's name is one line of up to 100 characters.", "name")
    token, secret = _store(user, Token.Purpose.API, timedelta(days=days), role=role, name=name)
    summary = f"Created {token} for {user.username}: at most {role.label}, until {token.expires_at:%Y-%m-%d}."
    audit.record_access(actor.name, "create-token", summary)
    return token, secret


@transaction.atomic
def create(actor: Actor, username: str, role: Role = Role.ADMIN, days: int = DEFAULT_DAYS, name: str = "") -> str:
    """Returns the secret of a new API token for the named user, who is added if need be."""
    user = people.find_or_add(actor, username, role)
    _, secret = issue(actor, user, role, days, name)
    return secret


@transaction.atomic
def issue_link(actor: Actor, user: User) -> str:
    """Returns the secret of a new sign-in link, for an invitation or a forgotten password. Earlier links end."""
    actor.require(Role.ADMIN)
    _require_enabled(user)
    if people.uses_provider(user):
        raise Refused(f"{user.username} signs in through the identity provider, whose groups decide their roles.")
    audit.record_access(actor.name, "create-link", f"Made a sign-in link for {user.username}.")
    return _store_link(user)


@transaction.atomic
def create_link(actor: Actor, username: str, role: Role = Role.ADMIN, *, keep_since: datetime | None = None) -> str:
    """Returns the secret of a new sign-in link for the named user, who is added if need be.

    A server calls this at every start, which must neither fill the audit log nor fail because the user is disabled.
    The user's earlier links end, but for any made since `keep_since`.
    """
    return _store_link(people.find_or_add(actor, username, role), keep_since)


def find(secret: str, purpose: Token.Purpose = Token.Purpose.API) -> Token | None:
    """Returns the token with this secret, unless it has expired or its user is disabled."""
    valid = Token.objects.filter(purpose=purpose, expires_at__gt=timezone.now(), user__is_active=True)
    return valid.select_related("user").filter(digest=_digest(secret)).first()


def use(secret: str) -> Token | None:
    """Finds an API token, and notes that it has been used."""
    token = find(secret)
    now = timezone.now()
    if token and (token.used_at is None or now - token.used_at > _USE_NOTED_EVERY):
        Token.objects.filter(pk=token.pk).update(used_at=now)
    return token


def redeem_link(secret: str) -> User | None:
    """Uses a sign-in link up and returns its user, or None if the link is not valid."""
    token = find(secret, Token.Purpose.SIGN_IN)
    if token is None:
        return None
    # Of two requests that found the link, only one deletes it.
    deleted, _ = Token.objects.filter(pk=token.pk).delete()
    return token.user if deleted else None


@transaction.atomic
def revoke(actor: Actor, token_id: int) -> Token:
    token = listed(actor).filter(pk=token_id).first()
    if token is None:
        raise NotFound(f"There is no token {token_id}.")
    _require_owner_or_admin(actor, token.user)
    audit.record_access(actor.name, "revoke-token", f"Revoked {token} of {token.user.username}.")
    Token.objects.filter(pk=token.pk).delete()
    return token
