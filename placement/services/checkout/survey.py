"""Lists the plain files, overlays and charts in a checkout, and edits an object in one without disturbing the rest."""

import os
from collections.abc import Iterator
from pathlib import Path

from placement.engine.cluster.rules import Document
from placement.services.base.errors import Invalid
from placement.services.checkout import appliers, goals, kustomizations, trees
from placement.services.checkout.charts import Chart
from placement.services.checkout.errors import Cause, NotWritten
from placement.services.checkout.files import Edits, Files
from placement.services.checkout.places import Overlay, Place, PlainFile

MOST_FILES = 100_000
_SUFFIXES = (".yaml", ".yml", ".json")
_SKIPPED_FOLDERS = (".git", ".venv", ".terraform", "node_modules")


class Survey:
    def __init__(self, files: Files) -> None:
        self.files = files
        self.charts: list[Chart] = []
        self.unreadable_charts: list[NotWritten] = []
        paths = list(self._paths())
        every = [Overlay(files, path) for path in paths if path == kustomizations.file_in(path.parent)]
        used = {path for overlay in every for path in list(overlay.inputs.values())[1:]}
        # A base is rendered only through the overlays that use it.
        self.bases = [overlay for overlay in every if overlay.file.resolve() in used]
        self.overlays = [overlay for overlay in every if overlay.file.resolve() not in used]
        plain = dict.fromkeys(path.resolve() for path in paths if path.name not in kustomizations.FILE_NAMES)
        self.plain_files = [PlainFile(files, path) for path in plain if path not in used and files.may_edit(path)]
        self._appliers: list[tuple[Path, appliers.Applier]] = []
        for document in self.objects_near(*appliers.GROUPS):
            for applier in appliers.declared_in(document):
                if folder := files.in_repository(applier.path):
                    self._appliers.append((folder, applier))
        self.overlays += [base for base in self.bases if self.appliers_of(base)]

    def appliers_of(self, place: Place) -> list[appliers.Applier]:
        """Returns what applies the place's folder. For a plain file, that may be the nearest folder above it."""
        for folder in [place.file.parent] if isinstance(place, Overlay) else place.file.parents:
            if found := [applier for applied, applier in self._appliers if applied == folder]:
                return found
        return []

    def objects_near(self, *words: str) -> list[Document]:
        """Returns the objects of each place that mentions one of the words and can be rendered."""
        objects = []
        for place in self.mentioning(*words):
            try:
                objects += place.render({})
            except NotWritten:
                continue
        return objects

    def _paths(self) -> Iterator[Path]:
        seen = 0
        for name, folders, names in os.walk(self.files.folder):
            folder = Path(name)
            folders[:] = sorted(below for below in folders if below not in _SKIPPED_FOLDERS)
            seen += len(names)
            if seen > MOST_FILES:
                raise Invalid(f"{self.files.folder} has more than {MOST_FILES:,} files. Name a folder within it.")
            if "Chart.yaml" in names:
                folders.clear()
                try:
                    self.charts.append(Chart(self.files, folder))
                except NotWritten as error:
                    self.unreadable_charts.append(error)
                continue
            for file in sorted(names):
                if (file.lower().endswith(_SUFFIXES) or file in kustomizations.FILE_NAMES) and (
                    folder / file
                ).is_file():
                    yield folder / file

    def mentioning(self, *words: str) -> Iterator[Place]:
        """Yields the places in whose files one of the words occurs, which spares parsing and rendering the others."""
        for overlay in self.overlays:
            if overlay.obstacle or any(self.mentions(path, *words) for path in overlay.inputs.values()):
                yield overlay
        yield from (plain for plain in self.plain_files if self.mentions(plain.file, *words))

    def mentions(self, path: Path, *words: str) -> bool:
        try:
            # Without its zero bytes, UTF-16 has the same words.
            data = self.files.data(path, {}).replace(b"\0", b"")
        except NotWritten:
            return False
        return any(word.encode() in data for word in words)

    def reshape(self, place: Place, edits: Edits, index: int, wanted: Document) -> Edits:
        """Returns edits under which the place renders this one object as wanted, and nothing else differently."""
        goal = goals.Goal(place.render(edits), index, wanted)
        while gaps := goal.gaps(place.render(edits)):
            part = goals.part_of(min(gaps, key=str)[1:])
            miss = failure = ""
            for attempt in place.attempts(edits, index, part, wanted):
                try:
                    edited = attempt()
                    left = goal.gaps(place.render(edited))
                    if left < gaps and all(goals.part_of(gap[1:]) != part for gap in left):
                        self._require_others_unchanged(place, edits, edited)
                        edits = edited
                        break
                    miss = "Something that is applied later overrides it."
                    if left - gaps:
                        miss = f"The nearest edit would also change {goal.describe(left - gaps)}."
                except NotWritten as error:
                    failure = str(error)
                    if error.cause is Cause.CANNOT_EDIT:
                        miss = failure
            else:
                miss = miss or failure or "Its files are outside the folder."
                message = f"No edit of {place.label} sets {trees.dotted(part)} as previewed. {miss}"
                raise NotWritten(Cause.CANNOT_EDIT, message)
        return edits

    def _require_others_unchanged(self, place: Place, before: Edits, after: Edits) -> None:
        changed = {path for path in after if after[path] != before.get(path)}
        for other in self.overlays:
            shares_a_file = other is not place and not changed.isdisjoint(other.inputs.values())
            if shares_a_file and other.render(before) != other.render(after):
                raise NotWritten(Cause.CANNOT_EDIT, f"The nearest edit would also change {other.label}.")
