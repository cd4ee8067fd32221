"""Lays a workload's history out for the chart: a band a zone, and above them a lane for each cause."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple, get_args

from placement.engine.cluster import wording
from placement.services.reports.history import Cause, Event, Timeline

_TICKS = 4


class Band(NamedTuple):
    """`path` is in a box 100 wide and 100 high, which the page stretches. Positions are percentages."""

    label: str
    now: int
    path: str
    downs: list[tuple[float, float]]
    is_pending: bool = False


@dataclass
class Chart:
    lanes: dict[str, list[tuple[float, Event]]]
    bands: list[Band]
    most: int
    ticks: list[datetime]
    time_format: str

    @property
    def marks(self) -> list[float]:
        return sorted({position for lane in self.lanes.values() for position, _ in lane})


def history(timeline: Timeline, cluster_zones: list[str]) -> Chart:
    samples, span = timeline.samples, timeline.until - timeline.since
    most = max(1, *(max([each.pending, *each.zones.values()]) for each in samples))

    def position(at: datetime) -> float:
        return round(min(max(100 * ((at - timeline.since) / span), 0), 100), 2)

    def steps(counts: list[int]) -> str:
        moves = "".join(
            f"H{position(each.at)}V{100 - 100 * n / most:.1f}" for each, n in zip(samples, counts, strict=True)
        )
        # Its sides lie outside the box, where they are not taken for a change.
        return f"M{position(samples[0].at) or -1} 100V{100 - 100 * counts[0] / most:.1f}{moves}H101V100"

    bands = []
    zones = {*filter(None, cluster_zones), *(zone for each in samples for zone in each.zones)}
    for zone in sorted(zones, key=lambda zone: (not zone, zone)):
        counts = [each.zones.get(zone, 0) for each in samples]
        edges = [(position(each.since), position(each.until)) for each in timeline.downs if each.zone == zone]
        downs = [(left, round(right - left, 2)) for left, right in edges]
        bands.append(Band(wording.zone_name(zone), counts[-1], steps(counts), downs))
    if any(waiting := [each.pending for each in samples]):
        bands.append(Band("Pending", waiting[-1], steps(waiting), [], is_pending=True))
    lanes = {
        cause: marks
        for cause in get_args(Cause)
        if (marks := [(position(each.at), each) for each in timeline.events if each.cause == cause])
    }
    time_format = "H:i:s" if span < timedelta(minutes=20) else "H:i" if span <= timedelta(days=1) else "M j H:i"
    return Chart(lanes, bands, most, [timeline.since + span * n / (_TICKS - 1) for n in range(_TICKS)], time_format)
