"""How the evidence writes shares and times."""

from collections.abc import Sequence
from datetime import UTC, datetime
from decimal import ROUND_DOWN, Decimal

import msgspec
from django import template
from django.template.loader import get_template
from django.utils.html import format_html_join
from django.utils.safestring import SafeString

from placement.engine.cluster import wording
from placement.services.reports.evidence.values import Evidence, ObjectiveRecord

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


@register.simple_tag
def objective_rows(evidence: Evidence) -> SafeString:
    """Most of thousands of workloads have fared alike, so their cells are rendered once for them all."""
    cells_template = get_template("evidence/objective_cells.html")
    rendered: dict[bytes, str] = {}
    rows = []
    for record in evidence.objectives:
        nameless = msgspec.structs.replace(record, namespace="", kind="", name="", lapses=[], revisions=[])
        content = msgspec.json.encode(nameless)
        if content not in rendered:
            rendered[content] = cells_template.render({"record": nameless, "imported": evidence.imported})
        rows.append((record.namespace, record.kind, record.name, rendered[content]))
    return format_html_join("\n", '<tr>\n<td class="name">{}/{}/<strong>{}</strong></td>\n{}</tr>', rows)
