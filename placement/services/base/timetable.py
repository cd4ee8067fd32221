"""Cron expressions and maintenance windows, in a time zone."""

import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from placement.engine.cluster import wording
from placement.services.base.errors import Invalid

_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_WINDOW = re.compile(r"(?:([a-z][a-z,\s-]*?)\s+)?([0-9]{1,2}):([0-5][0-9])\s*-\s*([0-9]{1,2}):([0-5][0-9])")
_DAY_MINUTES = 24 * 60
# Enough for every minute of one day a month to wait for a weekday, which can take 14 months.
_MOST_CLOSED_TIMES = 30 * _DAY_MINUTES


class Window(NamedTuple):
    """Minutes of the day. One that ends before it starts runs into the next morning."""

    days: frozenset[int]
    start: int
    end: int

    def contains(self, local: datetime) -> bool:
        minute, day = local.hour * 60 + local.minute, local.weekday()
        if self.start < self.end:
            return day in self.days and self.start <= minute < self.end
        return (day in self.days and minute >= self.start) or ((day - 1) % 7 in self.days and minute < self.end)


def _day(name: str) -> int:
    found = [number for number, day in enumerate(_DAYS) if len(name) >= 3 and day.startswith(name)]
    if not found:
        raise Invalid(f"{name!r} is not a day of the week.", "windows")
    return found[0]


def window(text: str) -> Window:
    found = _WINDOW.fullmatch(text[:200].strip().lower().replace("\N{EN DASH}", "-"))
    start, end = (int(found[n]) * 60 + int(found[n + 1]) for n in (2, 4)) if found else (0, 0)
    if not found or start == end or start >= _DAY_MINUTES or end > _DAY_MINUTES:
        raise Invalid(f"{text!r} is not a window. Write, for example, Mon-Fri 22:00-06:00, or 02:00-04:00.", "windows")
    days: set[int] = set()
    for span in (found[1] or "mon-sun").split(","):
        first, _, last = (part.strip() for part in span.partition("-"))
        days |= {(_day(first) + step) % 7 for step in range((_day(last or first) - _day(first)) % 7 + 1)}
    return Window(frozenset(days), start, end)


def check_time_zone(name: str) -> None:
    if name not in (known := available_timezones()):
        raise Invalid(
            f"{name!r} is not a time zone, such as Europe/Berlin.{wording.did_you_mean(name, known)}",
            "time_zone",
        )


def is_open(windows: Iterable[str], time_zone: str, moment: datetime) -> bool:
    """With no window, any time will do."""
    local = moment.astimezone(ZoneInfo(time_zone))
    return any(each.contains(local) for each in parsed) if (parsed := list(map(window, windows))) else True


def runs(cron: str, time_zone: str, windows: Iterable[str], after: datetime) -> Iterator[datetime]:
    """Due times inside the windows, in UTC. A fixed time that a clock change skips or repeats is due once."""
    if len(cron.split()) != 5:
        raise Invalid("A cron expression has five fields: minute, hour, day, month, weekday, as in 0 3 * * *.", "cron")
    try:
        times = CronSim(cron, after.astimezone(ZoneInfo(time_zone)))
    except (CronSimError, ValueError) as error:
        raise Invalid(f"{cron!r} is not a cron expression: {error}.", "cron") from error
    parsed = list(map(window, windows))
    closed = 0
    for local in times:
        if not parsed or any(each.contains(local) for each in parsed):
            closed = 0
            # In the hour that a clock repeats, the next local time can be one that has already passed.
            if local.astimezone(UTC) > after:
                yield local.astimezone(UTC)
        elif (closed := closed + 1) > _MOST_CLOSED_TIMES:
            return
