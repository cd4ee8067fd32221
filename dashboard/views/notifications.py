from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from dashboard.views.base import page, show_page
from dashboard.views.listing import paged
from placement.models import Notification, Role
from placement.services.base.access import Actor
from placement.services.monitoring import destinations, notifications


def _duration(seconds: int) -> str:
    is_whole_minutes = seconds > 0 and seconds % 60 == 0
    return f"{seconds // 60} min" if is_whole_minutes else f"{seconds} s"


@page("GET")
def index(request: HttpRequest, actor: Actor) -> HttpResponse:
    actor.require(Role.ADMIN)
    rows = actor.visible(Notification)
    destination_rows = []
    for destination in destinations.configured():
        last_tried = rows.filter(destination=destination.label, attempts__gt=0).first()
        destination_rows.append((destination.label, destination.fault, last_tried))
    return show_page(
        request,
        actor,
        "notifications/index.html",
        None,
        destinations=destination_rows,
        notifications=paged(request, rows, 30),
        after=_duration(settings.NOTIFY_AFTER_SECONDS),
        severity=settings.NOTIFY_SEVERITY,
        has_links=bool(settings.PUBLIC_URL),
    )


@page("POST")
def send_test(request: HttpRequest, actor: Actor) -> HttpResponse:
    arrived = [message.destination for message in notifications.send_test(actor) if message.sent_at]
    if arrived:
        messages.success(request, f"The test message was taken by: {', '.join(arrived)}.")
    return redirect("notifications")
