"""The files that one run reads, the scratch copies that it renders, and the writing of proven edits."""

import codecs
import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import yaml

from placement.kube import saved
from placement.kube.errors import Unreadable
from placement.services.base.errors import Conflict, Invalid
from placement.services.checkout import trees
from placement.services.checkout.errors import Cause, NotWritten

# The new text of each file that has been edited. Nothing reaches the checkout until `Files.save`.
Edits = Mapping[Path, str]
LARGEST = 8 * 2**20
# Stands for the values of a key that a map has twice, which Helm prints but Kubernetes and Flux may refuse.
REPEATED = "<repeated key>"


class _Loader(yaml.CSafeLoader):
    """Reads YAML as Kubernetes does, to which a date or a lone `=` is text."""


class _OutputLoader(_Loader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [str(key.value) for key, _ in node.value]
        mapping = super().construct_mapping(node, deep)
        if len(set(keys)) < len(keys):
            mapping[REPEATED] = sorted({key for key in keys if keys.count(key) > 1})
        return mapping


for _tag in ("timestamp", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda loader, node: node.value)


def parse(text: str, name: str, *, is_output: bool = False) -> list[Any]:
    """Returns every document in the text, with None for an empty one."""
    try:
        if not is_output:
            saved.check_yaml_shape(text)
        return list(yaml.load_all(text, _OutputLoader if is_output else _Loader))
    except Unreadable as error:
        raise NotWritten(Cause.CANNOT_RENDER, f"{name}: {error}") from error
    except RecursionError as error:
        raise NotWritten(Cause.CANNOT_RENDER, f"{name} is nested more deeply than any Kubernetes object.") from error
    except (yaml.YAMLError, ValueError) as error:
        problem = str(error).splitlines()[0]
        if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
            problem = f"{error.problem} at line {error.problem_mark.line + 1}"
        raise NotWritten(Cause.CANNOT_RENDER, f"{name} is not valid YAML: {problem}.") from error


class Files:
    """Each file is read once, so that every proof and the final write rest on the same bytes."""

    def __init__(self, folder: Path, scratch: Path) -> None:
        self.folder = folder
        self.scratch = scratch
        self._originals: dict[Path, bytes] = {}
        self._parsed: dict[str, list[Any]] = {}

    def name(self, path: Path) -> str:
        """The path as messages give it."""
        return self.folder.name if path == self.folder else os.path.relpath(path, self.folder)

    def in_repository(self, name: str) -> Path | None:
        """Finds a path that starts at the top of the repository, which may be above the folder that was named."""
        top = next((folder for folder in (self.folder, *self.folder.parents) if (folder / ".git").exists()), None)
        paths = [folder / name.lstrip("/") for folder in (top, self.folder) if folder]
        return next((path.resolve() for path in paths if path.exists()), None)

    def may_edit(self, path: Path) -> bool:
        return path.is_relative_to(self.folder)

    def data(self, path: Path, edits: Edits) -> bytes:
        if path not in self._originals:
            try:
                with path.open("rb") as source:
                    data = source.read(LARGEST + 1)
            except OSError as error:
                raise NotWritten(Cause.CANNOT_RENDER, f"Cannot read {self.name(path)}: {error.strerror}.") from error
            if len(data) > LARGEST:
                message = f"{self.name(path)} is larger than the limit of {LARGEST // 2**20} MiB."
                raise NotWritten(Cause.CANNOT_RENDER, message)
            self._originals[path] = data
        original = self._originals[path]
        if path not in edits:
            return original
        if original.startswith(codecs.BOM_UTF16_BE):
            # Python's utf-16 writes the machine's byte order.
            return codecs.BOM_UTF16_BE + edits[path].encode("utf-16-be")
        return edits[path].encode(json.detect_encoding(original))

    def text(self, path: Path, edits: Edits) -> str:
        data = self.data(path, edits)
        try:
            return data.decode(json.detect_encoding(data))
        except UnicodeDecodeError as error:
            message = f"{self.name(path)} is not Unicode text (byte {error.start}). Save it as UTF-8."
            raise NotWritten(Cause.CANNOT_RENDER, message) from error

    def documents(self, path: Path, edits: Edits) -> list[Any]:
        text = self.text(path, edits)
        if text not in self._parsed:
            self._parsed[text] = parse(text, self.name(path))
        return self._parsed[text]

    def objects(self, path: Path, edits: Edits) -> list[tuple[trees.Route, dict[str, Any]]]:
        """Returns the Kubernetes objects in a file, each with its route among the documents."""
        found: list[tuple[trees.Route, Any]] = []
        for index, document in enumerate(self.documents(path, edits)):
            found.append(((index,), document))
            for position, item in enumerate(trees.list_at(document, ("items",))):
                found.append(((index, "items", position), item))
        return [(route, item) for route, item in found if trees.at(item, ("kind",)) and "items" not in item]

    def stage(self, path: Path, edits: Edits, appears_at: Path | None = None) -> Path:
        """Writes a scratch copy of the file, and returns its path."""
        copy = self.staged(appears_at or path)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(self.data(path, edits))
        return copy

    def staged(self, path: Path) -> Path:
        """Scratch copies keep their whole paths, so that relative references between them still hold."""
        return self.scratch / "tree" / path.relative_to(path.anchor)

    def save(self, edits: Edits) -> None:
        """Replaces the edited files, but only once the new text of all of them is on the disk."""
        try:
            with ExitStack() as cleanup:
                ready = {}
                for path in edits:
                    if path.read_bytes() != self._originals[path]:
                        raise Conflict(f"{self.name(path)} was changed meanwhile. Nothing was written; run it again.")
                    handle, name = tempfile.mkstemp(dir=path.parent, prefix=".zonewise-")
                    cleanup.callback(Path(name).unlink, missing_ok=True)
                    with os.fdopen(handle, "wb") as new:
                        new.write(self.data(path, edits))
                    shutil.copymode(path, name)
                    ready[path] = Path(name)
                for path, new_file in ready.items():
                    new_file.replace(path)
        except OSError as error:
            raise Invalid(f"Cannot write {self.name(path)}: {error.strerror}.") from error


@contextmanager
def opened(folder: Path) -> Iterator[Files]:
    if not folder.is_dir():
        raise Invalid(f"{folder} is not a folder.")
    with tempfile.TemporaryDirectory(prefix="zonewise-") as scratch:
        yield Files(folder.resolve(), Path(scratch).resolve())
