"""Addresses that are handed to people."""

from django.conf import settings
from django.http import HttpRequest
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme


def site(request: HttpRequest) -> str:
    return settings.PUBLIC_URL or f"{request.scheme}://{request.get_host()}"


def is_ours(address: str) -> bool:
    """Whether an address from a request is a path of this site, and so safe to redirect to."""
    is_path = address.startswith("/") and address.isprintable() and len(address) < 2000
    return is_path and url_has_allowed_host_and_scheme(address, None)


def sign_in(site: str, secret: str) -> str:
    return site.rstrip("/") + reverse("sign-in-link", args=[secret])


def invitation(site: str, secret: str) -> str:
    """Returns a sign-in link that leads on to the page where a password is chosen."""
    return f"{sign_in(site, secret)}?next={reverse('account')}"
