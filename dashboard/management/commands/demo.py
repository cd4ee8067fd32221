import os
from argparse import ArgumentParser

from dashboard import server
from dashboard.management import serving
from placement.services import demo


class Command(serving.ServerCommand):
    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--kubernetes-version", metavar="VERSION", help="any that conda-forge has, such as 1.29.4")

    def run(self) -> None:
        server.end_on_termination()
        listener = server.listen("127.0.0.1", self.options["port"])
        with demo.running(self.actor, self.options["kubernetes_version"], self.progress):
            self.progress(f"For commands: ZONEWISE_HOME={os.environ['ZONEWISE_HOME']} zonewise report")
            self.serve_embedded(listener)
