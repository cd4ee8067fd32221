import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class LocalServer:
    """An HTTP server on loopback. `answer` returns a status, a body and headers; a dict is sent as JSON."""

    def __init__(self):
        answer = self.answer

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                status, body, headers = answer(self, self.rfile.read(int(self.headers.get("Content-Length", 0))))
                data = (json.dumps(body) if isinstance(body, dict) else body).encode()
                kind = "application/json" if isinstance(body, dict) else "text/html"
                self.send_response(status)
                for name, value in {"Content-Type": kind, "Content-Length": len(data), **headers}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(data)

            do_POST = do_GET

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()

    def answer(self, request, body):
        raise NotImplementedError

    def close(self):
        self.server.shutdown()
        self.server.server_close()
