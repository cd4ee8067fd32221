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
    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--wait", type=seconds, default=0, metavar="SECONDS", help="for the database to answer")

    def handle(self, *args: Any, **options: Any) -> None:
        self._wait_for_database(options["wait"])
        super().handle(*args, **options)

    def _wait_for_database(self, patience: int) -> None:
        deadline = time.monotonic() + patience
        last_fault = ""
        while time.monotonic() < deadline:
            try:
                connection.ensure_connection()
                return
            except OperationalError as error:
                if str(error) != last_fault:
                    last_fault = str(error)
                    self.progress(f"Waiting for the database: {last_fault}")
                time.sleep(0.5)

    def run(self) -> None:
        """Has only to report, because every command migrates before it runs."""
        self.say("The database is up to date.")
