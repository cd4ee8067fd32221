"""Reads settings from the environment. A bad value stops the process, with what to write instead."""

import ipaddress
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

import environ
from django.core.exceptions import ImproperlyConfigured

# Every variable that has been asked for, against which a mistyped one is recognised.
known: set[str] = set()

_SWITCH = dict.fromkeys(("true", "on", "yes", "1"), True) | dict.fromkeys(("false", "off", "no", "0"), False)
_GROUP_GRANT = re.compile(
    r"(?P<group>.*\S)\s*=\s*(?P<role>viewer|operator|admin)"
    r"(?::(?P<cluster>\*|[A-Za-z0-9][-A-Za-z0-9_.]{0,62})(?:/(?P<namespace>\*|[a-z0-9][-a-z0-9]{0,62}))?)?"
)
# A comma belongs to an LDAP name such as cn=admin,ou=teams. After any other role, it was meant as a separator.
_COMMA_AS_SEPARATOR = re.compile(r"(?<!\bcn)(?<!\bou)(?<!\bdc)=(viewer|operator|admin)(:[^,]*)?,", re.IGNORECASE)


def text(name: str, default: str = "") -> str:
    """Returns a variable's value. Blank counts as unset, which is what Compose and Helm make of a missing value."""
    known.add(name)
    return os.environ.get(name, "").strip() or default


def required(name: str, because: str, fix: str) -> str:
    if not (value := text(name)):
        raise ImproperlyConfigured(f"With {because}, {name} must be set. {fix}")
    return value


def positive(name: str, default: float) -> float:
    value = text(name, str(default))
    if not value.replace(".", "", 1).isdecimal() or not 0 < float(value) <= 100_000:
        raise ImproperlyConfigured(f"{name} must be a number above 0 and up to 100000, not {value!r}.")
    return float(value)


def whole(name: str, default: int, unit: str) -> int:
    value = text(name, str(default))
    if not re.fullmatch(r"[0-9]{1,9}", value):
        raise ImproperlyConfigured(f"{name} must be a whole number of {unit}, such as {default}, not {value!r}.")
    return int(value)


def switch(name: str, default: bool) -> bool:
    value = text(name, str(default))
    if value.lower() not in _SWITCH:
        raise ImproperlyConfigured(f"{name} must be true or false, not {value!r}.")
    return _SWITCH[value.lower()]


def choice(name: str, default: str, choices: Sequence[str]) -> str:
    value = text(name, default)
    if value.lower() not in choices:
        raise ImproperlyConfigured(f"{name} must be one of {', '.join(choices)}, not {value!r}.")
    return value.lower()


def url(name: str, schemes: Sequence[str], example: str) -> str:
    """Returns a URL with one of these schemes, or a blank. The error does not quote it, as it may hold a password."""
    value = text(name)
    try:
        parts = urlsplit(value)
        usable = parts.scheme in schemes and bool(parts.hostname) and parts.port != 0
    except ValueError:
        usable = False
    if value and not usable:
        raise ImproperlyConfigured(f"{name} must be a URL such as {example}, with any password percent-encoded.")
    return value


def origin(name: str) -> str:
    example = "https://zonewise.example.com"
    value = url(name, ("http", "https"), example).rstrip("/")
    if not re.fullmatch(r"(\w+://[^/?#@\s]+)?", value):
        raise ImproperlyConfigured(f"{name} must end after the host and port, as {example} does.")
    return value.lower()


def redis(name: str) -> str:
    """Returns the broker's URL. With rediss, it asks for the certificate and name checks that Celery leaves off."""
    value = url(name, ("redis", "rediss"), "redis://redis.example.com:6379/0")
    parts = urlsplit(value)
    if parts.scheme != "rediss":
        return value
    options = dict(parse_qsl(parts.query))
    checking = options.get("ssl_cert_reqs", "required").lower().removeprefix("cert_")
    if checking not in ("required", "optional", "none"):
        raise ImproperlyConfigured(f"ssl_cert_reqs in {name} must be required or none.")
    options["ssl_cert_reqs"] = checking
    options.setdefault("ssl_check_hostname", "false" if checking == "none" else "true")
    if "ssl_ca_certs" in options and not Path(options["ssl_ca_certs"]).is_file():
        raise ImproperlyConfigured(f"ssl_ca_certs in {name} names {options['ssl_ca_certs']}, which is not a file.")
    return parts._replace(query=urlencode(options)).geturl()


def _as_in_host_header(host: str) -> str:
    """Puts an IPv6 address in brackets. Kubernetes gives a pod's without them."""
    with suppress(ValueError):
        return f"[{ipaddress.IPv6Address(host)}]"
    return host


def hosts(name: str) -> list[str]:
    values = [_as_in_host_header(host) for host in text(name).replace(",", " ").split()]
    for value in values:
        if "/" in value or re.search(r":\d+$", value):
            raise ImproperlyConfigured(f"{name} takes host names with no scheme or port, not {value!r}.")
    return values


def issuer(name: str) -> str:
    value = url(name, ("http", "https"), "https://login.example.com/realms/company")
    if value.startswith("http:") and urlsplit(value).hostname not in ("127.0.0.1", "localhost", "::1"):
        raise ImproperlyConfigured(f"{name} must start with https://, because the client secret is sent there.")
    return value.removesuffix("/.well-known/openid-configuration")


def postgres(name: str) -> dict[str, Any]:
    example = "postgres://zonewise:PASSWORD@db.example.com/zonewise"
    try:
        database: dict[str, Any] = environ.Env.db_url_config(text(name)) if text(name).startswith("postgres") else {}
    except ValueError:
        database = {}
    if database.get("ENGINE") != "django.db.backends.postgresql" or not database.get("NAME"):
        raise ImproperlyConfigured(f"{name} must be a URL such as {example}, with any password percent-encoded.")
    return database


def group_grants(name: str) -> list[tuple[str, str, str, str]]:
    """Returns each grant as group, role, cluster and namespace. A blank cluster or namespace means all of them."""
    grants = []
    for written in re.split(r"[;\n]", text(name)):
        entry = written.strip()
        if not entry:
            continue
        match = _GROUP_GRANT.fullmatch(entry)
        if match is None or _COMMA_AS_SEPARATOR.search(entry):
            raise ImproperlyConfigured(
                f"{name} cannot hold {entry!r}. Write GROUP=ROLE, GROUP=ROLE:CLUSTER or GROUP=ROLE:CLUSTER/NAMESPACE, "
                "separated by semicolons, as in platform=admin;shop=operator:*/shop. "
                "The roles are viewer, operator and admin."
            )
        cluster = (match["cluster"] or "").strip("*")
        namespace = (match["namespace"] or "").strip("*")
        grants.append((match["group"], match["role"], cluster, namespace))
    return grants
