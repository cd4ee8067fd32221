from argparse import ArgumentParser
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from dashboard import reasons
from dashboard.api.jobs import job_as_json
from dashboard.api.plans import PlanSerializer
from dashboard.forms.guards import GUARD_HELP
from dashboard.management import base, lines
from placement.engine.cluster import wording
from placement.engine.rebalance.guards import Guards
from placement.models import Job, Plan
from placement.services.base import jobs
from placement.services.base.errors import Conflict, Invalid
from placement.services.mirroring import workloads
from placement.services.rebalance import plans
from placement.services.worker import runner


def _how_to_read(default: object) -> dict[str, Any]:
    """Returns argparse's options for the flag of a guard with this default value."""
    if isinstance(default, bool):
        return {"action": "store_true"}
    if isinstance(default, int):
        return {"type": int, "metavar": "N"}
    if isinstance(default, tuple):
        return {"type": base.comma_separated, "metavar": "LIST"}
    return {"type": str, "metavar": "LIST"}


def _move_row(move: dict[str, Any]) -> list[str]:
    origin = f"{wording.zone_name(move['from_zone'])} ({move['from_node']})"
    destinations = " or ".join(map(wording.zone_name, move["to_zones"]))
    if new_node := move.get("new_node"):
        destinations += f" (new node of pool {new_node['pool']}, by surge)"
    return [move["namespace"], move["pod"], origin, destinations, move["rule"]]


class Command(base.Command):
    def add_arguments(self, parser: ArgumentParser) -> None:
        base.add_scope(parser)
        parser.add_argument("--dry-run", action="store_true", help="show the plan and change nothing")
        parser.add_argument("--retry", action="store_true", help="first clear the back-offs left by failed moves")
        base.add_cluster(parser)
        self.add_guards(parser)

    def add_guards(self, parser: ArgumentParser) -> None:
        base.add_insist(parser)
        group = parser.add_argument_group("guards")
        for name, explanation in GUARD_HELP.items():
            default = getattr(Guards(), name)
            flag = f"--{name.replace('_', '-')}"
            group.add_argument(flag, default=default, help=explanation, **_how_to_read(default))

    def _within_namespaces(self, guards: Guards) -> Guards:
        """Narrows the guards to several -n, which a plan's scope cannot name, so that one plan covers them all."""
        namespaces = self.options["namespace"]
        if len(namespaces) < 2:
            return guards
        allowed = tuple(name for name in namespaces if not guards.namespaces or name in guards.namespaces)
        if not allowed:
            self.fail("--namespaces allows none of the namespaces that -n names.", base.BAD_USAGE)
        return replace(guards, namespaces=allowed)

    def guards(self) -> Guards:
        try:
            return plans.read_guards({name: self.options[name] for name in GUARD_HELP})
        except Invalid as error:
            self.fail(str(error), base.BAD_USAGE)

    def run(self) -> None:
        scope = self.scope()
        guards = self._within_namespaces(self.guards())
        cluster = self.fresh_cluster(self.unless_dry_run(runner.REBALANCE_TURN))
        workloads.check_namespaces(self.actor, cluster, self.options["namespace"])
        if self.options["retry"] and not self.options["dry_run"]:
            for namespace in self.options["namespace"] or [scope.namespace]:
                plans.clear_backoffs(self.actor, cluster.name, scope._replace(namespace=namespace))
        with self.checking_names() as name_check, self.working("Planning the moves"):
            plan = plans.make(self.actor, cluster, scope, guards, name_check=name_check)
        self.present(plan)

    def present(self, plan: Plan) -> None:
        """Shows the plan and, unless this is a dry run, carries it out."""
        for broken in plan.objectives["warnings"] if plan.objectives else ():
            self.progress(f"Warning: {lines.problem(broken)}")
        for warning in plan.warnings:
            self.progress(f"Warning: {lines.skip(warning) if warning['name'] else warning['reason']}")
        if not self.wants_json:
            self._show_moves(plan)
            for line in lines.objective_changes(plan.objectives):
                self.say(line)
        job = None
        skipped = plan.skipped
        remaining = plan.remaining
        if not self.options["dry_run"]:
            job = self._carry_out(plan)
            skipped = job.result.get("skipped", plan.skipped)
            remaining = job.result.get("remaining", plan.remaining)
        if self.wants_json:
            as_it_ended = {"skipped": skipped, "remaining": remaining, "job": job_as_json(job)}
            self.print_json({**PlanSerializer(plan).data, **as_it_ended})
        elif plan.drained_zone:
            self._show_remaining(plan.drained_zone, remaining)
        else:
            self._show_skips(plan, skipped)
        if job:
            self.conclude(job)
        if job and job.outcome == Job.INCOMPLETE:
            self.progress(f"Warning: the drain is incomplete. Pods are still running in {plan.drained_zone}.")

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
            self.table(["NAMESPACE", "POD", "FROM", "TO", "RULE"], [_move_row(move) for move in plan.moves])
        if plan.new_nodes:
            self.say(f"It costs {plan.new_nodes_in_words}. Each old pod runs until its replacement is ready.")

    def _show_remaining(self, zone: str, remaining: list[reasons.StoredSkip]) -> None:
        left_behind, of_nodes = reasons.split_remaining(remaining)
        if left_behind:
            self.say(f"Staying in {zone}:")
        for pod in left_behind:
            self.say(lines.remaining_pod(pod))
        if of_nodes:
            names = wording.listed((f"{pod['namespace']}/{pod['pod']}" for pod in of_nodes), most=20)
            self.say(f"DaemonSet and static pods, which stay with their nodes: {names}.")

    def _show_skips(self, plan: Plan, skipped: list[reasons.StoredSkip]) -> None:
        named_workload_stays = bool(plan.name) and not plan.moves
        shown, _ = reasons.split_skips(skipped, draining=False, show_all=named_workload_stays)
        for skip in shown:
            self.say(lines.skip(skip))
