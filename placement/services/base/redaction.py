"""Takes credentials out of text that is about to be logged, stored or sent."""

import re

from django.conf import settings

_HIDDEN = "[hidden]"
_SHAPES = [
    re.compile(each)
    for each in (
        r"(://[^/\s:@]*:)[^/\s]+(?=@)",
        r"(\bBearer\s+|\bBasic\s+)[\w.~+/=-]{16,}",
        r"(?i)([?&\s](?:code|pass|password|client_secret|token|\w+_token)=)[^&\s'\"]+",
        r"()\bzw_[\w-]{20,}",
        r"()\beyJ[\w-]+\.[\w-]+\.[\w-]*",
    )
]
# A shorter one, such as a test database's password, would blank ordinary words.
_SHORTEST_SECRET = 12


def redacted(text: str) -> str:
    password = str(settings.DATABASES["default"].get("PASSWORD", ""))
    destinations = re.findall(r"\w+://[^\s,]+", settings.NOTIFY_URLS)
    for secret in (*destinations, settings.SECRET_KEY, settings.OIDC_CLIENT_SECRET, password):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, _HIDDEN)
    for shape in _SHAPES:
        text = shape.sub(rf"\1{_HIDDEN}", text)
    return text
