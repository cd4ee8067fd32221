"""The outbox: messages are queued with the event that they tell of, and sent until they arrive."""

import logging
import re
import uuid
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
    """Returns the text as one line of at most `most` characters, with secrets redacted.

    No chat finds a mention or a disguised link in it, and no mail client a tag or a header.
    """
    line = " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", redacted(text)).split())
    line = re.sub(r"(<(?=\S)|@(?=\w)|\](?=\())", "\\1\N{ZERO WIDTH SPACE}", line)
    return line if len(line) <= most else f"{line[: most - 1]}…"


def link(*parts: object) -> str:
    """Returns the URL of a dashboard page. It is blank without ZONEWISE_URL, since a worker cannot know the address."""
    path = "".join(f"/{quote(str(part), safe='')}" for part in parts)
    return f"{settings.PUBLIC_URL}{path}/" if settings.PUBLIC_URL else ""


def queue(tone: str, title: str, body: str) -> None:
    """Puts one copy of the message in the outbox for each destination."""
    Notification.objects.bulk_create(
        Notification(destination=destination.label, tone=tone, title=as_text(title, 200), body=body)
        for destination in destinations.configured()
    )


def due_destinations() -> list[str]:
    """Returns the labels of the destinations with a message to send now, after giving up on messages a day old."""
    now = timezone.now()
    queued = Notification.objects.filter(state=State.QUEUED)
    waiting = list(queued.order_by().values_list("destination", flat=True).distinct())
    if not waiting:
        return []
    dropped = queued.filter(created_at__lt=now - GIVE_UP_AFTER).update(state=State.FAILED)
    if dropped:
        logger.error("Gave up on %s notifications that could not be delivered for a day.", dropped)
    return [label for label in waiting if _next_due(label)]


def _next_due(label: str) -> Notification | None:
    """Returns the destination's oldest message if it is due, and never a later one.

    Otherwise the news that a finding has cleared could overtake the finding.
    """
    oldest = Notification.objects.filter(destination=label, state=State.QUEUED).order_by("pk").first()
    return oldest if oldest and oldest.next_attempt_at <= timezone.now() else None


def deliver(label: str) -> None:
    """Sends the destination's due messages in order.

    A message is repeated only if its worker dies, or loses the reply, after the destination has taken it.
    """
    by_label = {destination.label: destination for destination in destinations.configured()}
    destination = by_label.get(label)
    if destination is None:
        return
    while message := _next_due(label):
        lease = Lease.take(message)
        if lease is None:
            return
        try:
            with lease:
                # A lease is free again once its holder has finished, which may have been since our look.
                if _next_due(label) == message:
                    message.refresh_from_db()
                    _attempt(destination, message, lease)
        except LeaseLost:
            return


def _key(message: Notification) -> str:
    """Returns what tells the message from all others. The time is in it because ids repeat between installations."""
    return str(uuid.uuid5(uuid.NAMESPACE_OID, f"{message.pk} {message.created_at.isoformat()}"))


def _attempt(destination: Destination, message: Notification, lease: Lease) -> None:
    error = destination.send(message.title, message.body, message.tone, _key(message))
    now = timezone.now()
    details = {"notification": message.pk, "destination": destination.label}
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
    """Sends a test message to each destination at once and with no retry, so that whoever asks sees what happened."""
    actor.require(Role.ADMIN)
    if not destinations.configured():
        raise Refused("There is no destination. Set ZONEWISE_NOTIFY, and restart Zonewise.")
    audit.record(actor.name, "test-notifications", "", audit.WHOLE_CLUSTER, "Sent a test notification.")
    title = "Test notification from Zonewise"
    body = f"{as_text(actor.name)} sent this to check that notifications arrive.\n{link()}".strip()
    sent = []
    for destination in destinations.configured():
        error = destination.send(title, body, "info")
        delivery = (
            {"state": State.FAILED, "error": error} if error else {"state": State.SENT, "sent_at": timezone.now()}
        )
        sent.append(
            Notification.objects.create(
                destination=destination.label, tone="info", title=title, body=body, attempts=1, **delivery
            )
        )
    return sent
