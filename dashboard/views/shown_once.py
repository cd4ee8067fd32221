"""Carries a new token or link across a redirect: a reload then makes no second one, and the server keeps no copy."""

from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect

from dashboard.views.base import show_page
from placement.services.base.access import Actor

_COOKIE = "zonewise_shown_once"
_SECONDS = 60


def redirect_with(actor: Actor, path: str, secret: str) -> HttpResponse:
    response = HttpResponseRedirect(path)
    response.set_signed_cookie(
        _COOKIE,
        secret,
        salt=f"{actor.user_id} {path}",
        max_age=_SECONDS,
        path=path,
        secure=settings.HTTPS,
        httponly=True,
        samesite="Strict",
    )
    return response


def show_page_with_secret(request: HttpRequest, actor: Actor, template: str, **context: Any) -> HttpResponse:
    secret = request.get_signed_cookie(_COOKIE, "", salt=f"{actor.user_id} {request.path}", max_age=_SECONDS) or ""
    context["new_link" if "://" in secret else "new_token"] = secret
    response = show_page(request, actor, template, None, **context)
    if secret:
        response.delete_cookie(_COOKIE, request.path, samesite="Strict")
    return response
