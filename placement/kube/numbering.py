"""Gives the fields of a wire type their numbers in Kubernetes' protobuf, as its `generated.proto` files state them."""

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple, TypeVar

T = TypeVar("T", bound=type)
# A pair is for a field of a message that JSON writes inline: the number of that message, and the field's own in it.
Number = int | tuple[int, int]


class Numbering(NamedTuple):
    numbers: Mapping[str, Number]
    # The fields that differ among the pods of one owner. All the others together are decoded once for them all.
    individual: Collection[str]


NUMBERINGS: dict[type, Numbering] = {}


def numbered(individual: Collection[str] = (), /, **numbers: Number) -> Callable[[T], T]:
    """Marks a type as one that can be read from protobuf. It inherits the numbers of its base."""

    def register(wire_type: T) -> T:
        base = NUMBERINGS.get(wire_type.__mro__[1])
        NUMBERINGS[wire_type] = Numbering({**(base.numbers if base else {}), **numbers}, individual)
        return wire_type

    return register
