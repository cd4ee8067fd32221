"""What every form that posts carries besides its own fields: a one-time key, and the address of its page.

The key makes a double click act once. The address is where a refusal is shown. A script may send neither.
"""

import hashlib
import json
import secrets
from collections.abc import Callable

from django.conf import settings
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import reverse

from dashboard import links
from dashboard.views.errors import error_response
from placement.services.base.errors import ServiceError
from placement.services.base.submissions import Claim

KEY = "form_key"
PAGE = "form_page"
_KEY_OF_REPLY = "zonewise.form_key"

Handler = Callable[[HttpRequest], HttpResponse]


def hidden_fields(request: HttpRequest) -> dict[str, str]:
    """Returns the two fields. All the forms of a page share a key, as their addresses and fields tell them apart."""
    key = request.META.setdefault(_KEY_OF_REPLY, secrets.token_urlsafe(24))
    return {KEY: key, PAGE: request.get_full_path()}


def page_of_form(request: HttpRequest) -> str:
    """Returns the address of the page that a form was posted from, or blank if it names none of ours."""
    address = request.POST.get(PAGE, "")
    return address if links.is_ours(address) else ""


def act_once(get_response: Handler) -> Handler:
    """Answers a repeated form with the first one's redirect and cookies, since the browser shows only the last reply.

    It runs outside the session's middleware, because the first may have replaced the session.
    """

    def respond(request: HttpRequest) -> HttpResponse:
        if not _has_key(request):
            return get_response(request)
        claim = Claim(_fingerprint(request))
        try:
            earlier = claim.take()
        except ServiceError as error:
            return error_response(request, error.status, error.code, str(error))
        if earlier is not None:
            return _unpacked(earlier)
        response = get_response(request)
        if _has_acted(response):
            claim.settle(_packed(response))
        else:
            claim.release()
        return response

    return respond


def _has_key(request: HttpRequest) -> bool:
    # The API reads the body by itself. Without the cookie, the CSRF check refuses a form before its body is read.
    is_form = request.method == "POST" and not request.path.startswith("/api/")
    return is_form and settings.CSRF_COOKIE_NAME in request.COOKIES and bool(request.POST.get(KEY))


def _fingerprint(request: HttpRequest) -> str:
    """Describes the browser and all that it sent, so that only the very same request counts as a repeat."""
    files = {}
    for name in request.FILES:
        upload = request.FILES.getlist(name)[-1]
        digest = hashlib.sha256()
        for chunk in upload.chunks():
            digest.update(chunk)
        upload.seek(0)
        files[name] = digest.hexdigest()
    browser = request.COOKIES[settings.CSRF_COOKIE_NAME]
    return json.dumps([browser, request.get_full_path(), sorted(request.POST.lists()), files])


def _has_acted(response: HttpResponse) -> bool:
    """Whether the view redirected, as each does after it has acted. A form with errors, or a download, does not."""
    asks_to_sign_in = response.get("Location", "").startswith(f"{reverse(settings.LOGIN_URL)}?")
    return response.status_code == HttpResponseRedirect.status_code and not asks_to_sign_in


def _packed(response: HttpResponse) -> bytes:
    cookies = [cookie.OutputString() for cookie in response.cookies.values()]
    return json.dumps({"location": response["Location"], "cookies": cookies}).encode()


def _unpacked(answer: bytes) -> HttpResponse:
    packed = json.loads(answer)
    response = HttpResponseRedirect(packed["location"])
    for cookie in packed["cookies"]:
        response.cookies.load(cookie)
    return response
