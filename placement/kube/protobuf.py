"""Reads a protobuf message into the document that its JSON would give, as far as a wire type names its fields.

The schema is made from the wire type and its numbers, so the library skips all else. The document then passes through
the same wire type and converter as JSON does, and no rule about a field is written twice.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from datetime import UTC, datetime
from functools import cache, lru_cache, partial
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, get_args, get_origin

import msgspec
from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto
from google.protobuf.message import DecodeError, Message

from placement.kube import faults, shapes
from placement.kube.numbering import NUMBERINGS

T = TypeVar("T")
Document = dict[str, Any]
# A list is in order of names, so the pods of one owner come in a run.
_REMEMBERED_MESSAGES = 256
# Text is declared as bytes, because the server passes on whatever a client wrote, even if it is not UTF-8.
_TEXT, _NUMBER, _FLAG = (
    FieldDescriptorProto.TYPE_BYTES,
    FieldDescriptorProto.TYPE_INT64,
    FieldDescriptorProto.TYPE_BOOL,
)
# The name of a field whose own fields belong in its parent's document.
_INLINE = "inline"


class _Value(NamedTuple):
    """How a field is declared, and what makes JSON's value of it. None stands for a field that JSON leaves out."""

    declared_as: "FieldDescriptorProto.Type.ValueType | type[Message]"
    read: Callable[[Any], Any]
    repeated: bool = False


class _Field(NamedTuple):
    name: str
    number: int
    value: _Value


def _text(value: bytes) -> str:
    return value.decode(errors="replace")


def _text_unless_blank(value: bytes) -> str | None:
    return value.decode(errors="replace") or None


def _as_it_is(value: T) -> T:
    return value


@lru_cache(maxsize=_REMEMBERED_MESSAGES)
def _moment(seconds: int) -> datetime | None:
    return datetime.fromtimestamp(seconds, UTC) if seconds else None


class _Reader:
    """Makes the document of one type of message."""

    def __init__(self, message_type: type[Message], fields: list[_Field], individual: Collection[str]) -> None:
        self.message_type = message_type
        self._by_number = {field.number: (field.name, field.value.read) for field in fields}
        self._individual = [(field.name, field.value.read) for field in fields if field.name in individual]
        self._remembered = lru_cache(maxsize=_REMEMBERED_MESSAGES)(self._parsed)

    def afresh(self, message: Message) -> Document:
        document: Document = {}
        for descriptor, encoded in message.ListFields():
            name, read = self._by_number[descriptor.number]
            if name == _INLINE:
                document |= read(encoded)
            elif (value := read(encoded)) is not None:
                document[name] = value
        return document

    def _parsed(self, encoded: bytes) -> Document:
        return self.afresh(self.message_type.FromString(encoded))

    def shared(self, message: Message) -> Document:
        """Equal messages get the same document, so nobody may change it. It takes the individual fields out."""
        if not self._individual:
            return self._remembered(message.SerializeToString())
        own: Document = {}
        for name, read in self._individual:
            if (value := read(getattr(message, name))) is not None:
                own[name] = value
            message.ClearField(name)
        return self._remembered(message.SerializeToString()) | own


class _Schema:
    """The messages that one wire type needs."""

    def __init__(self) -> None:
        self._pool = descriptor_pool.DescriptorPool()
        self._readers: dict[type, _Reader] = {}
        self._declared = 0

    def _declare(self, *fields: _Field) -> type[Message]:
        self._declared += 1
        name = f"Message{self._declared}"
        file = FileDescriptorProto(name=name)
        message = file.message_type.add(name=name)
        for field in fields:
            label = FieldDescriptorProto.LABEL_REPEATED if field.value.repeated else FieldDescriptorProto.LABEL_OPTIONAL
            declared = message.field.add(name=field.name, number=field.number, label=label)
            if isinstance(field.value.declared_as, int):
                declared.type = field.value.declared_as
                continue
            declared.type = FieldDescriptorProto.TYPE_MESSAGE
            declared.type_name = field.value.declared_as.DESCRIPTOR.name
            if declared.type_name not in file.dependency:
                file.dependency.append(declared.type_name)
        self._pool.Add(file)
        return message_factory.GetMessageClass(self._pool.FindMessageTypeByName(name))

    def reader(self, wire_type: type) -> _Reader:
        if wire_type not in self._readers:
            individual = NUMBERINGS[wire_type].individual
            names = [field.encode_name for field in msgspec.structs.fields(wire_type) if field.name in individual]
            fields = list(self._fields(wire_type))
            self._readers[wire_type] = _Reader(self._declare(*fields), fields, names)
        return self._readers[wire_type]

    def _fields(self, wire_type: type) -> Iterable[_Field]:
        inline: dict[int, list[_Field]] = defaultdict(list)
        for field in msgspec.structs.fields(wire_type):
            value = self._value(field.type)
            if value.read is _text and isinstance(field.default, str):
                # The server writes every text field in protobuf, and leaves a blank one out of JSON.
                value = _Value(_TEXT, _text_unless_blank)
            number = NUMBERINGS[wire_type].numbers[field.name]
            if isinstance(number, int):
                yield _Field(field.encode_name, number, value)
            else:
                inline[number[0]].append(_Field(field.encode_name, number[1], value))
        for number, fields in inline.items():
            reader = _Reader(self._declare(*fields), fields, individual=())
            yield _Field(_INLINE, number, _Value(reader.message_type, reader.afresh))

    def _value(self, annotation: Any) -> _Value:
        expected = faults.unwrapped(annotation)
        if special := self._special_value(expected):
            return special
        if get_origin(expected) is Annotated:
            return self._value(get_args(expected)[0])
        if get_origin(expected) is list:
            item = self._value(get_args(expected)[0])
            return _Value(item.declared_as, partial(_items, item.read), repeated=True)
        if get_origin(expected) is dict:
            item = self._value(get_args(expected)[1])
            entry = self._declare(_Field("key", 1, self._value(str)), _Field("value", 2, item))
            return _Value(entry, partial(_entries, item.read), repeated=True)
        if expected in NUMBERINGS:
            reader = self.reader(expected)
            return _Value(reader.message_type, reader.shared)
        if expected in (int, bool, bytes):
            return _Value({int: _NUMBER, bool: _FLAG, bytes: _TEXT}[expected], _as_it_is)
        if expected is str or get_origin(expected) is Literal:
            return _Value(_TEXT, _text)
        raise TypeError(f"{expected} cannot be read from protobuf. Give its fields numbers.")

    def _special_value(self, expected: Any) -> _Value | None:
        """The values that are plain in JSON, and messages in protobuf."""
        text, number = _Value(_TEXT, _text), _Value(_NUMBER, _as_it_is)
        if expected is datetime:
            return _Value(self._declare(_Field("seconds", 1, number)), lambda time: _moment(time.seconds))
        if expected == shapes.Quantity:
            return _Value(self._declare(_Field("text", 1, text)), lambda quantity: _text(quantity.text))
        if expected == shapes.Amount:
            amount = self._declare(_Field("is_text", 1, number), _Field("number", 2, number), _Field("text", 3, text))
            return _Value(amount, lambda amount: _text(amount.text) if amount.is_text else amount.number)
        return None


def _items(read: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    return list(map(read, items))


def _entries(read: Callable[[Any], Any], entries: Iterable[Any]) -> Document:
    return {_text(entry.key): read(entry.value) for entry in entries}


@cache
def _reader_of(wire_type: type) -> _Reader:
    return _Schema().reader(wire_type)


def document(encoded: bytes | memoryview, wire_type: type) -> Document:
    """Raises msgspec's DecodeError if the message is cut short or malformed, as JSON would."""
    reader = _reader_of(wire_type)
    try:
        message = reader.message_type.FromString(encoded)  # type: ignore[arg-type]
    except DecodeError as error:
        raise msgspec.DecodeError("protobuf is truncated or malformed") from error
    # What is left of each part is then the same for pods that differ only in what is not kept.
    message.DiscardUnknownFields()
    return reader.afresh(message)


def decode(encoded: bytes | memoryview, wire_type: type[T]) -> T:
    return msgspec.convert(document(encoded, wire_type), wire_type)
