"""Why something is so, in a form that both people and programs can use."""

from typing import Any

from placement.engine.cluster.rules import Value


class Reason(Value, frozen=True, omit_defaults=False):
    """Logic branches on `code` and `fields`. `message` says the same to a person, and may be reworded at any time."""

    code: str
    message: str
    # The names and numbers that the message is about, as JSON values.
    fields: dict[str, Any] = {}
