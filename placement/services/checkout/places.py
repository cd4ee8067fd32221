"""The places that objects come from, a plain file or a Kustomize overlay, and the edits that may change one there."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from placement.engine.cluster.rules import Document
from placement.services.checkout import files as file_reading
from placement.services.checkout import kustomizations, trees, yaml_style, yaml_text
from placement.services.checkout.errors import NotWritten
from placement.services.checkout.files import Edits, Files
from placement.services.checkout.trees import Route

# Makes an edit when it is called, so that one which cannot be made fails alone.
Attempt = Callable[[], Edits]
_NAME: Route = ("metadata", "name")


def with_value(files: Files, edits: Edits, path: Path, route: Route, value: Any) -> Edits:
    return {**edits, path: yaml_text.with_value(files.text(path, edits), route, value, files.name(path))}


@dataclass
class PlainFile:
    files: Files
    file: Path

    @property
    def label(self) -> str:
        return self.files.name(self.file)

    def render(self, edits: Edits) -> list[Document]:
        return [item for _, item in self.files.objects(self.file, edits)]

    def attempts(self, edits: Edits, index: int, part: Route, wanted: Document) -> Iterator[Attempt]:
        route, _ = self.files.objects(self.file, edits)[index]
        yield partial(with_value, self.files, edits, self.file, route, wanted)


@dataclass(frozen=True)
class _Fragment:
    """A resource or a patch that may bear on an object."""

    file: Path
    route: Route
    content: Any
    # The text in a kustomization that holds the patch, if it has no file of its own.
    inline: str = ""


class Overlay(kustomizations.Kustomization):
    def attempts(self, edits: Edits, index: int, part: Route, wanted: Document) -> Iterator[Attempt]:
        """Yields edits for one part of an object: where the part is stated, where the object is, and a new patch."""
        old = self.render(edits)[index]
        value = trees.at(wanted, part)
        new = trees.without(old, part) if value is None else trees.with_value(old, part, value)
        fragments = list(self._fragments(edits, old))
        for fragment in sorted(fragments, key=lambda fragment: not _states(fragment.content, part)):
            if self.files.may_edit(fragment.file):
                for content in _revisions(fragment.content, old, new):
                    yield partial(self._with_fragment, edits, fragment, content)
        if self.files.may_edit(self.file.resolve()):
            for target in self._targets(edits, old, fragments):
                header = {
                    "apiVersion": old.get("apiVersion"),
                    "kind": old["kind"],
                    "metadata": {"name": target["name"]},
                }
                target = {**target, "name": target["name"].replace(".", r"\.")}
                for patch in (trees.rebased(header, old, new, nulls=True), list(_operations(old, new))):
                    yield partial(self._with_new_patch, edits, target, patch)

    def may_hold(self, kind: str, name: str) -> bool:
        """Whether one of its files has an object that could end up with this kind and name."""
        return any(self._fragments({}, {"kind": kind, "metadata": {"name": name}}))

    def _fragments(self, edits: Edits, rendered: Document) -> Iterator[_Fragment]:
        """Yields what may bear on the object, the overlay's own first. Prefixes and suffixes may be added to a name."""

        def concerns(kind: Any, name: Any) -> bool:
            return kind == rendered["kind"] and str(name).replace("\\", "") in str(trees.at(rendered, _NAME))

        for appears_at, path in self.inputs.items():
            try:
                if appears_at.name in kustomizations.FILE_NAMES:
                    yield from self._patches(edits, appears_at, concerns)
                    continue
                for route, item in self.files.objects(path, edits):
                    if concerns(item["kind"], trees.at(item, _NAME)):
                        yield _Fragment(path, route, item)
            except NotWritten:
                # A generator's input need not be YAML.
                continue

    def _patches(self, edits: Edits, file: Path, concerns: Callable[[Any, Any], bool]) -> Iterator[_Fragment]:
        documents = self.files.documents(file.resolve(), edits)
        for section in ("patches", "patchesJson6902"):
            for index, entry in reversed(list(enumerate(trees.list_at(documents, (0, section))))):
                text, name = trees.at(entry, ("patch",)), trees.at(entry, ("path",))
                if isinstance(text, str):
                    content = trees.at(file_reading.parse(text, self.files.name(file)), (0,))
                    fragment = _Fragment(file.resolve(), (0, section, index, "patch"), content, text)
                else:
                    path = (file.parent / str(name)).resolve()
                    fragment = _Fragment(path, (0,), trees.at(self.files.documents(path, edits), (0,)))
                if target := trees.at(entry, ("target",)):
                    if concerns(trees.at(target, ("kind",)), trees.at(target, ("name",)) or ""):
                        yield fragment
                elif text and concerns(trees.at(fragment.content, ("kind",)), trees.at(fragment.content, _NAME)):
                    yield fragment

    def _with_fragment(self, edits: Edits, fragment: _Fragment, content: Any) -> Edits:
        if fragment.inline:
            content = yaml_text.with_value(fragment.inline, (0,), content, self.files.name(fragment.file))
        return with_value(self.files, edits, fragment.file, fragment.route, content)

    def _targets(self, edits: Edits, rendered: Document, fragments: list[_Fragment]) -> Iterator[Document]:
        """A patch is applied before its own kustomization's prefix, so it must name the object as that finds it."""
        own = trees.at(self.files.documents(self.file.resolve(), edits), (0,))
        name = str(trees.at(rendered, _NAME))
        names = [name.removeprefix(str(own.get("namePrefix") or "")).removesuffix(str(own.get("nameSuffix") or ""))]
        names += [str(name) for fragment in fragments if (name := trees.at(fragment.content, _NAME))]
        for name in dict.fromkeys(names):
            yield {"kind": rendered["kind"], "name": name}
            if namespace := trees.at(rendered, ("metadata", "namespace")):
                yield {"kind": rendered["kind"], "name": name, "namespace": namespace}

    def _with_new_patch(self, edits: Edits, target: Document, patch: Any) -> Edits:
        file = self.file.resolve()
        patches = trees.list_at(self.files.documents(file, edits), (0, "patches"))
        entry = {"target": target, "patch": yaml_style.Style().block(patch) + "\n"}
        return with_value(self.files, edits, file, (0, "patches"), [*patches, entry])


Place = PlainFile | Overlay


def _route_of(operation: Any) -> Route:
    steps = str(trees.at(operation, ("path",))).split("/")[1:]
    return tuple(int(step) if step.isdecimal() else step.replace("~1", "/").replace("~0", "~") for step in steps)


def _states(content: Any, part: Route) -> bool:
    if isinstance(content, list):
        return any(trees.begins_with(_route_of(operation), part) for operation in content)
    return trees.at(content, part) is not None


def _revisions(content: Any, old: Document, new: Document) -> Iterator[Any]:
    """Yields the resource or patch with the change made in it."""
    if not isinstance(content, list):
        plain, with_nulls = trees.rebased(content, old, new), trees.rebased(content, old, new, nulls=True)
        # A patch that has nothing to remove would only gain empty sections.
        if all(
            trees.at(plain, route) != {} or trees.at(new, route) == {} for route in trees.differences(content, plain)
        ):
            yield plain
        if with_nulls != plain:
            yield with_nulls
        return
    revised = []
    for operation in content:
        before, after = trees.at(old, _route_of(operation)), trees.at(new, _route_of(operation))
        if before == after or trees.at(operation, ("value",)) is None:
            revised.append(operation)
        elif after is not None:
            revised.append({**operation, "value": trees.rebased(operation["value"], before, after)})
    if revised != content:
        yield revised


def _operations(old: Any, new: Any, pointer: str = "") -> Iterator[Document]:
    """Yields a JSON patch, which can set a list whole where a strategic merge would confuse two rules on one key."""
    if old == new:
        return
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            below = f"{pointer}/{str(key).replace('~', '~0').replace('/', '~1')}"
            if key in new:
                yield from _operations(old.get(key), new[key], below)
            else:
                yield {"op": "remove", "path": below}
    elif pointer.endswith(("/containers", "/sources")) and old:
        for index, item in enumerate(new):
            yield from _operations(old[index], item, f"{pointer}/{index}")
    else:
        yield {"op": "add", "path": pointer, "value": new}
