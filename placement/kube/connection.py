"""One authenticated way to a cluster, and the one place for timeouts, retries and error mapping."""

import json
import math
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

import urllib3

from placement.kube import errors, kubeconfig
from placement.kube.statuses import error_from_status, status_document
from placement.kube.transport import Transport

JSON = "application/json"
_READ_ATTEMPTS = 4
_LARGEST_PIECE = 2**15
_LONGEST_RETRY_WAIT = 3
# How many times its timeout a whole answer may take.
_TIMEOUTS_AN_ANSWER = 4


@dataclass(frozen=True)
class Credentials:
    """Where credentials are found. Without a kubeconfig, they are the pod's own service account."""

    kubeconfig: str = ""
    context: str = ""


@dataclass(frozen=True)
class _Call:
    method: str
    target: str
    body: bytes | None = None
    content_type: str = JSON
    accept: str = JSON
    # How long the server was asked to keep its answer open.
    watch_seconds: float = 0


class Connection:
    def __init__(self, credentials: Credentials, *, pinned_uid: str = "", timeout: float = 30) -> None:
        self.pinned_uid = pinned_uid
        self.timeout = timeout
        self._credentials = credentials
        self._transport = self._load()
        self.host = self._transport.host

    def _load(self) -> Transport:
        credentials = self._credentials
        if not credentials.kubeconfig:
            return Transport(kubeconfig.in_cluster())
        return Transport(kubeconfig.select(credentials.kubeconfig, credentials.context))

    def _reload_credentials(self) -> bool:
        """Reads the credentials again. Returns False, and keeps the old ones, if the new ones lead to another host."""
        renewed = self._load()
        if renewed.host != self.host:
            return False
        self._transport = renewed
        return True

    @contextmanager
    def _network(self) -> Iterator[None]:
        try:
            yield
        except urllib3.exceptions.ReadTimeoutError as error:
            raise errors.Unreachable(f"{self._transport.route} did not answer within {self.timeout:g} s.") from error
        except (urllib3.exceptions.HTTPError, OSError) as error:
            raise errors.Unreachable(f"Cannot reach {self._transport.route}: {error.__cause__ or error}") from error

    def _send(self, call: _Call) -> urllib3.BaseHTTPResponse:
        headers = {"Accept": call.accept, "Content-Type": call.content_type}
        return self._transport.send(call.method, call.target, call.body, headers, self.timeout)

    def _chunks(self, response: urllib3.BaseHTTPResponse, watch_seconds: float = 0) -> Iterator[bytes]:
        """The body as it arrives."""
        # The socket's timeout restarts with every byte, so a trickling answer needs a limit of its own.
        deadline = time.monotonic() + watch_seconds + _TIMEOUTS_AN_ANSWER * self.timeout
        try:
            for chunk in _pieces(response):
                yield chunk
                if time.monotonic() > deadline:
                    raise errors.Unreachable(f"{self.host} took too long over one answer.")
        finally:
            # Harmless once the body is read and the socket is back in the pool; otherwise it ends a watch.
            if not response.closed:
                response.close()
            response.release_conn()

    def _status_of(self, path: str) -> int:
        response = self._send(_Call("GET", path))
        b"".join(self._chunks(response))
        return response.status

    def _require_started(self) -> None:
        """An API server that is starting denies everything for a moment, even /version, which anyone may read."""
        ready = self._status_of("/readyz")
        if ready >= 500 or (ready == 403 and self._status_of("/version") == 403):
            raise errors.Unreachable(f"{self.host} denied a call (403), but is not ready itself. It may be starting.")

    def _attempt(self, call: _Call) -> tuple[urllib3.BaseHTTPResponse, errors.KubeError | None]:
        """Makes the call once. Returns the response with its body unread, or with the error that its body held."""
        response = self._send(call)
        if response.status < 300:
            return response, None
        return response, error_from_status(response.status, status_document(b"".join(self._chunks(response))))

    def _answer(self, call: _Call) -> Iterator[bytes]:
        """Yields the body of the answer, after making the call again wherever that is safe and may help."""
        with self._network():
            response, error = self._attempt(call)
            # The token may have been rotated. A 401 comes before any work, so even a write can be sent again.
            if isinstance(error, errors.Unauthorized) and self._reload_credentials():
                response, error = self._attempt(call)
            # So does a denial by the authorizer, which may have come just before the server had loaded its roles.
            if isinstance(error, errors.MissingPermission):
                self._require_started()
                response, error = self._attempt(call)
            for _ in range(_READ_ATTEMPTS - 1 if call.method == "GET" else 0):
                if not isinstance(error, errors.TooManyRequests):
                    break
                wait = response.headers.get("Retry-After", "1")
                time.sleep(min(int(wait) if wait.isdecimal() else 1, _LONGEST_RETRY_WAIT))
                response, error = self._attempt(call)
            if error:
                raise error
            yield from self._chunks(response, call.watch_seconds)

    def request(
        self,
        method: str,
        path: str,
        query: Mapping[str, Any] | None = None,
        body: object = None,
        content_type: str = JSON,
    ) -> bytes:
        sent = None if body is None else json.dumps(body).encode()
        return b"".join(self._answer(_Call(method, _target(path, query), sent, content_type)))

    def get(self, path: str, query: Mapping[str, Any] | None = None) -> bytes:
        return self.request("GET", path, query)

    def stream(self, path: str, query: Mapping[str, Any], accept: str = JSON) -> Iterator[bytes]:
        """An answer's body as it arrives."""
        watch_seconds = float(query.get("timeoutSeconds", math.inf)) if "watch" in query else 0
        return self._answer(_Call("GET", _target(path, query), accept=accept, watch_seconds=watch_seconds))

    def lines(self, path: str, query: Mapping[str, Any]) -> Iterator[bytes]:
        """The whole lines of a streamed answer in JSON."""
        return whole_lines(self.stream(path, query))

    def _get_object(self, path: str) -> dict[str, Any]:
        found = status_document(self.get(path))
        if not found:
            raise errors.Unreadable(f"{self.host} does not answer like a Kubernetes API server.")
        return found

    def version(self) -> str:
        return str(self._get_object("/version").get("gitVersion", ""))

    def identity(self) -> str:
        """The kube-system namespace's UID, checked against the pinned one."""
        uid = str(self._get_object("/api/v1/namespaces/kube-system")["metadata"]["uid"])
        if self.pinned_uid and uid != self.pinned_uid:
            raise errors.WrongCluster(
                f"{self.host} is not the cluster that was registered under this name: its kube-system namespace "
                "has another UID. Fix the kubeconfig, or register the new cluster under a new name."
            )
        return uid


def _pieces(response: urllib3.BaseHTTPResponse) -> Iterator[bytes]:
    """Reading by chunks takes a third of the time over a long list. It waits for at most one chunk or piece."""
    if response.chunked:
        return response.read_chunked(_LARGEST_PIECE, decode_content=True)
    return iter(lambda: response.read1(_LARGEST_PIECE), b"")


def _target(path: str, query: Mapping[str, Any] | None) -> str:
    if not query:
        return path
    spelled = {name: json.dumps(value) if isinstance(value, bool) else value for name, value in query.items()}
    return f"{path}?{urlencode(spelled)}"


def whole_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """A last line that was cut short is dropped."""
    rest = b""
    for chunk in chunks:
        *whole, rest = (rest + chunk).split(b"\n")
        yield from whole
