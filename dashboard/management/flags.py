"""How a repeated flag is read. By itself, argparse keeps the last value and silently drops the others."""

from argparse import Action, ArgumentError, ArgumentParser, BooleanOptionalAction, Namespace
from typing import Any

from django.core.management.base import CommandParser


class _Store(Action):
    """Adds to a flag whose value is a list, and refuses a second, different value for any other."""

    _stored_in: Namespace | None = None

    def __call__(
        self, parser: ArgumentParser, namespace: Namespace, values: Any, option_string: str | None = None
    ) -> None:
        if self._stored_in is namespace:
            earlier = getattr(namespace, self.dest)
            if isinstance(values, list):
                values = list(dict.fromkeys([*earlier, *values]))
            elif values != earlier:
                raise ArgumentError(self, "takes one value here, and was given twice with different ones")
        self._stored_in = namespace
        setattr(namespace, self.dest, values)


class _Switch(_Store, BooleanOptionalAction):
    """Refuses --flag together with --no-flag."""

    def __call__(
        self, parser: ArgumentParser, namespace: Namespace, values: Any, option_string: str | None = None
    ) -> None:
        super().__call__(parser, namespace, not str(option_string).startswith("--no-"))


class Parser(CommandParser):
    """Reads every flag in this way, in its subcommands too, so that no command has to ask for it."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.register("action", None, _Store)
        self.register("action", BooleanOptionalAction, _Switch)
