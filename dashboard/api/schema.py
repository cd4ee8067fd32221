"""The OpenAPI description: the error shape on every route, and the engine's values where fields hold them."""

from typing import Any

import msgspec
from drf_spectacular import openapi
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers


class ErrorDetailSerializer(serializers.Serializer[Any]):
    code = serializers.CharField()
    message = serializers.CharField()

    def get_fields(self) -> dict[str, Any]:
        # Declared here because a serializer has an attribute of this name.
        return super().get_fields() | {
            "fields": serializers.DictField(child=serializers.ListField(child=serializers.CharField()))
        }


class ErrorSerializer(serializers.Serializer[Any]):
    error = ErrorDetailSerializer()


class Schema(openapi.AutoSchema):
    def get_operation(self, *args: Any, **kwargs: Any) -> dict[str, Any] | None:
        operation = super().get_operation(*args, **kwargs)
        if operation:
            content = {"application/json": {"schema": self.resolve_serializer(ErrorSerializer(), "response").ref}}
            operation["responses"]["4XX"] = {"description": "Refused; the body says why.", "content": content}
        return operation


def schema_of(value_type: object) -> dict[str, Any]:
    """Returns the JSON schema of an engine type, with its references written out and nulls as OpenAPI 3.0 has them."""
    schema = msgspec.json.schema(value_type)
    definitions = schema.pop("$defs", {})

    def expanded(part: Any, within: tuple[str, ...] = ()) -> Any:
        if isinstance(part, list):
            return [expanded(item, within) for item in part]
        if not isinstance(part, dict):
            return part
        if "$ref" in part:
            name = part["$ref"].rpartition("/")[2]
            if name in within:
                return {"type": "object", "description": f"Another {name}, with the same fields."}
            return expanded(definitions[name], (*within, name))
        if {"type": "null"} in part.get("anyOf", ()):
            return expanded(part["anyOf"][0], within) | {"nullable": True}
        if "prefixItems" in part:
            # OpenAPI 3.0 has no tuples. Ours, such as a Key, hold values of one type.
            rest = {key: value for key, value in part.items() if key != "prefixItems"}
            return expanded(rest | {"items": part["prefixItems"][0]}, within)
        # OpenAPI 3.0 does not allow an empty list of required properties.
        return {key: expanded(value, within) for key, value in part.items() if (key, value) != ("required", [])}

    return dict(expanded(schema))


def value_field(value_type: object, **options: Any) -> serializers.JSONField:
    """Returns a JSON field that holds a value of this engine type. It is read-only unless options are given."""
    described = extend_schema_field(schema_of(value_type))(type("ValueField", (serializers.JSONField,), {}))
    options = options or {"read_only": True}
    field: serializers.JSONField = described(**options)
    return field
