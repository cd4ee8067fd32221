"""Writes new values with the indentation of the file that they go into."""

import io
import textwrap
from dataclasses import dataclass
from typing import Any

import yaml
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedSeq
from ruamel.yaml.scalarstring import DoubleQuotedScalarString, LiteralScalarString, SingleQuotedScalarString

_TEXT = "tag:yaml.org,2002:str"


@dataclass(frozen=True)
class Style:
    indent: int = 2
    # How far a list's dashes stand to the right of its key.
    dash_offset: int = 2

    def block(self, value: Any) -> str:
        """Returns the value's lines, with no final line break."""
        writer = _writer()
        writer.indent(mapping=self.indent, sequence=self.dash_offset + 2, offset=self.dash_offset)
        return textwrap.dedent(_dumped(writer, _marked(value, "", blocks=True)))


def inline(value: Any, quote: str = "") -> str:
    """Returns the value on one line, with its text in these quotes."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{inline(key)}: {inline(item, quote)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(inline(item, quote) for item in value) + "]"
    holder = CommentedSeq([_marked(value, quote, blocks=False)])
    holder.fa.set_flow_style()
    return _dumped(_writer(), holder).strip()[1:-1]


def _writer() -> YAML:
    writer = YAML()
    writer.width = 2**20
    writer.representer.ignore_aliases = lambda data: True
    return writer


def _dumped(writer: YAML, value: Any) -> str:
    stream = io.StringIO()
    writer.dump(value, stream)
    return stream.getvalue().removesuffix("...\n").removesuffix("\n")


class _Null:
    """By itself ruamel.yaml writes None as nothing, which reads like an oversight."""

    yaml_tag = "tag:yaml.org,2002:null"

    @classmethod
    def to_yaml(cls, representer: Any, value: object) -> Any:
        return representer.represent_scalar(cls.yaml_tag, "null")


YAML().register_class(_Null)


def _marked(value: Any, quote: str, *, blocks: bool) -> Any:
    if isinstance(value, dict):
        return {_marked(key, "", blocks=False): _marked(item, quote, blocks=blocks) for key, item in value.items()}
    if isinstance(value, list):
        return [_marked(item, quote, blocks=blocks) for item in value]
    if not isinstance(value, str):
        return _Null() if value is None else value
    if "\n" in value:
        return LiteralScalarString(value) if blocks else DoubleQuotedScalarString(value)
    if quote == "'":
        return SingleQuotedScalarString(value)
    # Kubernetes and Helm read YAML 1.1, in which `on`, `no` and `y` are not text.
    tag = yaml.resolver.Resolver().resolve(yaml.ScalarNode, value, (True, False))  # type: ignore[no-untyped-call]
    needs_quotes = tag != _TEXT or value.lower() in ("y", "n")
    return DoubleQuotedScalarString(value) if quote or needs_quotes else value
