"""Checks an admin's word that a scheduler of another name places pods as a modelled profile does."""

import re
from collections.abc import Iterable, Mapping

from placement.engine.cluster import wording
from placement.engine.cluster.profiles import Profile
from placement.services.base.errors import Invalid

_FIELD = "scheduler_profiles"
_NAME = re.compile(r"[A-Za-z0-9][-A-Za-z0-9_./]{0,252}")
_MOST = 50


def checked(given: Mapping[str, str] | Iterable[str]) -> dict[str, str]:
    """Returns the profiles by scheduler name. They are given as that, or as entries of the form NAME=PROFILE."""
    pairs = list(given.items() if isinstance(given, Mapping) else map(_split, given))
    if len(pairs) > _MOST:
        raise Invalid(f"At most {_MOST} schedulers can be declared.", _FIELD)
    profiles = [str(profile) for profile in Profile]
    found: dict[str, str] = {}
    for name, profile in pairs:
        if not _NAME.fullmatch(name):
            raise Invalid(f"{name[:60]!r} is not a scheduler's name, as a pod's schedulerName gives it.", _FIELD)
        if profile not in profiles:
            hint = wording.did_you_mean(profile[:60], profiles)
            raise Invalid(f"{profile[:60]!r} is not a profile.{hint} Choose {' or '.join(profiles)}.", _FIELD)
        if found.setdefault(name, profile) != profile:
            raise Invalid(f"The scheduler {name} is given two profiles.", _FIELD)
    return dict(sorted(found.items()))


def _split(entry: str) -> tuple[str, str]:
    name, equals, profile = entry.partition("=")
    if not equals:
        raise Invalid(f"{entry[:60]!r} names no profile. Write NAME=PROFILE, as in my-scheduler=default.", _FIELD)
    return name.strip(), profile.strip()


def as_entries(profiles: Mapping[str, str]) -> list[str]:
    return [f"{name}={profile}" for name, profile in profiles.items()]
