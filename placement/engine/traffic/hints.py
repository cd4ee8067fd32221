"""How the EndpointSlice controller shares a Service's endpoints among zones under `topology-mode: Auto`."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from placement.engine.cluster import labels, wording
from placement.engine.cluster.objects import Node

# The controller gives no hints rather than overload a zone's pods by more than this share.
_MOST_OVERLOAD = 0.2


class ZoneSizes(NamedTuple):
    """The allocatable millicores by which the controller weighs the zones, or why it cannot."""

    cpu: Mapping[str, int]
    fault: str = ""


def is_worker(node: Node) -> bool:
    return node.ready and not any(label in node.labels for label in labels.CONTROL_PLANE)


def zone_sizes(nodes: Iterable[Node]) -> ZoneSizes:
    cpu: dict[str, int] = {}
    for node in filter(is_worker, nodes):
        # The controller does not read the legacy label.
        zone = node.labels.get(labels.ZONE)
        if not zone or not node.allocatable.get("cpu"):
            return ZoneSizes({}, f"node {node.name} has no {'allocatable CPU' if zone else f'label {labels.ZONE}'}")
        cpu[zone] = cpu.get(zone, 0) + node.allocatable["cpu"]
    return ZoneSizes(cpu) if len(cpu) > 1 else ZoneSizes({}, "ready nodes are in fewer than two zones")


def why_withheld(sizes: ZoneSizes, endpoints: int) -> str:
    """Says why so many ready endpoints get no hints, wherever they are. Blank if they get them."""
    if sizes.fault:
        return sizes.fault
    pods = wording.plural(endpoints, "ready pod")
    if endpoints < len(sizes.cpu):
        return f"{pods} cannot serve {len(sizes.cpu)} zones"
    if sum(_fewest(due) for due in _dues(sizes, endpoints).values()) > endpoints:
        return f"{pods} cannot be shared among {len(sizes.cpu)} zones without overloading one by more than 20%"
    return ""


def _dues(sizes: ZoneSizes, endpoints: int) -> dict[str, float]:
    # The arithmetic is in the controller's own order, since rounding decides where a due is a whole number.
    total = sum(sizes.cpu.values())
    return {zone: cpu / total * endpoints for zone, cpu in sizes.cpu.items()}


def _fewest(due: float) -> int:
    return math.ceil(due * (1 / (1 + _MOST_OVERLOAD)))


class _Lending(NamedTuple):
    """By zone, in one order: how many endpoints serve it, and how many more than its due that is."""

    serving: tuple[int, ...]
    surplus: tuple[float, ...]

    def next_loans(self) -> Iterator["_Lending"]:
        """The zone with most to spare lends one endpoint to that which lacks most. Go's map order breaks ties."""
        spare, lacking = max(self.surplus), -min(self.surplus)
        if max(spare, lacking) < 1 or min(spare, lacking) < 0.5:
            return
        for lender in (zone for zone, surplus in enumerate(self.surplus) if surplus == spare):
            for borrower in (zone for zone, surplus in enumerate(self.surplus) if surplus == -lacking):
                changes = [(zone == borrower) - (zone == lender) for zone in range(len(self.serving))]
                yield _Lending(
                    tuple(count + change for count, change in zip(self.serving, changes, strict=True)),
                    tuple(surplus + change for surplus, change in zip(self.surplus, changes, strict=True)),
                )


def allotments(sizes: ZoneSizes, endpoints: Mapping[str, int]) -> list[dict[str, int]]:
    """Returns how many endpoints serve each zone, once for each way in which ties can fall. Hints must be given."""
    dues = {zone: max(due, _fewest(due)) for zone, due in _dues(sizes, sum(endpoints.values())).items()}
    zones = sorted(dues)
    own = tuple(endpoints.get(zone, 0) for zone in zones)
    under_way = {_Lending(own, tuple(count - dues[zone] for zone, count in zip(zones, own, strict=True)))}
    ends = set()
    while under_way:
        later = {lending: set(lending.next_loans()) for lending in under_way}
        ends |= {lending.serving for lending, loans in later.items() if not loans}
        under_way = set().union(*later.values())
    # Pods in a zone that has only control plane nodes keep serving that zone, and no other.
    unweighed = {zone: count for zone, count in endpoints.items() if zone not in dues}
    return [{zone: count for zone, count in zip(zones, end, strict=True) if count} | unweighed for end in sorted(ends)]
