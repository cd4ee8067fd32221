"""The wrapping in which an API server sends any object as protobuf."""

import msgspec

from placement.kube import protobuf
from placement.kube.numbering import numbered

# A gateway in front of the server may speak only JSON.
PROTOBUF_OR_JSON = "application/vnd.kubernetes.protobuf, application/json"
_MAGIC = b"k8s\0"


@numbered(content=2)
class _Envelope(msgspec.Struct):
    # An answer that is cut short between two fields is valid protobuf. It then lacks this, and so is not an empty list.
    content: bytes


def is_protobuf(body: bytes) -> bool:
    return body.startswith(_MAGIC)


def message(body: bytes) -> memoryview:
    """The envelope, whose second field is the object."""
    return memoryview(body)[len(_MAGIC) :]


def content(body: bytes) -> bytes:
    return protobuf.decode(message(body), _Envelope).content
