"""What a rendering must be for an edit to count as proven: one object as wanted, and every other as before."""

from collections.abc import Collection, Sequence

from placement.engine.cluster.rules import Document
from placement.services.checkout import changes, trees
from placement.services.checkout.trees import Route

_SHOWN = 3


class Goal:
    def __init__(self, before: Sequence[Document], index: int, wanted: Document) -> None:
        self.index = index
        self.wanted = changes.normal_form(wanted)
        self._before = self._compared(before)
        self._after = trees.with_value(self._before, (index,), self.wanted)
        self._asked = set(trees.differences(self._before, self._after))
        self._random: set[Route] = set()

    def _compared(self, rendered: Sequence[Document]) -> list[Document]:
        return [changes.normal_form(item) if index == self.index else item for index, item in enumerate(rendered)]

    def allow_for_chance(self, again: Sequence[Document]) -> None:
        """Takes a second rendering of the same input, and ignores from now on what differs, such as passwords."""
        self._random |= set(trees.differences(self._before, self._compared(again))) - self._asked - {()}

    def gaps(self, rendered: Sequence[Document]) -> set[Route]:
        """The routes at which the rendering is not yet right. Each begins with the index of an object."""
        return set(trees.differences(self._compared(rendered), self._after)) - self._random

    def describe(self, gaps: Collection[Route]) -> str:
        """Names the first few of the fields that these gaps are in."""
        names = []
        for gap in sorted(gaps, key=str):
            if not gap:
                return "which objects there are"
            manifest = trees.at(self._before, gap[:1])
            owner = f"{manifest.get('kind')} {trees.at(manifest, ('metadata', 'name'))}"
            names.append(f"{trees.dotted(part_of(gap[1:]))} of {owner}")
        names = list(dict.fromkeys(names))
        return ", ".join(names[:_SHOWN]) + (f" and {len(names) - _SHOWN} more" if len(names) > _SHOWN else "")


def part_of(route: Route) -> Route:
    """The field that a route within an object lies in, such as the pod's affinity or the strategy."""
    return route[:4] if route[:2] == ("spec", "template") else route[:2]
