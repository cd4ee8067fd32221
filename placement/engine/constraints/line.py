"""The constraint line: a policy as space-separated `key=value`."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from placement.engine.cluster import wording
from placement.engine.constraints import syntax, tags
from placement.engine.constraints.policy import Policy, PolicyError

LONGEST_LINE = 4000
JUJU_KEYS = (
    "allocate-public-ip", "arch", "container", "cores", "cpu-cores", "cpu-power", "image-id", "instance-role",
    "instance-type", "mem", "root-disk", "root-disk-source", "spaces", "virt-type",
)  # fmt: skip

Reader = Callable[[str, str], object]


def _names(nothing: str) -> Reader:
    """Returns a reader of comma-separated names, for which the word `nothing` stands for none."""

    def read(key: str, text: str) -> tuple[str, ...]:
        names = tuple(dict.fromkeys(syntax.label_value(key, name) for name in text.split(",") if name))
        if not names or (nothing in names and len(names) > 1):
            raise PolicyError(f"{key} takes comma-separated names, or {nothing} alone.", key)
        return () if names == (nothing,) else names

    return read


def _one_of(*choices: str) -> Reader:
    def read(key: str, text: str) -> str:
        if text.lower() not in choices:
            raise PolicyError(
                f"{key} takes {', '.join(choices)}, not {text!r}.{wording.did_you_mean(text, choices)}", key
            )
        return text.lower()

    return read


def _min_domains(key: str, text: str) -> int:
    return 0 if text.lower() in ("unset", "none") else syntax.whole_number(key, text, least=0)


def _number_or_percentage(key: str, text: str) -> int | str:
    if not text.endswith("%"):
        return syntax.whole_number(key, text, least=0)
    if not re.fullmatch(r"[0-9]{1,3}%", text) or int(text[:-1]) > 100:
        raise PolicyError(f"{key} takes a whole number or a percentage up to 100%, not {text!r}.", key)
    return f"{int(text[:-1])}%"


def _image(key: str, text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][-A-Za-z0-9_./:@]{0,299}", text):
        raise PolicyError(f"{key} takes an image with a shell, such as busybox:1.37, not {text!r}.", key)
    return text


NOTHING = {"zones": "all", "regions": "all", "prefer-zones": "none", "min-domains": "unset"}
_READERS: dict[str, Reader] = {
    "zones": _names("all"),
    "regions": _names("all"),
    "prefer-zones": _names("none"),
    "spread": _one_of("hard", "soft", "off"),
    "max-skew": syntax.whole_number,
    "min-domains": _min_domains,
    "topology-key": syntax.label_key,
    "hosts": _one_of("soft", "hard", "anti-affinity", "off"),
    "host-skew": syntax.whole_number,
    "zone-anti-affinity": _one_of("keep", "remove"),
    "max-unavailable": _number_or_percentage,
    "scale-down": _one_of("even", "default"),
    "expose-zone": _one_of("on", "off"),
    "expose-zone-image": _image,
}
KEYS = (*_READERS, "tags")


def split(line: str) -> dict[str, str]:
    """Splits a constraint line into its keys and their unread values."""
    if len(line) > LONGEST_LINE:
        raise PolicyError(f"The constraint line is longer than {LONGEST_LINE} characters.")
    entries: dict[str, str] = {}
    for word in line.split():
        # People type `zones=a, b`. A word that has no key of its own continues such a list.
        previous = next(reversed(entries), "")
        listing = previous and (entries[previous].endswith(",") or word.startswith(","))
        if listing and word.partition("=")[0] not in (*KEYS, *JUJU_KEYS):
            entries[previous] += word
            continue
        key, equals, value = word.partition("=")
        if not equals or not key:
            raise PolicyError(f"{word!r} is not key=value. Write, for example, zones=a,b spread=hard.")
        if entries.setdefault(key, value) != value:
            raise PolicyError(f"{key} is given twice, as {entries[key]!r} and {value!r}.", key)
    return entries


def from_entries(entries: Mapping[str, str]) -> Policy:
    """Reads a policy from the line's keys and values, or raises PolicyError."""
    values: dict[str, Any] = {}
    for key, text in entries.items():
        if key in _READERS:
            values[key.replace("-", "_")] = _READERS[key](key, text)
        elif key != "tags" and key not in JUJU_KEYS:
            raise PolicyError(f"{key!r} is not a constraint key.{_suggestion(key)}")
    from_tags = tags.parse(entries.get("tags", ""))
    for name, setting in (("topology_key", tags.SPREAD_KEY), ("max_skew", tags.SPREAD_SKEW)):
        tagged = getattr(from_tags, name)
        if tagged is not None and values.get(name, tagged) != tagged:
            key = name.replace("_", "-")
            raise PolicyError(f"{key} is {values[name]}, but {setting} in tags is {tagged}.", key)
    return from_tags.overlaid(Policy(**values))


def _suggestion(key: str) -> str:
    setting = key if key in tags.SETTINGS else tags.misspelt_setting(key)
    if setting:
        return f" Did you mean tags={setting}=…?"
    return wording.did_you_mean(key, KEYS) or f" The keys are {', '.join(KEYS)}."


def parse(line: str) -> Policy:
    return from_entries(split(line))


def notices(line: str) -> list[str]:
    ignored = [key for key in split(line) if key in JUJU_KEYS]
    return [f"Ignored {', '.join(ignored)}: Juju constraints that do not concern placement."] if ignored else []


def to_entries(policy: Policy) -> dict[str, str]:
    """Returns the keys and values of the line that states this policy."""
    entries = {}
    for key in _READERS:
        value = getattr(policy, key.replace("-", "_"))
        if value is None:
            continue
        if not value and key in NOTHING:
            entries[key] = NOTHING[key]
        elif isinstance(value, tuple):
            entries[key] = ",".join(value)
        else:
            entries[key] = str(value)
    if tagged := tags.format_tags(policy):
        entries["tags"] = tagged
    return entries


def format_line(policy: Policy) -> str:
    return " ".join(f"{key}={value}" for key, value in to_entries(policy).items())
