"""The description of a mirrored kind. The sync, the importer, the mirror and the roles' test all work from it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import quote

import msgspec

from placement.engine.cluster.objects import Object
from placement.kube import envelopes, wire
from placement.kube.connection import JSON
from placement.kube.numbering import NUMBERINGS
from placement.kube.permissions import Permission


@dataclass(frozen=True)
class Resource:
    # Its name in a snapshot, as in `snapshot.objects("pods")`, and in a cluster's `missing_kinds`.
    field: str
    kind: str
    api_version: str
    plural: str
    # The fields that are read from the server's objects, and the function that makes the engine's value of them.
    wire_type: type[wire.Object]
    convert: Callable[[Any], Object]
    namespaced: bool = True
    # Whether a sync goes on when the cluster lacks the kind or forbids reading it. The kind is then "missing".
    optional: bool = False
    # What cannot be judged while it is missing.
    needed_for: str = ""
    # Whether so few answers need it that only they mention its absence, and no note on the whole cluster does.
    rarely_needed: bool = False

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def value_type(self) -> type[Object]:
        """The type that `convert` returns, as which the mirror's rows are read back."""
        returned: type[Object] = self.convert.__annotations__["return"]
        return returned

    @property
    def accept(self) -> str:
        """The encodings in which to ask for its lists and watches."""
        return envelopes.PROTOBUF_OR_JSON if self.wire_type in NUMBERINGS else JSON

    @property
    def permissions(self) -> tuple[Permission, ...]:
        """What the credentials need in order to mirror it."""
        return tuple(Permission(verb, self.plural, group=self.group) for verb in ("list", "watch"))

    def path(self, namespace: str = "", name: str = "") -> str:
        """The address of one object, or without a name that of the list."""
        parts = ["namespaces", namespace] if namespace else []
        parts += [self.plural, name] if name else [self.plural]
        root = "apis" if self.group else "api"
        return f"/{root}/{self.api_version}/" + "/".join(quote(part, safe="") for part in parts)

    @cached_property
    def object_decoder(self) -> msgspec.json.Decoder[wire.Object]:
        return msgspec.json.Decoder(self.wire_type)

    @cached_property
    def value_decoder(self) -> msgspec.json.Decoder[Object]:
        return msgspec.json.Decoder(self.value_type)

    @cached_property
    def page_decoder(self) -> msgspec.json.Decoder[wire.Page[wire.Object]]:
        page: Any = wire.Page
        return msgspec.json.Decoder(page[self.wire_type])
