from datetime import datetime
from itertools import islice

import pytest

from placement.services.base import timetable
from placement.services.base.errors import Invalid

BERLIN = "Europe/Berlin"
# Cron, time zone, windows, the moment after which to look, and the next runs, in UTC.
RUNS = {
    "a time zone": ("0 3 * * *", "Asia/Kolkata", [], "2027-01-01 00:00", ["01-01 21:30", "01-02 21:30"]),
    "a skipped time": ("30 2 * * *", BERLIN, [], "2027-03-27 12:00", ["03-28 01:00", "03-29 00:30"]),
    "a repeated time": ("30 2 * * *", BERLIN, [], "2027-10-30 12:00", ["10-31 00:30", "11-01 01:30"]),
    "from inside the repeated hour": ("30 2 * * *", BERLIN, [], "2027-10-31 01:10", ["11-01 01:30"]),
    "hourly through it": ("0 * * * *", BERLIN, [], "2027-10-30 23:30", ["10-31 00:00", "10-31 01:00", "10-31 02:00"]),
    "a window over midnight": (
        "0 * * * *", "UTC", ["Fri 23:00-01:00"], "2027-01-01 00:00", ["01-01 23:00", "01-02 00:00", "01-08 23:00"],
    ),
    "Sun to Mon": ("0 3 * * *", "UTC", ["Sun-Mon 2:00-4:00"], "2027-01-01 00:00", ["01-03 03:00", "01-04 03:00"]),
    "2 windows": ("0 * * * *", "UTC", ["1:00-2:00", "23:00-24:00"], "2027-01-01 00:00", ["01-01 01:00", "01-01 23:00"]),
    "a window 13 months away": ("* * 1 * *", "UTC", ["Sun 02:00-03:00"], "2027-08-02 00:00", ["10-01 02:00"]),
}  # fmt: skip


@pytest.mark.parametrize(("cron", "zone", "windows", "after", "expected"), RUNS.values(), ids=RUNS)
def test_next_runs(cron, zone, windows, after, expected):
    runs = timetable.runs(cron, zone, windows, datetime.fromisoformat(f"{after}Z"))
    assert [f"{each:%m-%d %H:%M}" for each in islice(runs, len(expected))] == expected


@pytest.mark.parametrize("text", ["", "night", "22:00", "25:00-26:00", "02:00-02:00", "Mo 01:00-02:00", "01:60-02:00"])
def test_bad_windows_are_refused(text):
    with pytest.raises(Invalid):
        timetable.window(text)
