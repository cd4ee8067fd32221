"""Chooses the proxy for a cluster by kubectl's rules, which differ from Python's."""

import os
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any
from urllib.parse import unquote

from urllib3 import PoolManager, ProxyManager, make_headers
from urllib3.exceptions import LocationParseError
from urllib3.util import Url, parse_url

from placement.kube import tls
from placement.kube.errors import BadConfig


def proxy_for(server: Url, proxy_url: str) -> Url | None:
    """The kubeconfig's proxy-url, or else the environment's proxy unless the server is exempt from it."""
    if proxy_url:
        return _parsed(proxy_url, "The kubeconfig's proxy-url")
    variable = f"{server.scheme}_proxy".upper()
    address = _from_environment(variable)
    if not address or _is_exempt(server):
        return None
    return _parsed(address if "://" in address else f"http://{address}", variable)


def manager(proxy: Url | None, authority: bytes, **options: Any) -> PoolManager:
    """urllib3's pools with these options, which go through the proxy if there is one."""
    if proxy is None:
        return PoolManager(**options)
    if proxy.auth:
        name, _, password = proxy.auth.partition(":")
        options["proxy_headers"] = make_headers(
            proxy_basic_auth=f"{unquote(name, 'latin-1')}:{unquote(password, 'latin-1')}"
        )
    if proxy.scheme == "https":
        # kubectl checks a proxy against the cluster's authority. Those of the system are as good for a proxy.
        options["proxy_ssl_context"] = tls.context(authority)
        options["proxy_ssl_context"].load_default_certs()
    # Without its password, the address is safe in urllib3's errors.
    return ProxyManager(f"{proxy.scheme}://{proxy.netloc}", **options)


def _from_environment(variable: str) -> str:
    return os.environ.get(variable) or os.environ.get(variable.lower(), "")


def _parsed(address: str, source: str) -> Url:
    # No message quotes the address, which may hold a password.
    try:
        proxy = parse_url(address)
    except LocationParseError:
        raise BadConfig(f"{source} is not a valid URL.") from None
    if (proxy.scheme or "").startswith("socks"):
        raise BadConfig(f"{source} is a SOCKS proxy, which Zonewise cannot use. Use an HTTP proxy, or forward a port.")
    if proxy.scheme not in ("http", "https") or not proxy.host:
        raise BadConfig(f"{source} must begin with http:// or https:// and a host.")
    # An unescaped slash in a password ends the host early, and would leave part of the password in its place.
    if "@" in proxy.request_uri + (proxy.fragment or ""):
        raise BadConfig(f"{source} is not a valid URL. Percent-encode its user name and password.")
    return proxy


def is_loopback(server: Url) -> bool:
    address = _as_address((server.host or "").strip("[]"))
    return address.is_loopback if address else server.host == "localhost"


def _is_exempt(server: Url) -> bool:
    if is_loopback(server):
        return True
    host = (server.host or "").strip("[]")
    port = server.port or (443 if server.scheme == "https" else 80)
    entries = _from_environment("NO_PROXY").lower().split(",")
    return any(_covers(entry.strip(), host, port) for entry in entries)


def _as_address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None


def _covers(entry: str, host: str, port: int) -> bool:
    """Whether an entry of NO_PROXY, which is `*`, a network, or an address or domain with any port, has this server."""
    if entry == "*":
        return True
    address = _as_address(host)
    with suppress(ValueError):
        network = ip_network(entry, strict=False)
        return address is not None and address in network
    name = entry.removesuffix(f":{port}")
    if address:
        return _as_address(name.strip("[]")) == address
    if name.startswith((".", "*.")):
        return host.endswith(name.removeprefix("*"))
    return bool(name) and (host == name or host.endswith(f".{name}"))
