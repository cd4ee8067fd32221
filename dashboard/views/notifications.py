from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from dashboard.views.base import page, show_page
from dashboard.views.listing import paged
from placement.models import Notification, Role
from placement.services.base.access import Actor
from placement.services.monitoring import destinations, notifications


@page("GET")
def index(request: HttpRequest, actor: Actor) -> HttpResponse:
    actor.require(Role.ADMIN)
    rows = actor.visible(Notification)
    seconds = settings.NOTIFY_AFTER_SECONDS
    return show_page(
        request,
        actor,
        "notifications/index.html",
        None,
        destinations=[
            (each.label, each.fault, rows.filter(destination=each.label, attempts__gt=0).first())
            for each in destinations.configured()
        ],
        notifications=paged(request, rows, 30),
        after=f"{seconds} s" if seconds % 60 or not seconds else f"{seconds // 60} min",
        severity=settings.NOTIFY_SEVERITY,
        has_links=bool(settings.PUBLIC_URL),
    )


@page("POST")
def send_test(request: HttpRequest, actor: Actor) -> HttpResponse:
    if arrived := [each.destination for each in notifications.send_test(actor) if each.sent_at]:
        messages.success(request, f"The test message was taken by: {', '.join(arrived)}.")
    return redirect("notifications")
