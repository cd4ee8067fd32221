"""A mapping with some entries changed, which is worked out only if somebody reads it."""

from collections.abc import Collection, ItemsView, Iterator, Mapping, ValuesView
from functools import cached_property
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Patched(Mapping[K, V]):
    """Copying a large cluster's pods for each of thousands of what-ifs would cost more than all else that they do."""

    def __init__(self, base: Mapping[K, V], removed: Collection[K], added: Mapping[K, V]) -> None:
        self._base = base
        self._removed = removed
        self._added = added

    @cached_property
    def _entries(self) -> dict[K, V]:
        # A loop, because one patch may lie on top of more others than calls can be nested.
        patches = [self]
        while isinstance(patches[-1]._base, Patched):
            patches.append(patches[-1]._base)
        entries = dict(patches[-1]._base)
        for patch in reversed(patches):
            for key in patch._removed:
                del entries[key]
            entries.update(patch._added)
        return entries

    def __getitem__(self, key: K) -> V:
        return self._entries[key]

    def __iter__(self) -> Iterator[K]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def values(self) -> ValuesView[V]:
        return self._entries.values()

    def items(self) -> ItemsView[K, V]:
        return self._entries.items()
