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
_WINDOW = re.compile(
    r"(?:(?P<days>[a-z][a-z,\s-]*?)\s+)?"
    r"(?P<start>[0-9]{1,2}:[0-5][0-9])\s*-\s*(?P<end>[0-9]{1,2}:[0-5][0-9])"
)
_LONGEST_WINDOW_TEXT = 200
_DAY_MINUTES = 24 * 60
# Enough for every minute of one day a month to wait for a weekday, which can take 14 months.
_MOST_CLOSED_TIMES = 30 * _DAY_MINUTES


class Window(NamedTuple):
    """A span of time on some weekdays, with Monday as 0. `start` and `end` are minutes after midnight.

    A window that ends before it starts runs into the next morning.
    """

    days: frozenset[int]
    start: int
    end: int

    def contains(self, local: datetime) -> bool:
        minute = local.hour * 60 + local.minute
        today = local.weekday()
        if self.start < self.end:
            return today in self.days and self.start <= minute < self.end
        yesterday = (today - 1) % 7
        opened_today = today in self.days and minute >= self.start
        open_since_yesterday = yesterday in self.days and minute < self.end
        return opened_today or open_since_yesterday


def _weekday(name: str) -> int:
    for number, day in enumerate(_DAYS):
        if len(name) >= 3 and day.startswith(name):
            return number
    raise Invalid(f"{name!r} is not a day of the week.", "windows")


def _weekdays(text: str) -> frozenset[int]:
    """Parses days and spans of days, such as `mon,wed-fri`. A span may run over the end of the week."""
    days = set()
    for span in text.split(","):
        first_name, _, last_name = span.partition("-")
        last = _weekday(last_name.strip() or first_name.strip())
        first = _weekday(first_name.strip())
        for offset in range((last - first) % 7 + 1):
            days.add((first + offset) % 7)
    return frozenset(days)


def _minute_of_day(clock_time: str) -> int:
    hours, minutes = clock_time.split(":")
    return int(hours) * 60 + int(minutes)


def window(text: str) -> Window:
    """Parses a window such as `Mon-Fri 22:00-06:00`. One that names no days holds on every day."""
    match = _WINDOW.fullmatch(text[:_LONGEST_WINDOW_TEXT].strip().lower().replace("\N{EN DASH}", "-"))
    if match:
        start = _minute_of_day(match["start"])
        end = _minute_of_day(match["end"])
        if start != end and start < _DAY_MINUTES and end <= _DAY_MINUTES:
            return Window(_weekdays(match["days"] or "mon-sun"), start, end)
    raise Invalid(f"{text!r} is not a window. Write, for example, Mon-Fri 22:00-06:00, or 02:00-04:00.", "windows")


def check_time_zone(name: str) -> None:
    known = available_timezones()
    if name not in known:
        raise Invalid(
            f"{name!r} is not a time zone, such as Europe/Berlin.{wording.did_you_mean(name, known)}",
            "time_zone",
        )


def _is_allowed(windows: list[Window], local: datetime) -> bool:
    return not windows or any(allowed.contains(local) for allowed in windows)


def is_open(windows: Iterable[str], time_zone: str, moment: datetime) -> bool:
    """Whether the moment is inside one of the windows. With no window, any time will do."""
    local = moment.astimezone(ZoneInfo(time_zone))
    return _is_allowed([window(text) for text in windows], local)


def runs(cron: str, time_zone: str, windows: Iterable[str], after: datetime) -> Iterator[datetime]:
    """Yields the cron expression's due times that are inside the windows, in UTC.

    A fixed time that a clock change skips or repeats is due once.
    """
    if len(cron.split()) != 5:
        raise Invalid("A cron expression has five fields: minute, hour, day, month, weekday, as in 0 3 * * *.", "cron")
    try:
        times = CronSim(cron, after.astimezone(ZoneInfo(time_zone)))
    except (CronSimError, ValueError) as error:
        raise Invalid(f"{cron!r} is not a cron expression: {error}.", "cron") from error
    parsed_windows = [window(text) for text in windows]
    closed_in_a_row = 0
    for local in times:
        if not _is_allowed(parsed_windows, local):
            closed_in_a_row += 1
            if closed_in_a_row > _MOST_CLOSED_TIMES:
                return
            continue
        closed_in_a_row = 0
        due = local.astimezone(UTC)
        # In the hour that a clock repeats, the next local time can be one that has already passed.
        if due > after:
            yield due
