"""Finds the one definition of a workload in a checkout, or says why there is not exactly one."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from placement.engine.cluster.rules import Document
from placement.services.checkout import chart_values, declared_releases, trees
from placement.services.checkout.changes import POD_SPEC, WorkloadChange
from placement.services.checkout.charts import Chart, Release
from placement.services.checkout.definitions import DeclaredRelease, Definition, LocalRelease, Manifest
from placement.services.checkout.errors import Cause, NotWritten
from placement.services.checkout.files import Edits
from placement.services.checkout.places import Overlay, Place
from placement.services.checkout.survey import Survey

_MOST_HINTS = 5


@dataclass(frozen=True)
class HelmOptions:
    """What a checkout may not say about its releases."""

    # Folders with copies of the charts that it takes from elsewhere.
    charts: Sequence[Path] = ()
    # The values files of a release that no HelmRelease or Application declares. The last one is edited.
    values: Sequence[Path] = ()
    release: str = ""
    kubernetes_version: str = ""


class Locator:
    def __init__(self, survey: Survey, options: HelmOptions) -> None:
        self.survey = survey
        self.files = survey.files
        self.options = options
        self.given_charts = [Chart(self.files, folder) for folder in options.charts]
        self.reader = declared_releases.Reader(self.files, [*self.given_charts, *survey.charts], survey.objects_near)
        # These four describe the present search. A doubt is a place that may well define the workload, and cannot be
        # rendered; a hint is only worth telling if nothing is found.
        self._doubts: list[NotWritten] = []
        self._hints: list[NotWritten] = []
        self._values_files: list[Path] = []
        self._declared_charts: set[Path] = set()

    def definition(self, change: WorkloadChange, edits: Edits) -> Definition:
        self._doubts, self._hints = [], list(self.survey.unreadable_charts)
        self._values_files, self._declared_charts = [], set()
        found = [*self._in_places(change, edits), *self._in_local_charts(change, edits)]
        key = change.workload.key
        if len(found) > 1:
            advice = "Name the folder of the one that is meant, or with --values the files of the release."
            labels = " and by ".join(definition.label for definition in found)
            raise NotWritten(Cause.AMBIGUOUS, f"{key} is defined by {labels}. {advice}")
        if found and self._doubts:
            message = f"{key} is defined by {found[0].label}, and perhaps elsewhere too. {self._doubts[0]}"
            raise NotWritten(Cause.AMBIGUOUS, f"{message} Name the folder of the one that is meant.")
        if self._doubts:
            raise self._doubts[0]
        if not found:
            if missing := [hint for hint in self._hints if hint.cause is Cause.MISSING_PROGRAM]:
                raise missing[0]
            self._hint_at_bases(change, edits)
            hints = list(dict.fromkeys(map(str, self._hints)))[:_MOST_HINTS]
            if owner := change.workload.owner:
                hints = [f"{owner.kind} {owner.name} creates it, so the change belongs there."]
            raise NotWritten(Cause.NOT_FOUND, " ".join([f"Nothing in {self.files.folder} defines {key}.", *hints]))
        if isinstance(found[0], LocalRelease):
            found[0].shared_files = {path for path in self._values_files if self._values_files.count(path) > 1}
        return found[0]

    def _failed(self, label: str, error: NotWritten, *, is_likely: bool) -> None:
        message = str(error) if label in str(error) or error.cause is Cause.MISSING_PROGRAM else f"{label}: {error}"
        (self._doubts if is_likely else self._hints).append(NotWritten(error.cause, message))

    def _in_places(self, change: WorkloadChange, edits: Edits) -> Iterator[Definition]:
        key = change.workload.key
        for place in self.survey.mentioning(key.kind, key.name, *declared_releases.KINDS):
            try:
                rendered = place.render(edits)
            except NotWritten as error:
                if isinstance(place, Overlay):
                    self._failed(place.label, error, is_likely=place.may_hold(key.kind, key.name))
                elif self.survey.mentions(place.file, key.name):
                    self._failed(place.label, error, is_likely=False)
                continue
            for position, document in enumerate(rendered):
                if self._is_the_workload(change, place, document):
                    notes = [
                        f"{applier.title} changes the objects further, which the proof does not cover."
                        for applier in self.survey.appliers_of(place)
                        if applier.changes_objects
                    ]
                    yield Manifest(self.survey, place.label, rendered, position, place, notes=notes)
                yield from self._in_declared_releases(change, edits, place, position)

    def _is_the_workload(self, change: WorkloadChange, place: Place, document: Document) -> bool:
        applied = [
            trees.with_value(document, ("metadata", "namespace"), applier.namespace_of(document))
            for applier in self.survey.appliers_of(place)
        ]
        key = change.workload.key
        named = [manifest for manifest in applied or [document] if change.is_named_in(manifest)]
        has_its_selector = change.has_selector_of(document)
        if has_its_selector and not named and trees.at(document, POD_SPEC):
            name = trees.at(document, ("metadata", "name")) or "with no name, but"
            namespace = trees.at(document, ("metadata", "namespace"))
            where = f" in namespace {namespace}" if namespace else ""
            self._hint(f"{place.label} has a {document.get('kind')} {name}{where} with the same selector.")
        if named and not has_its_selector:
            self._hint(f"{place.label} has a {key.kind} {key.name} whose selector is not the cluster's.")
            return False
        if named and len(named) < len(applied):
            message = f"{place.label} is applied to other namespaces too, whose workloads an edit would also change."
            self._doubts.append(NotWritten(Cause.AMBIGUOUS, message))
            return False
        return bool(named)

    def _hint(self, message: str) -> None:
        self._hints.append(NotWritten(Cause.NOT_FOUND, message))

    def _hint_at_bases(self, change: WorkloadChange, edits: Edits) -> None:
        key = change.workload.key
        for base in self.survey.bases:
            with suppress(NotWritten):
                may_hold = base not in self.survey.overlays and base.may_hold(key.kind, key.name)
                if may_hold and change.index_in(base.render(edits)) is not None:
                    self._hint(f"{base.label} has it, but overlays build on that. To edit it anyway, name its folder.")

    def _in_declared_releases(
        self, change: WorkloadChange, edits: Edits, place: Place, position: int
    ) -> Iterator[Definition]:
        beside = place.render(edits)
        for declaration in declared_releases.declared_in(beside[position]):
            label = f"{declaration.title} in {place.label}"
            is_in_namespace = declaration.namespace in ("", change.workload.namespace)
            is_likely = is_in_namespace and declaration.name in change.release_names()
            release = None
            try:
                release = self.reader.release(declaration, beside)
                if release is None:
                    continue
                self._declared_charts.add(release.chart.folder)
                self._note_files(release)
                if not is_in_namespace and declaration.name not in change.release_names():
                    continue
                release = replace(release, kubernetes_version=self.options.kubernetes_version)
                release, rendered, index = chart_values.release_with(change, release, edits)
            except NotWritten as error:
                if release is None:
                    self._values_files += self.reader.values_files_of(declaration)
                if is_in_namespace:
                    self._failed(label, error, is_likely=is_likely and error.cause is not Cause.NOT_FOUND)
                continue
            # An object with no namespace goes to its release's.
            if is_in_namespace or rendered[index]["metadata"].get("namespace"):
                yield DeclaredRelease(
                    self.survey,
                    label,
                    rendered,
                    index,
                    release,
                    place,
                    position,
                    declaration,
                    self.reader,
                    notes=list(self.reader.notes),
                )

    def _note_files(self, release: Release) -> None:
        paths = [layer for layer in release.layers if isinstance(layer, Path)]
        self._values_files += {release.chart.values_file, *paths}

    def _in_local_charts(self, change: WorkloadChange, edits: Edits) -> Iterator[Definition]:
        charts = {chart.folder: chart for chart in self.given_charts or self.survey.charts}
        for chart in charts.values():
            if chart.folder in self._declared_charts or not chart.may_have_made(change.workload.labels):
                continue
            if not self.options.values and not self.files.may_edit(chart.folder):
                self._hint(f"Chart {chart.name} is outside it; name the release's values files with --values.")
                continue
            for layers in self._values_of(chart):
                label = self.files.name(layers[-1] if layers else chart.values_file)
                version = self.options.kubernetes_version
                release = Release(chart, self.options.release, "", layers, kubernetes_version=version)
                self._note_files(release)
                try:
                    release, rendered, index = chart_values.release_with(change, release, edits)
                except NotWritten as error:
                    self._failed(label, error, is_likely=False)
                    continue
                yield LocalRelease(self.survey, label, rendered, index, release)

    def _values_of(self, chart: Chart) -> list[tuple[Path, ...]]:
        """The values files with which the chart may be installed: those given, or none, or one beside its own."""
        if self.options.values:
            return [tuple(path.resolve() for path in self.options.values)]
        beside = [*chart.folder.glob("values[-._]*.y*ml"), *chart.folder.glob("*[-._]values.y*ml")]
        return [(), *((path.resolve(),) for path in sorted(beside))]
