"""A Service's flows as a picture and as a table, and its figures in words."""

from typing import Any, NamedTuple

import msgspec
from django import template

from placement.engine.cluster import wording
from placement.engine.traffic import answer, shares
from placement.engine.traffic.answer import LoadChange, Traffic

register = template.Library()
register.filter("percent", answer.percent)
register.filter("times", answer.times)

# In the picture's own units: the height of a zone's row, and the width of a band that carries every request.
_ROW = 64
_ALL_REQUESTS = 56


class _Band(NamedTuple):
    path: str
    width: str
    crosses: bool


class _Zone(NamedTuple):
    name: str
    calls: float
    # What its callers send to each zone.
    sends: list[float]
    pods: int
    load: float | None
    is_overloaded: bool


@register.simple_tag
def traffic_caveat() -> str:
    return answer.CAVEAT


@register.filter
def load_changes(impact: dict[str, Any] | None) -> list[LoadChange]:
    """Returns those of a stored Impact. One from an earlier release has none."""
    return msgspec.convert((impact or {}).get("traffic", []), list[LoadChange])


@register.inclusion_tag("traffic/flows.html")
def flows(traffic: Traffic) -> dict[str, Any]:
    sent = {(flow.callers_in, flow.pods_in): flow.share for flow in traffic.flows}
    calls = shares.summed((flow.callers_in, flow.share) for flow in traffic.flows)
    names = sorted({*calls, *traffic.endpoints})
    zones = []
    for name in names:
        load = traffic.load.get(name)
        sends = [sent.get((name, target), 0) for target in names]
        is_overloaded = load is not None and load > answer.OVERLOAD
        zones.append(_Zone(name, calls.get(name, 0), sends, traffic.endpoints.get(name, 0), load, is_overloaded))
    prefix = wording.shared_prefix([name for name in names if name])
    return {"zones": zones, "prefix": prefix, "bands": _bands(traffic, names), "height": _ROW * len(names)}


def _bands(traffic: Traffic, names: list[str]) -> list[_Band]:
    """The bands that leave or reach a zone lie side by side, centred on its row."""

    def tops(totals: dict[str, float]) -> dict[str, float]:
        return {name: (row + 0.5) * _ROW - totals.get(name, 0) * _ALL_REQUESTS / 2 for row, name in enumerate(names)}

    leaving = tops(shares.summed((flow.callers_in, flow.share) for flow in traffic.flows))
    arriving = tops(shares.summed((flow.pods_in, flow.share) for flow in traffic.flows))
    bands = []
    for flow in traffic.flows:
        width = flow.share * _ALL_REQUESTS
        start, end = leaving[flow.callers_in] + width / 2, arriving[flow.pods_in] + width / 2
        leaving[flow.callers_in] += width
        arriving[flow.pods_in] += width
        path = f"M0 {start:.1f}C50 {start:.1f} 50 {end:.1f} 100 {end:.1f}"
        bands.append(_Band(path, f"{max(width, 1):.1f}", flow.callers_in != flow.pods_in))
    return bands
