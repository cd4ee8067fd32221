"""A stated pool as people write it, in a command, a form, a request or a policy file."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sized
from contextlib import contextmanager

import msgspec

from placement.engine.cluster import labels, wording
from placement.engine.cluster.declared import StatedPool
from placement.engine.cluster.objects import Taint
from placement.engine.constraints import syntax
from placement.engine.constraints.policy import PolicyError
from placement.kube import shapes
from placement.services.base.errors import Invalid

_MOST_ITEMS = 50
_LONGEST_ARRIVAL_SECONDS = 86400
_LARGEST_AMOUNT = 2**50
_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
# Every other resource has a domain or a size in its name.
_PLAIN_RESOURCES = ("cpu", "memory", "pods", "ephemeral-storage")
_BINARY_UNITS = {"Ti": 2**40, "Gi": 2**30, "Mi": 2**20, "Ki": 2**10}


class Statement(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True, rename="camel", kw_only=True):
    """The fields are those of StatedPool, with quantities and taints as kubectl writes them."""

    name: str
    zones: list[str] = []
    max_nodes: int | None = None
    max_per_zone: int | None = None
    per_zone: bool | None = None
    arrival_seconds: int | None = None
    like: str = ""
    allocatable: dict[str, str | int | float] = {}
    labels: dict[str, str] = {}
    taints: list[str] = []

    @property
    def subject(self) -> str:
        return f"pool {self.name[:80]}"


def pairs(field: str, items: Iterable[str]) -> dict[str, str]:
    """Reads NAME=VALUE items."""
    found: dict[str, str] = {}
    for item in items:
        name, equals, value = item.partition("=")
        if not equals:
            raise Invalid(f"{field}: {item[:80]!r} is not NAME=VALUE.", field)
        if found.setdefault(name, value) != value:
            raise Invalid(f"{field}: {name[:80]} is given twice.", field)
    return found


def parse(statement: Statement) -> StatedPool:
    """Raises Invalid for a statement that could hold in no cluster."""
    for field in ("zones", "allocatable", "labels", "taints"):
        _require_few(field, getattr(statement, field))
    if statement.like and statement.allocatable:
        raise Invalid("Give a node to copy or the amounts of a new node, and not both.", "like")
    if statement.per_zone is False and statement.max_per_zone is not None:
        raise Invalid("Only a pool that is a group in each zone has a maximum in each zone.", "max_per_zone")
    with _as_refusal():
        return StatedPool(
            name=syntax.label_value("name", statement.name),
            zones=tuple(sorted({syntax.label_value("zones", zone) for zone in statement.zones})),
            max_nodes=_within(statement.max_nodes, 0, syntax.LARGEST_NUMBER, "The maximum", "max_nodes"),
            max_per_zone=_within(statement.max_per_zone, 0, syntax.LARGEST_NUMBER, "The maximum", "max_per_zone"),
            per_zone=statement.per_zone,
            arrival_seconds=_within(
                statement.arrival_seconds, 1, _LONGEST_ARRIVAL_SECONDS, "The time, in seconds,", "arrival_seconds"
            ),
            like=statement.like,
            allocatable=_allocatable(statement.allocatable),
            labels=_labels(statement.labels),
            taints=tuple(map(_taint, sorted(set(statement.taints)))),
        )


def of(stated: StatedPool) -> Statement:
    """Returns the statement that `parse` reads as this very pool."""
    fields = msgspec.structs.asdict(stated)
    fields["zones"] = list(stated.zones)
    fields["allocatable"] = {resource: _exactly(resource, amount) for resource, amount in stated.allocatable.items()}
    fields["taints"] = [str(taint) for taint in stated.taints]
    return Statement(**fields)


@contextmanager
def _as_refusal() -> Iterator[None]:
    try:
        yield
    except PolicyError as error:
        raise Invalid(str(error), error.key) from error


def _require_few(field: str, items: Sized) -> None:
    if len(items) > _MOST_ITEMS:
        raise Invalid(f"{field} takes up to {_MOST_ITEMS} entries.", field)


def _within(number: int | None, least: int, most: int, noun: str, field: str) -> int | None:
    if number is not None and not least <= number <= most:
        raise Invalid(f"{noun} is from {least} to {most}.", field)
    return number


def _allocatable(quantities: Mapping[str, str | float]) -> dict[str, int]:
    amounts = {}
    for resource, quantity in sorted(quantities.items()):
        syntax.label_key("allocatable", resource)
        if resource not in _PLAIN_RESOURCES and "/" not in resource and not resource.startswith("hugepages-"):
            hint = wording.did_you_mean(resource, _PLAIN_RESOURCES)
            raise Invalid(f"allocatable: {resource} is not a resource.{hint}", "allocatable")
        try:
            amounts[resource] = math.floor(shapes.quantity(quantity) * (1000 if resource == "cpu" else 1))
        except ValueError as error:
            raise Invalid(f"allocatable: for {resource}, {error}.", "allocatable") from error
        if amounts[resource] > _LARGEST_AMOUNT:
            raise Invalid(f"allocatable: no node has so much {resource}.", "allocatable")
    if amounts and not (amounts.get("cpu") and amounts.get("memory", 0) >= _BINARY_UNITS["Mi"]):
        raise Invalid("allocatable needs cpu, and memory with its unit, such as cpu=4,memory=15Gi.", "allocatable")
    return amounts


def _exactly(resource: str, amount: int) -> str:
    """Writes a quantity without rounding it, so that an export is imported unchanged."""
    if resource == "cpu":
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    for suffix, unit in _BINARY_UNITS.items():
        if amount and amount % unit == 0:
            return f"{amount // unit}{suffix}"
    return str(amount)


def _labels(given: Mapping[str, str]) -> dict[str, str]:
    for key, value in given.items():
        if syntax.label_key("labels", key) in (*labels.ZONE_KEYS, labels.HOSTNAME):
            raise Invalid(f"labels: each new node gets its own {key}. For zones, state the pool's zones.", "labels")
        if value:
            syntax.label_value("labels", value)
    return dict(sorted(given.items()))


def _taint(text: str) -> Taint:
    selected, _, effect = text.rpartition(":")
    if effect not in _EFFECTS:
        effects = ", ".join(_EFFECTS)
        raise Invalid(f"taints: {text[:80]!r} is not KEY=VALUE:EFFECT or KEY:EFFECT. The effects: {effects}.", "taints")
    key, _, value = selected.partition("=")
    return Taint(syntax.label_key("taints", key), effect, value and syntax.label_value("taints", value))
