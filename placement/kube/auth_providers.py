"""Supplies the ID token of `auth-provider: oidc`, the only auth-provider that kubectl still has.

kubectl writes a renewed token back to the kubeconfig. Zonewise never writes to one, and keeps it in memory.
"""

import base64
import json
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import quote_plus, urlencode

import urllib3

from placement.kube import proxies, tls
from placement.kube.errors import BadConfig
from placement.kube.issued import Issued, Keeper
from placement.kube.kubeconfig import AuthProvider


class _Renewal:
    def __init__(self, config: dict[str, str], folder: Path) -> None:
        self._config = config
        self._folder = folder
        self._refresh_token = config.get("refresh-token", "")

    def obtain(self, timeout: float) -> Issued:
        issuer = self._config.get("idp-issuer-url", "")
        if not (issuer and self._refresh_token):
            raise _failure("it has no refresh-token or no idp-issuer-url")
        discovery = self._ask("GET", f"{issuer.rstrip('/')}/.well-known/openid-configuration", timeout)
        client = [quote_plus(self._config.get(name, "")) for name in ("client-id", "client-secret")]
        headers = urllib3.make_headers(basic_auth=":".join(client))
        headers["Content-Type"] = "application/x-www-form-urlencoded"
        grant = {"grant_type": "refresh_token", "refresh_token": self._refresh_token}
        grant["client_id"] = self._config.get("client-id", "")
        tokens = self._ask(
            "POST", str(discovery.get("token_endpoint")), timeout, headers=headers, body=urlencode(grant)
        )
        self._refresh_token = tokens.get("refresh_token") or self._refresh_token
        if not tokens.get("id_token"):
            raise _failure("the provider sent no ID token")
        return _issued(str(tokens["id_token"]))

    def _ask(self, method: str, url: str, timeout: float, **request: Any) -> dict[str, Any]:
        field = "idp-certificate-authority"
        authority = tls.file_or_data(
            field, self._folder, self._config.get(field, ""), self._config.get(f"{field}-data", "")
        )
        try:
            proxy = proxies.proxy_for(urllib3.util.parse_url(url), "")
            with proxies.manager(proxy, authority, ssl_context=tls.context(authority)) as manager:
                response = manager.request(method, url, timeout=timeout, retries=False, **request)
        except urllib3.exceptions.HTTPError as error:
            raise _failure(f"the provider cannot be reached ({error.__cause__ or error})") from error
        if response.status != 200:
            raise _failure(f"the provider answered with status {response.status}")
        try:
            return dict(response.json())
        except (ValueError, TypeError):
            raise _failure("the provider's answer is not a JSON object") from None


def _failure(cause: str) -> BadConfig:
    return BadConfig(f"Cannot renew the id-token of the kubeconfig's auth-provider: {cause}.")


def _issued(id_token: str) -> Issued:
    """The token with the expiry that it states. One that states none counts as expired."""
    try:
        _, claims, _ = id_token.split(".")
        expiry = datetime.fromtimestamp(json.loads(base64.urlsafe_b64decode(claims + "=="))["exp"], UTC)
    except (ValueError, KeyError, TypeError, OverflowError):
        expiry = datetime.fromtimestamp(0, UTC)
    return Issued(token=id_token, expiration_timestamp=expiry)


def keeper_for(provider: AuthProvider, folder: Path) -> Keeper:
    if provider.name != "oidc":
        raise BadConfig(f"The auth-provider {provider.name} is gone from kubectl too. Use the cloud's exec plugin.")
    return _shared_keeper(tuple((name, str(value)) for name, value in provider.config.items()), folder)


@lru_cache(maxsize=1024)
def _shared_keeper(settings: tuple[tuple[str, str], ...], folder: Path) -> Keeper:
    config = dict(settings)
    return Keeper(_Renewal(config, folder).obtain, _issued(config.get("id-token", "")))
