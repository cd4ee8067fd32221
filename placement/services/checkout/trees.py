"""Reads, compares and changes nested maps and lists. No function alters its arguments."""

from collections.abc import Iterator
from typing import Any

Route = tuple[str | int, ...]
# The keys by which an item of a list is recognised after it has changed.
_IDENTIFYING = ("name", "topologyKey", "key")


def at(tree: Any, route: Route) -> Any:
    """Returns the value at the end of the route, or None if there is none."""
    for step in route:
        if isinstance(tree, dict):
            tree = tree.get(step)
        elif isinstance(tree, list) and isinstance(step, int) and step < len(tree):
            tree = tree[step]
        else:
            return None
    return tree


def list_at(tree: Any, route: Route) -> list[Any]:
    found = at(tree, route)
    return found if isinstance(found, list) else []


def with_value(tree: Any, route: Route, value: Any) -> Any:
    if not route:
        return value
    step, rest = route[0], route[1:]
    if isinstance(tree, list) and isinstance(step, int):
        return [*tree[:step], with_value(at(tree, (step,)), rest, value), *tree[step + 1 :]]
    parent = tree if isinstance(tree, dict) else {}
    return {**parent, step: with_value(parent.get(step), rest, value)}


def without(tree: Any, route: Route) -> Any:
    """Removes a map's key, and with it each map that is left empty."""
    parent = at(tree, route[:-1])
    if not isinstance(parent, dict) or route[-1] not in parent:
        return tree
    rest = {key: value for key, value in parent.items() if key != route[-1]}
    if not rest and len(route) > 1 and isinstance(route[-2], str):
        return without(tree, route[:-1])
    return with_value(tree, route[:-1], rest)


def walk(tree: Any, route: Route = ()) -> Iterator[tuple[Route, Any]]:
    """Yields every value with its route, parents first."""
    yield route, tree
    if isinstance(tree, dict | list):
        for step, child in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from walk(child, (*route, step))


def begins_with(route: Route, start: Route) -> bool:
    return route[: len(start)] == start


def dotted(route: Route) -> str:
    return ".".join(map(str, route))


def differences(old: Any, new: Any, route: Route = ()) -> Iterator[Route]:
    """Yields the route of each value that differs. Lists of unequal length differ as a whole."""
    if old == new:
        return
    if isinstance(old, dict | None) and isinstance(new, dict | None) and (old or new):
        old, new = old or {}, new or {}
        for key in old | new:
            if old.get(key) is None and new.get(key) is None and (key in old) != (key in new):
                yield (*route, key)
            yield from differences(old.get(key), new.get(key), (*route, key))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, (old_item, new_item) in enumerate(zip(old, new, strict=True)):
            yield from differences(old_item, new_item, (*route, index))
    else:
        yield route


def merged(lower: Any, upper: Any) -> Any:
    """Lays one layer of values over another, as Helm does with values files: maps merge, and null is kept."""
    if not isinstance(lower, dict) or not isinstance(upper, dict):
        return upper
    return lower | {key: merged(lower.get(key), value) for key, value in upper.items()}


def override(old: Any, new: Any) -> Any:
    """Returns the layer that turns `old` into `new`. Maps merge, so it takes null to remove a key."""
    if not isinstance(old, dict) or not isinstance(new, dict):
        return new
    layer = {key: None for key in old if key not in new}
    for key, value in new.items():
        if key not in old or old[key] != value:
            layer[key] = override(old.get(key), value)
    return layer


def rebased(source: Any, old: Any, new: Any, *, nulls: bool = False) -> Any:
    """Makes in `source` the change from `old` to `new`, where `old` is what `source` renders to.

    What does not change stays as the source has it, which may be a template, or absent because something else adds it.
    With `nulls`, a removed key is set to null, as a patch needs.
    """
    if old == new:
        return source
    if old is None and isinstance(new, dict):
        old = {}
    if isinstance(old, dict) and isinstance(new, dict):
        result = dict(source) if isinstance(source, dict) else {}
        for key in old | new:
            if key not in new and nulls:
                result[key] = None
            elif key not in new:
                result.pop(key, None)
            elif key not in old or old[key] != new[key]:
                result[key] = rebased(result.get(key), old.get(key), new[key], nulls=nulls)
        return result
    if isinstance(old, list) and isinstance(new, list):
        return _rebased_list(source if isinstance(source, list) else [], old, new)
    return new


def _rebased_list(source: list[Any], old: list[Any], new: list[Any]) -> list[Any]:
    if all(at(item, ("name",)) for item in (*source, *old, *new)):
        return _rebased_by_name(source, old, new)
    if len(source) != len(old):
        # Something else adds items, so the source's own are known only by being equal to rendered ones.
        kept = [item for item in source if item in new or item not in old]
        return kept + [item for item in new if item not in old] if source else new
    result = []
    for item, index in zip(new, predecessors(old, new), strict=True):
        result.append(item if index is None else rebased(source[index], old[index], item))
    return result


def _rebased_by_name(source: list[Any], old: list[Any], new: list[Any]) -> list[Any]:
    """Containers, volumes and mounts come from several places at once, so only those that change are stated."""
    removed = {item["name"] for item in old} - {item["name"] for item in new}
    result = [item for item in source if item["name"] not in removed]
    for item in new:
        if item in old:
            continue
        earlier = next((other for other in old if other["name"] == item["name"]), None)
        index = next((index for index, own in enumerate(result) if own["name"] == item["name"]), len(result))
        own = at(result, (index,)) or {"name": item["name"]}
        result[index : index + 1] = [rebased(own, earlier, item)]
    return result


def predecessors(old: list[Any], new: list[Any]) -> list[int | None]:
    """Returns, for each new item, the index of the old one that it equals or else stems from."""
    found: list[int | None] = [None] * len(new)
    for matches in (lambda one, other: one == other, _is_same_item):
        for position, item in enumerate(new):
            if found[position] is None:
                free = (index for index in range(len(old)) if index not in found)
                found[position] = next((index for index in free if matches(old[index], item)), None)
    return found


def _is_same_item(old: Any, new: Any) -> bool:
    if type(old) is not type(new):
        return False
    return not isinstance(old, dict) or all(old.get(key) == new.get(key) for key in _IDENTIFYING)
