"""One authenticated way to a cluster, and the one place for timeouts, retries and error mapping."""

import json
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import urllib3
import yaml
from kubernetes import client, config

from placement.kube import errors

CONNECT_SECONDS = 5
_READ_ATTEMPTS = 4
_LONGEST_RETRY_WAIT = 3
_CONFIG_ERRORS = (
    config.ConfigException,
    OSError,
    yaml.YAMLError,
    ValueError,
    TypeError,
    KeyError,
    AttributeError,
)
_BY_STATUS: dict[int, type[errors.KubeError]] = {
    403: errors.Forbidden,
    404: errors.NotFound,
    409: errors.Conflict,
    410: errors.Expired,
    429: errors.TooManyRequests,
    502: errors.Unreachable,
    503: errors.Unreachable,
    504: errors.Unreachable,
}


@dataclass(frozen=True)
class Credentials:
    """Where credentials are found. Without a kubeconfig, they are the pod's own service account."""

    kubeconfig: str = ""
    context: str = ""


def context_name(kubeconfig: str, context: str = "") -> str:
    """The context to pin: the one asked for, or else the one that is current now."""
    try:
        merged = config.kube_config.KubeConfigMerger(kubeconfig).config
        if merged is None:
            raise errors.BadConfig(f"There is no kubeconfig at {kubeconfig}.")
        names = [entry["name"] for entry in merged.safe_get("contexts") and merged["contexts"]]
        chosen: str = context or merged.safe_get("current-context") or ""
    except _CONFIG_ERRORS as error:
        raise _unusable(kubeconfig, error) from error
    if chosen not in names:
        problem = f"has no context {chosen}" if chosen else "has no current context"
        raise errors.BadConfig(f"{kubeconfig} {problem}. Give --context with one of: {', '.join(names)}.")
    return chosen


def _unusable(source: str, error: Exception) -> errors.BadConfig:
    # A parser's message quotes the line that it choked on, which may hold a token.
    detail = str(error) if isinstance(error, config.ConfigException | OSError) else "it is not a valid kubeconfig"
    return errors.BadConfig(f"Cannot use {source}: {detail}")


def error_from_status(code: int, status: Mapping[str, Any]) -> errors.KubeError:
    if code == 401:
        return errors.Unauthorized("The cluster rejected the credentials (401): the token may have expired.", code)
    causes = tuple(cause.get("reason", "") for cause in (status.get("details") or {}).get("causes") or ())
    message = status.get("message") or f"The cluster answered with status {code}."
    return _BY_STATUS.get(code, errors.KubeError)(message, code, causes)


class Connection:
    def __init__(self, credentials: Credentials, *, pinned_uid: str = "", timeout: float = 30) -> None:
        self.pinned_uid = pinned_uid
        self.timeout = timeout
        self._credentials = credentials
        self._client = self._load()
        self.host: str = self._client.configuration.host

    def _load(self) -> Any:
        credentials, settings = self._credentials, client.Configuration()
        try:
            if credentials.kubeconfig:
                config.load_kube_config(
                    credentials.kubeconfig, credentials.context or None, settings, persist_config=False
                )
            else:
                config.load_incluster_config(settings)
        except _CONFIG_ERRORS as error:
            raise _unusable(credentials.kubeconfig or "the in-cluster configuration", error) from error
        # urllib3 would repeat a patch or an eviction whose answer was lost.
        settings.retries = False
        settings.connection_pool_maxsize = 16
        return client.ApiClient(settings)

    def _reload_credentials(self) -> bool:
        """Reads the credentials again. Returns False, and keeps the old ones, if the new ones lead to another host."""
        renewed = self._load()
        if renewed.configuration.host != self.host:
            return False
        self._client = renewed
        return True

    @contextmanager
    def _network(self) -> Iterator[None]:
        try:
            yield
        except urllib3.exceptions.ReadTimeoutError as error:
            raise errors.Unreachable(f"{self.host} did not answer within {self.timeout:g} s.") from error
        except (urllib3.exceptions.HTTPError, client.ApiException, OSError) as error:
            cause = error.reason if isinstance(error, client.ApiException) else error.__cause__ or error
            raise errors.Unreachable(f"Cannot reach {self.host}: {cause}") from error

    def _send(self, method: str, path: str, query: Mapping[str, Any], body: object, content_type: str) -> Any:
        request = self._client.param_serialize(
            method,
            path,
            query_params=list(query.items()),
            header_params={"Accept": "application/json", "Content-Type": content_type},
            auth_settings=["BearerToken"],
        )
        _, url, headers, _, _ = request
        timeouts = (min(CONNECT_SECONDS, self.timeout), self.timeout)
        return self._client.call_api(method, url, headers, body, _request_timeout=timeouts).response

    def _status_of(self, path: str) -> int:
        response = self._send("GET", path, {}, None, "application/json")
        response.drain_conn()
        return int(response.status)

    def _require_started(self) -> None:
        """An API server that is starting denies everything for a moment, even /version, which anyone may read."""
        ready = self._status_of("/readyz")
        if ready >= 500 or (ready == 403 and self._status_of("/version") == 403):
            raise errors.Unreachable(f"{self.host} denied a call (403), but is not ready itself. It may be starting.")

    @contextmanager
    def _open(
        self,
        method: str,
        path: str,
        query: Mapping[str, Any],
        body: object = None,
        content_type: str = "application/json",
    ) -> Iterator[Iterator[bytes]]:
        with self._network():
            response = self._send(method, path, query, body, content_type)
            # The token may have been rotated. A 401 comes before any work, so even a write can be sent again.
            if response.status == 401 and self._reload_credentials():
                response.drain_conn()
                response = self._send(method, path, query, body, content_type)
            # So does a denial by the authorizer, which may have come just before the server had loaded its roles.
            if response.status == 403 and error_from_status(403, _status_object(response.data)).lacks_permission:
                self._require_started()
                response = self._send(method, path, query, body, content_type)
            for _ in range(_READ_ATTEMPTS - 1 if method == "GET" else 0):
                if response.status != 429:
                    break
                response.drain_conn()
                wait = response.headers.get("Retry-After", "1")
                time.sleep(min(int(wait) if wait.isdecimal() else 1, _LONGEST_RETRY_WAIT))
                response = self._send(method, path, query, body, content_type)
            try:
                if response.status >= 300:
                    raise error_from_status(response.status, _status_object(response.data))
                yield response.stream(2**20)
            finally:
                # Harmless once the body is read and the socket is back in the pool; otherwise it ends a watch.
                if not response.closed:
                    response.close()
                response.release_conn()

    def request(
        self,
        method: str,
        path: str,
        query: Mapping[str, Any] | None = None,
        body: object = None,
        content_type: str = "application/json",
    ) -> bytes:
        # The socket's timeout restarts with every byte, so a trickling answer needs a limit of its own.
        deadline = time.monotonic() + 4 * self.timeout
        received = []
        with self._open(method, path, query or {}, body, content_type) as chunks:
            for chunk in chunks:
                received.append(chunk)
                if time.monotonic() > deadline:
                    raise errors.Unreachable(f"{self.host} took too long over one answer.")
        return b"".join(received)

    def get(self, path: str, query: Mapping[str, Any] | None = None) -> bytes:
        return self.request("GET", path, query)

    def lines(self, path: str, query: Mapping[str, Any]) -> Iterator[bytes]:
        """The whole lines of a streamed answer. A line that was cut short is dropped."""
        with self._open("GET", path, query) as chunks:
            rest = b""
            for chunk in chunks:
                *whole, rest = (rest + chunk).split(b"\n")
                yield from whole

    def _get_object(self, path: str) -> dict[str, Any]:
        found = _status_object(self.get(path))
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


def _status_object(body: bytes) -> dict[str, Any]:
    try:
        found = json.loads(body)
    except ValueError:
        return {}
    return found if isinstance(found, dict) else {}
