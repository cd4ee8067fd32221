"""Decodes a list's page and a watch's events, in whichever of protobuf and JSON the server has answered."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import NamedTuple

import msgspec

from placement.engine.cluster.objects import Object
from placement.kube import containing, envelopes, errors, protobuf, wire
from placement.kube.connection import whole_lines
from placement.kube.mirrored import Resource
from placement.kube.numbering import numbered
from placement.kube.statuses import error_from_status, status_document

_FRAME_HEADER_BYTES = 4
_json_events = msgspec.json.Decoder(wire.Event)
_versioned = msgspec.json.Decoder(wire.Versioned)
_any_page = msgspec.json.Decoder(wire.Page[msgspec.Raw])


@numbered(metadata=(2, 1), items=(2, 2))
class _EncodedPage(wire.Wire, frozen=True):
    """A list inside its envelope, read in one step because each step copies megabytes."""

    metadata: wire.ListMetadata
    items: list[bytes] | None = None


@numbered(type=1, object=(2, 1))
class _EncodedEvent(wire.Wire, frozen=True):
    type: str
    object: bytes


class Page(NamedTuple):
    metadata: wire.ListMetadata
    length: int
    # Put off, so that the next page can be asked for first.
    values: Callable[[], list[Object]]


class Event(NamedTuple):
    type: str
    version: int
    value: Callable[[], Object]


def page(resource: Resource, body: bytes) -> Page:
    try:
        return _protobuf_page(resource, body) if envelopes.is_protobuf(body) else _json_page(resource, body)
    except msgspec.DecodeError as error:
        raise errors.Unreadable(f"The list of {resource.plural} was cut short or malformed: {error}") from error


def _protobuf_page(resource: Resource, body: bytes) -> Page:
    encoded = protobuf.decode(envelopes.message(body), _EncodedPage)
    items = encoded.items or []
    return Page(encoded.metadata, len(items), lambda: [containing.from_protobuf(resource, item) for item in items])


def _json_page(resource: Resource, body: bytes) -> Page:
    """Decodes and converts the page whole, which is fastest. Only if that fails is each item decoded by itself."""

    def one_by_one() -> list[Object]:
        return [containing.from_json(resource, item) for item in _any_page.decode(body).items or ()]

    def together(items: list[wire.Object]) -> list[Object]:
        with suppress(Exception):
            return [containing.convert(resource, item) for item in items]
        return one_by_one()

    with suppress(msgspec.DecodeError, UnicodeDecodeError):
        decoded = resource.page_decoder.decode(body)
        return Page(decoded.metadata, len(decoded.items or ()), partial(together, decoded.items or []))
    undecoded = _any_page.decode(body)
    return Page(undecoded.metadata, len(undecoded.items or ()), one_by_one)


def events(resource: Resource, chunks: Iterator[bytes]) -> Iterator[Event]:
    """The whole events of a watch. One that was cut short is dropped, and one that is an error is raised."""
    first = next(chunks, b"")
    chunks = chain([first], chunks)
    # A frame of protobuf begins with its length, and this byte would make that 2 GB.
    if first.startswith(b"{"):
        return (_json_event(resource, line) for line in whole_lines(chunks))
    return (_protobuf_event(resource, frame) for frame in _whole_frames(chunks))


def _whole_frames(chunks: Iterable[bytes]) -> Iterator[bytes]:
    unread = bytearray()
    for chunk in chunks:
        unread += chunk
        while (end := _FRAME_HEADER_BYTES + int.from_bytes(unread[:_FRAME_HEADER_BYTES])) <= len(unread):
            yield bytes(unread[_FRAME_HEADER_BYTES:end])
            del unread[:end]


def _protobuf_event(resource: Resource, frame: bytes) -> Event:
    event = protobuf.decode(frame, _EncodedEvent)
    if event.type == "ERROR":
        raise _error(status_document(event.object))
    encoded = envelopes.content(event.object)
    version = protobuf.decode(encoded, wire.Versioned).metadata.resource_version
    return Event(event.type, int(version), partial(containing.from_protobuf, resource, encoded))


def _json_event(resource: Resource, line: bytes) -> Event:
    event = _json_events.decode(line)
    if event.type == "ERROR":
        raise _error(json.loads(bytes(event.object)))
    version = _versioned.decode(event.object).metadata.resource_version
    return Event(event.type, int(version), partial(containing.from_json, resource, event.object))


def _error(status: wire.Json) -> errors.KubeError:
    return error_from_status(status.get("code", 500), status)
