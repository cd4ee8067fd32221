"""OIDC's authorization code flow. Authlib checks the state, PKCE, nonce, signature, issuer, audience and expiry."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client import MismatchingStateError, OAuthError
from authlib.integrations.django_client import DjangoOAuth2App, OAuth
from authlib.integrations.requests_client.oauth2_session import OAuth2ClientAuth
from django.conf import settings
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from requests import RequestException

from dashboard import links
from placement.services.accounts import identities
from placement.services.base.errors import Forbidden, Invalid, ServiceError
from placement.services.base.redaction import redacted

logger = logging.getLogger(__name__)

_DISCOVERY_LASTS_SECONDS = 600
# Basic comes first, as OIDC's default.
_SECRET_METHODS = ("client_secret_basic", "client_secret_post")
# What Authlib raises on a reply that is not OIDC at all.
_UNUSABLE_REPLY = (RequestException, ValueError, TypeError, LookupError, RuntimeError)


class ProviderError(ServiceError):
    status = 424


@contextmanager
def _translated_errors() -> Iterator[None]:
    try:
        yield
    except MismatchingStateError:
        raise Invalid("This sign-in has expired, or began in another browser. Start again.") from None
    except AuthlibBaseError as error:
        # Anyone can put a description in the address, so it goes to the log and not on the page.
        logger.warning("Single sign-on failed: %s", error)
        code = error.error if str(error.error).isidentifier() else "error"
        raise Forbidden(f"Single sign-on failed ({str(code)[:40]}). Zonewise's log has the details.") from error
    except _UNUSABLE_REPLY as error:
        logger.warning("Could not use the identity provider: %s", error)
        raise ProviderError(
            f"The identity provider at {redacted(settings.OIDC_ISSUER)} did not answer as one. "
            "Try again, or have an admin check ZONEWISE_OIDC_ISSUER and Zonewise's log."
        ) from error


class _Client(DjangoOAuth2App):
    def _auth_methods(self) -> list[str]:
        if not self.client_secret:
            return ["none"]
        if settings.OIDC_AUTH_METHOD != "auto":
            return [settings.OIDC_AUTH_METHOD]
        listed = self.server_metadata.get("token_endpoint_auth_methods_supported") or ()
        return [method for method in _SECRET_METHODS if method in listed] or [_SECRET_METHODS[0]]

    def fetch_access_token(self, redirect_uri: Any = None, **parameters: Any) -> Any:
        """Tries each method in turn: discovery lists what the provider supports, not what this client may use."""
        refusals = []
        for method in self._auth_methods():
            auth = OAuth2ClientAuth(self.client_id, self.client_secret, method)
            try:
                return super().fetch_access_token(redirect_uri, auth=auth, **parameters)
            except (OAuthError, ValueError) as error:
                refusals.append((method, error))
        for method, refusal in refusals:
            logger.warning("The token endpoint refused %s (see ZONEWISE_OIDC_AUTH_METHOD): %s", method, refusal)
        _, first_refusal = refusals[0]
        raise first_refusal


@lru_cache(maxsize=1)
def _discovered(issuer: str, client_id: str, secret: str, scope: str, period: int) -> Any:
    client: Any = OAuth().register(
        "provider",
        client_cls=_Client,
        client_id=client_id,
        client_secret=secret or None,
        server_metadata_url=f"{issuer.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={"scope": scope, "code_challenge_method": "S256", "default_timeout": 10},
    )
    metadata = client.load_server_metadata()
    if metadata["issuer"].rstrip("/") != issuer.rstrip("/"):
        raise ProviderError(
            f"The identity provider calls itself {metadata['issuer']}. Set ZONEWISE_OIDC_ISSUER to that."
        )
    return client


def _client() -> Any:
    scope = " ".join(dict.fromkeys(["openid", "profile", "email", *settings.OIDC_SCOPES]))
    period = int(time.monotonic() // _DISCOVERY_LASTS_SECONDS)
    return _discovered(settings.OIDC_ISSUER, settings.OIDC_CLIENT_ID, settings.OIDC_CLIENT_SECRET, scope, period)


def redirect_to_provider(request: HttpRequest) -> HttpResponse:
    with _translated_errors():
        response: HttpResponse = _client().authorize_redirect(request, links.site(request) + reverse("oidc-callback"))
    return response


def admit(request: HttpRequest) -> User:
    """Returns the user whom the provider has sent back with this request, or raises a ServiceError."""
    with _translated_errors():
        client = _client()
        audience = {"aud": {"essential": True, "values": [settings.OIDC_CLIENT_ID]}}
        token = client.authorize_access_token(request, claims_options=audience)
        # Authlib replaces `userinfo` with the ID token's verified claims, but only if there is an ID token.
        if "id_token" not in token:
            raise ProviderError("The identity provider sent no ID token. Allow the openid scope for this client.")
        claims = dict(token["userinfo"])
    if not identities.needs_userinfo(claims) or not client.server_metadata.get("userinfo_endpoint"):
        return identities.admit(claims)
    try:
        # Authlib refuses a reply whose sub is not the ID token's.
        userinfo = dict(client.userinfo(token=token))
    except (AuthlibBaseError, *_UNUSABLE_REPLY) as error:
        logger.warning("Could not use the identity provider's userinfo endpoint: %s", error)
        return identities.admit(claims, userinfo_failed=True)
    return identities.admit(claims, userinfo)
