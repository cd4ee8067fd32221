from django.contrib.auth import login
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_GET, require_safe

from placement.services import tokens


@login_not_required
@require_safe
def explain(request: HttpRequest) -> HttpResponse:
    return redirect("home") if request.user.is_authenticated else render(request, "sign_in/explain.html")


@login_not_required
@require_GET
def by_link(request: HttpRequest, secret: str) -> HttpResponse:
    if user := tokens.redeem_link(secret):
        login(request, user)
    if request.user.is_authenticated:
        return redirect("home")
    return render(request, "sign_in/explain.html", {"spent": True}, status=403)
