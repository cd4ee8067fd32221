from argparse import ArgumentParser

from dashboard import completion
from dashboard.management import base


class Command(base.Command):
    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("shell", choices=completion.SHELLS)

    @property
    def needs_database(self) -> bool:
        return False

    def run(self) -> None:
        self.stdout.write(completion.script(self.options["shell"]))
