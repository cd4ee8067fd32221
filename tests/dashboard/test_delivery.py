"""Notifications reach slow receivers once, carry a key that tells a repeat, and use TLS as the port demands."""

import socket
import ssl
import time
from contextlib import closing

from django.utils import timezone

from placement.models import Notification
from placement.sandbox.self_signed import certificate_for
from placement.services.monitoring import notifications
from tests.support.inboxes import Mailbox, Webhook


def deliver_everything():
    Notification.objects.update(next_attempt_at=timezone.now())
    for label in notifications.due_destinations():
        notifications.deliver(label)


class SlowWebhook(Webhook):
    def answer(self, request, body):
        reply = super().answer(request, body)
        time.sleep(5)
        return reply


def test_a_receiver_that_takes_five_seconds_is_told_once(transactional_db, settings):
    with closing(SlowWebhook()) as receiver:
        settings.NOTIFY_URLS = receiver.url
        notifications.queue("info", "news", "text")
        deliver_everything()
        deliver_everything()
    assert (receiver.titles, Notification.objects.get().state) == (["news"], "sent")


def test_a_repeat_has_the_same_key_and_a_new_message_with_the_same_text_has_another(transactional_db, settings):
    with closing(Webhook()) as webhook, closing(Mailbox()) as mailbox:
        settings.NOTIFY_URLS = f"{webhook.url} {mailbox.url.replace(',b@example.com', '')}"
        notifications.queue("info", "news", "text")
        deliver_everything()
        # As if the worker had died before it could note the deliveries.
        Notification.objects.update(state="queued")
        notifications.queue("info", "news", "text")
        deliver_everything()
    assert [message["id"] for message in webhook.messages] == webhook.keys
    for first, repeat, other in (webhook.keys, [mail["X-Zonewise-Id"] for mail in mailbox.messages]):
        assert first == repeat != other


def test_mail_to_port_465_is_encrypted_from_the_start_and_verified(
    transactional_db, settings, admin, tmp_path, monkeypatch
):
    certificate, key = certificate_for("127.0.0.1", tmp_path)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with closing(Mailbox(ssl_context=context)) as mailbox:
        connect = socket.create_connection

        def forward(address, *arguments):
            """Only root could listen on the port itself."""
            assert address == ("127.0.0.1", 465)
            return connect(("127.0.0.1", mailbox.server.port), *arguments)

        monkeypatch.setattr(socket, "create_connection", forward)
        address = "127.0.0.1:465?from=zonewise@example.com&to=a@example.com"
        settings.NOTIFY_URLS = f"mailtos://{address} mailto://{address}"
        assert [message.state for message in notifications.send_test(admin)] == ["failed", "failed"]
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert [message.state for message in notifications.send_test(admin)] == ["sent", "sent"]
    assert len(mailbox.messages) == 2
