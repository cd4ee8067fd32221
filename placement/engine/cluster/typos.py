"""Tells a slip of the finger from a name that is merely similar, such as the next zone of a region."""

import re
from collections.abc import Iterable

# In a shorter name, one other letter makes another word.
_SHORTEST_WORD = 4
_SERIAL = re.compile(r"[0-9]+|(?<![a-z])[a-z](?![a-z])")


def plainly_meant(typed: str, known: Iterable[str]) -> str | None:
    """Returns the known name of which `typed` is plainly a misspelling, if there is one."""
    return next((name for name in sorted(known) if _is_misspelling(typed.lower(), name.lower())), None)


def _is_misspelling(typed: str, name: str) -> bool:
    if re.sub("[-_.]", "", typed) == re.sub("[-_.]", "", name):
        return True
    if _are_of_one_series(typed, name):
        return False
    extra, lacking = _difference(typed, name)
    is_swapped = len(extra) == 2 and extra == lacking[::-1]
    is_doubled = len(extra) == 1 and not lacking and extra * 2 in typed
    is_one_off = len(extra) <= 1 and len(lacking) <= 1 and len(name) >= _SHORTEST_WORD
    return is_swapped or is_doubled or is_one_off


def _are_of_one_series(first: str, second: str) -> bool:
    """Whether the names differ only in numbers or lone letters, as do team-a and team-b, or shop and shop2."""
    differ_in_serials = _SERIAL.sub("#", first) == _SERIAL.sub("#", second)
    return differ_in_serials or first.rstrip("0123456789") == second.rstrip("0123456789")


def _difference(first: str, second: str) -> tuple[str, str]:
    """Returns what is left of each name without the beginning and the end that they share."""
    while first and second and first[0] == second[0]:
        first = first[1:]
        second = second[1:]
    while first and second and first[-1] == second[-1]:
        first = first[:-1]
        second = second[:-1]
    return first, second
