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
    """Yields every message in DRF's nested lists and dictionaries."""
    if isinstance(detail, dict):
        detail = list(detail.values())
    if isinstance(detail, list):
        for part in detail:
            yield from _messages(part)
    else:
        yield str(detail)


def _messages_by_field(error: Exception) -> dict[str, list[str]]:
    if isinstance(error, ValidationError) and isinstance(error.detail, dict):
        return {str(name): list(_messages(detail)) for name, detail in error.detail.items()}
    return {}


def _sentence(field: str, messages: list[str]) -> str:
    text = " ".join(messages)
    return text if field == "non_field_errors" else f"{field}: {text}"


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
    fields = _messages_by_field(error)
    parts = [_sentence(name, messages) for name, messages in fields.items()]
    response.data = error_body(code, " ".join(parts or _messages(response.data)), fields)
    return response
