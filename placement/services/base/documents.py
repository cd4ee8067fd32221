"""The YAML that people give to Zonewise and take from it."""

from typing import Any

import yaml

from placement.kube import errors as kube
from placement.kube import saved
from placement.services.base.errors import Invalid

LARGEST = 2**20


def read(data: bytes, field: str = "file") -> list[Any]:
    """Returns the file's documents, without the empty ones. An error names `field` as the input at fault."""
    if len(data) > LARGEST:
        raise Invalid(f"The file is larger than the limit of {LARGEST // 2**20} MiB.", field)
    try:
        return [document for document in saved.documents(data) if document is not None]
    except kube.Unreadable as error:
        raise Invalid(str(error), field) from error


class _Dumper(yaml.SafeDumper):
    """Writes YAML as people do: with no anchors, and with text of several lines as a block."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def write(*documents: object) -> str:
    return yaml.dump_all(documents, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=200)
