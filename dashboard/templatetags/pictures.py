"""Bars, heat cells and tiles. They are sized by attributes and classes, since the content policy allows no styles."""

import math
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

from placement.engine.cluster import wording
from placement.engine.cluster.objects import Key
from placement.services.reports.zone_map import Box, Tile

register = template.Library()
_HUES = 8


def _percent(part: int, whole: int) -> int:
    return min(round(100 * part / whole), 100) if whole else 0


def _shade(part: int, whole: int) -> int:
    """Returns a share in quarters, rounded up so that only nothing at all is unshaded."""
    return math.ceil(4 * part / whole)


@register.simple_tag
def track(part: int, whole: int) -> SafeString:
    """Draws a bar that is filled to `part` of `whole`. Screen readers skip it, as the numbers are printed beside it."""
    return format_html(
        '<svg class="track" aria-hidden="true"><rect width="{}%" height="100%" rx="3"/></svg>', _percent(part, whole)
    )


@register.filter
def minus(whole: int, part: int) -> int:
    return whole - part


@register.simple_tag(takes_context=True)
def zone_prefix(context: Context) -> str:
    """Returns the start that all the cluster's zones share, which narrow columns leave out."""
    return wording.shared_prefix([zone.name for zone in context["zones"] if zone.name])


@register.filter
def without_prefix(zone: str, prefix: str) -> str:
    return zone.removeprefix(prefix)


@register.simple_tag(takes_context=True)
def heat_cells(context: Context, distribution: Mapping[str, int]) -> SafeString:
    """Draws a cell for each of the cluster's zones, shaded from 0 to 4 by its share of the workload."""
    total = sum(distribution.values()) or 1
    counts = [distribution.get(zone.name, 0) for zone in context["zones"]]
    cells = [(_shade(count, total), count) for count in counts]
    return format_html_join("", '<td class="number cell"><span class="heat heat-{}">{}</span></td>', cells)


@register.inclusion_tag("parts/bars.html", takes_context=True)
def bars(context: Context, distribution: Mapping[str, int], beside: Mapping[str, int] | None = None) -> dict[str, Any]:
    """Draws a bar of pods for each zone, to a scale that also fits the distribution `beside` it."""
    beside = beside or {}
    cluster_zones = [zone.name for zone in context["zones"] if zone.name]
    # The blank zone, of nodes that have none, comes last.
    names = sorted({*cluster_zones, *distribution, *beside}, key=lambda name: (not name, name))
    return {
        "rows": [(name, distribution.get(name, 0)) for name in names],
        "most": max([1, *distribution.values(), *beside.values()]),
    }


@register.simple_tag
def pod_tiles(tiles: Iterable[Tile]) -> SafeString:
    """Draws a tile for each pod.

    There may be thousands, so they are out of the tab order: the search box and a node's list do the same by keyboard.
    """
    # Not with format_html, which is several times slower.
    links = []
    for tile in tiles:
        picked = " picked" if tile.picked else ""
        title = escape(f"{tile.name} ({tile.status})")
        links.append(
            f'<a class="tile {escape(tile.status.lower())} {_hue(tile.owner)}{picked}" '
            f'href="?workload={_address(tile.owner)}" title="{title}" tabindex="-1" data-swap></a>'
        )
    return SafeString("".join(links))


def _hue(owner: Key) -> str:
    return f"hue-{zlib.crc32(owner.name.encode()) % _HUES}"


@lru_cache(maxsize=4096)
def _address(owner: Key) -> str:
    return quote("/".join(owner))


def _node_look(box: Box) -> str:
    if not box.ready:
        return "notready"
    if box.cordoned:
        return "cordoned"
    cpu_percent = _percent(box.cpu_requested, box.cpu_allocatable)
    return f"load heat-{_shade(cpu_percent, 100)}"


@register.simple_tag
def node_tiles(boxes: Iterable[Box], workload: str) -> SafeString:
    """Draws a tile for each node, as a link that opens the node and keeps `workload` picked."""
    quoted_workload = quote(workload)
    links = []
    for box in boxes:
        picked = " picked" if box.picked else ""
        links.append(
            f'<a class="tile {_node_look(box)}{picked}" '
            f'href="?workload={quoted_workload}&amp;node={quote(box.name)}" title="{escape(box.name)}" '
            'tabindex="-1" data-swap data-reveals="opened-node"></a>'
        )
    return SafeString("".join(links))
