from argparse import ArgumentParser

from dashboard.api.jobs import job_as_json
from dashboard.management import base
from placement.services.rebalance import draining
from placement.services.worker import runner


class Command(base.Command):
    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("zone", metavar="ZONE")
        base.add_cluster(parser)

    def run(self) -> None:
        cluster = self.fresh_cluster([runner.REBALANCE_TURN])
        job = draining.start_restore(self.actor, cluster, self.options["zone"])
        job = runner.run_and_wait(job, self.progress)
        if self.wants_json:
            self.print_json(job_as_json(job))
        self.conclude(job)
        self.progress("To rebalance now: zonewise rebalance --all")
