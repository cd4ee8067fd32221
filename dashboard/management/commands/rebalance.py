from argparse import ArgumentParser
from contextlib import suppress
from typing import Any

from dashboard.api.jobs import JobSerializer
from dashboard.api.plans import PlanSerializer
from dashboard.forms.guards import GUARD_HELP
from dashboard.management import base
from placement.engine.cluster import wording
from placement.engine.cluster.objects import Key
from placement.engine.rebalance.guards import Guards
from placement.engine.rebalance.plan import NOTHING_TO_DO
from placement.models import Job, Plan
from placement.services.base import jobs
from placement.services.base.errors import Conflict, Invalid
from placement.services.rebalance import plans
from placement.services.worker import runner


class Command(base.Command):
    help = "Plan the fewest evictions that meet the spread rules, and carry them out"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("workload", metavar="KIND/NAME", nargs="?", type=base.kind_and_name)
        parser.add_argument("-n", "--namespace", metavar="NS", default="")
        parser.add_argument("--all", action="store_true", help="the whole cluster")
        parser.add_argument("--dry-run", action="store_true", help="show the plan and change nothing")
        parser.add_argument("--retry", action="store_true", help="first clear the back-offs left by failed moves")
        base.add_cluster(parser)
        self.add_guards(parser)

    def add_guards(self, parser: ArgumentParser) -> None:
        guards = parser.add_argument_group("guards")
        for name, explanation in GUARD_HELP.items():
            default = getattr(Guards(), name)
            reader: dict[str, Any] = {"type": base.comma_separated if isinstance(default, tuple) else type(default)}
            reader = (
                {"action": "store_true"}
                if isinstance(default, bool)
                else reader | {"metavar": "N" if isinstance(default, int) else "LIST"}
            )
            guards.add_argument(f"--{name.replace('_', '-')}", default=default, help=explanation, **reader)

    def _scope(self) -> Key:
        workload, namespace = self.options["workload"], self.options["namespace"]
        if self.options["all"] == bool(workload or namespace):
            self.fail("Give KIND/NAME -n NS, or -n NS, or --all.", base.BAD_USAGE)
        return Key(namespace or "default", *workload) if workload else Key(namespace, "", "")

    def guards(self) -> Guards:
        try:
            return plans.read_guards({name: self.options[name] for name in GUARD_HELP})
        except Invalid as error:
            self.fail(str(error), base.BAD_USAGE)

    def run(self) -> None:
        scope, guards = self._scope(), self.guards()
        cluster = self.fresh_cluster()
        if self.options["retry"] and not self.options["dry_run"]:
            plans.clear_backoffs(self.actor, cluster.name, scope)
        self.present(plans.make(self.actor, cluster, scope, guards))

    def present(self, plan: Plan) -> None:
        """Shows the plan and, unless this is a dry run, carries it out."""
        if not self.wants_json:
            self._show_moves(plan)
        job = None if self.options["dry_run"] else self._carry_out(plan)
        skipped = job.result.get("skipped", plan.skipped) if job else plan.skipped
        if self.wants_json:
            described = job and JobSerializer(job, context={"request": None}).data
            self.print_json({**PlanSerializer(plan).data, "skipped": skipped, "job": described})
        else:
            for each in skipped:
                if (
                    (plan.name and not plan.moves)
                    or (plan.drained_zone and each["code"] == "never-moves")
                    or each["code"] not in NOTHING_TO_DO
                ):
                    self.say(f"{Key(each['namespace'], each['kind'], each['name'])}: {each['code']}: {each['reason']}")
        if job:
            self.conclude(job)

    def _carry_out(self, plan: Plan) -> Job:
        job = plans.start(self.actor, plan, reviewed=False)
        try:
            runner.run_and_wait(job, self.progress)
        except KeyboardInterrupt:
            # Whoever resumes the job then only tidies up the move under way, and evicts no more.
            with suppress(Conflict):
                jobs.cancel(self.actor, job)
            raise
        plan.refresh_from_db()
        return job

    def _show_moves(self, plan: Plan) -> None:
        self.say(f"Plan {plan.pk}: {wording.plural(len(plan.moves), 'move')}.")
        if plan.moves:
            self.table(
                ["NAMESPACE", "POD", "FROM", "TO", "RULE"],
                [
                    [
                        move["namespace"],
                        move["pod"],
                        f"{wording.zone_name(move['from_zone'])} ({move['from_node']})",
                        " or ".join(map(wording.zone_name, move["to_zones"])),
                        move["rule"],
                    ]
                    for move in plan.moves
                ],
            )
