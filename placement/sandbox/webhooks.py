"""Real admission webhooks, served on loopback in place of the pods that would answer them."""

import base64
import json
import ssl
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from placement.engine.cluster import labels
from placement.engine.cluster.rules import Document
from placement.kube.errors import KubeError
from placement.sandbox import self_signed
from placement.sandbox.cluster import Sandbox, is_ready

_RETRIED_AT = "sandbox.zonewise.io/retried-at"


@contextmanager
def serving(certificate: Path, key: Path, answer: Callable[[Document], Document | None]) -> Iterator[int]:
    """Yields the port of a webhook. `answer` turns a request into a response, or into None to hang up."""

    class Review(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            response = answer(review["request"])
            if response is None:
                return
            body = json.dumps({**review, "response": {"uid": review["request"]["uid"], **response}}).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with ThreadingHTTPServer(("127.0.0.1", 0), Review) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


class PodWebhook:
    """A fail-closed webhook on the new pods of some namespaces, which answers only while its app has a ready pod."""

    def __init__(self, sandbox: Sandbox, namespace: str, app: str, covered: Collection[str]) -> None:
        self._sandbox = sandbox
        self._namespace = namespace
        self._app = app
        self._covered = list(covered)
        self._has_refused = threading.Event()
        self._closed = threading.Event()

    def install(self) -> None:
        """Registers the webhook with the API server, and serves it until the sandbox closes."""
        sandbox = self._sandbox
        host = f"{self._app}.{self._namespace}.svc"
        certificate, key = self_signed.certificate_for(host, sandbox.control_plane.folder)
        port = sandbox.on_close.enter_context(serving(certificate, key, self._answer))
        sandbox.on_close.callback(self._closed.set)
        sandbox.create(self._service(), self._configuration(port, certificate))
        threading.Thread(target=self._retry_refused_pods, daemon=True).start()

    def _service(self) -> Document:
        # With no network between pods, the Service leads to loopback. Its selector names the pods that it stands for.
        spec = {"type": "ExternalName", "externalName": "127.0.0.1", "selector": {"app": self._app}}
        return {"kind": "Service", "metadata": {"namespace": self._namespace, "name": self._app}, "spec": spec}

    def _configuration(self, port: int, certificate: Path) -> Document:
        in_covered = {"key": labels.NAMESPACE_NAME, "operator": "In", "values": self._covered}
        webhook = {
            "name": f"{self._app}.example.invalid",
            "clientConfig": {
                "service": {"namespace": self._namespace, "name": self._app, "port": port},
                "caBundle": base64.b64encode(certificate.read_bytes()).decode(),
            },
            "rules": [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}],
            "namespaceSelector": {"matchExpressions": [in_covered]},
            "failurePolicy": "Fail",
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }
        return {"kind": "ValidatingWebhookConfiguration", "metadata": {"name": self._app}, "webhooks": [webhook]}

    def _is_up(self) -> bool:
        dead_nodes = self._sandbox.stand_ins.dead_nodes
        pods = self._sandbox.pods(self._namespace, self._app)
        return any(is_ready(pod) and pod["spec"]["nodeName"] not in dead_nodes for pod in pods)

    def _answer(self, _request: Document) -> Document | None:
        with suppress(KubeError):
            if self._is_up():
                return {"allowed": True}
        self._has_refused.set()
        return None

    def _retry_refused_pods(self) -> None:
        """Wakes the ReplicaSets when the webhook is back. After a long outage they would back off for many minutes."""
        while not self._closed.wait(0.5):
            with suppress(KubeError):
                if self._has_refused.is_set() and self._is_up():
                    self._touch_replica_sets()
                    self._has_refused.clear()

    def _touch_replica_sets(self) -> None:
        api = self._sandbox.api
        touch = {"metadata": {"annotations": {_RETRIED_AT: str(time.time_ns())}}}
        for namespace in self._covered:
            for replica_set in api.items("ReplicaSet", namespace):
                api.patch("ReplicaSet", namespace, replica_set["metadata"]["name"], touch)
