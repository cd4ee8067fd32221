"""How the evidence writes shares and times."""

from collections.abc import Sequence
from datetime import UTC, datetime
from decimal import ROUND_DOWN, Decimal

from django import template

from placement.engine.cluster import wording
from placement.services.reports.evidence.values import ObjectiveRecord

register = template.Library()


@register.filter
def percent(share: float | None) -> str:
    """Rounds down, so that only the whole reads 100%."""
    if share is None:
        return "\N{EN DASH}"
    hundredths = (100 * Decimal(str(share))).quantize(Decimal("0.01"), ROUND_DOWN)
    return f"{hundredths.normalize():f}%"


@register.filter
def lasting(seconds: float) -> str:
    if not seconds:
        return "\N{EN DASH}"
    if seconds < 1:
        return "under 1 s"
    days, rest = divmod(int(seconds), 86400)
    if days:
        return f"{days} d {rest // 3600} h" if rest >= 3600 else f"{days} d"
    return wording.duration(rest - rest % 60 if rest >= 3600 else rest)


@register.filter
def moment(at: datetime) -> str:
    return f"{at.astimezone(UTC):%Y-%m-%d %H:%M:%S}"


@register.filter
def having(records: Sequence[ObjectiveRecord], part: str) -> list[ObjectiveRecord]:
    return [record for record in records if getattr(record, part)]
