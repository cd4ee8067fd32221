"""Reads the Helm release that a Flux HelmRelease or an Argo CD Application declares."""

import base64
import binascii
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from placement.engine.cluster.rules import Document
from placement.services.checkout import files as file_reading
from placement.services.checkout import trees
from placement.services.checkout.charts import Chart, Release
from placement.services.checkout.errors import Cause, NotWritten
from placement.services.checkout.files import Files
from placement.services.checkout.trees import Route, at, list_at

KINDS = ("HelmRelease", "Application")
# In Argo CD, `$values/…` and `/…` start at the top of a repository.
_FROM_TOP = re.compile(r"(?:\$[^/]+)?/(.*)")


@dataclass(frozen=True)
class Declaration:
    """One release in an object. An Application with several sources may declare several."""

    document: Document
    name: str
    namespace: str
    # Where an Application has the source. Empty for a HelmRelease.
    source: Route = ()

    @property
    def title(self) -> str:
        return f"{self.document['kind']} {at(self.document, ('metadata', 'name'))}"

    @property
    def inline_values(self) -> Route | None:
        """Where the object has values of its own. Argo CD ignores `values` beside `valuesObject`."""
        if not self.source:
            return "spec", "values"
        routes = [(*self.source, "helm", name) for name in ("valuesObject", "values")]
        return next((route for route in routes if at(self.document, route)), None)


def declared_in(document: Document) -> Iterator[Declaration]:
    group = str(document.get("apiVersion")).partition("/")[0]
    name = str(at(document, ("metadata", "name")))
    if (group, document.get("kind")) == ("helm.toolkit.fluxcd.io", "HelmRelease"):
        target = at(document, ("spec", "targetNamespace"))
        name = at(document, ("spec", "releaseName")) or (f"{target}-{name}" if target else name)
        yield Declaration(document, str(name), str(target or at(document, ("metadata", "namespace")) or ""))
    elif (group, document.get("kind")) == ("argoproj.io", "Application"):
        sources: list[Route] = [
            ("spec", "sources", index) for index in range(len(list_at(document, ("spec", "sources"))))
        ]
        namespace = str(at(document, ("spec", "destination", "namespace")) or "")
        for source in sources or [("spec", "source")]:
            if at(document, (*source, "chart")) or at(document, (*source, "path")):
                yield Declaration(
                    document, str(at(document, (*source, "helm", "releaseName")) or name), namespace, source
                )


@dataclass
class Reader:
    """Turns declarations into releases, from what is on this disk."""

    files: Files
    # The charts that may stand for one in a chart repository.
    charts: Sequence[Chart]
    # Finds the objects of a kind anywhere in the checkout.
    objects_of: Callable[[str], list[Document]]
    # What the last release's rendering cannot vouch for.
    notes: list[str] = field(default_factory=list)

    def release(self, declaration: Declaration, beside: Sequence[Document]) -> Release | None:
        """Returns None if the source is no chart. `beside` is what the same file or overlay renders."""
        self.notes = []
        return self._of_argo(declaration) if declaration.source else self._of_flux(declaration, beside)

    def values_files_of(self, declaration: Declaration) -> list[Path]:
        """The files from the top of a repository that it reads, which are known even where its chart is not."""
        names = list_at(declaration.document, (*declaration.source, "helm", "valueFiles"))
        matches = [match for name in names if (match := _FROM_TOP.fullmatch(str(name)))]
        return [path for match in matches if (path := self.files.in_repository(match[1]))]

    def _of_flux(self, declaration: Declaration, beside: Sequence[Document]) -> Release:
        spec = at(declaration.document, ("spec",))
        wanted = at(spec, ("chart", "spec"))
        layers: list[Path | Document] = []
        if not wanted:
            repository = self._referred(at(spec, ("chartRef",)), declaration, beside)
            name = str(at(repository, ("spec", "url")) or at(spec, ("chartRef", "name"))).rpartition("/")[2]
            chart = self._copy_of(name, at(repository, ("spec", "ref", "tag")), declaration)
            base = chart.folder
        elif (folder := self.files.in_repository(str(at(wanted, ("chart",))))) and _is_from_git(wanted):
            chart, base = self._chart_at(folder), None
        else:
            chart = self._copy_of(Path(str(at(wanted, ("chart",)))).name, at(wanted, ("version",)), declaration)
            base = chart.folder
        for name in list_at(wanted, ("valuesFiles",)):
            layers += self._values_file(str(name), base, declaration, at(wanted, ("ignoreMissingValuesFiles",)))
        flags = []
        for reference in list_at(spec, ("valuesFrom",)):
            text = _entry(
                self._referred(reference, declaration, beside), at(reference, ("valuesKey",)) or "values.yaml"
            )
            title = f"{at(reference, ('kind',))} {at(reference, ('name',))}"
            if text is None:
                self.notes.append(f"The values in {title} cannot be read from the checkout, and were left out.")
            elif target := at(reference, ("targetPath",)):
                flags.append(f"--set={target}={text}")
            else:
                layers.append(as_values(text, title))
        layers.append(as_values(at(spec, ("values",)), declaration.title))
        renderers = tuple(_post_renderer(renderer) for renderer in list_at(spec, ("postRenderers",)))
        return Release(chart, declaration.name, declaration.namespace, tuple(layers), tuple(flags), renderers)

    def _of_argo(self, declaration: Declaration) -> Release | None:
        source = at(declaration.document, declaration.source)
        if name := source.get("chart"):
            chart = self._copy_of(str(name).rpartition("/")[2], source.get("targetRevision"), declaration)
        elif (folder := self.files.in_repository(str(source["path"]))) and (folder / "Chart.yaml").is_file():
            chart = self._chart_at(folder)
        elif source.get("helm"):
            chart = self._copy_of(Path(str(source["path"])).name, None, declaration)
        else:
            return None
        layers: list[Path | Document] = []
        for name in map(str, list_at(source, ("helm", "valueFiles"))):
            from_top = _FROM_TOP.fullmatch(name)
            name, base = (from_top[1], None) if from_top else (name, chart.folder)
            layers += self._values_file(name, base, declaration, at(source, ("helm", "ignoreMissingValueFiles")))
        if declaration.inline_values:
            layers.append(as_values(at(declaration.document, declaration.inline_values), declaration.title))
        flags = []
        for parameter in list_at(source, ("helm", "parameters")):
            value = str(at(parameter, ("value",)) or "")
            value = value if value.startswith("{") else re.sub(r"(?<!\\),", r"\\,", value)
            flag = "--set-string" if at(parameter, ("forceString",)) else "--set"
            flags.append(f"{flag}={at(parameter, ('name',))}={value}")
        if at(source, ("helm", "fileParameters")):
            self.notes.append(f"The fileParameters of {declaration.title} were left out.")
        return Release(chart, declaration.name, declaration.namespace, tuple(layers), tuple(flags))

    def _chart_at(self, folder: Path) -> Chart:
        return next((chart for chart in self.charts if chart.folder == folder), None) or Chart(self.files, folder)

    def _copy_of(self, name: str, version: Any, declaration: Declaration) -> Chart:
        version = str(version or "*")
        is_exact = re.fullmatch(r"v?\d+\.\d+\.\d+([-+].*)?", version)
        for chart in self.charts:
            if chart.name == name and (not is_exact or chart.version.lstrip("v") == version.lstrip("v")):
                if not is_exact:
                    self.notes.append(f"It was proven with {name} {chart.version}; the release takes {version}.")
                return chart
        raise NotWritten(
            Cause.CANNOT_RENDER,
            f"{declaration.title} takes chart {name}{f' {version}' if is_exact else ''} from elsewhere, and nothing "
            "is downloaded. Fetch it with `helm pull --untar`, and name its folder with --chart.",
        )

    def _values_file(self, name: str, base: Path | None, declaration: Declaration, optional: Any) -> list[Path]:
        path = (base / name).resolve() if base else self.files.in_repository(name)
        if path and path.is_file():
            return [path]
        if optional and "://" not in name:
            return []
        raise NotWritten(Cause.CANNOT_RENDER, f"{declaration.title} needs {name}, which is not on this disk.")

    def _referred(self, reference: Any, declaration: Declaration, beside: Sequence[Document]) -> Document | None:
        kind, name = str(at(reference, ("kind",))), at(reference, ("name",))
        namespace = at(reference, ("namespace",)) or at(declaration.document, ("metadata", "namespace"))

        def among(objects: Sequence[Document]) -> list[Document]:
            named = [item for item in objects if (item.get("kind"), at(item, ("metadata", "name"))) == (kind, name)]
            return [item for item in named if at(item, ("metadata", "namespace")) in (namespace, None)]

        found = among(beside) or among(self.objects_of(kind))
        return found[0] if found and all(item == found[0] for item in found) else None


def _is_from_git(wanted: Any) -> bool:
    return str(at(wanted, ("sourceRef", "kind"))) != "HelmRepository"


def as_values(values: Any, owner: str) -> Document:
    """Returns values that are given as a map or as YAML in a string."""
    if isinstance(values, str):
        values = at(file_reading.parse(values, f"The text of the values in {owner}"), (0,))
    if not isinstance(values, dict | None):
        raise NotWritten(Cause.CANNOT_RENDER, f"The values in {owner} are not a map.")
    return values or {}


def _entry(holder: Document | None, key: str) -> str | None:
    """Returns an entry of a ConfigMap or Secret, unless it is absent or encrypted."""
    if holder is None or "sops" in holder:
        return None
    text = at(holder, ("stringData", key)) or at(holder, ("data", key))
    if text is None or holder["kind"] != "Secret" or at(holder, ("stringData", key)):
        return None if text is None else str(text)
    try:
        return base64.b64decode(str(text)).decode()
    except (binascii.Error, UnicodeDecodeError):
        return None


def _post_renderer(renderer: Any) -> Document:
    """Takes only inline patches, which is all that Flux allows, so that none can name a file or an address."""
    patches = list_at(renderer, ("kustomize", "patches"))
    return {
        "patches": [{key: trees.at(patch, (key,)) for key in ("patch", "target")} for patch in patches],
        "images": list_at(renderer, ("kustomize", "images")),
    }
