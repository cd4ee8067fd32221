"""Reads the period that evidence is asked for."""

import re
from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple

from placement.services.base.errors import Invalid

DEFAULT_SINCE = "90d"
_UNITS = {"h": "hours", "d": "days", "w": "weeks"}
_LONGEST_DAYS = 3660


class Period(NamedTuple):
    since: datetime
    until: datetime


def read(since: str, until: str, now: datetime) -> Period:
    """Each end is a time ago, a day in UTC or a moment. A blank `until` is now, and no period goes beyond now."""
    began = _moment(since.strip() or DEFAULT_SINCE, "since", now)
    ended = min(_moment(until.strip(), "until", now), now) if until.strip() else now
    if began >= ended:
        message = f"The period must begin before it ends, on {ended:%Y-%m-%d at %H:%M} UTC."
        raise Invalid(f"{message} It would begin on {began:%Y-%m-%d at %H:%M}.", "since")
    if now - began > timedelta(days=_LONGEST_DAYS):
        raise Invalid(f"The period may begin up to {_LONGEST_DAYS} days ago.", "since")
    return Period(began, ended)


def _moment(text: str, field: str, now: datetime) -> datetime:
    if re.fullmatch(r"[0-9]+ ?[mM]", text):
        raise Invalid(f"{text[:40]!r} could be minutes or months. Give hours, days or weeks: 12h, 90d or 4w.", field)
    try:
        if ago := re.fullmatch(r"([0-9]{1,6}) ?([hdw])", text.lower()):
            return now - timedelta(**{_UNITS[ago[2]]: int(ago[1])})
        if re.fullmatch(r"[0-9]{4}-[0-9]{2}-[0-9]{2}", text):
            midnight = datetime.combine(date.fromisoformat(text), time.min, UTC)
            # The last day belongs to the period.
            return midnight + timedelta(days=1) if field == "until" else midnight
        moment = datetime.fromisoformat(text)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError) as error:
        forms = "a time ago such as 12h, 90d or 4w, a day such as 2026-10-01, or a moment such as 2026-10-01T08:00Z"
        raise Invalid(f"{field} takes {forms}, not {text[:40]!r}.", field) from error
