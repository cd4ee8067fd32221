"""Takes credentials out of text that is about to be logged, stored or sent."""

import re

from django.conf import settings

_HIDDEN = "[hidden]"
# In each pattern, the first group is the text before the secret, which is kept.
_SHAPES = [
    # The password in a URL.
    re.compile(r"(://[^/\s:@]*:)[^/\s]+(?=@)"),
    # An Authorization header.
    re.compile(r"(\bBearer\s+|\bBasic\s+)[\w.~+/=-]{16,}"),
    # A query parameter.
    re.compile(r"(?i)([?&\s](?:code|pass|password|client_secret|token|\w+_token)=)[^&\s'\"]+"),
    # One of our own API tokens.
    re.compile(r"()\bzw_[\w-]{20,}"),
    # A JSON Web Token.
    re.compile(r"()\beyJ[\w-]+\.[\w-]+\.[\w-]*"),
]
# A shorter one, such as a test database's password, would blank ordinary words.
_SHORTEST_SECRET = 12


def redacted(text: str) -> str:
    """Hides this installation's own secrets in the text, and anything else that has the shape of a credential."""
    password = str(settings.DATABASES["default"].get("PASSWORD", ""))
    destinations = re.findall(r"\w+://[^\s,]+", settings.NOTIFY_URLS)
    for secret in (*destinations, settings.SECRET_KEY, settings.OIDC_CLIENT_SECRET, password):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, _HIDDEN)
    for shape in _SHAPES:
        text = shape.sub(rf"\1{_HIDDEN}", text)
    return text
