import time
from argparse import ArgumentParser, ArgumentTypeError
from typing import Any

from django.db import OperationalError, connection

from dashboard.management import base


def seconds(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"{text!r} is not a whole number of seconds")
    return int(text)


class Command(base.Command):
    help = "Wait for the database and migrate it; safe to run from many processes at once"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--wait", type=seconds, default=0, metavar="SECONDS", help="for the database to answer")

    def handle(self, *args: Any, **options: Any) -> None:
        deadline, said = time.monotonic() + options["wait"], ""
        while time.monotonic() < deadline:
            try:
                connection.ensure_connection()
                break
            except OperationalError as error:
                if str(error) != said:
                    self.progress(f"Waiting for the database: {(said := str(error))}")
                time.sleep(0.5)
        super().handle(*args, **options)

    def run(self) -> None:
        """Every command migrates before it runs."""
        self.say("The database is up to date.")
