"""An API server's replies for a fleet, written to disk once and played back on loopback.

A real one holds every pod in memory several times over, which at 150,000 pods leaves the machine nothing else.
"""

import json
import random
import threading
import time
from collections import Counter, defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import msgspec

from placement.kube.read import PAGE_SIZE
from placement.kube.resources import BY_KIND, PODS, RESOURCES
from placement.sandbox.processes import ProcessGroup
from tests.benchmarks import bulk, churn

_FIXED = {
    "/version": {"gitVersion": "v1.34.3"},
    "/api/v1/namespaces/kube-system": {"metadata": {"uid": "recorded"}},
}


class Recorded:
    def __init__(self, fleet):
        self._group = ProcessGroup()
        self._pages = {resource.path(): [] for resource in RESOURCES if not resource.optional}
        # The lists are of version 1, and each event makes the next.
        self._events, self._changing = [], []
        self._counts = Counter()
        self._record(fleet)
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.recorded = self
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        self.kubeconfig = self._group.folder / "kubeconfig"
        entries = {
            "clusters": [{"name": "r", "cluster": {"server": f"http://127.0.0.1:{self._server.server_port}"}}],
            "users": [{"name": "r", "user": {"token": "none"}}],
            "contexts": [{"name": "r", "context": {"cluster": "r", "user": "r"}}],
        }
        self.kubeconfig.write_text(json.dumps(entries | {"current-context": "r"}))

    def _record(self, fleet):
        chance, items = random.Random(0), defaultdict(list)
        for manifest in fleet.objects():
            path = BY_KIND[manifest["kind"]].path()
            self._pages.setdefault(path, [])
            self._counts[path] += 1
            if len(items[path]) == PAGE_SIZE:
                self._write_page(path, items.pop(path), last=False)
            items[path].append(msgspec.Raw(msgspec.json.encode(manifest)))
            if manifest["kind"] == "Pod" and manifest["spec"]["nodeName"] and chance.random() < churn.SHARE:
                self._changing.append(manifest)
        for path in self._pages:
            self._write_page(path, items[path], last=True)

    def _write_page(self, path, items, last):
        pages = self._pages[path]
        metadata = {"resourceVersion": "1", "continue": "" if last else str(len(pages) + 1)}
        pages.append(self._group.folder / f"{path.rpartition('/')[2]}-{len(pages)}.json")
        pages[-1].write_bytes(msgspec.json.encode({"metadata": metadata, "items": items}))

    def change_pods(self):
        """The same 1% of the pods turn unready, or ready again."""
        ready = len(self._events) // len(self._changing) % 2 == 1
        for pod in self._changing:
            pod["metadata"]["resourceVersion"] = str(len(self._events) + 2)
            pod["status"] = bulk.running_status(pod["metadata"]["labels"]["app"], ready)
            self._events.append(msgspec.json.encode({"type": "MODIFIED", "object": pod}) + b"\n")

    def reply(self, path, query):
        if path in _FIXED:
            return msgspec.json.encode(_FIXED[path])
        if path not in self._pages:
            return None
        if "watch" in query:
            return b"".join(self._events[int(query["resourceVersion"]) - 1 :]) if path == PODS.path() else b""
        if query["limit"] == "1":
            # One past the last event, as if something else had been written since.
            metadata = {"resourceVersion": str(len(self._events) + 2), "remainingItemCount": self._counts[path]}
            return msgspec.json.encode({"metadata": metadata})
        return self._pages[path][int(query.get("continue", 0))].read_bytes()

    def close(self):
        self._server.shutdown()
        self._server.server_close()
        self._group.close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 64


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        body = self.server.recorded.reply(url.path, query)
        self.send_response(404 if body is None else 200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        if body:
            self.wfile.writelines([b"%x\r\n" % len(body), body, b"\r\n"])
        # A watch stays open for as long as it was asked to.
        time.sleep(int(query.get("timeoutSeconds", 0)))
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *_):
        pass
