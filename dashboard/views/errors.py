"""Errors as a page for people, and in the API's one shape for programs."""

import sys

from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.template.loader import render_to_string

from dashboard.views import frame
from placement.services.base.access import actor_for

_TITLES = {
    403: "Not allowed",
    404: "Not found",
    409: "Something changed",
    422: "Refused",
    424: "The cluster said no",
    429: "Too many requests",
    500: "Something broke",
    503: "Not available",
}


def error_body(code: str, message: str, fields: dict[str, list[str]] | None = None) -> dict[str, object]:
    return {"error": {"code": code, "message": message, "fields": fields or {}}}


def error_response(request: HttpRequest, status: int, code: str, message: str) -> HttpResponse:
    if request.path.startswith("/api/"):
        return JsonResponse(error_body(code, message), status=status)
    # Rendered without the request, since the session or the database may be what failed.
    return HttpResponse(render_to_string("errors/error.html", _wording(status, message)), status=status)


def framed_error(request: HttpRequest, status: int, code: str, message: str) -> HttpResponse:
    """Shows someone who is signed in an error with the navigation around it. It needs the session and the database."""
    if request.path.startswith("/api/") or not request.user.is_authenticated:
        return error_response(request, status, code, message)
    cluster = request.resolver_match.kwargs.get("cluster") if request.resolver_match else None
    context = frame.context(actor_for(request.user), cluster) | _wording(status, message)
    return render(request, "errors/framed.html", context, status=status)


def _wording(status: int, message: str) -> dict[str, str]:
    return {"title": _TITLES.get(status, "That did not work"), "message": message}


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    return error_response(
        request,
        400,
        "invalid",
        "The request is malformed, or its host name is in neither ZONEWISE_URL nor ALLOWED_HOSTS.",
    )


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return framed_error(request, 404, "not-found", "There is nothing at this address. It may have been deleted.")


def server_error(request: HttpRequest) -> HttpResponse:
    if isinstance(sys.exception(), OperationalError | InterfaceError):
        response = error_response(request, 503, "unavailable", "The database is not available. Try again shortly.")
        response["Retry-After"] = 5
        return response
    return error_response(request, 500, "internal", "Zonewise hit an internal error. Its log has the details.")


def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    return framed_error(request, 403, "forbidden", "The form has expired. Go back, reload the page and try again.")
