"""Words the news of one look: a message for all that has lasted, and one for all that has cleared."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from placement.engine.cluster import wording
from placement.engine.cluster.objects import Key
from placement.engine.findings.subject import SEVERITIES, FindingCode
from placement.services.monitoring import notifications
from placement.services.monitoring.notifications import as_text, link

_MOST_LISTED = 15


class Item(NamedTuple):
    key: Key
    code: str
    # Blank if it has cleared.
    severity: str
    message: str
    # A sentence on the workloads that fail because of this one.
    dependants: str = ""


def announce_lasting(cluster: str, items: Sequence[Item], existing: Collection[Key]) -> None:
    """Roots come first, as mending one mends many, and objectives come before what explains them."""
    items = sorted(items, key=_order)
    missing = [item.key for item in items if item.code == FindingCode.OBJECTIVE_MISSED]
    if len(missing) > 1:
        what = f"{len(missing)} workloads miss their objectives"
    elif missing:
        what = f"{missing[0]} misses its objective"
    else:
        what = f"{items[0].code} in {items[0].key}" if len(items) == 1 else f"{len(items)} findings need attention"
    tone = "failure" if any(item.severity == "critical" for item in items) else "warning"
    notifications.queue(tone, f"{cluster}: {what}{_others(items, set(missing))}", _listed(cluster, items, existing))


def announce_cleared(cluster: str, items: Sequence[Item], existing: Collection[Key]) -> None:
    items = sorted(items, key=lambda item: (item.code != FindingCode.OBJECTIVE_MISSED, item))
    mended = [item.key for item in items if item.code == FindingCode.OBJECTIVE_MISSED]
    if len(mended) > 1:
        what = f"{len(mended)} workloads no longer miss their objectives"
    elif mended:
        what = f"{mended[0]} no longer misses its objective"
    elif len(items) == 1:
        what = f"{items[0].code} in {items[0].key} has cleared"
    else:
        what = f"{len(items)} findings have cleared"
    notifications.queue("success", f"{cluster}: {what}{_others(items, set(mended))}", _listed(cluster, items, existing))


def _order(item: Item) -> tuple[object, ...]:
    is_objective = item.code == FindingCode.OBJECTIVE_MISSED
    return not item.dependants, SEVERITIES.index(item.severity), not is_objective, item.key, item.code


def _others(items: Sequence[Item], named: Collection[Key]) -> str:
    """Ends a title about objectives, if the message also tells of other workloads."""
    others = sum(item.key not in named for item in items) if named else 0
    return f", and {wording.plural(others, 'other finding')}" if others else ""


def _listed(cluster: str, items: Sequence[Item], existing: Collection[Key]) -> str:
    paragraphs = []
    for item in items[:_MOST_LISTED]:
        heading = as_text(f"{item.key}: {item.code} ({item.severity or 'cleared'})")
        page = link("clusters", cluster, "workloads", *item.key) if item.key in existing else ""
        paragraphs.append(paragraph(heading, as_text(item.message), as_text(item.dependants), page))
    if len(items) > _MOST_LISTED:
        others = wording.plural(len(items) - _MOST_LISTED, "other")
        paragraphs.append(paragraph(f"And {others}.", link("clusters", cluster)))
    return "\n\n".join(paragraphs)


def paragraph(*lines: str) -> str:
    return "\n".join(line for line in lines if line)
