"""Where the marks of an outage's timeline go, in percent of the chart's width."""

import math
from typing import NamedTuple

from placement.engine.cluster import wording
from placement.engine.predict.timeline import Phase, PhaseCode

_INTERVALS = 4
# More nodes than this would draw as one smear.
_MOST_NODE_MARKS = 40


class Lane(NamedTuple):
    phase: Phase
    # None for a phase that has no time.
    left: float | None = None
    width: float = 0
    node_marks: tuple[float, ...] = ()


class Chart(NamedTuple):
    lanes: list[Lane]
    ticks: list[str]


def of(phases: list[Phase]) -> Chart:
    latest = max((phase.until_seconds or 0 for phase in phases), default=0)
    unit = 60 if latest > 120 else 10
    step = max(math.ceil(latest / _INTERVALS / unit), 1) * unit
    ticks = [wording.duration(step * number) for number in range(_INTERVALS + 1)]
    return Chart([_lane(phase, step * _INTERVALS) for phase in phases], ticks)


def _lane(phase: Phase, span: int) -> Lane:
    if phase.from_seconds is None or phase.until_seconds is None:
        return Lane(phase)
    left = 100 * phase.from_seconds / span
    width = 100 * (phase.until_seconds - phase.from_seconds) / span
    marks = min(phase.count, _MOST_NODE_MARKS) if phase.code is PhaseCode.TAINTED else 0
    node_marks = tuple(round(left + width * number / marks, 2) for number in range(1, marks + 1))
    return Lane(phase, round(left, 2), round(width, 2), node_marks)
