"""Writes settings for a custom resource as a partial manifest, and as a patch that changes nothing else in it."""

import json
import shlex
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from placement.engine.cluster.rules import Document
from placement.engine.constraints.operators import Item, Path, Target


class Setting(NamedTuple):
    at: Path
    value: Any
    # What the field is taken to hold now. A merge patch has to name the keys that are to go.
    old: Any = None
    # Whether a value that is there already stays.
    only_if_absent: bool = False


def value_at(document: Any, path: Path) -> Any:
    """Returns what the document has at `path`, or None."""
    for step in path:
        if isinstance(step, Item):
            index = _index_of(document, step)
            document = None if index is None else document[index]
        else:
            document = document.get(step) if isinstance(document, dict) else None
    return document


def _index_of(entries: Any, item: Item) -> int | None:
    names = [value_at(entry, ("name",)) for entry in entries] if isinstance(entries, list) else []
    return names.index(item.name) if item.name in names else None


def list_entry(settings: Sequence[Setting]) -> Path:
    """Returns the path to the entry of a list that the settings lie in; empty if they lie in none."""
    for setting in settings:
        for position, step in enumerate(setting.at):
            if isinstance(step, Item):
                return setting.at[: position + 1]
    return ()


def manifest(settings: Sequence[Setting]) -> Document:
    """Returns only the fields that are set, and for an entry of a list its name."""
    written: Document = {}
    for setting in settings:
        parent: Any = written
        for step, following in zip(setting.at, setting.at[1:], strict=False):
            if isinstance(step, Item):
                parent = parent[0]
            else:
                parent = parent.setdefault(step, [{"name": following.name}] if isinstance(following, Item) else {})
        parent[setting.at[-1]] = setting.value
    return written


def merge_patch(settings: Sequence[Setting]) -> Document:
    """Returns a JSON merge patch. It cannot serve for settings in a list, which it would replace whole."""
    return manifest([setting._replace(value=_replacing(setting.old, setting.value)) for setting in settings])


def _replacing(old: Any, new: Any) -> Any:
    if not isinstance(old, dict) or not isinstance(new, dict):
        return new
    return dict.fromkeys(old) | {name: _replacing(old.get(name), value) for name, value in new.items()}


def _with_parents(settings: Sequence[Setting]) -> Iterator[Setting]:
    """Yields each setting after its parents, which a JSON patch does not create by itself."""
    entry = list_entry(settings)
    seen = {("metadata",), ("spec",), *(entry[:length] for length in range(len(entry) + 1))}
    for setting in settings:
        for length in range(1, len(setting.at)):
            if (parent := setting.at[:length]) not in seen:
                seen.add(parent)
                yield Setting(parent, {}, only_if_absent=True)
        yield setting


def _pointer(path: Path, index: object) -> str:
    steps = [str(index) if isinstance(step, Item) else step.replace("~", "~0").replace("/", "~1") for step in path]
    return "/" + "/".join(steps)


def _operation(verb: str, path: Path, index: object, value: object) -> Document:
    return {"op": verb, "path": _pointer(path, index), "value": value}


def json_patch(settings: Sequence[Setting], resource: Document) -> list[Document]:
    """Returns a JSON patch for settings in a list of this resource. It fails if the entry has moved meanwhile."""
    entry = list_entry(settings)
    item = entry[-1]
    assert isinstance(item, Item)
    index = _index_of(value_at(resource, entry[:-1]), item)
    operations = [_operation("test", (*entry, "name"), index, item.name)]
    for setting in _with_parents(settings):
        if not setting.only_if_absent or value_at(resource, setting.at) is None:
            operations.append(_operation("add", setting.at, index, setting.value))
    return operations


def command(target: Target, settings: Sequence[Setting], patch: Document | list[Document] | None) -> str:
    """Returns the kubectl command that applies `patch`. Without one, it writes a patch from the live resource."""
    patching = ["kubectl", "patch", *target.kubectl_arguments, "--type", "merge" if isinstance(patch, dict) else "json"]
    if patch:
        return shlex.join([*patching, "--patch", json.dumps(patch)])
    lookup = ["kubectl", "get", *target.kubectl_arguments, "--output", f"go-template={_json_patch_template(settings)}"]
    return f'{shlex.join(patching)} --patch "$({shlex.join(lookup)})"'


def _json_patch_template(settings: Sequence[Setting]) -> str:
    """Returns a Go template with which `kubectl get` writes the JSON patch, for a resource that we could not read."""
    entry = list_entry(settings)

    def text(operation: Document) -> str:
        # Two opening braces can only be inside a string, where they must not start an action.
        return json.dumps(operation).replace("{{", r"\u007b\u007b").replace("/<index>/", "/{{$index}}/")

    def lookup(path: Path) -> str:
        if entry and path[: len(entry)] == entry:
            return ".".join(map(str, ("$entry", *path[len(entry) :])))
        return ".".join(map(str, ("$", *path)))

    conditional = []
    certain = []
    for setting in _with_parents(settings):
        operation = text(_operation("add", setting.at, "<index>", setting.value))
        if setting.only_if_absent:
            conditional.append(f"{{{{if not {lookup(setting.at)}}}}}{operation}, {{{{end}}}}")
        else:
            certain.append(operation)
    patch = f"[{''.join(conditional)}{', '.join(certain)}]"
    if not entry:
        return patch
    item = entry[-1]
    assert isinstance(item, Item)
    each_entry = "{{range $index, $entry := " + lookup(entry[:-1]) + "}}"
    return each_entry + "{{if eq $entry.name " + json.dumps(item.name) + "}}" + patch + "{{end}}{{end}}"
