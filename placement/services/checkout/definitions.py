"""The three ways in which a checkout defines a workload, and how each is edited and proven."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import reduce
from pathlib import Path
from typing import Any

from placement.engine.cluster.rules import Document
from placement.services.checkout import chart_values, declared_releases, places, trees, values_search, yaml_text
from placement.services.checkout.changes import WorkloadChange
from placement.services.checkout.charts import Release, deletions
from placement.services.checkout.errors import Cause, NotWritten
from placement.services.checkout.files import Edits
from placement.services.checkout.survey import Survey


@dataclass
class Definition:
    """A workload as a plain file or an overlay renders it. The subclasses are those that Helm renders."""

    survey: Survey
    label: str
    rendered: list[Document]
    index: int
    notes: list[str] = field(default_factory=list, kw_only=True)

    @property
    def proof(self) -> str:
        raise NotImplementedError

    def edited(self, change: WorkloadChange, edits: Edits) -> Edits:
        """Returns the edits with this change among them, proven. Raises NotWritten if it cannot be."""
        raise NotImplementedError


@dataclass
class Manifest(Definition):
    place: places.Place

    @property
    def proof(self) -> str:
        return "`kustomize build`" if isinstance(self.place, places.Overlay) else "reading the file back"

    def edited(self, change: WorkloadChange, edits: Edits) -> Edits:
        return self.survey.reshape(self.place, edits, self.index, change.applied_to(self.rendered[self.index]))


@dataclass
class LocalRelease(Definition):
    """A chart that nothing in the checkout installs. Its last values file is edited, or else its own."""

    release: Release
    # The values files that other releases read too.
    shared_files: set[Path] = field(default_factory=set, kw_only=True)

    @property
    def proof(self) -> str:
        return f"`helm template` of {self.release.chart.name} {self.release.chart.version}"

    def edited(self, change: WorkloadChange, edits: Edits) -> Edits:
        goal = chart_values.goal_for(change, self.release, edits, self.rendered, self.index)
        found = values_search.find(self.release, edits, self.rendered, goal)
        if self.release.chart.has_remote_schema:
            self.notes.append(chart_values.UNCHECKED_SCHEMA)
        own, write = self._own_values(edits, found)

        def proven(values: Document) -> Edits:
            edited = write(values)
            rendered = self._render(edited)
            if goal.gaps(rendered):
                goal.allow_for_chance(self.release.render(edits))
            if gaps := goal.gaps(rendered):
                message = f"With the values written to {self.label}, {goal.describe(gaps)} would not be as previewed."
                raise NotWritten(Cause.CANNOT_EDIT, message)
            return edited

        values = reduce(trees.without, deletions(found), trees.merged(own, found))
        return _with_fewest_nulls(values, found, proven)

    def _render(self, edits: Edits) -> list[Document]:
        return self.release.render(edits)

    def _last_file(self) -> Path | None:
        return next((layer for layer in reversed(self.release.layers) if isinstance(layer, Path)), None)

    def _own_values(self, edits: Edits, found: Document) -> tuple[Document, Callable[[Document], Edits]]:
        """Returns the layer of values that is to be edited, and a function that replaces it."""
        files = self.survey.files
        path = self._last_file() or self.release.chart.values_file
        if not files.may_edit(path) or path in self.shared_files or not path.is_file():
            why = "is read by other releases too" if path in self.shared_files else f"is not a file in {files.folder}"
            raise NotWritten(Cause.CANNOT_EDIT, f"{files.name(path)} {why}. Name the release's own file with --values.")
        documents = files.documents(path, edits)
        last = max((index for index, document in enumerate(documents) if document is not None), default=0)
        own = declared_releases.as_values(trees.at(documents, (last,)), files.name(path))
        return own, lambda values: places.with_value(files, edits, path, (last,), values)


@dataclass
class DeclaredRelease(LocalRelease):
    """A release that a HelmRelease or an Application declares, which is object `position` of its place."""

    place: places.Place
    position: int
    declaration: declared_releases.Declaration
    reader: declared_releases.Reader

    def _render(self, edits: Edits) -> list[Document]:
        """Starts again from the edited files, so that the proof covers what Kustomize does to the values."""
        beside = self.place.render(edits)
        release = self.reader.release(replace(self.declaration, document=beside[self.position]), beside)
        assert release is not None
        return replace(self.release, layers=release.layers).render(edits)

    def _own_values(self, edits: Edits, found: Document) -> tuple[Document, Callable[[Document], Edits]]:
        declaration = self.declaration
        route = declaration.inline_values
        if route is None:
            path = self._last_file()
            is_own = path and path not in self.shared_files and path != self.release.chart.values_file
            if path and is_own and self.survey.files.may_edit(path):
                return super()._own_values(edits, found)
            # A null survives every way of applying the Application only inside a string.
            route = (*declaration.source, "helm", "values" if _nulls(found) else "valuesObject")
        stated = trees.at(declaration.document, route)
        is_text = bool(declaration.source) and route[-1] == "values"

        def write(values: Document) -> Edits:
            value: Any = yaml_text.with_value(stated or "", (0,), values, self.label) if is_text else values
            wanted = trees.with_value(declaration.document, route, value)
            return self.survey.reshape(self.place, edits, self.position, wanted)

        return declared_releases.as_values(stated, declaration.title), write


def _nulls(values: Document) -> list[trees.Route]:
    return [route for route, value in trees.walk(values) if value is None]


def _with_fewest_nulls(values: Document, found: Document, proven: Callable[[Document], Edits]) -> Edits:
    """A key that only this layer sets is deleted. One that a lower layer sets too has to be null."""
    nulls = _nulls(found)
    try:
        return proven(reduce(trees.without, nulls, values))
    except NotWritten:
        if not nulls:
            raise
    edits = proven(values)
    for route in nulls if len(nulls) > 1 else ():
        try:
            edits = proven(trees.without(values, route))
            values = trees.without(values, route)
        except NotWritten:
            continue
    return edits
