"""Searches for the values under which a release renders as a goal asks."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

from placement.engine.cluster.rules import Document
from placement.services.checkout import changes, goals, probing, trees, yaml_style
from placement.services.checkout.charts import DELETED, Release
from placement.services.checkout.errors import Cause, NotWritten
from placement.services.checkout.files import Edits
from placement.services.checkout.trees import Route

MOST_RENDERINGS = 250


def find(release: Release, edits: Edits, rendered: list[Document], goal: goals.Goal) -> Document:
    """Returns values that reach the goal as the release's last layer, or raises NotWritten with the nearest miss."""
    return _Search(release, edits, rendered, goal).run()


class _Search:
    """Takes one field at a time, and keeps an attempt only if it closes gaps and opens none."""

    def __init__(self, release: Release, edits: Edits, rendered: list[Document], goal: goals.Goal) -> None:
        self.release = release
        self.edits = edits
        self.rendered = rendered
        self.goal = goal
        self.values = release.values(edits)
        self.found: Document = {}
        self.renderings = 0
        self.miss = ""

    def run(self) -> Document:
        while gaps := self.goal.gaps(self.rendered):
            part = goals.part_of(min(gaps, key=str)[1:])
            self.miss = ""
            attempts = chain.from_iterable(map(self._with_deletions, self._attempts(part)))
            if not any(self._improves(attempt, gaps) for attempt in attempts):
                raise self._failure(f"has no value that sets {trees.dotted(part)} as previewed.")
        return self.found

    def _with_deletions(self, attempt: Document) -> Iterator[Document]:
        """Yields the attempt, and then with deletion in place of null for the keys that the last layer sets."""
        yield attempt
        last = self.release.last_layer(self.edits)
        deleting = attempt
        for route, value in trees.walk(attempt):
            if value is None and trees.at(last, route) is not None:
                deleting = trees.with_value(deleting, route, DELETED)
        if deleting != attempt:
            yield deleting

    def _failure(self, predicate: str) -> NotWritten:
        advice = "Patch its output instead, with the Kustomize form of the change."
        sentences = [f"Chart {self.release.chart.name} {predicate}", self.miss, advice]
        return NotWritten(Cause.CANNOT_EDIT, " ".join(filter(None, sentences)))

    def _count(self) -> None:
        self.renderings += 1
        if self.renderings > MOST_RENDERINGS:
            fields = self.goal.describe(self.goal.gaps(self.rendered))
            raise self._failure(f"showed no value that sets {fields} as previewed, in {MOST_RENDERINGS} renderings.")

    def _workload_under(self, layer: Document) -> Document | None:
        self._count()
        try:
            rendered = self.release.render(self.edits, trees.merged(self.found, layer), check_schema=False)
        except NotWritten:
            return None
        return next((manifest for manifest in rendered if _name(manifest) == _name(self.goal.wanted)), None)

    def _improves(self, attempt: Document, gaps: set[Route]) -> bool:
        self._count()
        layer = trees.merged(self.found, attempt)
        keys = " and ".join(self._keys_of(attempt))
        try:
            rendered = self.release.render(self.edits, layer)
        except NotWritten as error:
            self.miss = self.miss or f"With {keys}, {error}"
            return False
        left = self.goal.gaps(rendered)
        if left - gaps and gaps - left:
            # The chart may print the time, which two renderings in one second did not show.
            self.goal.allow_for_chance(self.release.render(self.edits))
            left = self.goal.gaps(rendered)
        if left < gaps:
            self.found, self.rendered = layer, rendered
            return True
        if left - gaps and gaps - left:
            self.miss = self.miss or f"Setting {keys} would also change {self.goal.describe(left - gaps)}."
        return False

    def _keys_of(self, layer: Document, route: Route = ()) -> Iterator[str]:
        """Names the keys that a layer sets, down to where the chart's own values end."""
        for name, value in layer.items():
            own = trees.at(self.values, (*route, name))
            if isinstance(value, dict) and isinstance(own, dict) and own and value.keys() <= own.keys():
                yield from self._keys_of(value, (*route, name))
            else:
                yield trees.dotted((*route, name))

    def _attempts(self, part: Route) -> Iterator[Document]:
        """Yields layers of values to try, from the plainest to the most roundabout."""
        values = trees.merged(self.values, self.found)
        manifest = self.rendered[self.goal.index]
        new = _with_type(part, trees.at(self.goal.wanted, part))
        prober = probing.Prober(values, self.release.chart.templates, self._workload_under)
        presets: list[Document] | None = None
        for outlets in chain(prober.outlets(part, trees.at(manifest, part), new), [[]]):
            layers = [layer for outlet in outlets for layer in self._layers(outlet, values)]
            yield from layers
            if presets is None:
                presets = list(prober.presets(part, manifest))
                yield from presets
            for preset in presets:
                yield from (trees.merged(preset, layer) for layer in layers)
            for outlet in outlets:
                current = trees.at(manifest, outlet.field)
                if isinstance(current, dict) and trees.at(self.goal.wanted, outlet.field) is None:
                    # A value that is set but says nothing keeps a shared preset away from this workload alone.
                    yield trees.with_value({}, outlet.key, {name: {} for name in current})

    def _layers(self, outlet: probing.Outlet, values: Document) -> Iterator[Document]:
        """Yields the outlet's value with just the difference made to it, and then the whole field as its value."""
        own = trees.at(values, outlet.key)
        old = trees.at(changes.normal_form(self.rendered[self.goal.index]), outlet.field)
        new = trees.at(self.goal.wanted, outlet.field)
        if old == new:
            return
        if isinstance(old, dict | list) and new is None:
            new = type(old)()
        if outlet.is_text:
            options = _as_text(own, old, new)
        elif outlet.field in (("spec",), ("spec", "template"), changes.POD_SPEC, ()):
            # Stating all of these would pin the image and everything else.
            options = [trees.rebased(own, old, new), trees.rebased(own, old, new, nulls=True)]
        else:
            options = [trees.rebased(own, old, new), _with_type(outlet.field, new), new]
        for index, option in enumerate(options):
            if option != own and option not in options[:index] and (own or option not in ({}, [], "")):
                yield trees.with_value({}, outlet.key, None if option == {} else trees.override(own, option))


def _with_type(field: Route, value: Any) -> Any:
    """Some charts read `rollingUpdate` only beside the type, which Kubernetes would assume."""
    return {"type": changes.DEFAULT_STRATEGY, **value} if field in changes.STRATEGIES and value else value


def _as_text(own: Any, old: Any, new: Any) -> list[Any]:
    if not new:
        return [""]
    style = yaml_style.Style()
    options = [style.block(new) + "\n"]
    if isinstance(new, dict) and isinstance(old, dict):
        added: Any = {key: value for key, value in new.items() if key not in old}
    else:
        added = [item for item in new if item not in old] if isinstance(old, list) else None
    if added and isinstance(own, str):
        # Adding to the text keeps the template expressions in it.
        options.insert(0, f"{own.rstrip()}\n{style.block(added)}\n".lstrip("\n"))
    return options


def _name(manifest: Document) -> tuple[Any, Any]:
    return manifest.get("kind"), trees.at(manifest, ("metadata", "name"))
