"""Signing in with a password, at a limited rate, and choosing one."""

import ipaddress
import logging
import math
from contextlib import suppress
from datetime import timedelta

from django.conf import settings
from django.contrib.auth import authenticate, password_validation
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone
from django.utils.crypto import salted_hmac

from placement.models import Role, SignInAttempt
from placement.services.accounts import endings, people
from placement.services.base import audit
from placement.services.base.access import Actor
from placement.services.base.errors import Invalid, Refused, ServiceError

logger = logging.getLogger(__name__)

WINDOW = timedelta(minutes=5)
MOST_FAILURES = {"name": 5, "address": 50}
# Stored attempts were hashed with this, so changing it would forget them.
_SALT = "placement.services.passwords"


class TooManyAttempts(ServiceError):
    code = "throttled"
    status = 429

    def __init__(self, wait: timedelta) -> None:
        self.seconds = max(math.ceil(wait.total_seconds()), 1)
        minutes = math.ceil(self.seconds / 60)
        super().__init__(f"Too many wrong passwords. Try again in {minutes} min, or ask an admin for a sign-in link.")


def _hashed(text: str) -> str:
    return salted_hmac(_SALT, text.lower(), algorithm="sha256").hexdigest()


def _network(address: str) -> str:
    """Returns what the address is limited as: for IPv6 its /64, since one host has all of that to choose from."""
    with suppress(ValueError):
        host = ipaddress.IPv6Address(address)
        return str(host.ipv4_mapped or ipaddress.IPv6Network((int(host), 64), strict=False))
    return address


def _begin_attempt(username: str, address: str) -> None:
    """Records an attempt, or raises TooManyAttempts if its name or its address has failed too often.

    The attempt is written before the others are counted, so that requests that race, in any process, see each other.
    """
    attempt = SignInAttempt.objects.create(name=_hashed(username), address=_hashed(_network(address)))
    others = SignInAttempt.objects.filter(at__gt=attempt.at - WINDOW).exclude(pk=attempt.pk).order_by("-at")
    for field, most in MOST_FAILURES.items():
        alike = others.filter(**{field: getattr(attempt, field)})
        # The limit holds until this attempt, the oldest of the `most` newest, has left the window.
        oldest = alike[most - 1 : most].first()
        if oldest:
            # A refusal is not counted, or whoever keeps trying would never be let back in.
            attempt.delete()
            raise TooManyAttempts(oldest.at + WINDOW - timezone.now())


def _forget_attempts(user: User) -> None:
    SignInAttempt.objects.filter(name=_hashed(user.username)).delete()


def check(username: str, password: str, address: str) -> User:
    """Returns the user with this name and password, or raises Invalid.

    An unknown name, a disabled user and a wrong password get the same answer, at the same cost.
    """
    if settings.OIDC_ONLY:
        raise Refused("Passwords are switched off. Sign in through the identity provider.")
    _begin_attempt(username, address)
    known = User.objects.filter(username__iexact=username).first()
    # Django skips the slow hash for a user who has no password, which would give such names away.
    name_to_try = known.username if known and known.has_usable_password() else ""
    user = authenticate(username=name_to_try, password=password)
    if not isinstance(user, User):
        # An unknown name is left out, because it may be a password typed in the wrong field.
        details = {"user": known.username if known else "an unknown user", "address": address}
        logger.warning("Wrong password for %s from %s.", details["user"], address, extra={"details": details})
        raise Invalid("The name or the password is wrong.")
    _forget_attempts(user)
    return user


def confirm(user: User, password: str, address: str) -> None:
    """Checks a signed-in user's password under the sign-in limit, so that an open session is no place to guess."""
    try:
        check(user.username, password, address)
    except Invalid:
        raise Invalid("This is not your present password.", "present") from None


def can_have_one(user: User) -> bool:
    """Returns whether the user may have a password. A provider's user may not: it would outlast their leaving."""
    return not settings.OIDC_ONLY and not people.uses_provider(user)


@transaction.atomic
def choose(actor: Actor, user: User, password: str) -> None:
    """Sets the user's password, which ends their other sessions and their sign-in links."""
    if not actor.is_signed_in_as(user):
        actor.require(Role.ADMIN)
    if not can_have_one(user):
        raise Refused(f"{user.username} cannot have a password: sign-in is through the identity provider.")
    try:
        password_validation.validate_password(password, user)
    except ValidationError as error:
        raise Invalid(" ".join(error.messages), "password") from error
    user.set_password(password)
    user.save(update_fields=["password"])
    endings.end_links(user)
    _forget_attempts(user)
    audit.record_access(actor.name, "set-password", f"Set the password of {user.username}.")
