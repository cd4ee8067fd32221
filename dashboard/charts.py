"""Lays a workload's history out for the chart: a band a zone, and above them a lane for each cause."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple, get_args

from placement.engine.cluster import wording
from placement.services.reports.history import Cause, Event, Timeline

_TICKS = 4


class Band(NamedTuple):
    """One zone's pods over time. `path` is in a 100 by 100 box, which the page stretches; positions are percentages."""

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
        positions: set[float] = set()
        for lane in self.lanes.values():
            positions.update(position for position, _ in lane)
        return sorted(positions)


def history(timeline: Timeline, cluster_zones: list[str]) -> Chart:
    span = timeline.until - timeline.since
    most = 1
    zones = {zone for zone in cluster_zones if zone}
    for sample in timeline.samples:
        most = max(most, sample.pending, *sample.zones.values())
        zones.update(sample.zones)

    bands = []
    # The blank zone, of nodes that have none, comes last.
    for zone in sorted(zones, key=lambda zone: (not zone, zone)):
        counts = [sample.zones.get(zone, 0) for sample in timeline.samples]
        path = _step_path(timeline, counts, most)
        bands.append(Band(label=wording.zone_name(zone), now=counts[-1], path=path, downs=_downs(timeline, zone)))
    pending = [sample.pending for sample in timeline.samples]
    if any(pending):
        path = _step_path(timeline, pending, most)
        bands.append(Band(label="Pending", now=pending[-1], path=path, downs=[], is_pending=True))

    ticks = [timeline.since + span * tick / (_TICKS - 1) for tick in range(_TICKS)]
    return Chart(lanes=_lanes(timeline), bands=bands, most=most, ticks=ticks, time_format=_time_format(span))


def _position(timeline: Timeline, at: datetime) -> float:
    """Returns how far along the chart a time is, from 0 to 100."""
    share = (at - timeline.since) / (timeline.until - timeline.since)
    return round(min(max(100 * share, 0), 100), 2)


def _step_path(timeline: Timeline, counts: list[int], most: int) -> str:
    """Returns the SVG path of a line that steps to each sample's count."""
    positions = [_position(timeline, sample.at) for sample in timeline.samples]
    heights = [100 - 100 * count / most for count in counts]
    steps = "".join(f"H{position}V{height:.1f}" for position, height in zip(positions, heights, strict=True))
    # Its sides lie outside the box, where they are not taken for a change.
    left = positions[0] or -1
    return f"M{left} 100V{heights[0]:.1f}{steps}H101V100"


def _downs(timeline: Timeline, zone: str) -> list[tuple[float, float]]:
    """Returns the left edge and the width of each time that the zone was down."""
    downs = []
    for down in timeline.downs:
        if down.zone == zone:
            left = _position(timeline, down.since)
            right = _position(timeline, down.until)
            downs.append((left, round(right - left, 2)))
    return downs


def _lanes(timeline: Timeline) -> dict[str, list[tuple[float, Event]]]:
    lanes = {}
    for cause in get_args(Cause):
        marks = [(_position(timeline, event.at), event) for event in timeline.events if event.cause == cause]
        if marks:
            lanes[cause] = marks
    return lanes


def _time_format(span: timedelta) -> str:
    if span < timedelta(minutes=20):
        return "H:i:s"
    if span <= timedelta(days=1):
        return "H:i"
    return "M j H:i"
