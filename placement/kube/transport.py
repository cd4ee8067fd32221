"""Sends one HTTP request to a kubeconfig's server as its user, through any proxy. It never repeats one."""

import re
import threading
import warnings
from collections.abc import Mapping
from typing import Any

import urllib3
from urllib3.util import Url, parse_url

from placement.kube import authentication, proxies, tls
from placement.kube.errors import BadConfig
from placement.kube.kubeconfig import Selection

CONNECT_SECONDS = 5
# A sync reads every kind at once. A socket beyond this many is thrown away after use, with a warning.
_POOL_SIZE = 64
# The server names the manager of a write after this if the write names none. It must differ from write.FIELD_MANAGER,
# because the sandbox's stand-ins come this way too.
_USER_AGENT = "zonewise-client"


class Transport:
    def __init__(self, selection: Selection) -> None:
        self._cluster = selection.cluster
        self._server = _server_url(self._cluster.server)
        self.host = self._server.url
        self._proxy = proxies.proxy_for(self._server, self._cluster.proxy_url)
        # On one machine, compressing costs more than it saves.
        is_distant = self._proxy is not None or not proxies.is_loopback(self._server)
        self._wants_gzip = is_distant and not self._cluster.disable_compression
        self._authority = tls.authority_of(selection)
        self._authenticator = authentication.Authenticator(selection, self._authority)
        self._opening = threading.Lock()
        self._pool: urllib3.HTTPConnectionPool | None = None
        self._key_pair_of_pool: tls.KeyPair | None = None

    @property
    def route(self) -> str:
        """The server and any proxy, as a message may name them."""
        return f"{self.host} through the proxy {self._proxy.netloc}" if self._proxy else self.host

    def send(
        self, method: str, target: str, body: bytes | None, headers: Mapping[str, str], timeout: float
    ) -> urllib3.BaseHTTPResponse:
        """Returns as soon as the answer's headers have come. `target` is a path and its query."""
        proof = self._authenticator.proof(timeout)
        all_headers = urllib3.HTTPHeaderDict({"User-Agent": _USER_AGENT, **headers})
        all_headers.extend(self._authenticator.impersonation)
        if self._wants_gzip:
            all_headers["Accept-Encoding"] = "gzip"
        if proof.authorization:
            all_headers["Authorization"] = proof.authorization
        # A proxy that forwards plain HTTP needs the whole address. Anything else goes through a tunnel.
        is_forwarded = self._proxy and self._server.scheme == "http"
        prefix = self.host if is_forwarded else self._server.path or ""
        response = self._pool_for(proof.key_pair).urlopen(
            method,
            prefix + target,
            body,
            all_headers,
            # urllib3 would repeat a patch or an eviction whose answer was lost.
            retries=False,
            redirect=False,
            assert_same_host=False,
            timeout=urllib3.Timeout(connect=min(CONNECT_SECONDS, timeout), read=timeout),
            preload_content=False,
        )
        if response.status == 401:
            self._authenticator.discard(proof)
        return response

    def _pool_for(self, key_pair: tls.KeyPair | None) -> urllib3.HTTPConnectionPool:
        """A certificate is presented only when a socket is opened, so a new certificate needs new sockets."""
        with self._opening:
            if self._pool is None or key_pair != self._key_pair_of_pool:
                self._pool = self._manager(key_pair).connection_from_url(self.host)
                self._key_pair_of_pool = key_pair
            return self._pool

    def _manager(self, key_pair: tls.KeyPair | None) -> urllib3.PoolManager:
        options: dict[str, Any] = {"maxsize": _POOL_SIZE}
        if self._server.scheme == "https":
            verify = not self._cluster.insecure_skip_tls_verify
            options["ssl_context"] = tls.context(self._authority, key_pair, verify=verify)
            options["server_hostname"] = self._cluster.tls_server_name or None
            if not verify:
                # The kubeconfig asks for this, and urllib3 would warn of it at every request.
                about_server = f".*'{re.escape((self._server.host or '').strip('[]'))}'"
                warnings.filterwarnings("ignore", about_server, urllib3.exceptions.InsecureRequestWarning)
        return proxies.manager(self._proxy, self._authority, **options)


def _server_url(server: str) -> Url:
    """The server's address with any path prefix, and no slash at its end."""
    if "@" in server:
        raise BadConfig("The kubeconfig's server holds a user name. Give credentials under the user instead.")
    try:
        url = parse_url(server)
    except urllib3.exceptions.LocationParseError:
        raise BadConfig("The kubeconfig's server is not a valid URL.") from None
    if url.scheme not in ("http", "https") or not url.host:
        raise BadConfig("The kubeconfig's server must begin with https:// or http:// and a host.")
    return Url(scheme=url.scheme, host=url.host, port=url.port, path=(url.path or "").rstrip("/"))
