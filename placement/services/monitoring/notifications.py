"""The outbox: messages are queued with the event that they tell of, and sent until they arrive."""

import logging
import re
from datetime import timedelta
from urllib.parse import quote

from django.conf import settings
from django.utils import timezone

from placement.models import Notification, Role
from placement.services.base import audit
from placement.services.base.access import Actor
from placement.services.base.errors import Refused
from placement.services.base.leases import Lease, LeaseLost
from placement.services.base.redaction import redacted
from placement.services.monitoring import destinations
from placement.services.monitoring.destinations import Destination

logger = logging.getLogger(__name__)

State = Notification.State
GIVE_UP_AFTER = timedelta(days=1)
_FIRST_RETRY = timedelta(seconds=5)
_LONGEST_RETRY = timedelta(minutes=10)


def as_text(text: str, most: int = 400) -> str:
    """One line in which no chat finds a mention or a disguised link, and no mail client a tag or a header."""
    line = " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", redacted(text)).split())
    line = re.sub(r"(<(?=\S)|@(?=\w)|\](?=\())", "\\1\N{ZERO WIDTH SPACE}", line)
    return line if len(line) <= most else f"{line[: most - 1]}…"


def link(*parts: object) -> str:
    """Nothing without ZONEWISE_URL, since a worker cannot know the dashboard's address."""
    path = "".join(f"/{quote(str(part), safe='')}" for part in parts)
    return f"{settings.PUBLIC_URL}{path}/" if settings.PUBLIC_URL else ""


def queue(tone: str, title: str, body: str) -> None:
    Notification.objects.bulk_create(
        Notification(destination=each.label, tone=tone, title=as_text(title, 200), body=body)
        for each in destinations.configured()
    )


def due_destinations() -> list[str]:
    now = timezone.now()
    queued = Notification.objects.filter(state=State.QUEUED)
    waiting = list(queued.order_by().values_list("destination", flat=True).distinct())
    if waiting and (dropped := queued.filter(created_at__lt=now - GIVE_UP_AFTER).update(state=State.FAILED)):
        logger.error("Gave up on %s notifications that could not be delivered for a day.", dropped)
    return [label for label in waiting if _next_due(label)]


def _next_due(label: str) -> Notification | None:
    """Always the oldest, so that the news that a finding has cleared never overtakes the finding."""
    oldest = Notification.objects.filter(destination=label, state=State.QUEUED).order_by("pk").first()
    return oldest if oldest and oldest.next_attempt_at <= timezone.now() else None


def deliver(label: str) -> None:
    """A message is repeated only if its worker dies, or loses the reply, after the destination has taken it."""
    destination = next((each for each in destinations.configured() if each.label == label), None)
    while destination and (message := _next_due(label)) and (lease := Lease.take(message)):
        try:
            with lease:
                # A lease is free again once its holder has finished, which may have been since our look.
                if _next_due(label) == message:
                    message.refresh_from_db()
                    _attempt(destination, message, lease)
        except LeaseLost:
            return


def _attempt(destination: Destination, message: Notification, lease: Lease) -> None:
    error = destination.send(message.title, message.body, message.tone)
    now, details = timezone.now(), {"notification": message.pk, "destination": destination.label}
    if error:
        pause = min(_FIRST_RETRY * 2 ** min(message.attempts, 10), _LONGEST_RETRY)
        lease.update(attempts=message.attempts + 1, error=error, next_attempt_at=now + pause)
        logger.warning(
            "Could not notify %s, and will try again: %s", destination.label, error, extra={"details": details}
        )
    else:
        lease.update(attempts=message.attempts + 1, error="", state=State.SENT, sent_at=now)
        logger.info("Notified %s: %s", destination.label, message.title, extra={"details": details})


def send_test(actor: Actor) -> list[Notification]:
    """At once and only once to each destination, so that whoever asks sees what happened."""
    actor.require(Role.ADMIN)
    if not destinations.configured():
        raise Refused("There is no destination. Set ZONEWISE_NOTIFY, and restart Zonewise.")
    audit.record(actor.name, "test-notifications", "", audit.WHOLE_CLUSTER, "Sent a test notification.")
    title = "Test notification from Zonewise"
    body = f"{as_text(actor.name)} sent this to check that notifications arrive.\n{link()}".strip()
    sent = []
    for destination in destinations.configured():
        error = destination.send(title, body, "info")
        outcome = {"state": State.FAILED, "error": error} if error else {"state": State.SENT, "sent_at": timezone.now()}
        sent.append(
            Notification.objects.create(
                destination=destination.label, tone="info", title=title, body=body, attempts=1, **outcome
            )
        )
    return sent
