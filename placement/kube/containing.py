"""Decodes objects so that a bad one harms no other. Lists, watches, single reads and imports all come through here.

What cannot be decoded, or could not be read back from the mirror, becomes an UnreadableObject with its cause.
"""

import hashlib
import json
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import msgspec

from placement.engine.cluster import rules, selectors, wording
from placement.engine.cluster.objects import Object, Owner, Pod, UnreadableObject
from placement.engine.cluster.snapshot import Name
from placement.kube import decode_pods, faults, protobuf, shapes, wire
from placement.kube.mirrored import Resource

T = TypeVar("T")
_ESCAPED_NUL = b"\\u0000"
_ESCAPED_BACKSLASH = b"\\\\"
_LONGEST_CAUSE = 400
_encode = msgspec.json.Encoder().encode


def convert(resource: Resource, source: wire.Object) -> Object:
    """The engine's value of a decoded object. Raises if it is malformed, or the mirror could not hold it."""
    if not source.metadata.name or (resource.namespaced and not source.metadata.namespace):
        raise ValueError("metadata.name or metadata.namespace: is missing")
    value = resource.convert(source)
    stored = _encode(value)
    # The search for one byte is much the quickest, and few values hold a backslash.
    if b"\\" in stored and _ESCAPED_NUL in stored.replace(_ESCAPED_BACKSLASH, b""):
        raise faults.NulCharacter("a value holds a NUL character")
    # Pods are too many to read each back, and all their parts have passed a typed decoder already.
    if not isinstance(value, Pod):
        resource.value_decoder.decode(stored)
    return value


def from_json(resource: Resource, body: bytes | msgspec.Raw) -> Object:
    """The value of one object's JSON, or an UnreadableObject. Raises JSONDecodeError if the JSON is cut short."""
    try:
        return convert(resource, resource.object_decoder.decode(body))
    except Exception as error:
        return _unreadable(resource, json.loads(bytes(body).decode(errors="replace")), error)


def from_protobuf(resource: Resource, encoded: bytes) -> Object:
    """Like `from_json`. Raises msgspec's DecodeError if the message is cut short."""
    document = protobuf.document(encoded, resource.wire_type)
    try:
        return convert(resource, msgspec.convert(document, resource.wire_type))
    except Exception as error:
        return _unreadable(resource, document, error)


def from_document(resource: Resource, document: dict[str, Any]) -> Object:
    """Like `from_json`, for a parsed file, which may hold what JSON cannot."""
    try:
        return convert(resource, resource.object_decoder.decode(msgspec.json.encode(document, order="sorted")))
    except Exception as error:
        return _unreadable(resource, document, error)


def from_mirror(resource: Resource, namespace: str, name: str, error: Exception) -> UnreadableObject:
    """Stands for a row whose value an earlier release stored without checking it."""
    cause = wording.storable(f"its stored copy is malformed: {error}", _LONGEST_CAUSE)
    return UnreadableObject(namespace, name, kind=resource.kind, mirrored_as=resource.field, cause=cause)


def _name_of(resource: Resource, document: object) -> Name:
    """The name under which an object is kept, which fits the mirror's columns whatever the object calls itself."""
    namespace = _column_text(_at(document, "metadata", "namespace"), shapes.LONGEST_NAMESPACE)
    name = _column_text(_at(document, "metadata", "name"), shapes.LONGEST_NAME)
    return namespace if resource.namespaced else "", name


def _column_text(value: object, longest: int) -> str:
    text = "unnamed" if value is None or value == "" else str(value)
    fitting = wording.storable(text, longest).replace("/", "-")
    if fitting == text:
        return text
    # Two names that differ only in what was cut off must stay apart.
    ending = "-" + hashlib.blake2b(ascii(text).encode(), digest_size=4).hexdigest()
    return fitting[: longest - len(ending)] + ending


def _unreadable(resource: Resource, document: object, error: Exception) -> UnreadableObject:
    """Keeps the cause, and those parts of the object that are sound and tell which workloads it can concern."""
    namespace, name = _name_of(resource, document)
    part = partial(_sound_part, document)
    has_finished = _at(document, "status", "phase") in ("Succeeded", "Failed")
    return UnreadableObject(
        namespace=namespace,
        name=name,
        kind=resource.kind,
        mirrored_as=resource.field,
        cause=wording.storable(faults.cause(document, resource.wire_type, error), _LONGEST_CAUSE),
        labels=part(("metadata", "labels"), shapes.Labels, lambda labels: labels or {}),
        owners=part(("metadata", "ownerReferences"), list[wire.OwnerReference], _owners),
        node="" if has_finished else part(("spec", "nodeName"), shapes.Name, lambda node: node or ""),
        pod_terms=part(("spec", "affinity"), shapes.Affinity, _pod_terms),
        selector=part(("spec", "selector"), shapes.LabelSelector, selectors.from_manifest),
    )


def _owners(references: object) -> tuple[Owner, ...]:
    metadata = wire.Metadata(owner_references=msgspec.convert(references, list[wire.OwnerReference] | None))
    owner = decode_pods.manager(metadata)
    return (owner,) if owner else ()


def _pod_terms(affinity: object) -> tuple[rules.PodTerm, ...]:
    return rules.from_manifest({"affinity": affinity}).pod_terms


def _sound_part(document: object, path: tuple[str, str], shape: Any, make: Callable[[Any], T]) -> T | None:
    """What `make` makes of the JSON at this path, or None if that JSON is malformed too."""
    if not isinstance(_at(document, path[0]), dict):
        return None
    value = _at(document, *path)
    try:
        shapes.require(value, shape)
        made = make(value)
        return None if _ESCAPED_NUL in _encode(made) else made
    except (msgspec.MsgspecError, ValueError, TypeError):
        return None


def _at(document: object, *path: str) -> Any:
    for key in path:
        document = document.get(key) if isinstance(document, dict) else None
    return document
