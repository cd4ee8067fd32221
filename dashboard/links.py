"""Addresses that are handed to people."""

from django.conf import settings
from django.http import HttpRequest
from django.urls import reverse


def site(request: HttpRequest) -> str:
    return settings.PUBLIC_URL or f"{request.scheme}://{request.get_host()}"


def sign_in(site: str, secret: str) -> str:
    return site.rstrip("/") + reverse("sign-in-link", args=[secret])


def invitation(site: str, secret: str) -> str:
    """Returns a sign-in link that leads on to the page where a password is chosen."""
    return f"{sign_in(site, secret)}?next={reverse('account')}"
