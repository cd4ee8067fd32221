from argparse import ArgumentParser

from dashboard.api.jobs import JobSerializer
from dashboard.management import base
from placement.services.rebalance import draining
from placement.services.worker import runner


class Command(base.Command):
    help = "Uncordon the nodes that a drain cordoned, and offer a rebalance"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("zone", metavar="ZONE")
        base.add_cluster(parser)

    def run(self) -> None:
        job = runner.run_and_wait(
            draining.start_restore(self.actor, self.fresh_cluster(), self.options["zone"]), self.progress
        )
        if self.wants_json:
            self.print_json(JobSerializer(job, context={"request": None}).data)
        self.conclude(job)
        self.progress("To rebalance now: zonewise rebalance --all")
