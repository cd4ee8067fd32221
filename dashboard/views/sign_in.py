import logging
from datetime import timedelta

from django.conf import settings
from django.contrib.auth import login
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.models import User
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import render
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_GET, require_http_methods

from dashboard import links
from dashboard.forms.access import SignInForm
from placement.services.accounts import passwords, tokens
from placement.services.base.errors import ServiceError

logger = logging.getLogger(__name__)

_RESET_UNTIL = "may_reset_password_until"
_RESET_WITHIN = timedelta(hours=1)
_PROVIDER_VISIT_SECONDS = 3600


def client_address(request: HttpRequest) -> str:
    """Returns the address from which the outermost trusted proxy was called.

    Each proxy appends to X-Forwarded-For, and whatever comes before their entries is the client's own word.
    """
    forwarded = request.headers.get("X-Forwarded-For", "").replace(",", " ").split()
    hops = [*forwarded, request.META["REMOTE_ADDR"]]
    address: str = hops[max(len(hops) - 1 - settings.TRUSTED_PROXIES, 0)]
    return address[:100]


def may_reset_password(request: HttpRequest) -> bool:
    """Whether the session began lately with a sign-in link, which is how a forgotten password is replaced."""
    return timezone.now().timestamp() < float(request.session.get(_RESET_UNTIL, 0))


def end_password_reset(request: HttpRequest) -> None:
    request.session.pop(_RESET_UNTIL, None)


def _wanted_page(request: HttpRequest) -> str:
    wanted = request.GET.get("next", "")
    return wanted if links.is_ours(wanted) else reverse("home")


def _begin_session(request: HttpRequest, user: User, way: str) -> None:
    login(request, user)
    end_password_reset(request)
    request.session.set_expiry(None)
    details = {"user": user.username, "way": way, "address": client_address(request)}
    logger.info("%s signed in by %s from %s.", *details.values(), extra={"details": details})


def _page(request: HttpRequest, error: str = "", status: int = 200, form: SignInForm | None = None) -> HttpResponse:
    context = {
        "form": None if settings.OIDC_ONLY else form or SignInForm(),
        "provider": settings.OIDC_NAME if settings.OIDC_ISSUER else "",
        "next": _wanted_page(request),
        "site": links.site(request),
        "error": error,
    }
    return render(request, "sign_in/show.html", context, status=status)


@login_not_required
@sensitive_post_parameters()
@require_http_methods(["GET", "HEAD", "POST"])
def by_password(request: HttpRequest) -> HttpResponse:
    if request.method != "POST":
        return HttpResponseRedirect(_wanted_page(request)) if request.user.is_authenticated else _page(request)
    form = SignInForm(request.POST)
    if not form.is_valid():
        return _page(request, status=400, form=form)
    try:
        user = passwords.check(**form.cleaned_data, address=client_address(request))
    except ServiceError as error:
        response = _page(request, str(error), error.status, form)
        if isinstance(error, passwords.TooManyAttempts):
            response["Retry-After"] = error.seconds
        return response
    _begin_session(request, user, "password")
    return HttpResponseRedirect(_wanted_page(request))


@login_not_required
@require_GET
def by_link(request: HttpRequest, secret: str) -> HttpResponse:
    if user := tokens.redeem_link(secret):
        _begin_session(request, user, "link")
        request.session[_RESET_UNTIL] = (timezone.now() + _RESET_WITHIN).timestamp()
    if request.user.is_authenticated:
        return HttpResponseRedirect(_wanted_page(request))
    return _page(
        request, "That link has been used already, has expired, or was replaced by a newer link or a password.", 403
    )


@login_not_required
@require_GET
def to_provider(request: HttpRequest) -> HttpResponse:
    """Sends the browser to the identity provider.

    A link leads here and not a form, because browsers hold a form's redirects to the content policy's form-action.
    """
    if not settings.OIDC_ISSUER:
        raise Http404
    # Here and not above, so that only installations with a provider pay for importing its cryptography.
    from dashboard import oidc

    try:
        response = oidc.redirect_to_provider(request)
    except ServiceError as error:
        return _page(request, str(error), error.status)
    request.session["next"] = _wanted_page(request)
    if not request.user.is_authenticated:
        request.session.set_expiry(_PROVIDER_VISIT_SECONDS)
    return response


@login_not_required
@require_GET
def from_provider(request: HttpRequest) -> HttpResponse:
    if not settings.OIDC_ISSUER:
        raise Http404
    from dashboard import oidc

    try:
        user = oidc.admit(request)
    except ServiceError as error:
        return _page(request, str(error), error.status)
    wanted = request.session.pop("next", reverse("home"))
    _begin_session(request, user, "provider")
    # A fixed end, however active the user is: only a new sign-in tells us of their groups.
    request.session.set_expiry(timezone.now() + timedelta(hours=settings.OIDC_SESSION_HOURS))
    return HttpResponseRedirect(wanted)
