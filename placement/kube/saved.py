"""Reads a cluster from saved `kubectl get -o json` or `-o yaml` output."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml

from placement.engine.cluster.objects import Object, UnreadableObject
from placement.engine.cluster.snapshot import Name, Snapshot, by_name
from placement.kube import containing, owners, snapshot_files
from placement.kube.errors import Unreadable
from placement.kube.mirrored import Resource
from placement.kube.resources import BY_KIND

# What people are told to run. Argo Rollouts are left out, because kubectl fails on a kind that is not served.
COMMAND = (
    "kubectl get ns,nodes,pods,deploy,sts,rs,jobs,pv,pvc,sc,pdb,hpa,svc,csinodes,"
    "mutatingwebhookconfigurations,validatingwebhookconfigurations -A -o json"
)
# For the same reason this is a command of its own, whose output is appended.
KARPENTER_COMMAND = "kubectl get nodepools.karpenter.sh -o json"
LARGEST_FILE = 256 * 2**20
# YAML parses some twenty times slower than JSON.
LARGEST_YAML = 32 * 2**20
_DEEPEST_YAML = 100
_TOO_DEEP = "The file is nested more deeply than any Kubernetes object."
_JSON_BEGINS = re.compile(r'\[|\{\s*["}]')
_BETWEEN_DOCUMENTS = re.compile(r"(?:\s+|---|(?:#|//)[^\n]*)*+")


@dataclass
class Saved:
    """A file's objects by kind. One that could not be decoded is among them as an UnreadableObject."""

    objects: dict[str, dict[Name, Object]] = field(default_factory=dict)
    skipped: Counter[str] = field(default_factory=Counter)
    # Only a file from `cluster snapshot` has these.
    settings: snapshot_files.Settings = field(default_factory=snapshot_files.Settings)
    mutes: list[snapshot_files.Mute] = field(default_factory=list)
    taken_at: str = ""


class BadText(Unreadable):
    def __init__(self, message: str, line: int = 1) -> None:
        super().__init__(message)
        self.line = line


# By apiVersion and kind, the objects of other kinds that state a replica count. They matter only if they own pods.
_Counted = dict[tuple[str, str], list[dict[str, Any]]]


def as_text(data: bytes) -> str:
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise BadText(f"The file is not Unicode text (byte {error.start}). Save it as UTF-8.", line) from error


def documents(data: bytes) -> Iterator[Any]:
    """The JSON or YAML documents in a file."""
    try:
        yield from _documents(as_text(data))
    except RecursionError as error:
        raise Unreadable(_TOO_DEEP) from error
    except (ValueError, yaml.YAMLError) as error:
        raise Unreadable(f"The file is not valid JSON or YAML: {_position(error)}") from error


def read(data: bytes) -> Saved:
    if len(data) > LARGEST_FILE:
        raise Unreadable(f"The file is larger than the limit of {LARGEST_FILE // 2**20} MiB.")
    saved = Saved()
    counted: _Counted = {}
    try:
        for document in documents(data):
            _collect(saved, counted, document, {})
    except RecursionError as error:
        raise Unreadable(_TOO_DEEP) from error
    if not any(saved.objects.values()):
        raise Unreadable(f"The file holds no nodes, pods or workloads. Save them with `{COMMAND}`.")
    _add_custom_owners(saved, counted)
    return saved


def _position(error: Exception) -> str:
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return f"{error.problem} at line {error.problem_mark.line + 1}."
    return f"{error}."


def _skip_filler(text: str, position: int) -> int:
    filler = _BETWEEN_DOCUMENTS.match(text, position)
    return filler.end() if filler else position


def yaml_parts(text: str) -> Iterator[tuple[int, str]]:
    """Yields parts that a YAML parser takes, each after so many lines. JSON documents need no `---` between them."""
    position = _skip_filler(text, 0)
    if not _JSON_BEGINS.match(text, position):
        yield 0, text
        return
    lines, counted_to = 0, 0
    while position < len(text):
        try:
            _, end = json.JSONDecoder().raw_decode(text, position)
        except json.JSONDecodeError as error:
            raise BadText(f"This is not valid JSON: {error.msg}.", error.lineno) from error
        lines, counted_to = lines + text.count("\n", counted_to, position), position
        yield lines, text[position:end]
        position = _skip_filler(text, end)


def _documents(text: str) -> Iterator[Any]:
    position = _skip_filler(text, 0)
    if _JSON_BEGINS.match(text, position):
        while position < len(text):
            document, end = json.JSONDecoder().raw_decode(text, position)
            yield document
            position = _skip_filler(text, end)
        return
    if len(text) > LARGEST_YAML:
        raise Unreadable(f"YAML is limited to {LARGEST_YAML // 2**20} MiB. Save the output with -o json instead.")
    check_yaml_shape(text)
    yield from yaml.load_all(text, yaml.CSafeLoader)


@dataclass
class _OpenNode:
    anchor: str | None
    size_before: int
    is_mapping: bool
    children: int = 0


def check_yaml_shape(text: str) -> None:
    """Refuses what the loader would misread or choke on: joined documents, deep nesting, multiplying aliases."""
    open_nodes: list[_OpenNode] = []
    anchored_sizes: dict[str | None, int] = {}
    top_keys: set[str] = set()
    size = 0
    for event in yaml.parse(text, yaml.CSafeLoader):
        if isinstance(event, yaml.DocumentStartEvent):
            top_keys.clear()
        elif isinstance(event, yaml.CollectionEndEvent):
            closed = open_nodes.pop()
            anchored_sizes[closed.anchor] = size - closed.size_before
        elif isinstance(event, yaml.NodeEvent):
            at_top_key = len(open_nodes) == 1 and open_nodes[0].is_mapping and open_nodes[0].children % 2 == 0
            if open_nodes:
                open_nodes[-1].children += 1
            if isinstance(event, yaml.ScalarEvent):
                if at_top_key and event.value in top_keys:
                    line = event.start_mark.line + 1 if event.start_mark else 1
                    raise BadText(
                        f"Line {line} repeats the key {event.value}. Put a line with --- between documents.", line
                    )
                if at_top_key:
                    top_keys.add(event.value)
                anchored_sizes[event.anchor] = len(event.value) + 1
            elif isinstance(event, yaml.CollectionStartEvent):
                open_nodes.append(_OpenNode(event.anchor, size, isinstance(event, yaml.MappingStartEvent)))
            size += 1 if isinstance(event, yaml.CollectionStartEvent) else anchored_sizes.get(event.anchor, 1)
            is_alias_within_itself = isinstance(event, yaml.AliasEvent) and any(
                node.anchor == event.anchor for node in open_nodes
            )
            if len(open_nodes) > _DEEPEST_YAML or is_alias_within_itself:
                raise RecursionError
            if size > 2 * LARGEST_YAML:
                raise BadText("With its aliases written out, the YAML is larger than the limit.")


def _collect(saved: Saved, counted: _Counted, document: Any, inherited: dict[str, Any]) -> None:
    """Adds the objects in a document to `saved`. `inherited` is the kind that an enclosing list gives its items."""
    if document is None:
        return
    if isinstance(document, list):
        for item in document:
            _collect(saved, counted, item, inherited)
        return
    if not isinstance(document, dict) or not isinstance((inherited | document).get("kind"), str):
        raise Unreadable("The file holds something that is not a Kubernetes object. Use kubectl's -o json or -o yaml.")
    document = inherited | document
    kind, group = document["kind"], str(document.get("apiVersion", "")).rpartition("/")[0]
    if (document.get("apiVersion"), kind) == (snapshot_files.API_VERSION, snapshot_files.KIND):
        objects, saved.settings, saved.mutes, saved.taken_at = snapshot_files.read(document)
        saved.objects |= objects
    elif kind.endswith("List") and "items" in document:
        # The API's own lists, such as PodList, leave the kind off their items, and vouch for it when empty.
        item_kind = kind.removesuffix("List")
        if item_kind in BY_KIND:
            saved.objects.setdefault(BY_KIND[item_kind].field, {})
        _collect(
            saved,
            counted,
            document["items"],
            {"kind": item_kind, "apiVersion": document.get("apiVersion")} if item_kind else {},
        )
    elif (resource := BY_KIND.get(kind)) and (group == resource.group or not document.get("apiVersion")):
        value = _convert(resource, document)
        known = saved.objects.setdefault(resource.field, {})
        earlier = known.setdefault((value.namespace, value.name), value)
        # Objects without a name cannot be told apart, so one of them stands for all.
        if earlier != value and not (isinstance(earlier, UnreadableObject) and isinstance(value, UnreadableObject)):
            raise Unreadable(f"{kind} {value.name} is in the file twice, with different contents. Keep one.")
    else:
        saved.skipped[kind] += 1
        if isinstance(document.get("spec"), dict) and "replicas" in document["spec"]:
            counted.setdefault((str(document.get("apiVersion")), kind), []).append(document)


def _add_custom_owners(saved: Saved, counted: _Counted) -> None:
    for kind in owners.kinds_in(Snapshot().with_objects(saved.objects)):
        if found := counted.get((kind.api_version, kind.served_kind)):
            saved.objects[kind.field] = by_name(_convert(owners.resource_of(kind), document) for document in found)
            saved.skipped -= Counter({kind.served_kind: len(found)})


def _convert(resource: Resource, document: dict[str, Any]) -> Object:
    metadata = document.get("metadata")
    if isinstance(metadata, dict):
        namespace = (metadata.get("namespace") or "default") if resource.namespaced else ""
        document = {**document, "metadata": {**metadata, "namespace": namespace}}
    return containing.from_document(resource, document)
