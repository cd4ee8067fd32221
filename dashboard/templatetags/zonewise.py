"""Template helpers, built in to every template."""

import json
import shlex
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
from django import template
from django.template.context import Context
from django.templatetags.static import static
from django.urls import reverse
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from dashboard import glossary, posting
from placement.engine.cluster import pools, wording
from placement.engine.cluster.objects import Key
from placement.models import Change, Cluster, Finding
from placement.services.base import audit
from placement.services.reports.verdict import Phrase

register = template.Library()

# Every status has a shape and a word as well as a colour.
_LOOKS: dict[str, tuple[str, tuple[str, ...]]] = {
    "bad": (
        "\N{HEAVY MULTIPLICATION X}",
        (
            "critical",
            "no",
            "fail",
            "failed",
            "NotReady",
            "Failed",
            "down",
            "goes dark",
            "unsafe",
            "differs",
            "would be refused",
        ),
    ),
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
            "incomplete",
            "held-back",
            "awaited",
            "drifted",
            "orphaned",
            "worsened",
            "may grow",
            "at its limit",
            "overloaded",
            "hints off",
            "drops requests",
            "not safe",
        ),
    ),
    "good": (
        "\N{CHECK MARK}",
        (
            "ok",
            "pass",
            "yes",
            "succeeded",
            "done",
            "clears",
            "sent",
            "Ready",
            "ready",
            "healthy",
            "fresh",
            "compliant",
            "caught up",
            "in-place",
            "safe",
            "as predicted",
            "grows",
            "zone-local",
        ),
    ),
    "busy": (
        "\N{CLOCKWISE OPEN CIRCLE ARROW}",
        ("running", "queued", "Starting", "Terminating", "rolling out", "intended", "not replaced yet", "booting"),
    ),
}


def _looks_by_status() -> dict[str, tuple[str, str]]:
    looks = {}
    for tone, (sign, statuses) in _LOOKS.items():
        for status in statuses:
            looks[status] = (tone, sign)
    return looks


_LOOK_OF = _looks_by_status()
_MOST_FIX_BUTTONS = 3
_DIFF_CLASSES = {"+": "added", "-": "removed"}

register.filter("zone_name", wording.zone_name)
register.filter("duration", wording.duration)
register.filter("terms_in", glossary.terms_in)


@register.filter
def look(status: str) -> str:
    """Returns the CSS class that colours this status."""
    tone, _ = _LOOK_OF.get(status, ("plain", ""))
    return tone


@register.filter
def finding_title(code: str) -> str:
    return glossary.FINDING_TITLES.get(code, code)


@register.filter
def cause_title(code: str) -> str:
    return glossary.CAUSE_TITLES.get(code, code)


@register.filter
def cause_titles(codes: Iterable[str]) -> list[str]:
    return [cause_title(code) for code in codes]


@register.simple_tag
def linked_counts(cluster: Cluster, phrases: Iterable[Phrase]) -> SafeString:
    """Joins the phrases of a verdict, with each count as a link to the workloads behind it."""
    matrix = reverse("matrix", args=[cluster.name])
    parts = []
    for text, result in phrases:
        parts.append([format_html('<a href="{}?result={}">{}</a>', matrix, result, text) if result else text])
    return format_html_join("", "{}", parts)


@register.simple_tag
def finding_codes() -> list[str]:
    return sorted(glossary.FINDING_TITLES)


@register.filter
def badge(status: str) -> SafeString:
    tone, sign = _LOOK_OF.get(status, ("plain", "?" if status == "unknown" else "\N{BULLET}"))
    word = "n/a" if status == "not-applicable" else status.replace("-", " ")
    return format_html('<span class="badge {}"><span aria-hidden="true">{}</span> {}</span>', tone, sign, word)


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
def amounts(by_resource: Mapping[str, int]) -> str:
    """As in "3500m cpu, 15Gi memory". A resource of which there is none is left out."""
    return ", ".join(
        wording.plural(amount, "pod") if name == "pods" else f"{wording.amount(name, amount)} {name}"
        for name, amount in by_resource.items()
        if amount
    )


@register.filter
def pairs(mapping: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """A template's own `.items` would find a label that is called "items" first."""
    return sorted(mapping.items())


@register.filter
def new_nodes(needed: object) -> str:
    """Describes NewNodes, as values or as they are stored."""
    return pools.describe(msgspec.convert(needed, list[pools.NewNodes]))


@register.filter
def diff_lines(diff: str | Change) -> list[tuple[str, str]]:
    """Returns each line of a diff, after the CSS class that colours it."""
    text = audit.diff_of(diff) if isinstance(diff, Change) else diff
    return [(_DIFF_CLASSES.get(line[:1], ""), line) for line in text.splitlines()]


@register.simple_tag(takes_context=True)
def workload_url(context: Context, subject: Any, name: str = "workload") -> str:
    """Returns the address, in the page's cluster, of anything with a namespace, kind and name; blank if it has none."""
    if isinstance(subject, dict):
        parts = [subject["namespace"], subject["kind"], subject["name"]]
    else:
        parts = [subject.namespace, subject.kind, subject.name]
    if not context["cluster"] or any(not part or "/" in part for part in parts):
        return ""
    return reverse(name, args=[context["cluster"].name, *parts])


@register.simple_tag
def fix_scopes(operated: list[str], namespace: str = "") -> list[Key]:
    """Returns what a page about this namespace, or about all, offers to fix. A blank among `operated` is all."""
    if "" in operated or namespace in operated:
        return [Key(namespace, "", "")]
    if namespace or len(operated) > _MOST_FIX_BUTTONS:
        return []
    return [Key(own, "", "") for own in operated]


@register.filter
def severity_to_fix(findings: Iterable[Finding]) -> str:
    """Returns the least severity that a workload's Fix button searches for, or a blank if nothing is to be fixed."""
    severities = {finding.severity for finding in findings if not finding.muted_reason}
    if severities == {"info"}:
        return "info"
    return "warning" if severities else ""


@register.simple_tag(takes_context=True)
def sort_header(context: Context, column: str, label: str, css_class: str = "") -> SafeString:
    query = context["request"].GET.copy()
    # A first click on a count or a time puts the largest first.
    largest_first = context["sort_columns"][column][0].startswith("-")
    first, second = ("descending", "ascending") if largest_first else ("ascending", "descending")
    direction = {column: first, f"-{column}": second}.get(query.get("sort", ""), "none")
    query["sort"] = f"-{column}" if direction == first else column
    query.pop("page", None)
    return format_html(
        '<th class="{}" aria-sort="{}"><a href="?{}" data-swap>{}</a></th>',
        css_class,
        direction,
        query.urlencode(),
        label,
    )


@register.simple_tag(takes_context=True)
def curl(context: Context, route: str, body: object, pk: object = None) -> str:
    """Returns the curl command for the API call that does what the page does."""
    url = context["request"].build_absolute_uri(reverse(route, args=[pk] if pk else []))
    headers = '-H "Authorization: Bearer $TOKEN" -H "Content-Type: application/json"'
    return f"curl {headers} \\\n  {shlex.quote(url)} \\\n  -d {shlex.quote(json.dumps(body or {}))}"


@register.simple_tag(takes_context=True)
def csrf_token(context: Context) -> SafeString:
    """Takes the place of Django's tag, which no form can leave out, to add the fields of `dashboard.posting`."""
    fields = {"csrfmiddlewaretoken": context["csrf_token"], **posting.hidden_fields(context["request"])}
    # Firefox would otherwise put a used key back into a page that it reloads.
    return format_html_join("", '<input type="hidden" name="{}" value="{}" autocomplete="off">', fields.items())


@register.simple_tag
def icon(name: str) -> SafeString:
    return format_html(
        '<svg class="icon" aria-hidden="true"><use href="{}#{}"/></svg>', static("zonewise/icons.svg"), name
    )
