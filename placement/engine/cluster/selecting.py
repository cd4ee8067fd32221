"""Finds which of many selectors match a set of labels, or the reverse, without trying every pair."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Generic, TypeVar

from placement.engine.cluster.selectors import Selector, matches

T = TypeVar("T")


class LabelledItems(Generic[T]):
    """Items that carry labels, looked up by selector."""

    def __init__(self) -> None:
        self._items: list[tuple[Mapping[str, str], T]] = []
        self._by_label: dict[tuple[str, str], list[int]] = defaultdict(list)
        # A selector's answer, and how many of the items it has been tried on. Items are only ever added.
        self._answers: dict[Selector, tuple[int, list[T]]] = {}

    def add(self, labels: Mapping[str, str], item: T) -> None:
        for label in labels.items():
            self._by_label[label].append(len(self._items))
        self._items.append((labels, item))

    def selected_by(self, selector: Selector) -> list[T]:
        tried, found = self._answers.get(selector, (-1, []))
        if tried != len(self._items):
            found = [item for labels, item in self._candidates(selector) if matches(selector, labels)]
            self._answers[selector] = len(self._items), found
        return found

    def _candidates(self, selector: Selector) -> list[tuple[Mapping[str, str], T]]:
        """The items that meet the selector's most selective In requirement, or all items if it has none."""
        choices: list[list[list[int]]] = []
        for requirement in selector:
            if requirement.operator == "In":
                values = dict.fromkeys(requirement.values)
                choices.append([self._by_label.get((requirement.key, value), []) for value in values])
        if not choices:
            return self._items
        narrowest = min(choices, key=lambda lists: sum(map(len, lists)))
        return [self._items[position] for position in chain.from_iterable(narrowest)]


class SelectingItems(Generic[T]):
    """Items that carry a selector, looked up by labels."""

    def __init__(self) -> None:
        self._by_label: dict[tuple[str, str] | None, list[tuple[Selector, T]]] = defaultdict(list)

    def add(self, selector: Selector | None, item: T) -> None:
        if selector is None:
            return
        choices = []
        for requirement in selector:
            if requirement.operator == "In":
                choices.append([(requirement.key, value) for value in set(requirement.values)])
        if not choices:
            self._by_label[None].append((selector, item))
            return
        # Filed under its least shared label, so that a label common to a whole fleet makes no long list.
        least_shared = min(choices, key=lambda labels: sum(len(self._by_label[label]) for label in labels))
        for label in least_shared:
            self._by_label[label].append((selector, item))

    def selecting(self, labels: Mapping[str, str]) -> Iterator[T]:
        for label in (None, *labels.items()):
            for selector, item in self._by_label.get(label, ()):
                if matches(selector, labels):
                    yield item
