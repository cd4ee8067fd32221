"""Reads manifests as people and templates write them, and keeps the file and line of each."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml
from msgspec.structs import replace

from placement.engine.cluster import kinds, labels, selectors, wording
from placement.engine.cluster.objects import Key, Namespace, Object, UnreadableObject, Workload
from placement.engine.gate.answer import CODES
from placement.engine.gate.proposal import ACCEPT, DAEMON_SETS, PRIORITY_CLASSES, Manifest, Origin, PriorityClass
from placement.kube import containing, decode, saved, shapes, wire
from placement.kube.errors import Unreadable
from placement.kube.mirrored import Resource
from placement.kube.resources import BY_KIND

# Such a comment holds until the next document.
_HELM_SOURCE = re.compile(r"^(?:---|# Source: (\S{1,300}))", re.MULTILINE)
_LONGEST_REASON = 500


class _PriorityClass(wire.Object, frozen=True):
    value: shapes.Int32 = 0
    global_default: bool = False
    preemption_policy: str = ""


def _priority_class(source: _PriorityClass) -> PriorityClass:
    return PriorityClass(
        "", source.metadata.name, source.value, source.preemption_policy != "Never", source.global_default
    )


def _daemon_set(source: wire.Workload) -> Workload:
    return decode.workload("DaemonSet", source)


# Nodes, and what controllers make, are the cluster's to say. A Job has no objective, and its room is soon free again.
_NOT_GATED = ("Node", "CSINode", "Pod", "ReplicaSet", "Job")
_READ = {kind: each for kind, each in BY_KIND.items() if kind not in _NOT_GATED} | {
    "DaemonSet": Resource(DAEMON_SETS, "DaemonSet", "apps/v1", "daemonsets", wire.Workload, _daemon_set),
    "PriorityClass": Resource(
        PRIORITY_CLASSES, "PriorityClass", "scheduling.k8s.io/v1", "", _PriorityClass, _priority_class, namespaced=False
    ),
}
# A workload with a misspelt kind must not pass as one that is not judged.
_BY_LOOSE_SPELLING = {kind.lower(): kind for kind in _READ if kinds.of(kind).mirrored_as}


class _Loader(yaml.CSafeLoader):
    """Kubernetes reads a bare date, and a bare `=`, as text."""


for _tag in ("timestamp", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: node.value)


@dataclass
class Manifests:
    # The namespace of a manifest that names none.
    namespace: str = "default"
    proposal: dict[Key, Manifest] = field(default_factory=dict)
    # By kind, the objects that placement does not depend on, or that the model does not know.
    skipped: Counter[str] = field(default_factory=Counter)

    def add_file(self, name: str, data: bytes) -> None:
        """Raises Unreadable, with the file and line."""
        line_offset = 0
        try:
            text = saved.as_text(data)
            sources = _HelmSources(text)
            for line_offset, part in saved.yaml_parts(text):
                saved.check_yaml_shape(part)
                loader = _Loader(part)
                while loader.check_node():
                    for node, inherited in _objects(loader.get_node(), {}):
                        line = line_offset + node.start_mark.line + 1
                        self._add(loader, node, inherited, Origin(name, line, sources.of(line)))
        except yaml.MarkedYAMLError as error:
            line = line_offset + (error.problem_mark.line if error.problem_mark else 0) + 1
            hint = " It looks like a template: give what `helm template` makes of it." if "{{" in text else ""
            raise Unreadable(f"{name}:{line}: This is not valid YAML: {error.problem}.{hint}") from error
        except yaml.reader.ReaderError as error:
            line = text.encode().count(b"\n", 0, error.position) + 1
            raise Unreadable(f"{name}:{line}: This is not valid YAML: {error.reason}.") from error
        except RecursionError as error:
            raise Unreadable(f"{name}: It is nested more deeply than any Kubernetes object.") from error
        except saved.BadText as error:
            raise Unreadable(f"{name}:{error.line}: {error}") from error

    def _add(self, loader: _Loader, node: yaml.Node, inherited: dict[str, str], origin: Origin) -> None:
        kind, api_version = (_text(node, name) or inherited.get(name, "") for name in ("kind", "apiVersion"))
        resource = _READ.get(kind)
        if resource is None and (meant := _BY_LOOSE_SPELLING.get(kind.lower().strip(" .").removesuffix("s"))):
            raise Unreadable(f"{origin}: There is no kind {kind}. Did you mean {meant}?")
        if resource is None or (api_version and api_version.rpartition("/")[0] != resource.group):
            self.skipped[wording.storable(kind, 63) or "without a kind"] += 1
            return
        try:
            manifest = self._manifest(
                resource, loader.construct_document(node), api_version or resource.api_version, origin
            )
        except ValueError as error:
            raise Unreadable(f"{origin}: This {kind} cannot be read: {error}.") from error
        earlier = self.proposal.setdefault(manifest.key, manifest)
        if earlier._replace(origin=origin) != manifest:
            raise Unreadable(
                f"{origin}: {kind} {manifest.key.name} differs from its other definition at {earlier.origin}. "
                "Give one environment at a time, and of an overlay what `kustomize build` makes of it."
            )

    def _manifest(self, resource: Resource, written: dict[str, Any], api_version: str, origin: Origin) -> Manifest:
        document = _without_nulls(written)
        metadata = document.get("metadata")
        if not isinstance(metadata, dict):
            raise ValueError("it has no metadata")
        namespace = (metadata.get("namespace") or self.namespace) if resource.namespaced else ""
        document = document | {"metadata": metadata | {"namespace": namespace}}
        # The server ignores a status that is sent with the object.
        document.pop("status", None)
        value = containing.from_document(resource, document)
        if isinstance(value, UnreadableObject):
            raise ValueError(value.cause)
        states_replicas = "replicas" in document.get("spec", {})
        accepted = _accepted(written["metadata"].get("annotations") or {})
        return Manifest(
            resource.kind, api_version, resource.field, _as_stored(value), origin, states_replicas, accepted
        )


class _HelmSources:
    def __init__(self, text: str) -> None:
        self._lines: list[int] = []
        self._names: list[str] = []
        line, position = 1, 0
        for found in _HELM_SOURCE.finditer(text):
            line, position = line + text.count("\n", position, found.start()), found.start()
            self._lines.append(line)
            self._names.append(found[1] or "")

    def of(self, line: int) -> str:
        earlier = bisect_right(self._lines, line)
        return self._names[earlier - 1] if earlier else ""


def _child(node: yaml.Node, name: str) -> yaml.Node | None:
    pairs = node.value if isinstance(node, yaml.MappingNode) else ()
    return next((value for key, value in pairs if key.value == name), None)


def _text(node: yaml.Node, name: str) -> str:
    child = _child(node, name)
    return str(child.value) if isinstance(child, yaml.ScalarNode) and not child.tag.endswith(":null") else ""


def _objects(node: yaml.Node | None, inherited: dict[str, str]) -> Iterator[tuple[yaml.Node, dict[str, str]]]:
    """Yields each object of a document, with the kind that an enclosing list gives it. Nothing is built yet."""
    if node is None or node.tag.endswith(":null"):
        return
    kind = _text(node, "kind")
    if isinstance(node, yaml.SequenceNode):
        for item in node.value:
            yield from _objects(item, inherited)
    elif kind.endswith("List") and (items := _child(node, "items")):
        yield from _objects(items, {"kind": kind.removesuffix("List"), "apiVersion": _text(node, "apiVersion")})
    else:
        yield node, inherited


def _without_nulls(value: Any) -> Any:
    """A template that leaves a value out leaves a null, which the server takes for an absent field."""
    if isinstance(value, dict):
        return {name: _without_nulls(inner) for name, inner in value.items() if inner is not None}
    if isinstance(value, list):
        return [_without_nulls(item) for item in value if item is not None]
    return value


def _as_stored(value: Object) -> Object:
    """Raises ValueError for a workload that the server would refuse in a way that makes a prediction senseless."""
    if isinstance(value, Namespace):
        return replace(value, labels=value.labels | {labels.NAMESPACE_NAME: value.name})
    if not isinstance(value, Workload):
        return value
    if value.template is not None:
        if not value.containers or value.selector is None:
            raise ValueError("it needs spec.selector and containers. Of a patch, give what `kustomize build` makes")
        if not selectors.matches(selectors.from_manifest(value.selector), value.template.labels):
            raise ValueError("spec.selector does not match the labels of its template")
    return replace(value, status=Workload("", "").status)


def _accepted(annotations: dict[str, str | None]) -> dict[str, str]:
    accepted = {}
    for name, reason in annotations.items():
        if name.startswith(ACCEPT):
            code = name.removeprefix(ACCEPT)
            if code not in CODES:
                raise ValueError(
                    f"{name[:80]} names no code of a regression.{wording.did_you_mean(code, CODES)}".rstrip(".")
                )
            if reason is None or reason.strip().lower() in ("", "true", "yes"):
                raise ValueError(f"{name} needs a reason as its value")
            accepted[code] = wording.storable(" ".join(reason.split()), _LONGEST_REASON)
    return accepted
