"""Holds values against a custom kind's OpenAPI schema, and searches a schema for the placement fields."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from placement.engine.cluster.rules import Document
from placement.engine.constraints.fields import AFFINITY, CONSTRAINTS, NODE_SELECTOR, TEMPLATE_FIELDS
from placement.engine.constraints.operators import Field, Item, Path

# What stands for the schema of anything below a field that takes any content.
_ANYTHING: Document = {"x-kubernetes-preserve-unknown-fields": True}
_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "integer"}
_AFFINITY_SECTIONS = ("nodeAffinity", "podAffinity", "podAntiAffinity")
_PLAIN_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]*")


def takes_anything(schema: Document) -> bool:
    """Whether the schema describes none of the content, so that a check against it says little."""
    described = schema.get("items", schema)
    return bool(described.get("x-kubernetes-preserve-unknown-fields")) and not described.get("properties")


def _below(schema: Document, step: str | Item) -> Document | None:
    found = schema.get("items") if isinstance(step, Item) else schema.get("properties", {}).get(step)
    if found is None and not isinstance(step, Item):
        found = schema.get("additionalProperties")
    if isinstance(found, dict):
        return found
    return _ANYTHING if found or schema.get("x-kubernetes-preserve-unknown-fields") else None


def at(schema: Document, path: Path) -> Document | None:
    """Returns the schema of the field at `path`, or None if the kind has no such field."""
    # Every kind has the same metadata, which its schema only refers to.
    if path[:1] == ("metadata",):
        return _ANYTHING
    for step in path:
        found = _below(schema, step)
        if found is None:
            return None
        schema = found
    return schema


def fits(schema: Document, value: object) -> bool:
    """Whether the value is of the schema's type, and among its choices. What the value contains is not looked at."""
    is_of_type = schema.get("type") in (None, _TYPES.get(type(value)))
    return is_of_type and value in schema.get("enum", [value])


def accepted(schema: Document, value: Any, refused: list[str]) -> Any:
    """Returns the value without the fields that the schema does not take, and adds their names to `refused`."""
    if isinstance(value, list):
        return [accepted(_below(schema, Item("")) or _ANYTHING, entry, refused) for entry in value]
    if not isinstance(value, dict):
        return value
    kept = {}
    for name, content in value.items():
        described = _below(schema, name)
        if described is not None and fits(described, content):
            kept[name] = accepted(described, content, refused)
        else:
            refused.append(name)
    return kept


def guess(schema: Document, names: Sequence[str]) -> tuple[tuple[Field, ...], list[Path]]:
    """Returns the fields of the component that `names` point to, or else the shallowest, and the others' paths."""
    components: dict[Path, list[Field]] = {}
    for field in _search(at(schema, ("spec",)) or {}, ("spec",)):
        parent = field.at[:-1]
        # Some kinds gather several of the fields in a wrapper of this name.
        components.setdefault(parent[:-1] if parent[-1] == AFFINITY else parent, []).append(field)
    words = set()
    for name in names:
        parts = re.findall(r"[a-z0-9]+", name.lower())
        words.update([*parts, "".join(parts)])

    def rank(parent: Path) -> tuple[int, int]:
        return -sum(isinstance(step, str) and step.lower() in words for step in parent), len(parent)

    ranked = sorted(components, key=rank)
    return (tuple(components[ranked[0]]) if ranked else ()), ranked[1:]


def _search(schema: Document, path: Path) -> Iterator[Field]:
    """Yields every field that has the name or the shape of a part of a pod's placement."""
    if "name" in schema.get("items", {}).get("properties", {}):
        # Only one list on the way can be told from a workload's name.
        if Item("") not in path:
            yield from _search(schema["items"], (*path, Item("")))
        return
    needs_containers = "containers" in schema.get("required", ())
    for name, described in schema.get("properties", {}).items():
        if not _PLAIN_NAME.fullmatch(name) or name.startswith("volume"):
            continue
        if in_pod := _part_of_pod(name, described):
            yield Field(in_pod, (*path, name), needs_containers=needs_containers)
        elif name == "podTemplate" and takes_anything(described):
            for part in TEMPLATE_FIELDS:
                yield Field((part,), (*path, name, "spec", part))
        else:
            yield from _search(described, (*path, name))


def _part_of_pod(name: str, schema: Document) -> Path:
    """Returns where in a pod spec a field of this name and shape would go; nowhere if it is about something else."""
    properties = schema.get("properties", {})
    if set(_AFFINITY_SECTIONS) <= set(properties) or (name == AFFINITY and takes_anything(schema)):
        return (AFFINITY,)
    if name in _AFFINITY_SECTIONS and fits(schema, {}):
        return AFFINITY, name
    if (name == CONSTRAINTS and fits(schema, [])) or (name == NODE_SELECTOR and fits(schema, {}) and not properties):
        return (name,)
    return ()
