"""What a kustomization is made of, and its rendering from scratch copies of those files."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from placement.engine.cluster.rules import Document
from placement.services.checkout import files as file_reading
from placement.services.checkout import programs, trees
from placement.services.checkout.errors import Cause, NotWritten
from placement.services.checkout.files import Edits, Files

FILE_NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_RESOURCES = ("resources", "bases", "components")
_PLUGINS = ("generators", "transformers", "validators")
_OTHER_FILES = ("patchesStrategicMerge", "crds", "configurations", "path", "paths", "files", "envs", "env")


def file_in(folder: Path) -> Path | None:
    return next((folder / name for name in FILE_NAMES if (folder / name).is_file()), None)


@dataclass
class Kustomization:
    files: Files
    file: Path
    # Each file that it reads, by the path that leads to it, with the path that links resolve to. Its own come first.
    inputs: dict[Path, Path] = field(default_factory=dict)
    # Why it cannot be rendered here, if that is known without trying.
    obstacle: str = ""
    _renderings: dict[tuple[str | None, ...], list[Document]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._collect(self.file)

    @property
    def label(self) -> str:
        return self.files.name(self.file)

    def render(self, edits: Edits) -> list[Document]:
        if self.obstacle:
            raise NotWritten(Cause.CANNOT_RENDER, self.obstacle)
        state = tuple(edits.get(path) for path in self.inputs.values())
        if state not in self._renderings:
            for appears_at, path in self.inputs.items():
                self.files.stage(path, edits, appears_at)
            self._renderings[state] = programs.kustomize_build(self.files.staged(self.file.parent), self.files.scratch)
        return self._renderings[state]

    def _collect(self, file: Path) -> None:
        if file in self.inputs:
            return
        self.inputs[file] = file.resolve()
        try:
            document = trees.at(self.files.documents(file.resolve(), {}), (0,))
        except NotWritten as error:
            self.obstacle = str(error)
            return
        if trees.at(document, ("helmCharts",)) or trees.at(document, ("helmChartInflationGenerator",)):
            self.obstacle = f"{self.files.name(file)} has helmCharts, which needs a plugin, and no plugin is run."
        below: list[Path] = []
        self._follow(document, file, below)
        for other in below:
            self._collect(other)

    def _follow(self, document: Any, file: Path, below: list[Path]) -> None:
        """Adds the files that a kustomization, or the settings of a built-in plugin, refer to."""
        for section, reference in _references(document):
            if "\n" in reference or reference.startswith("{"):
                self._follow_plugins(reference, file, below)
                continue
            path = Path(os.path.normpath(file.parent / reference))
            if "://" in reference or (section in _RESOURCES and not path.exists()):
                self.obstacle = (
                    f"{self.files.name(file)} needs {reference}, which is not on this disk, and nothing is downloaded."
                )
            elif path.is_file() and path not in self.inputs:
                self.inputs[path] = path.resolve()
                # A kustomization's resources may be the settings of another's plugins.
                if section in (*_PLUGINS, *_RESOURCES):
                    self._follow_plugins(path.resolve(), file, below)
            elif section in (*_RESOURCES, *_PLUGINS) and (nested := file_in(path)):
                below.append(nested)

    def _follow_plugins(self, source: str | Path, file: Path, below: list[Path]) -> None:
        try:
            text = self.files.text(source, {}) if isinstance(source, Path) else source
            documents = file_reading.parse(text, self.files.name(file)) if "builtin" in text else []
        except NotWritten as error:
            self.obstacle = str(error)
            return
        for settings in documents:
            if trees.at(settings, ("apiVersion",)) == "builtin":
                self._follow(settings, file, below)


def _references(document: Any) -> Iterator[tuple[str, str]]:
    """Yields each text that may name a file, with the key that it stands under."""
    for route, value in trees.walk(document):
        section = next((step for step in reversed(route) if isinstance(step, str)), "")
        is_users_own = any(step in ("commonAnnotations", "annotations", "commonLabels", "pairs") for step in route)
        if isinstance(value, str) and section in (*_RESOURCES, *_PLUGINS, *_OTHER_FILES) and not is_users_own:
            # A generator's file may be given as KEY=PATH.
            yield section, value.split("=", 1)[-1] if section == "files" else value
