"""Where notifications go, as ZONEWISE_NOTIFY says, and the one call that sends to each."""

import re
import uuid
from collections import Counter
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING
from urllib.parse import parse_qs, parse_qsl, urlencode

from django.conf import settings

from placement.services.base.redaction import redacted

if TYPE_CHECKING:
    from apprise import NotifyBase

_LABELS = {"JSON": "Webhook"}
_TIMEOUT_SECONDS = 120
# A receiver that has not answered yet may well have taken the message, so giving up early makes duplicates.
_REPLY_SECONDS = 30.0
_IMPLICIT_TLS_PORT = 465


@dataclass(frozen=True)
class Destination:
    # By kind and not by address, so that what waited for a wrong address goes to the corrected one.
    label: str
    url: str = field(repr=False)
    # Why it cannot be used.
    fault: str = ""

    def send(self, title: str, body: str, tone: str, key: str = "") -> str:
        """Sends one message. Returns why that failed, or a blank if it arrived.

        Every attempt at the same message should have the same `key`, by which the receiver can tell a repeat.
        """
        import apprise

        if self.fault:
            return self.fault
        sender = apprise.Apprise(asset=apprise.AppriseAsset(app_id="Zonewise", app_desc="Zonewise", app_url=""))
        sender.add(self.url)
        for service in sender:
            _adjust_defaults(service, self.url)
            _attach_key(service, key or str(uuid.uuid4()))
        with sender.notify(body, title, tone, body_format="text", timeout=_TIMEOUT_SECONDS) as result:
            reasons = dict.fromkeys(entry.message for entry in result.logs())
            if result:
                return ""
            return redacted(" ".join(reasons))[:500] or "The destination did not take the message."


def _adjust_defaults(service: "NotifyBase", url: str) -> None:
    """Replaces those of Apprise's defaults that lose or repeat messages. What the URL itself sets is kept."""
    from apprise.plugins.email import NotifyEmail

    given = parse_qs(url.partition("?")[2].lower())
    if "rto" not in given:
        service.socket_read_timeout = _REPLY_SECONDS
    if isinstance(service, NotifyEmail):
        # For mail, this one timeout covers every reply.
        if "cto" not in given:
            service.socket_connect_timeout = _REPLY_SECONDS
        if service.port == _IMPLICIT_TLS_PORT and "mode" not in given:
            service.secure_mode = "ssl"


def _attach_key(service: "NotifyBase", key: str) -> None:
    """Puts the key in a webhook's call or a mail. Chat services have no place for one."""
    from apprise.plugins.custom_form import NotifyForm
    from apprise.plugins.custom_json import NotifyJSON
    from apprise.plugins.custom_xml import NotifyXML
    from apprise.plugins.email import NotifyEmail

    if isinstance(service, NotifyEmail):
        service.headers["X-Zonewise-Id"] = key
    if isinstance(service, NotifyJSON | NotifyForm | NotifyXML):
        service.headers["Idempotency-Key"] = key
    if isinstance(service, NotifyJSON):
        service.payload_extras.setdefault("id", key)


def _service(url: str) -> "NotifyBase | None":
    # Importing Apprise takes longer than a small sync, so only those who notify pay for it.
    import apprise

    return apprise.Apprise.instantiate(url, suppress_exceptions=True)


def _as_webhook(url: str) -> str:
    """Turns an http(s) URL into Apprise's URL for posting JSON to it.

    Apprise takes a query's fields for its own options, unless each name begins with a minus.
    """
    address, _, query = url.partition("?")
    fields = urlencode([(f"-{name}", value) for name, value in parse_qsl(query, keep_blank_values=True)])
    return f"json{address.removeprefix('http')}?{fields}".removesuffix("?")


@cache
def _parse(setting: str) -> list[Destination]:
    found = []
    seen: Counter[str] = Counter()
    # A comma separates two URLs, but within one it separates recipients.
    urls = [url for url in re.split(r",?\s+|,(?=[a-z][a-z0-9]*://)", setting) if url]
    for position, url in enumerate(urls, start=1):
        service = _service(url)
        if service is None and url.startswith(("http://", "https://")):
            url = _as_webhook(url)
            service = _service(url)
        if service is None:
            fault = (
                f"Entry {position} of ZONEWISE_NOTIFY is not a destination. Give a Slack webhook's URL, "
                "mailtos://USER:PASSWORD@HOST?from=ADDRESS&to=ADDRESS, an https:// URL, or another Apprise URL."
            )
            found.append(Destination(f"Entry {position}", url, fault))
            continue
        kind = _LABELS.get(str(service.service_name), str(service.service_name))
        seen[kind] += 1
        found.append(Destination(kind if seen[kind] == 1 else f"{kind} {seen[kind]}", url))
    return found


def configured() -> list[Destination]:
    return _parse(settings.NOTIFY_URLS)
