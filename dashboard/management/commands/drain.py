from argparse import ArgumentParser

from dashboard.management import base
from dashboard.management.commands import rebalance
from placement.services.rebalance import draining
from placement.services.reports import drills
from placement.services.worker import runner


class Command(rebalance.Command):
    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("zone", metavar="ZONE")
        parser.add_argument("--dry-run", action="store_true", help="show the plan and change nothing")
        base.add_cluster(parser)
        self.add_guards(parser)

    def run(self) -> None:
        zone = self.options["zone"]
        guards = self.guards()
        cluster = self.fresh_cluster(self.unless_dry_run(runner.REBALANCE_TURN))
        with self.checking_names() as name_check:
            plan = draining.plan(self.actor, cluster, zone, guards, name_check=name_check)
        totals = drills.totals(drills.drill(self.actor, cluster, [zone]))
        self.progress(
            f"If {zone} went down undrained: {totals['lost']} pods lost, {totals['pending']} left Pending, "
            f"{totals['goes_dark']} workloads with no ready pod. See `zonewise drill {zone}`."
        )
        self.present(plan)
