"""Label selectors, in one form for pods, namespaces and nodes."""

from collections.abc import Iterable, Mapping
from typing import Any

from msgspec import Struct


class Requirement(Struct, frozen=True, array_like=True, gc=False, cache_hash=True):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def accepts(self, value: str | None) -> bool:
        """Whether a label's value, None when the label is absent, meets the requirement."""
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        try:
            difference = int(value or "") - int(self.values[0])
        except (ValueError, IndexError):
            return False
        return difference > 0 if self.operator == "Gt" else difference < 0

    def __str__(self) -> str:
        match self.operator, self.values:
            case "In", (value,):
                return f"{self.key}={value}"
            case "Exists", _:
                return self.key
            case "DoesNotExist", _:
                return f"!{self.key}"
        return f"{self.key} {self.operator.lower()} ({','.join(self.values)})"


# All requirements must hold. An empty selector matches everything; an absent one (None) matches nothing.
Selector = tuple[Requirement, ...]


def matches(selector: Selector | None, labels: Mapping[str, str]) -> bool:
    if selector is None:
        return False
    # A generator would double the time of one of the engine's most frequent calls.
    for requirement in selector:  # noqa: SIM110
        if not requirement.accepts(labels.get(requirement.key)):
            return False
    return True


def equal_to(labels: Mapping[str, str]) -> Selector:
    return tuple(Requirement(key, "In", (value,)) for key, value in sorted(labels.items()))


def from_expressions(expressions: Iterable[Mapping[str, Any]] | None) -> Selector:
    return tuple(
        Requirement(expression["key"], expression["operator"], tuple(expression.get("values") or ()))
        for expression in expressions or ()
    )


def from_manifest(selector: Mapping[str, Any] | None) -> Selector | None:
    if selector is None:
        return None
    return equal_to(selector.get("matchLabels") or {}) + from_expressions(selector.get("matchExpressions"))


def narrowed(
    selector: Selector | None, keys: Iterable[str], labels: Mapping[str, str], operator: str = "In"
) -> Selector | None:
    """The selector with `matchLabelKeys` (or, with NotIn, `mismatchLabelKeys`) merged in."""
    if selector is None:
        return None
    extra = (Requirement(key, operator, (labels[key],)) for key in keys if key in labels)
    return selector + tuple(requirement for requirement in extra if requirement not in selector)


def describe(selector: Selector | None) -> str:
    return ",".join(map(str, selector)) if selector else "(none)"
