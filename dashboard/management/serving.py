"""What `serve` and `demo` share."""

import threading
import webbrowser
from argparse import ArgumentParser, ArgumentTypeError
from typing import Any

from django.urls import reverse
from django.utils import timezone

from dashboard import server
from dashboard.management import base
from placement.services.accounts import tokens

LOCAL_USER = "admin"
# A start ends the links from before it. It spares its own two, and those of a server that is starting beside it.
_STARTED_AT = timezone.now()


def port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise ArgumentTypeError(f"{text!r} is not a port from 0 to 65535")
    return int(text)


class ServerCommand(base.Command):
    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--port", type=port, default=server.DEFAULT_PORT, help="0 picks a free one")
        parser.add_argument("--open", action="store_true", help="open the dashboard in a browser")

    def serve_embedded(self, listener: Any) -> None:
        server.start_worker_and_beat()
        server.serve(listener, self._announce)

    def _link(self, url: str) -> str:
        secret = tokens.create_link(self.actor, LOCAL_USER, keep_since=_STARTED_AT)
        return url + reverse("sign-in-link", args=[secret])

    def _announce(self, url: str) -> None:
        self.say(f"Sign in: {self._link(url)}")
        self.stdout.flush()
        if self.options["open"]:
            # A link of its own, so that the printed one still works if the wrong browser opens.
            threading.Thread(target=webbrowser.open, args=(self._link(url),), daemon=True).start()
