from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse

from dashboard.forms.access import PasswordForm, TokenForm
from dashboard.forms.base import attempt
from dashboard.views import shown_once, sign_in
from dashboard.views.base import ask_to_confirm, page, sent
from placement.services.accounts import passwords, people, tokens
from placement.services.base.access import Actor


def create_token(request: HttpRequest, actor: Actor, user: User, form: TokenForm) -> HttpResponse | None:
    """Issues a token and returns the redirect that shows it, or None if the form was not sent or has errors."""
    if form.is_valid():
        with attempt(form):
            _, secret = tokens.issue(actor, user, **form.cleaned_data)
            return shown_once.redirect_with(actor, request.path, secret)
    return None


@page("GET", "POST")
def show(request: HttpRequest, actor: Actor) -> HttpResponse:
    user = get_object_or_404(people.listed(actor), pk=actor.user_id)
    ask_for_present = user.has_usable_password() and not sign_in.may_reset_password(request)
    password_form = PasswordForm(sent(request, "password"), ask_for_present=ask_for_present)
    token_form = TokenForm(sent(request, "token"), auto_id="token_%s")
    if password_form.is_valid():
        with attempt(password_form):
            if ask_for_present:
                passwords.confirm(user, password_form.cleaned_data["present"], sign_in.client_address(request))
            passwords.choose(actor, user, password_form.cleaned_data["password"])
            update_session_auth_hash(request, user)
            sign_in.end_password_reset(request)
            messages.success(request, "Your password is set, and you are signed out everywhere else.")
            return redirect("account")
    return create_token(request, actor, user, token_form) or shown_once.show_page_with_secret(
        request,
        actor,
        "account/show.html",
        person=user,
        tokens=tokens.listed(actor).filter(user=user),
        password_form=password_form if passwords.can_have_one(user) else None,
        token_form=token_form,
    )


@page("GET", "POST")
def revoke_token(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    token = get_object_or_404(tokens.listed(actor), pk=pk)
    back = reverse("account") if token.user_id == actor.user_id else reverse("person", args=[token.user_id])
    if request.method != "POST":
        consequences = [f"Whatever uses it to act as {token.user.username} is turned away at once, and for good."]
        return ask_to_confirm(request, actor, None, action=f"Revoke {token}", consequences=consequences, back=back)
    messages.success(request, f"Revoked {tokens.revoke(actor, pk)}.")
    return redirect(back)
