from django.conf import settings
from rest_framework.exceptions import Throttled
from rest_framework.throttling import UserRateThrottle


class RequestsAMinute(UserRateThrottle):
    """Counted in each web process's memory, so that a read costs no write to the database."""

    def get_rate(self) -> str | None:
        return f"{settings.API_REQUESTS_A_MINUTE}/minute" if settings.API_REQUESTS_A_MINUTE else None

    def throttle_failure(self) -> bool:
        limit = settings.API_REQUESTS_A_MINUTE
        raise Throttled(self.wait(), f"The limit is {limit} requests a minute (ZONEWISE_API_RATE).")
