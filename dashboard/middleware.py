from collections.abc import Callable

from django.conf import settings
from django.http import HttpRequest, HttpResponse

from dashboard.views.errors import error_response

# Bars are sized through style attributes, and the API's documentation page injects styles. Scripts stay strict.
CONTENT_SECURITY_POLICY = (
    "default-src 'self'; style-src-attr 'unsafe-inline'; img-src 'self' data:; object-src 'none'; "
    "base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)
_UPLOAD_PATHS = ("/api/v1/imports/", "/import/")


class Guard:
    """Turns away oversized and malformed requests before anything reads them, and sets the content policy."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        length = request.headers.get("Content-Length", "")
        limit = settings.DATA_UPLOAD_MAX_MEMORY_SIZE
        if length.isdecimal() and int(length) > limit and request.path not in _UPLOAD_PATHS:
            response = error_response(request, 413, "too-large", f"A request may be up to {limit // 2**20} MiB.")
        elif "%00" in request.get_full_path():
            response = error_response(request, 400, "invalid", "The address holds a NUL character.")
        else:
            response = self.get_response(request)
        response.headers.setdefault("Content-Security-Policy", CONTENT_SECURITY_POLICY)
        response.headers.setdefault("Cache-Control", "no-store")
        return response
