"""Objects of every mirrored kind with every decoded field set, and ways to spoil each field, from the wire types."""

import json
from datetime import datetime
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import msgspec

from placement.kube import faults, shapes

REMOVED = object()
SPOILERS = (
    *(None, REMOVED, True, -1, 0, 12.5, 2**31, 10**30, "", "512MB", "12.5%", "a/b", "9" * 5000, "a\0b", "\\u0000"),
    *([], ["x"], [None], {}, {"x": 1}, {"a\0b": "c"}),
)


def is_struct(expected):
    return isinstance(expected, type) and issubclass(expected, msgspec.Struct)


def filled(expected):
    """Sound JSON of this type, in which no field is left out."""
    expected = faults.unwrapped(expected)
    origin, arguments = get_origin(expected), get_args(expected)
    if is_struct(expected):
        return {field.encode_name: filled(field.type) for field in msgspec.structs.fields(expected)}
    if origin is dict:
        return {"key": filled(arguments[1])}
    if origin is list:
        return [filled(arguments[0])]
    if origin is Literal:
        return arguments[0]
    if expected == shapes.Quantity:
        return "1"
    if origin in (Annotated, Union, UnionType):
        return filled(arguments[0])
    return {str: "1", int: 1, bool: True, datetime: "2026-01-01T00:00:00Z", Any: {}}[expected]


def paths(document, above=()):
    """The path to every value in the JSON, containers included."""
    if isinstance(document, dict | list):
        for step, below in document.items() if isinstance(document, dict) else enumerate(document):
            yield (*above, step)
            yield from paths(below, (*above, step))


def spoiled(document, path, spoiler):
    document = container = json.loads(json.dumps(document))
    for step in path[:-1]:
        container = container[step]
    if spoiler is REMOVED:
        del container[path[-1]]
    else:
        container[path[-1]] = spoiler
    return document


def spelled(path):
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).lstrip(".")
