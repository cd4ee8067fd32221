"""The web server, and the worker and beat that run beside it in an embedded installation."""

import gc
import signal
import socket
import sys
import threading
from collections.abc import Callable
from typing import Any

from celery.beat import Scheduler, Service
from django.conf import settings
from django.core.wsgi import get_wsgi_application
from waitress import create_server

from dashboard.celery import app
from placement.services.base.errors import ServiceError
from placement.services.mirroring import waiting
from placement.services.worker import background

DEFAULT_PORT = 8470
# No cluster can hold these, so pages and probes are answered whatever the clusters do.
_SPARE_THREADS = 4


def _bound_socket(host: str, port: int) -> socket.socket:
    """Binds the address. Waitress would make `::` take only IPv6, and a dual-stack pod is called by both families."""
    if ":" in host:
        return socket.create_server((host.strip("[]"), port), family=socket.AF_INET6, dualstack_ipv6=True)
    return socket.create_server((host, port))


def listen(host: str, port: int) -> Any:
    try:
        return create_server(
            get_wsgi_application(),
            sockets=[_bound_socket(host, port)],
            threads=waiting.THREADS + _SPARE_THREADS,
            ident="zonewise",
            max_request_body_size=300 * 2**20,
            # Behind a proxy that ends TLS, its X-Forwarded-Proto must reach Django.
            clear_untrusted_proxy_headers=not settings.SESSION_COOKIE_SECURE,
        )
    except (OSError, ValueError) as error:
        raise ServiceError(f"Cannot listen on {host}:{port} ({error}). Choose another --port.") from error


def start_worker_and_beat() -> None:
    background.beside_pages.set()
    ready = threading.Event()
    app.loader.import_default_modules()
    worker: Any = app.WorkController(
        pool_cls="threads",
        ready_callback=lambda _: ready.set(),
        without_heartbeat=True,
        without_mingle=True,
        without_gossip=True,
    )
    threading.Thread(target=worker.start, name="worker", daemon=True).start()
    beat = Service(app, scheduler_cls=Scheduler)
    threading.Thread(target=beat.start, name="beat", daemon=True).start()
    if not ready.wait(60):
        raise ServiceError("The worker did not start. Check REDIS_URL.")


def end_on_termination() -> None:
    """Makes SIGTERM unwind as Ctrl-C does, so that whatever was started is stopped."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: sys.exit(0))


def serve(server: Any, announce: Callable[[str], None]) -> None:
    host = "127.0.0.1" if server.effective_host in ("0.0.0.0", "::") else server.effective_host
    if ":" in host:
        host = f"[{host}]"
    # Requests leave cycles behind, and the one that meets a collection waits for it. These keep that wait short.
    gc.freeze()
    gc.set_threshold(10_000)
    announce(f"http://{host}:{server.effective_port}")
    server.run()
