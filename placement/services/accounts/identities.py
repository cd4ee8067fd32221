"""Turns what an OIDC provider has vouched for into a user, with the roles that their groups give."""

import re
from collections.abc import Mapping
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction

from placement.engine.cluster import wording
from placement.models import Grant, Identity
from placement.services.accounts import addresses, endings, people
from placement.services.base import audit
from placement.services.base.access import ROLES
from placement.services.base.errors import Forbidden, Invalid

# `zonewise serve` makes sign-in links for "admin", whoever has that name.
_RESERVED = ("admin", people.SYSTEM_NAME)
_EVERYONE = "*"
# A new user is named after the first of these that the provider sends.
_NAME_CLAIMS = ("preferred_username", "email", "name", "sub")


def groups_in(claims: Mapping[str, Any]) -> list[str] | None:
    """Returns the groups that the claims list, or None if the groups claim is absent.

    The claim's name may be a URL with dots, or a path such as realm_access.roles.
    """
    value: Any = claims.get(settings.OIDC_GROUPS_CLAIM)
    if value is None:
        value = claims
        for part in settings.OIDC_GROUPS_CLAIM.split("."):
            value = value.get(part) if isinstance(value, Mapping) else None
    if isinstance(value, list | Mapping):
        return [group for group in value if isinstance(group, str)]
    return [value] if isinstance(value, str) else None


def _roles(groups: list[str]) -> dict[tuple[str, str], int]:
    """Returns the highest role that the groups give in each (cluster, namespace)."""
    roles: dict[tuple[str, str], int] = {}
    for group, role, cluster, namespace in settings.OIDC_GROUP_GRANTS:
        if group == _EVERYONE or group in groups:
            roles[cluster, namespace] = max(ROLES[role], roles.get((cluster, namespace), 0))
    return roles


def _groups_depend_on_userinfo(claims: Mapping[str, Any]) -> bool:
    """Whether the ID token lacks the groups, or leaves it open whether they rest on an unverified address."""
    groups = groups_in(claims)
    if groups is None:
        return True
    if "email" in claims and "email_verified" in claims:
        return False
    return addresses.groups_claim_may_be_an_address() or bool(addresses.unverified(groups, [claims]))


def needs_userinfo(claims: Mapping[str, Any]) -> bool:
    """Whether to ask for userinfo. Some providers keep the ID token thin, and give the rest only when asked."""
    return _groups_depend_on_userinfo(claims) or not claims.keys() & {"preferred_username", "email"}


def _groups_are_kept_elsewhere(claims: Mapping[str, Any]) -> bool:
    """Whether a pointer stands in for the groups, which is what Entra ID sends for a user who has too many."""
    if groups_in(claims) is not None:
        return False
    pointers = claims.get("_claim_names")
    if isinstance(pointers, Mapping) and settings.OIDC_GROUPS_CLAIM in pointers:
        return True
    return settings.OIDC_GROUPS_CLAIM == "groups" and bool(claims.get("hasgroups"))


def _require_known_groups(claims: Mapping[str, Any], userinfo_failed: bool) -> None:
    """Raises Forbidden if the groups are unknown. To take that for none would strip the user's roles."""
    if all(group == _EVERYONE for group, *_ in settings.OIDC_GROUP_GRANTS):
        return
    if _groups_are_kept_elsewhere(claims):
        raise Forbidden(
            "The identity provider left your groups out, as it does for someone in too many groups. Your roles are "
            "unchanged. Have an admin make it send only the groups assigned to this application, or use application "
            "roles with ZONEWISE_OIDC_GROUPS_CLAIM=roles."
        )
    if userinfo_failed and _groups_depend_on_userinfo(claims):
        raise Forbidden(
            "The identity provider's userinfo endpoint gave no usable answer, so your groups are not known. Your roles "
            "are unchanged. Try again, or have an admin check Zonewise's log, or put the "
            f"{settings.OIDC_GROUPS_CLAIM} claim in the ID token."
        )


def admit(claims: Mapping[str, Any], userinfo: Mapping[str, Any] | None = None, userinfo_failed: bool = False) -> User:
    """Returns the user that the claims are about, adding them at their first sign-in, or raises Forbidden.

    `claims` are the ID token's, and both they and `userinfo` must have been verified. Roles that the groups no longer
    give are taken away, also on a refusal. While the groups are unknown, nobody gets in and no role changes.
    """
    issuer = claims["iss"]
    subject = claims["sub"]
    if not isinstance(subject, str) or not 0 < len(subject) <= 255 or not subject.isprintable():
        raise Invalid("The identity provider sent no usable subject (sub).")
    userinfo = userinfo or {}
    merged = dict(userinfo) | {name: value for name, value in claims.items() if value is not None}
    _require_known_groups(merged, userinfo_failed)
    groups = groups_in(merged)
    unverified = addresses.unverified(groups or [], [claims, userinfo])
    roles = _roles([group for group in groups or [] if group not in unverified])
    with transaction.atomic():
        identity = Identity.objects.select_for_update().filter(issuer=issuer, subject=subject).first()
        if identity is None and roles:
            identity = Identity.objects.create(user=people.new_user(_free_name(merged)), issuer=issuer, subject=subject)
            audit.record_access(people.SYSTEM_NAME, "add-user", f"Added {identity.user.username}, who is {identity}.")
        if identity:
            _follow_groups(identity.user, roles)
    if identity and not identity.user.is_active:
        raise Forbidden("Your account has been disabled. Ask an admin.")
    if identity is None or not identity.user.grants.exists():
        raise Forbidden(f"None of your groups has a role here. {_groups_sent(groups, unverified)} Ask an admin.")
    return identity.user


def _groups_sent(groups: list[str] | None, unverified: list[str]) -> str:
    if groups is None:
        return (
            f"The identity provider sent no {settings.OIDC_GROUPS_CLAIM} claim; "
            "it may need ZONEWISE_OIDC_SCOPES=groups, or another ZONEWISE_OIDC_GROUPS_CLAIM."
        )
    if unverified:
        return (
            f"{wording.listed(unverified, 10)} does not count, because the identity provider has not verified your "
            "address (email_verified). Verify it there."
        )
    return f"The identity provider lists {wording.listed(groups, 10) or 'none'}."


def _free_name(claims: Mapping[str, Any]) -> str:
    """Returns an unused user name. One that is taken gets a number: the same name never means the same person."""
    wanted = next(str(claims[claim]) for claim in _NAME_CLAIMS if claims.get(claim))
    stem = re.sub(r"[^\w.@+-]+", "-", User.normalize_username(wanted))[:140].strip("-") or "user"
    name = stem
    number = 1
    while name.lower() in _RESERVED or User.objects.filter(username__iexact=name).exists():
        number += 1
        name = f"{stem}-{number}"
    return name


def _follow_groups(user: User, roles: dict[tuple[str, str], int]) -> None:
    """Makes the user's grants from groups match `roles`, and leaves those given by hand alone.

    Someone who is left with no role also loses their sessions and tokens, which a later role would bring back to life.
    """
    present = Grant.objects.filter(user=user, from_groups=True)
    if {(grant.cluster, grant.namespace): grant.role for grant in present} != roles:
        present.delete()
        given = Grant.objects.bulk_create(
            Grant(user=user, role=role, cluster=cluster, namespace=namespace, from_groups=True)
            for (cluster, namespace), role in sorted(roles.items())
        )
        summary = f"By their groups, {user.username} is now {'; '.join(map(str, given)) or 'without a role'}."
        audit.record_access(people.SYSTEM_NAME, "grant", summary)
        if not user.grants.exists():
            endings.end_everything(user)
