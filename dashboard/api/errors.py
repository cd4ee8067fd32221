"""Gives every error the one shape: {"error": {"code", "message", "fields"}}."""

from collections.abc import Iterator
from typing import Any

from rest_framework.exceptions import ParseError, ValidationError
from rest_framework.response import Response
from rest_framework.views import exception_handler

from dashboard.views.errors import error_body
from placement.services.base.errors import ServiceError

_CODES = {400: "invalid", 401: "unauthenticated", 403: "forbidden", 404: "not-found"}


def _messages(detail: Any) -> Iterator[str]:
    if isinstance(detail, dict | list):
        for each in detail.values() if isinstance(detail, dict) else detail:
            yield from _messages(each)
    else:
        yield str(detail)


def handle(error: Exception, context: dict[str, Any]) -> Response | None:
    if isinstance(error, ServiceError):
        fields = {error.field: [str(error)]} if error.field else {}
        return Response(error_body(error.code, str(error), fields), error.status)
    if isinstance(error, RecursionError):
        error = ParseError("The JSON is nested too deeply.")
    response = exception_handler(error, context)
    if response is None:
        return None
    code = _CODES.get(response.status_code) or getattr(error, "default_code", "failed").replace("_", "-")
    by_field = error.detail if isinstance(error, ValidationError) and isinstance(error.detail, dict) else {}
    fields = {str(name): list(_messages(detail)) for name, detail in by_field.items()}
    parts = [f"{name}: {' '.join(each)}".removeprefix("non_field_errors: ") for name, each in fields.items()]
    response.data = error_body(code, " ".join(parts or _messages(response.data)), fields)
    return response
