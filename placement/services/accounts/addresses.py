"""Keeps roles from resting on an e-mail address that its user merely typed in at the identity provider."""

from collections.abc import Mapping, Sequence
from typing import Any

from django.conf import settings

# Providers commonly fill these in with the user's address.
_OFTEN_AN_ADDRESS = ("preferred_username", "username", "unique_name", "upn", "name", "nickname")


def _groups_claim_is_an_address() -> bool:
    return "mail" in settings.OIDC_GROUPS_CLAIM.lower()


def groups_claim_may_be_an_address() -> bool:
    return _groups_claim_is_an_address() or settings.OIDC_GROUPS_CLAIM in _OFTEN_AN_ADDRESS


def unverified(groups: Sequence[str], sources: Sequence[Mapping[str, Any]]) -> list[str]:
    """Returns those of the groups that are the user's address, or its domain, while no source has verified it.

    The sources are the ID token and the userinfo reply. Each one's email_verified speaks only for its own email.
    """
    if settings.OIDC_GROUPS_CLAIM == "sub":
        # The provider assigns the subject, even where it looks like an address.
        return []
    claimed: set[str] = set()
    verified: set[str] = set()
    for source in sources:
        if not isinstance(source.get("email"), str):
            continue
        address = source["email"].lower()
        forms = {address, address.rpartition("@")[2]}
        claimed |= forms
        # Some providers send the flag as text.
        if str(source.get("email_verified")).lower() == "true":
            verified |= forms
    derived = [group for group in groups if _groups_claim_is_an_address() or group.lower() in claimed]
    return [group for group in derived if group.lower() not in verified]
