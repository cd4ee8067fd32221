"""The small value types of the constraint line."""

import re

from placement.engine.cluster.selectors import Requirement, Selector
from placement.engine.constraints.policy import PolicyError

_NAME = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_LABEL_VALUE = re.compile(_NAME)
_LABEL_KEY = re.compile(rf"(?:[a-z0-9](?:[-a-z0-9.]{{0,251}}[a-z0-9])?/)?{_NAME}")
LARGEST_NUMBER = 100_000


def whole_number(key: str, text: str, least: int = 1) -> int:
    if not re.fullmatch(r"[0-9]{1,6}", text) or not least <= int(text) <= LARGEST_NUMBER:
        raise PolicyError(f"{key} takes a whole number from {least} to {LARGEST_NUMBER}, not {text!r}.", key)
    return int(text)


def label_key(key: str, text: str) -> str:
    if not _LABEL_KEY.fullmatch(text):
        raise PolicyError(f"{key}: {text!r} is not a label name, such as topology.kubernetes.io/zone.", key)
    return text


def label_value(key: str, text: str) -> str:
    if not _LABEL_VALUE.fullmatch(text):
        raise PolicyError(f"{key}: {text!r} is not a label value (up to 63 letters, digits, '-', '_' and '.').", key)
    return text


def label_selector(key: str, text: str) -> Selector:
    """Reads a label selector as kubectl's -l takes it: `a=b,c!=d,e in (f,g),h,!i`."""
    if len(text) > 1000:
        raise PolicyError(f"{key} is longer than 1000 characters.", key)
    # A comma inside parentheses separates values, not requirements.
    parts = [part.strip() for part in re.split(r",(?![^(]*\))", text)]
    return tuple(_requirement(key, part) for part in parts if part)


def _requirement(key: str, text: str) -> Requirement:
    if found := re.fullmatch(r"(\S+)\s+(in|notin)\s*\((.*)\)", text):
        name = found[1]
        operator = "In" if found[2] == "in" else "NotIn"
        values = found[3].split(",")
    elif found := re.fullmatch(r"([^=!]+)(!=|==?)(.*)", text):
        name = found[1]
        operator = "NotIn" if found[2] == "!=" else "In"
        values = [found[3]]
    else:
        name = text.removeprefix("!")
        operator = "DoesNotExist" if text.startswith("!") else "Exists"
        values = []
    checked = tuple(label_value(key, value.strip()) for value in values)
    return Requirement(label_key(key, name.strip()), operator, checked)
