"""Template helpers, built in to every template."""

from collections.abc import Mapping
from typing import Any

from django import template
from django.template.context import Context
from django.urls import reverse
from django.utils.html import format_html
from django.utils.safestring import SafeString

from placement.engine import wording
from placement.models import Change
from placement.services import audit

register = template.Library()

# Every status has a shape and a word as well as a colour.
_LOOKS = {
    "bad": ("\N{HEAVY MULTIPLICATION X}", ("critical", "no", "failed", "NotReady", "Failed", "down", "goes dark")),
    "warn": (
        "\N{BLACK UP-POINTING TRIANGLE}",
        (
            "warning",
            "Pending",
            "stale",
            "cordoned",
            "degraded",
            "rolled-back",
            "awaiting-approval",
            "under budget",
            "paused",
            "due",
            "gave-up",
            "halted",
            "awaited",
        ),
    ),
    "good": (
        "\N{CHECK MARK}",
        ("ok", "yes", "succeeded", "done", "Ready", "ready", "healthy", "fresh", "compliant", "caught up"),
    ),
    "busy": (
        "\N{CLOCKWISE OPEN CIRCLE ARROW}",
        ("running", "queued", "Starting", "Terminating", "rolling out", "intended"),
    ),
}
_LOOK_OF = {word: (look, sign) for look, (sign, words) in _LOOKS.items() for word in words}

register.filter("zone_name", wording.zone_name)


@register.filter
def badge(status: str) -> SafeString:
    look, sign = _LOOK_OF.get(status, ("plain", "?" if status == "unknown" else "\N{BULLET}"))
    word = "n/a" if status == "not-applicable" else status.replace("-", " ")
    return format_html('<span class="badge {}"><span aria-hidden="true">{}</span> {}</span>', look, sign, word)


@register.filter
def get(mapping: Mapping[str, Any], key: str) -> Any:
    return mapping.get(key, 0)


@register.filter
def cpu(millicores: int) -> str:
    return f"{millicores / 1000:,.1f}".removesuffix(".0")


@register.filter
def memory(size: int) -> str:
    return f"{size / 2**30:,.0f} GiB" if size >= 10 * 2**30 else f"{size / 2**30:.1f} GiB"


@register.filter
def percent(part: int, whole: int) -> int:
    return min(round(100 * part / whole), 100) if whole else 0


@register.filter
def heat(pods: int, distribution: Mapping[str, int]) -> int:
    """From 0 to 4, by the zone's share of the workload."""
    return -(-4 * pods // sum(distribution.values())) if pods else 0


@register.filter
def diff_lines(diff: str | Change) -> list[tuple[str, str]]:
    text = audit.diff_of(diff) if isinstance(diff, Change) else diff
    return [({"+": "added", "-": "removed"}.get(line[:1], ""), line) for line in text.splitlines()]


@register.simple_tag(takes_context=True)
def workload_url(context: Context, subject: Any, name: str = "workload") -> str:
    """For anything with a namespace, kind and name, in the page's cluster."""
    parts = [
        subject[each] if isinstance(subject, dict) else getattr(subject, each) for each in ("namespace", "kind", "name")
    ]
    if not context["cluster"] or any(not part or "/" in part for part in parts):
        return ""
    return reverse(name, args=[context["cluster"].name, *parts])


@register.inclusion_tag("parts/bars.html", takes_context=True)
def bars(context: Context, distribution: Mapping[str, int], beside: Mapping[str, int] | None = None) -> dict[str, Any]:
    """Pods per zone. With `beside`, both are drawn to one scale."""
    names = {*(zone.name for zone in context["zones"] if zone.name), *distribution, *(beside or ())}
    most = max([1, *distribution.values(), *(beside or {}).values()])
    return {
        "rows": [(name, distribution.get(name, 0)) for name in sorted(names, key=lambda name: (not name, name))],
        "most": most,
    }
