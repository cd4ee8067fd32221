"""Small phrases that every explanation shares."""

from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from functools import lru_cache


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def duration(seconds: int) -> str:
    """A time as people say it, such as "45 s", "6 min 5 s" or "2 h"."""
    parts = ((seconds // 3600, "h"), (seconds % 3600 // 60, "min"), (seconds % 60, "s"))
    return " ".join(f"{amount} {unit}" for amount, unit in parts if amount) or "0 s"


def zone_name(zone: str) -> str:
    return zone or "no zone"


def shared_prefix(names: Sequence[str]) -> str:
    """The leading words that all the names share, as "us-east-" is of us-east-1a and us-east-1b. Never a whole name."""
    prefix = ""
    for words in zip(*(name.split("-")[:-1] for name in names), strict=False):
        if len(set(words)) > 1:
            break
        prefix += f"{words[0]}-"
    return prefix


def listed(names: Iterable[str], most: int = 5) -> str:
    """The names with commas between them, cut short with "and N more"."""
    items = list(names)
    shown = ", ".join(items[:most])
    return f"{shown} and {len(items) - most} more" if len(items) > most else shown


def one_place(fault_domains: Iterable[str]) -> str:
    names = listed(sorted(fault_domains))
    return f"AKS fault domains ({names}) are racks, not availability zones, and count as one place."


def storable(text: str, longest: int) -> str:
    """The text as any database takes it: cut to length, and with neither NUL nor half a surrogate pair."""
    return text[:longest].encode(errors="replace").decode().replace("\0", "?")


def failure(error: Exception) -> str:
    """An error that nobody foresaw, as it is shown to people."""
    return storable(f"{type(error).__name__}: {error}", 300)


def counts(per_domain: Mapping[str, int]) -> str:
    """Pods by zone or other domain, as in "a: 2, b: 1"."""
    return listed((f"{zone_name(domain)}: {pods}" for domain, pods in per_domain.items()), most=8) or "no pods"


@lru_cache(maxsize=1024)
def amount(resource: str, value: int) -> str:
    """A quantity as Kubernetes writes it, such as 250m or 1.5Gi."""
    if resource == "cpu":
        return f"{value / 1000:g}" if value % 1000 == 0 or value > 10_000 else f"{value}m"
    if resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-"):
        return f"{value / 2**30:.1f}Gi".replace(".0G", "G") if abs(value) >= 2**30 else f"{value // 2**20}Mi"
    return str(value)


def nearest(word: str, choices: Iterable[str]) -> str | None:
    """The choice that was probably meant: a slip of the finger, one that ends in the word, or the most similar."""
    options = sorted(choices)
    lowered = word.lower()
    # A zone is often called by its last letter alone.
    endings = (f"/{lowered}", f"-{lowered}", *(f"{digit}{lowered}" for digit in range(10)))
    if slip := get_close_matches(word, options, n=1, cutoff=0.85):
        return slip[0]
    for option in options:
        if option.lower() == lowered or option.lower().endswith(endings):
            return option
    return next(iter(get_close_matches(word, options, n=1, cutoff=0.6)), None)


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    meant = nearest(word, choices)
    return f" Did you mean {meant}?" if meant else ""
