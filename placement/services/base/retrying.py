"""How long work that Zonewise starts by itself waits after a failure."""

from datetime import timedelta

_FIRST_BACK_OFF = timedelta(seconds=45)
LONGEST_BACK_OFF = timedelta(minutes=30)
# After this many failures in a row, the back-off is at its longest.
MOST_FAILURES_COUNTED = 7


def back_off(failures: int) -> timedelta:
    """Returns the wait after this many failures in a row, which doubles with each."""
    if not failures:
        return timedelta()
    doubled: timedelta = _FIRST_BACK_OFF * 2 ** (min(failures, MOST_FAILURES_COUNTED) - 1)
    return min(doubled, LONGEST_BACK_OFF)
