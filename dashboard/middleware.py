import logging
import time
from collections.abc import Callable

from django.conf import settings
from django.core.exceptions import MiddlewareNotUsed
from django.http import HttpRequest, HttpResponse

from dashboard.views import health, metrics
from dashboard.views.errors import error_response
from placement.services.mirroring import waiting

logger = logging.getLogger("dashboard.requests")

Handler = Callable[[HttpRequest], HttpResponse]

CONTENT_SECURITY_POLICY = (
    "default-src 'self'; img-src 'self' data:; object-src 'none'; "
    "base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)
_UPLOAD_PATHS = ("/api/v1/imports/", "/import/")
_PROBES: dict[str, Handler] = {"/healthz": health.alive, "/readyz": health.ready, "/metrics": metrics.scrape}


def log_requests(get_response: Handler) -> Handler:
    """Logs each request. Pages refresh themselves every few seconds, so a read that succeeds is at DEBUG only."""

    def respond(request: HttpRequest) -> HttpResponse:
        began = time.monotonic()
        response = get_response(request)
        level = logging.DEBUG if request.method in ("GET", "HEAD") and response.status_code < 400 else logging.INFO
        if logger.isEnabledFor(level):
            # Never the query, which holds the provider's code on the way back from single sign-on.
            details = {"method": request.method, "path": request.path[:500], "status": response.status_code}
            details["milliseconds"] = round(1000 * (time.monotonic() - began))
            logger.log(level, "%s %s %s in %s ms", *details.values(), extra={"details": details})
        return response

    return respond


def answer_probes(get_response: Handler) -> Handler:
    """Kubelets and Prometheus call a pod's IP over plain HTTP, which the host check and the HTTPS redirect refuse.

    These views read no cookie and build no link, so they need neither.
    """

    def respond(request: HttpRequest) -> HttpResponse:
        return _with_policies(_PROBES[request.path](request)) if request.path in _PROBES else get_response(request)

    return respond


def assume_https(get_response: Handler) -> Handler:
    """Stands in for a load balancer that ends TLS without saying so, behind which the redirect to HTTPS would loop."""
    if not settings.ASSUME_HTTPS:
        raise MiddlewareNotUsed

    def respond(request: HttpRequest) -> HttpResponse:
        request.META["HTTP_X_FORWARDED_PROTO"] = "https"
        return get_response(request)

    return respond


def guard(get_response: Handler) -> Handler:
    """Turns away oversized and malformed requests before anything reads them."""

    def respond(request: HttpRequest) -> HttpResponse:
        length = request.headers.get("Content-Length", "")
        limit = settings.DATA_UPLOAD_MAX_MEMORY_SIZE
        if length.isdecimal() and int(length) > limit and request.path not in _UPLOAD_PATHS:
            response = error_response(request, 413, "too-large", f"A request may be up to {limit // 2**20} MiB.")
        elif "%00" in request.get_full_path():
            response = error_response(request, 400, "invalid", "The address holds a NUL character.")
        else:
            response = get_response(request)
        return _with_policies(response)

    return respond


def limit_waiting(get_response: Handler) -> Handler:
    """Keeps a cluster that does not answer from holding a request without end, or every thread."""

    def respond(request: HttpRequest) -> HttpResponse:
        with waiting.limited():
            return get_response(request)

    return respond


def _with_policies(response: HttpResponse) -> HttpResponse:
    response.headers.setdefault("Content-Security-Policy", CONTENT_SECURITY_POLICY)
    response.headers.setdefault("Cache-Control", "no-store")
    return response
