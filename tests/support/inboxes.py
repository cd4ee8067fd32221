"""Places for notifications to arrive."""

import json
from email import message_from_bytes, policy

from aiosmtpd.controller import Controller

from placement.sandbox.processes import free_port
from tests.support.local_http import LocalServer


class Webhook(LocalServer):
    secret = "a-secret-in-the-path"

    def __init__(self):
        super().__init__()
        self.status = 200
        self.messages, self.paths, self.keys = [], [], []

    def answer(self, request, body):
        self.paths.append(request.path)
        self.keys.append(request.headers["Idempotency-Key"])
        if self.status == 200:
            self.messages.append(json.loads(body))
        return self.status, "ok", {}

    @property
    def titles(self):
        return [each["title"] for each in self.messages]


class Mailbox:
    def __init__(self, **options):
        self.messages = []
        self.server = Controller(
            self, "127.0.0.1", free_port(), server_hostname="localhost", ready_timeout=60, **options
        )
        self.server.start()
        self.url = f"mailto://127.0.0.1:{self.server.port}?from=zonewise@example.com&to=a@example.com,b@example.com"

    async def handle_DATA(self, server, session, envelope):
        self.messages.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"

    def close(self):
        self.server.stop()
