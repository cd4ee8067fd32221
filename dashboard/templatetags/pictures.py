"""Bars, heat cells and tiles. They are sized by attributes and classes, since the content policy allows no styles."""

import zlib
from collections.abc import Iterable, Mapping
from functools import lru_cache
from html import escape
from typing import Any
from urllib.parse import quote

from django import template
from django.template.context import Context
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from placement.engine.cluster.objects import Key
from placement.services.reports.zone_map import Box, Tile

register = template.Library()
_HUES = 8


def _percent(part: int, whole: int) -> int:
    return min(round(100 * part / whole), 100) if whole else 0


@register.simple_tag
def track(part: int, whole: int) -> SafeString:
    """The numbers are always printed beside it."""
    return format_html(
        '<svg class="track" aria-hidden="true"><rect width="{}%" height="100%" rx="3"/></svg>', _percent(part, whole)
    )


@register.filter
def minus(whole: int, part: int) -> int:
    return whole - part


@register.simple_tag(takes_context=True)
def heat_cells(context: Context, distribution: Mapping[str, int]) -> SafeString:
    """A cell for each of the cluster's zones, shaded from 0 to 4 by its share of the workload."""
    total = sum(distribution.values()) or 1
    counts = (distribution.get(zone.name, 0) for zone in context["zones"])
    return format_html_join(
        "",
        '<td class="number cell"><span class="heat heat-{}">{}</span></td>',
        ((-(-4 * n // total), n) for n in counts),
    )


@register.inclusion_tag("parts/bars.html", takes_context=True)
def bars(context: Context, distribution: Mapping[str, int], beside: Mapping[str, int] | None = None) -> dict[str, Any]:
    """Pods per zone. With `beside`, both are drawn to one scale."""
    names = {*(zone.name for zone in context["zones"] if zone.name), *distribution, *(beside or ())}
    most = max([1, *distribution.values(), *(beside or {}).values()])
    return {
        "rows": [(name, distribution.get(name, 0)) for name in sorted(names, key=lambda name: (not name, name))],
        "most": most,
    }


@register.simple_tag
def pod_tiles(tiles: Iterable[Tile]) -> SafeString:
    """Out of the tab order, since there may be thousands: the search box and a node's list do the same by keyboard."""
    # Not with format_html, which is several times slower.
    return SafeString(
        "".join(
            f'<a class="tile {escape(tile.status.lower())} {_hue(tile.owner)}{" picked" * tile.picked}" '
            f'href="?workload={_address(tile.owner)}" title="{escape(f"{tile.name} ({tile.status})")}" '
            'tabindex="-1" data-swap></a>'
            for tile in tiles
        )
    )


def _hue(owner: Key) -> str:
    return f"hue-{zlib.crc32(owner.name.encode()) % _HUES}"


@lru_cache(maxsize=4096)
def _address(owner: Key) -> str:
    return quote("/".join(owner))


@register.simple_tag
def node_tiles(boxes: Iterable[Box], workload: str) -> SafeString:
    def look(box: Box) -> str:
        load = -(-_percent(box.cpu_requested, box.cpu_allocatable) // 25)
        return "notready" if not box.ready else "cordoned" if box.cordoned else f"load heat-{load}"

    picked = quote(workload)
    return SafeString(
        "".join(
            f'<a class="tile {look(box)}{" picked" * bool(box.picked)}" '
            f'href="?workload={picked}&amp;node={quote(box.name)}" title="{escape(box.name)}" '
            'tabindex="-1" data-swap></a>'
            for box in boxes
        )
    )
