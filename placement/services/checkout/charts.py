"""A chart on the disk, and a release of it as `helm template` renders it."""

import io
import json
import re
import shutil
import tarfile
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from pathlib import Path
from typing import Any

from placement.engine.cluster.rules import Document
from placement.services.checkout import programs, trees
from placement.services.checkout.errors import Cause, NotWritten
from placement.services.checkout.files import Edits, Files

_VALUES_KIND = "ZonewiseValues"
# Helm itself is asked for the values, because only it knows how aliases, globals and imports reach subcharts.
_VALUES_TEMPLATE = f"apiVersion: v1\nkind: {_VALUES_KIND}\njson: {{{{ toJson .Values | quote }}}}\n"


# In `more`, this takes a key out of the release's last layer. Helm's null removes only a chart's own defaults.
DELETED = "<deleted from the last layer>"


def deletions(values: Document) -> list[trees.Route]:
    return [route for route, value in trees.walk(values) if value == DELETED]


class Chart:
    def __init__(self, files: Files, folder: Path) -> None:
        self.files = files
        self.folder = folder.resolve()
        if not (self.folder / "Chart.yaml").is_file():
            raise NotWritten(Cause.NOT_FOUND, f"{folder} is not a chart's folder: it has no Chart.yaml.")
        metadata = trees.at(files.documents(self.folder / "Chart.yaml", {}), (0,))
        self.name = str(trees.at(metadata, ("name",)))
        self.version = str(trees.at(metadata, ("version",)))
        self.values_file = (self.folder / "values.yaml").resolve()
        self._has_subcharts = bool(trees.at(metadata, ("dependencies",))) or (self.folder / "charts").is_dir()

    def may_have_made(self, labels: dict[str, str]) -> bool:
        """Most charts sign their objects, which spares rendering the others."""
        return self._has_subcharts or self.name in labels.get("helm.sh/chart", self.name)

    @cached_property
    def copy(self) -> Path:
        """A scratch copy, with the dependencies that are folders on this disk put in place."""
        copy = Path(tempfile.mkdtemp(dir=self.files.scratch)) / "chart"
        self._copy(self.folder, copy, ())
        (copy / "templates").mkdir(exist_ok=True)
        return copy

    def _copy(self, folder: Path, copy: Path, dependents: tuple[Path, ...]) -> None:
        try:
            shutil.copytree(folder, copy, ignore=shutil.ignore_patterns(".git"), copy_function=shutil.copyfile)
        except OSError as error:
            raise NotWritten(Cause.CANNOT_RENDER, f"Cannot read all of {self.files.name(folder)}: {error}") from error
        for dependency in trees.list_at(self.files.documents(folder / "Chart.yaml", {}), (0, "dependencies")):
            name, repository = (str(trees.at(dependency, (key,))) for key in ("name", "repository"))
            source = (folder / repository.removeprefix("file://")).resolve()
            is_there = any(path.name.startswith(name) for path in (copy / "charts").glob("*"))
            if repository.startswith("file://") and not is_there and source not in dependents and source.is_dir():
                self._copy(source, copy / "charts" / source.name, (*dependents, folder))

    @cached_property
    def _texts(self) -> list[tuple[str, str]]:
        texts: list[tuple[str, str]] = []
        for path in sorted(self.copy.rglob("*")):
            if path.is_file():
                texts += _unpacked(path.relative_to(self.copy).as_posix(), path.read_bytes())
        return texts

    @cached_property
    def templates(self) -> str:
        """The text of all templates, those of subcharts included."""
        return "\n".join(text for name, text in self._texts if "templates/" in name or "files/" in name)

    @cached_property
    def has_remote_schema(self) -> bool:
        return any(name.endswith("values.schema.json") and _refers_elsewhere(text) for name, text in self._texts)


def _refers_elsewhere(text: str) -> bool:
    try:
        schema = json.loads(text)
    except (ValueError, RecursionError):
        return False
    for route, value in trees.walk(schema):
        if not isinstance(value, str):
            continue
        if route[-1:] in (("$ref",), ("$dynamicRef",), ("$recursiveRef",)) and not value.startswith("#"):
            return True
        # Helm has the standard's own schemas built in.
        if route[-1:] == ("$schema",) and not re.match(r"https?://json-schema\.org/", value):
            return True
    return False


def _unpacked(name: str, data: bytes) -> Iterator[tuple[str, str]]:
    if not name.endswith(".tgz"):
        yield name, data.decode(errors="replace")
        return
    try:
        with tarfile.open(fileobj=io.BytesIO(data)) as archive:
            for member in archive:
                if member.isfile() and (content := archive.extractfile(member)):
                    yield from _unpacked(member.name, content.read())
    except (tarfile.TarError, EOFError) as error:
        raise NotWritten(Cause.CANNOT_RENDER, f"The chart's {name} is not a whole archive.") from error


@dataclass(frozen=True)
class Release:
    chart: Chart
    name: str
    namespace: str
    # Values files and values, each of which overrides those before it.
    layers: tuple[Path | Document, ...] = ()
    # `--set` and its like, which override all layers.
    flags: tuple[str, ...] = ()
    # The kustomizations that Flux runs over Helm's output.
    post_renderers: tuple[Document, ...] = ()
    kubernetes_version: str = ""

    def render(self, edits: Edits, more: Document | None = None, *, check_schema: bool = True) -> list[Document]:
        """Renders the release with `more` as its last layer of values."""
        rendered = self._template(edits, more, check_schema=check_schema)
        scratch = self.chart.files.scratch
        for kustomization in self.post_renderers:
            folder = Path(tempfile.mkdtemp(dir=scratch))
            (folder / "all.yaml").write_text("\n---\n".join(map(json.dumps, rendered)))
            (folder / "kustomization.yaml").write_text(json.dumps({**kustomization, "resources": ["all.yaml"]}))
            rendered = programs.kustomize_build(folder, scratch)
        return rendered

    def values(self, edits: Edits) -> Document:
        """Returns the values as the templates get them."""
        template = self.chart.copy / "templates" / "zonewise-values.yaml"
        template.write_text(_VALUES_TEMPLATE)
        try:
            rendered = self._template(edits, None, check_schema=False)
        finally:
            template.unlink()
        for document in rendered:
            if document.get("kind") == _VALUES_KIND:
                return dict(json.loads(document["json"]))
        raise NotWritten(Cause.CANNOT_RENDER, f"The .helmignore of chart {self.chart.name} hides new templates.")

    def last_layer(self, edits: Edits) -> Any:
        last = self.layers[-1] if self.layers else {}
        documents = self.chart.files.documents(last, edits) if isinstance(last, Path) else [last]
        return reduce(trees.merged, filter(None, documents), {})

    def _layers_with(self, more: Document, edits: Edits) -> list[Path | Document]:
        if not (routes := deletions(more)):
            return [*self.layers, more]
        return [*self.layers[:-1], reduce(trees.without, routes, trees.merged(self.last_layer(edits), more))]

    def _template(self, edits: Edits, more: Document | None, *, check_schema: bool) -> list[Document]:
        chart, files = self.chart, self.chart.files
        if chart.values_file.is_file():
            (chart.copy / "values.yaml").write_bytes(files.data(chart.values_file, edits))
        arguments: list[Any] = [f"--namespace={self.namespace}", *self.flags]
        for number, layer in enumerate(self._layers_with(more or {}, edits)):
            # Numbered, because Helm reads a comma in a path as two paths.
            name = f"values-{number}.yaml"
            data = files.data(layer, edits) if isinstance(layer, Path) else json.dumps(layer, ensure_ascii=False)
            (files.scratch / name).write_bytes(data.encode() if isinstance(data, str) else data)
            arguments.append(f"--values={name}")
        if self.kubernetes_version:
            arguments.append(f"--kube-version={self.kubernetes_version}")
        # Helm would download a schema that another refers to.
        if not check_schema or chart.has_remote_schema:
            arguments.append("--skip-schema-validation")
        return programs.helm_template([*arguments, "--", self.name, chart.copy], files.scratch)
