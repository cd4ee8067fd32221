"""Which failures are worth another try, and how long work that Zonewise starts by itself waits for that."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from placement.kube import errors as kube
from placement.models.job_data import Failure
from placement.services.base.errors import ClusterDown, Conflict, NotFound, Refused, ServiceError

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


def failure_of(error: ServiceError) -> Failure:
    """Describes the error that ended a job.

    It may pass if the cluster was away, or if something changed under the job: a new preview starts from that change.
    """
    is_passing = isinstance(error, ClusterDown | Conflict | NotFound | Refused) or isinstance(
        error.__cause__, kube.Conflict
    )
    return Failure(code=error.code, may_pass=is_passing)


def may_pass(result: Mapping[str, Any]) -> bool:
    """Whether the failed job with this result could succeed later with nobody doing anything."""
    return Failure.read(result).may_pass
