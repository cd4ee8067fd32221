"""API tokens and one-time sign-in links."""

import hashlib
import secrets
from datetime import timedelta

from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from placement.models import Grant, Role, Token
from placement.services import audit
from placement.services.access import Actor
from placement.services.errors import Invalid

DEFAULT_DAYS = 90
LONGEST_DAYS = 3650
LINK_LIFETIME = timedelta(hours=12)


def _digest(secret: str) -> str:
    # The secrets are 256 random bits, so a slow or salted hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def _user(actor: Actor, username: str, role: Role) -> User:
    """The named user, who gets the role everywhere if they are new."""
    if user := User.objects.filter(username=username).first():
        return user
    user = User(username=username)
    user.set_unusable_password()
    try:
        user.full_clean()
    except ValidationError as error:
        raise Invalid(f"{username!r} cannot be a user name. {' '.join(error.messages)}", "username") from error
    user.save()
    Grant.objects.create(user=user, role=role)
    audit.record(actor.name, "add-user", "", audit.WHOLE_CLUSTER, f"Added {username} as {role.label}.")
    return user


@transaction.atomic
def _issue(actor: Actor, username: str, role: Role, purpose: Token.Purpose, lifetime: timedelta) -> str:
    actor.require(Role.ADMIN)
    secret = f"zw_{secrets.token_urlsafe(32)}"
    user = _user(actor, username, role)
    expires_at = timezone.now() + lifetime
    token = Token.objects.create(user=user, purpose=purpose, digest=_digest(secret), role=role, expires_at=expires_at)
    if purpose == Token.Purpose.API:
        audit.record(actor.name, "create-token", "", audit.WHOLE_CLUSTER, f"Created {token} for {username}.")
    return secret


def create(actor: Actor, username: str, role: Role = Role.ADMIN, days: int = DEFAULT_DAYS) -> str:
    if not 1 <= days <= LONGEST_DAYS:
        raise Invalid(f"A token lasts from 1 to {LONGEST_DAYS} days.", "days")
    return _issue(actor, username, role, Token.Purpose.API, timedelta(days=days))


def create_link(actor: Actor, username: str, role: Role = Role.ADMIN) -> str:
    return _issue(actor, username, role, Token.Purpose.SIGN_IN, LINK_LIFETIME)


def find(secret: str, purpose: Token.Purpose = Token.Purpose.API) -> Token | None:
    valid = Token.objects.filter(purpose=purpose, expires_at__gt=timezone.now(), user__is_active=True)
    return valid.select_related("user").filter(digest=_digest(secret)).first()


def redeem_link(secret: str) -> User | None:
    token = find(secret, Token.Purpose.SIGN_IN)
    # Of two requests that found the link, only one deletes it.
    return token.user if token and Token.objects.filter(pk=token.pk).delete()[0] else None


@transaction.atomic
def revoke(actor: Actor, token_id: int) -> None:
    actor.require(Role.ADMIN)
    token = Token.objects.filter(pk=token_id).first()
    if token is None:
        raise Invalid(f"There is no token {token_id}.")
    audit.record(actor.name, "revoke-token", "", audit.WHOLE_CLUSTER, f"Revoked {token} of {token.user.username}.")
    token.delete()
