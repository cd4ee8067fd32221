"""OIDC's authorization code flow. Authlib checks the state, PKCE, nonce, signature, issuer, audience and expiry."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client import MismatchingStateError
from authlib.integrations.django_client import OAuth
from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from requests import RequestException

from dashboard import links
from placement.services.accounts import identities
from placement.services.base.errors import Forbidden, Invalid, ServiceError
from placement.services.base.redaction import redacted

logger = logging.getLogger(__name__)

_DISCOVERY_LASTS_SECONDS = 600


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
    # What Authlib raises on a reply that is not OIDC at all.
    except (RequestException, ValueError, TypeError, LookupError, RuntimeError) as error:
        logger.warning("Could not use the identity provider: %s", error)
        raise ProviderError(
            f"The identity provider at {redacted(settings.OIDC_ISSUER)} did not answer as one. "
            "Try again, or have an admin check ZONEWISE_OIDC_ISSUER and Zonewise's log."
        ) from error


@lru_cache(maxsize=1)
def _discovered(issuer: str, client_id: str, secret: str, scope: str, period: int) -> Any:
    client: Any = OAuth().register(
        "provider",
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
    if secret and "client_secret_post" in metadata.get("token_endpoint_auth_methods_supported", ()):
        # Providers disagree on how a secret with special characters is encoded in a Basic header.
        client.client_kwargs["token_endpoint_auth_method"] = "client_secret_post"
    return client


def _client() -> Any:
    scope = " ".join(dict.fromkeys(["openid", "profile", "email", *settings.OIDC_SCOPES]))
    period = int(time.monotonic() // _DISCOVERY_LASTS_SECONDS)
    return _discovered(settings.OIDC_ISSUER, settings.OIDC_CLIENT_ID, settings.OIDC_CLIENT_SECRET, scope, period)


def redirect_to_provider(request: HttpRequest) -> HttpResponse:
    with _translated_errors():
        response: HttpResponse = _client().authorize_redirect(request, links.site(request) + reverse("oidc-callback"))
    return response


def verified_claims(request: HttpRequest) -> dict[str, Any]:
    with _translated_errors():
        client = _client()
        audience = {"aud": {"essential": True, "values": [settings.OIDC_CLIENT_ID]}}
        token = client.authorize_access_token(request, claims_options=audience)
        # Authlib replaces `userinfo` with the ID token's verified claims, but only if there is an ID token.
        if "id_token" not in token:
            raise ProviderError("The identity provider sent no ID token. Allow the openid scope for this client.")
        claims = dict(token["userinfo"])
        # Some providers keep the ID token thin, and give the name and the groups only when asked.
        thin = identities.groups_in(claims) is None or not claims.keys() & {"preferred_username", "email"}
        if thin and client.server_metadata.get("userinfo_endpoint"):
            claims = dict(client.userinfo(token=token)) | claims
    return claims
