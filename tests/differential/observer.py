"""A scheduler extender that listens in: the scheduler tells it every node that passed its own filters."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Observer:
    def __init__(self):
        self.passed = {}
        self._turn = None, None
        observer = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                question = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                nodes = observer._filter(question["Pod"]["metadata"]["name"], sorted(question["NodeNames"]))
                self.send_response(200)
                self.end_headers()
                self.wfile.write(json.dumps({"NodeNames": nodes}).encode())

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def give_turn(self, name, narrow):
        """`narrow` picks, from the nodes that passed, those that the scheduler may go on with."""
        self.passed.pop(name, None)
        self._turn = name, narrow

    def _filter(self, name, nodes):
        turn, narrow = self._turn
        # The scheduler retries Pending pods at moments of its own, and one that got in would change the cluster.
        if name != turn:
            return []
        self.passed.setdefault(name, nodes)
        return narrow(nodes)

    def close(self):
        self._server.shutdown()
        self._server.server_close()
