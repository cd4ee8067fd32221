"""Stands between the product and the real API server, to record requests and to inject faults."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import urllib3


class Proxy:
    def __init__(self, control_plane, token=None):
        """Requests that carry the sandbox's own token are passed on with `token`, and so with its rights."""
        self.requests = []
        # (method, path, status) of those that reached the API server.
        self.answered = []
        self.expired_tokens = set()
        self.speaks_only_json = False
        # Given (method, path), returns None to pass the request on, or (status, body) to answer in its place.
        self.before = lambda method, path: None
        # Given (method, path, body), returns the body to deliver, or None to drop the connection.
        self.after = lambda method, path, body: body
        # Pooled, because a TLS handshake costs several times what a request does.
        upstream = self.upstream = urllib3.HTTPSConnectionPool(
            "127.0.0.1",
            control_plane.port,
            ca_certs=control_plane.folder / "certs" / "apiserver.crt",
            maxsize=64,
            retries=False,
            timeout=60,
        )
        proxy = self

        class Handler(BaseHTTPRequestHandler):
            def relay(self):
                proxy.requests.append((self.command, self.path))
                sent = self.rfile.read(int(self.headers.get("Content-Length", 0))) or None
                status, body = proxy.before(self.command, self.path) or self.forward(sent)
                if body is not None:
                    body = body if isinstance(body, bytes) else json.dumps(body).encode()
                    with suppress(ConnectionError):
                        self.send_response(status)
                        self.send_header("Content-Length", str(len(body)))
                        self.end_headers()
                        self.wfile.write(body)

            def forward(self, sent):
                headers = {name: self.headers[name] for name in ("Authorization", "Content-Type", "Accept")}
                if proxy.speaks_only_json:
                    headers["Accept"] = "application/json"
                given = (headers["Authorization"] or "").removeprefix("Bearer ")
                if given in proxy.expired_tokens:
                    return 401, {"kind": "Status", "code": 401, "message": "Unauthorized"}
                if token and given == control_plane.token:
                    headers["Authorization"] = f"Bearer {token}"
                try:
                    reply = upstream.urlopen(self.command, self.path, sent, headers)
                except urllib3.exceptions.HTTPError:
                    return 0, None
                proxy.answered.append((self.command, self.path, reply.status))
                return reply.status, proxy.after(self.command, self.path, reply.data)

            do_GET = do_PATCH = do_POST = do_PUT = do_DELETE = relay

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 64

        self.server = Server(("127.0.0.1", 0), Handler)
        threading.Thread(target=self.server.serve_forever, args=(0.05,), daemon=True).start()
        port = self.server.server_port
        path = control_plane.folder / f"proxy-{port}"
        self.kubeconfig = control_plane.write_kubeconfig(path, control_plane.token, f"http://127.0.0.1:{port}")

    def patches(self):
        return [path for method, path in self.requests if method == "PATCH" and "dryRun" not in path]

    def writes(self):
        """Every request that could have changed something. To ask what one may do changes nothing."""
        harmless = ("dryRun=All", "/selfsubjectaccessreviews")
        sent = [(method, path) for method, path in self.requests if method != "GET"]
        return [(method, path) for method, path in sent if not any(sign in path for sign in harmless)]

    def close(self):
        self.server.shutdown()
        self.server.server_close()
        self.upstream.close()
