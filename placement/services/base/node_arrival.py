"""How long a job lets a pod wait for a node that an autoscaler has yet to add."""

from django.conf import settings


def deadline(arrival_seconds: int) -> float:
    """A first machine can fail to start, so there is time for a second, besides the wait that any pod gets."""
    return 2 * arrival_seconds + float(settings.ROLLBACK_SECONDS)
