"""Names the field for which an object could not be decoded. Only such objects come here, so it need not be fast."""

from collections.abc import Iterator
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin

import msgspec

from placement.kube.shapes import Checked, Shape, Shaped

_ABSENT = object()
_fields = cache(msgspec.structs.fields)


class NulCharacter(ValueError):
    """PostgreSQL stores no text that holds one."""


class _Leaf(NamedTuple):
    path: str
    value: Any
    expected: Any


def cause(document: object, wire_type: type, error: Exception) -> str:
    """Says what is wrong with an object's JSON, as in "spec.replicas: expected int >= 0".

    `error` is what decoding it raised, and stands in if no single field is at fault.
    """
    find = _nul if isinstance(error, NulCharacter) else _malformation
    for leaf in _leaves(document, wire_type, ""):
        if fault := find(leaf):
            return f"{leaf.path or 'the object'}: {fault}"
    return str(error) or type(error).__name__


@cache
def unwrapped(expected: Any) -> Any:
    """The type that a field's JSON must fit when it is not null."""
    if get_origin(expected) is Annotated:
        shapes = [note.shape for note in get_args(expected)[1:] if isinstance(note, Shaped)]
        return unwrapped(shapes[0]) if shapes else expected
    if get_origin(expected) in (Union, UnionType):
        choices = [choice for choice in get_args(expected) if choice is not NoneType]
        return unwrapped(choices[0]) if len(choices) == 1 else expected
    return expected


def _leaves(value: Any, expected: Any, path: str) -> Iterator[_Leaf]:
    """Walks the JSON along its type, down to each plain value, and to each that is not the container it should be."""
    if value is None and NoneType in get_args(expected):
        return
    expected = unwrapped(expected)
    is_struct = isinstance(expected, type) and issubclass(expected, msgspec.Struct)
    if is_struct and isinstance(value, dict):
        for field in _fields(expected):
            if field.required or field.encode_name in value:
                below = f"{path}.{field.encode_name}" if path else field.encode_name
                yield from _leaves(value.get(field.encode_name, _ABSENT), field.type, below)
        if issubclass(expected, Shape):
            # Such JSON is stored whole, with any fields that its shape does not name.
            yield _Leaf(path, value, Any)
    elif get_origin(expected) is dict and isinstance(value, dict):
        for key, item in value.items():
            yield _Leaf(path, key, str)
            yield from _leaves(item, get_args(expected)[1], f"{path}.{key}")
    elif get_origin(expected) is list and isinstance(value, list):
        for position, item in enumerate(value):
            yield from _leaves(item, get_args(expected)[0], f"{path}[{position}]")
    else:
        yield _Leaf(path, value, expected)


def _nul(leaf: _Leaf) -> str:
    return "holds a NUL character" if _holds_nul(leaf.value) else ""


def _holds_nul(value: object) -> bool:
    if isinstance(value, dict):
        return any(map(_holds_nul, (*value, *value.values())))
    if isinstance(value, list):
        return any(map(_holds_nul, value))
    return isinstance(value, str) and "\0" in value


def _malformation(leaf: _Leaf) -> str:
    if leaf.value is _ABSENT:
        return "is missing"
    try:
        msgspec.convert(leaf.value, leaf.expected)
        for check in _checks(leaf.expected):
            check.check(leaf.value)
    except msgspec.ValidationError as error:
        complaint = str(error).replace("`", "")
        return complaint[0].lower() + complaint[1:]
    except ValueError as error:
        return str(error)
    return ""


def _checks(expected: Any) -> list[Checked]:
    return [note for note in getattr(expected, "__metadata__", ()) if isinstance(note, Checked)]
