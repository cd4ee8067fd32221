from django.conf import settings
from django.contrib import messages
from django.contrib.auth.models import User
from django.db.models import Count, Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse
from django.utils import timezone

from dashboard import links
from dashboard.forms.access import GrantForm, NewUserForm, TokenForm
from dashboard.forms.base import attempt
from dashboard.views import shown_once
from dashboard.views.account import create_token
from dashboard.views.base import ask_to_confirm, page, sent, show_page, show_warnings
from dashboard.views.listing import paged
from placement.engine.cluster import wording
from placement.models import Change, Grant, Role, Token
from placement.services.accounts import people, tokens
from placement.services.base.access import Actor


def _find(actor: Actor, pk: int) -> User:
    actor.require(Role.ADMIN)
    return get_object_or_404(people.listed(actor), pk=pk)


def _show_link(request: HttpRequest, actor: Actor, user: User) -> HttpResponse:
    link = links.invitation(links.site(request), tokens.issue_link(actor, user))
    return shown_once.redirect_with(actor, reverse("person", args=[user.pk]), link)


def _sole_admin_grant(user: User) -> Grant | None:
    """Returns the grant without which the user would be no admin of all clusters, if there is one."""
    grants = list(user.grants.filter(role=Role.ADMIN, cluster="", namespace=""))
    return grants[0] if len(grants) == 1 and not user.is_superuser else None


@page("GET", "POST")
def index(request: HttpRequest, actor: Actor) -> HttpResponse:
    actor.require(Role.ADMIN)
    form = NewUserForm(request.POST or None)
    if form.is_valid():
        with attempt(form):
            user = people.add(actor, name_check=form.name_check, **form.cleaned_data)
            messages.success(request, f"Added {user.username}.")
            show_warnings(request, form)
            return _show_link(request, actor, user)
    valid = Q(tokens__purpose=Token.Purpose.API, tokens__expires_at__gt=timezone.now())
    users = people.listed(actor).filter(username__icontains=request.GET.get("q", "").strip())
    return show_page(
        request,
        actor,
        "people/index.html",
        None,
        form=form,
        users=paged(request, users.annotate(valid_tokens=Count("tokens", filter=valid))),
        group_grants=settings.OIDC_GROUP_GRANTS if settings.OIDC_ISSUER else [],
        changes=actor.visible(Change).filter(cluster="")[:10],
    )


@page("GET", "POST")
def show(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    user = _find(actor, pk)
    grant_form = GrantForm(sent(request, "grant"))
    token_form = TokenForm(sent(request, "token"), auto_id="token_%s")
    if grant_form.is_valid():
        with attempt(grant_form):
            grant = people.grant(actor, user, name_check=grant_form.name_check, **grant_form.cleaned_data)
            messages.success(request, f"{user.username} is now {grant}.")
            show_warnings(request, grant_form)
            return redirect("person", pk)
    return create_token(request, actor, user, token_form) or shown_once.show_page_with_secret(
        request,
        actor,
        "people/person.html",
        person=user,
        tokens=tokens.listed(actor).filter(user=user),
        # Revoking it would lock them out, which is always refused.
        own_admin_grant=_sole_admin_grant(user) if actor.is_signed_in_as(user) else None,
        grant_form=grant_form,
        token_form=token_form,
    )


@page("POST")
def make_link(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    return _show_link(request, actor, _find(actor, pk))


@page("POST")
def switch(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    user = _find(actor, pk)
    people.set_enabled(actor, user, "enable" in request.POST)
    messages.success(request, f"{'Enabled' if user.is_active else 'Disabled'} {user.username}.")
    return redirect("person", pk)


@page("GET", "POST")
def remove(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    user = _find(actor, pk)
    if request.method != "POST":
        roles = wording.listed(str(grant) for grant in user.grants.all()) or "none"
        token_count = wording.plural(tokens.listed(actor).filter(user=user).count(), "API token")
        consequences = [
            f"Their account and {token_count} go for good, and so do their roles: {roles}.",
            "The audit log keeps their name.",
        ]
        if people.uses_provider(user):
            consequences.append("Their groups will let them back in, so to keep them out, disable them instead.")
        return ask_to_confirm(
            request,
            actor,
            None,
            action=f"Remove user {user.username}",
            consequences=consequences,
            back=reverse("person", args=[pk]),
        )
    people.remove(actor, user)
    messages.success(request, f"Removed {user.username}.")
    return redirect("people")


@page("GET", "POST")
def revoke_grant(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    grant = get_object_or_404(actor.visible(Grant), pk=pk)
    actor.require(Role.ADMIN)
    if request.method != "POST":
        return ask_to_confirm(
            request,
            actor,
            None,
            action=f"Revoke a role of {grant.user.username}",
            consequences=[f"They are no longer {grant}, and neither are their tokens.", "Their other roles stay."],
            back=reverse("person", args=[grant.user_id]),
        )
    people.revoke(actor, grant)
    messages.success(request, f"{grant.user.username} is no longer {grant}.")
    return redirect("person", grant.user_id)
