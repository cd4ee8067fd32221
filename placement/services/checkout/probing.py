"""Finds which of a chart's values feed which field of a workload, by giving each a marker and rendering.

Names decide only which keys are tried first. A key counts when its marker turns up in the workload.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from placement.engine.cluster.rules import Document
from placement.services.checkout import trees, yaml_style
from placement.services.checkout.trees import Route

_MARKER = "zonewise-probe-"
_HINTS = {
    "nodeSelector": "nodeselector",
    "affinity": "affinit",
    "topologySpreadConstraints": "spread|topolog",
    "strategy": "strateg|unavailable|rolling",
    "updateStrategy": "strateg|unavailable|rolling",
    "annotations": "annotations",
    "initContainers": "initcontainer",
    "volumes": "volumes",
    "containers": "mounts",
}
# Keys that stand beside a pod's other settings, and so show where a key that values.yaml omits would be read.
_POD_SETTINGS = {"nodeSelector", "affinity", "tolerations", "replicas", "replicaCount", "podAnnotations", "global"}
_PRESET_WORDS = ("soft", "hard", "preferred", "required")
_AT_ONCE = 48


class Shape(Enum):
    MAP = auto()
    LIST = auto()
    SCALAR = auto()
    # YAML in a string, which the chart passes through `tpl`.
    MAP_AS_TEXT = auto()
    LIST_AS_TEXT = auto()


@dataclass(frozen=True)
class Outlet:
    """A key of the values, and the field of the workload in which its value appears."""

    key: Route
    field: Route
    is_text: bool


@dataclass(frozen=True)
class _Probe:
    key: Route
    # The shapes that are still to be tried.
    shapes: tuple[Shape, ...]


def _keys(values: Document) -> Iterator[tuple[Route, Any]]:
    for key, value in trees.walk(values):
        if key and all(isinstance(step, str) for step in key):
            yield key, value


def _unlisted_keys(values: Document, templates: str, hint: re.Pattern[str]) -> Iterator[Route]:
    """Yields the keys that templates may read although the values do not list them."""
    maps = [(key, value) for key, value in [((), values), *_keys(values)] if isinstance(value, dict)]
    # Helm gives each subchart a `global`.
    charts = [key for key, value in maps if not key or "global" in value]
    for mention in sorted(set(re.findall(r"\.Values((?:\.\w+)+)", templates))):
        yield from ((*chart, *mention[1:].split(".")) for chart in charts)
    names = sorted(name for name in set(re.findall(r"\.([a-z]\w+)", templates)) if hint.search(name))
    for key, value in maps:
        if _POD_SETTINGS.intersection(value):
            yield from ((*key, name) for name in names)


def _shapes(value: Any, is_list: bool, *, is_likely: bool) -> tuple[Shape, ...]:
    plain, text = (Shape.LIST, Shape.LIST_AS_TEXT) if is_list else (Shape.MAP, Shape.MAP_AS_TEXT)
    if isinstance(value, dict | list):
        own = Shape.MAP if isinstance(value, dict) else Shape.LIST
        return tuple(dict.fromkeys((own, plain, text))) if is_likely and not value else (own,)
    if isinstance(value, str) and ("\n" in value or ": " in value):
        return (Shape.LIST_AS_TEXT if value.lstrip().startswith("-") else Shape.MAP_AS_TEXT,)
    if not is_likely:
        return (plain,) if value is None else ()
    if value is None or value == "":
        return (plain, text, Shape.SCALAR) if value is None else (text, plain, Shape.SCALAR)
    return () if isinstance(value, bool) else (Shape.SCALAR,)


def _marker(number: int, shape: Shape) -> Any:
    name = f"{_MARKER}{number}"
    if shape is Shape.SCALAR:
        return name
    value = {name: "x"} if shape in (Shape.MAP, Shape.MAP_AS_TEXT) else [{"name": name}]
    return value if shape in (Shape.MAP, Shape.LIST) else yaml_style.Style().block(value) + "\n"


def _fields_with(manifest: Document, number: int, shape: Shape) -> Iterator[Route]:
    name = f"{_MARKER}{number}"
    for route, value in trees.walk(manifest):
        if shape is Shape.SCALAR:
            if value == name:
                yield route
        elif route[-1:] == (name,):
            yield route[:-1]
        elif value == name and route[-1] == "name":
            yield route[:-2]


class Prober:
    """`render` returns the workload under more values, or None if the chart fails or no longer has it."""

    def __init__(self, values: Document, templates: str, render: Callable[[Document], Document | None]) -> None:
        self.values = values
        self.templates = templates
        self.render = render

    def outlets(self, part: Route, old: Any, new: Any) -> Iterator[list[Outlet]]:
        """Yields the outlets in, at or above this part of the workload, a few at a time and the likeliest first.

        The part is `old` now, and is to be `new`.
        """
        is_list = isinstance(old, list) or isinstance(new, list)
        hint = re.compile(_HINTS[str(part[-1])], re.IGNORECASE)
        likely, others = [], []
        for key, value in self._candidates(hint).items():
            is_likely = bool(hint.search(str(key[-1])))
            is_section = isinstance(value, dict) and any(isinstance(item, dict | list) for item in value.values())
            if shapes := _shapes(value, is_list, is_likely=is_likely):
                if is_likely:
                    likely.append(_Probe(key, shapes))
                elif not is_section:
                    others.append(_Probe(key, shapes))
            elif value not in (None, "") and hint.search(trees.dotted(key)):
                others.append(_Probe(key, (Shape.SCALAR,)))
        others.sort(key=lambda probe: (not re.search("pod|merge|spec", trees.dotted(probe.key), re.I), len(probe.key)))
        for group in _groups(likely):
            yield from self._outlets_among(group, part)
        # A chart that copies only the keys that it knows lets no marker through, but does let the new value through.
        for probe in likely if new else ():
            if probe.shapes[0] in (Shape.MAP, Shape.LIST):
                manifest = self.render(trees.with_value({}, probe.key, new))
                if manifest and trees.at(manifest, part) != old:
                    yield [Outlet(probe.key, part, is_text=False)]
        for group in _groups(others):
            yield from self._outlets_among(group, part)

    def _candidates(self, hint: re.Pattern[str]) -> dict[Route, Any]:
        candidates = dict(_keys(self.values))
        for key in _unlisted_keys(self.values, self.templates, hint):
            parent = trees.at(self.values, key[:-1])
            if isinstance(parent, dict) or (parent is None and hint.search(str(key[-1]))):
                candidates.setdefault(key, None)
        return candidates

    def _outlets_among(self, probes: list[_Probe], part: Route) -> Iterator[list[Outlet]]:
        while probes:
            layer: Document = {}
            for number, probe in enumerate(probes):
                layer = trees.with_value(layer, probe.key, _marker(number, probe.shapes[0]))
            manifest = self.render(layer)
            if manifest is None:
                yield from self._outlets_despite_failure(probes, part)
                return
            found = []
            for number, probe in enumerate(probes):
                is_text = probe.shapes[0] in (Shape.MAP_AS_TEXT, Shape.LIST_AS_TEXT)
                for field in _fields_with(manifest, number, probe.shapes[0]):
                    if trees.begins_with(field, part) or trees.begins_with(part, field):
                        found.append(Outlet(probe.key, field, is_text))
            if not found:
                return
            # A component's own key before a global one.
            yield sorted(found, key=lambda outlet: ("global" in outlet.key, -len(outlet.key)))
            # One key may have hidden another, as a value hides its fallback.
            probes = [probe for probe in probes if all(probe.key != outlet.key for outlet in found)]

    def _outlets_despite_failure(self, probes: list[_Probe], part: Route) -> Iterator[list[Outlet]]:
        """Halves the group until the marker that the chart cannot take is alone, and gives that its next shape."""
        if len(probes) > 1:
            yield from self._outlets_among(probes[: len(probes) // 2], part)
            yield from self._outlets_among(probes[len(probes) // 2 :], part)
        elif shapes := probes[0].shapes[1:]:
            yield from self._outlets_among([_Probe(probes[0].key, shapes)], part)

    def presets(self, part: Route, manifest: Document) -> Iterator[Document]:
        """Yields the values that switch a preset, for each one that alters this part of the workload."""
        hint = re.compile(_HINTS[str(part[-1])] + "|preset", re.IGNORECASE)
        for key, value in _keys(self.values):
            is_word = isinstance(value, str) and value.isalpha()
            if not (
                value in _PRESET_WORDS or ((is_word or isinstance(value, bool)) and hint.search(trees.dotted(key)))
            ):
                continue
            for setting in [not value] if isinstance(value, bool) else ["", "none"]:
                layer = trees.with_value({}, key, setting)
                if (switched := self.render(layer)) is None:
                    continue
                if trees.at(switched, part) == trees.at(manifest, part):
                    break
                yield layer


def _groups(probes: Sequence[_Probe]) -> list[list[_Probe]]:
    """Splits the probes into groups that can share a rendering, in which no key lies within another."""
    groups: list[list[_Probe]] = []
    for probe in sorted(probes, key=lambda probe: probe.shapes[0] is Shape.SCALAR):
        for group in groups:
            is_nested = any(
                trees.begins_with(probe.key, other.key) or trees.begins_with(other.key, probe.key) for other in group
            )
            if len(group) < _AT_ONCE and not is_nested:
                group.append(probe)
                break
        else:
            groups.append([probe])
    return groups
