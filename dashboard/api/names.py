"""How a request insists on a name that looks misspelt, and how its reply warns of one that matches nothing."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from rest_framework import serializers
from rest_framework.response import Response

from dashboard.api.base import Input
from placement.services.mirroring.names import NameCheck

INSIST_HELP = "Accept a namespace, zone or label that looks like a misspelling of another."


class NamingInput(Input):
    insist = serializers.BooleanField(required=False, help_text=INSIST_HELP)


def take_name_check(given: dict[str, Any]) -> NameCheck:
    """Takes `insist` out of validated input."""
    return NameCheck(insist=given.pop("insist", False))


def reply_with_warnings(data: Mapping[str, Any], name_check: NameCheck, status: int = 200) -> Response:
    return Response({**data, "warnings": name_check.warnings}, status)


@cache
def with_warnings(serializer: type[serializers.BaseSerializer[Any]]) -> type[Any]:
    """Describes the reply of `reply_with_warnings` for the schema."""
    base: Any = serializer
    warnings = serializers.ListField(child=serializers.CharField(), help_text="Names that match nothing.")
    meta = type("Meta", (base.Meta,), {"fields": [*base.Meta.fields, "warnings"]})
    return type(f"Checked{serializer.__name__}", (base,), {"warnings": warnings, "Meta": meta})
