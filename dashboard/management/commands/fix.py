from argparse import ArgumentParser
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import msgspec

from dashboard.api.jobs import job_as_json
from dashboard.management import base, checkouts, fix_text
from placement.engine.cluster.objects import Key
from placement.engine.findings.subject import SEVERITIES
from placement.engine.fixes.remedies import Remedy
from placement.models import Cluster, FixPlan, Job
from placement.services.base import jobs
from placement.services.base.errors import Conflict
from placement.services.checkout import writing
from placement.services.editing import exports, operator_patches
from placement.services.fixing import deliveries, fix_plans
from placement.services.fixing.totals import Totals
from placement.services.worker import runner

# Writing a change out in each form takes a dry run, which for a whole cluster's changes would take minutes.
_MOST_DELIVERIES_WRITTEN_OUT = 50


class Command(base.Command):
    def add_arguments(self, parser: ArgumentParser) -> None:
        base.add_scope(parser)
        parser.add_argument("--dry-run", action="store_true", help="show the fixes and change nothing")
        parser.add_argument(
            "--severity", choices=SEVERITIES, default="warning", help="the least severe findings to fix (warning)"
        )
        checkouts.add_flags(parser)
        base.add_cluster(parser)

    def run(self) -> None:
        scope, options = self.scope(), self.options
        if not options["into"] and any(options[name] for name in ("chart", "values", "release", "overwrite")):
            self.fail("--chart, --values, --release and --overwrite need --into.", base.BAD_USAGE)
        if options["into"]:
            self._write_into_checkout(self.fresh_cluster(), scope)
            return
        cluster = self.fresh_cluster(self.unless_dry_run(runner.REBALANCE_TURN))
        with self.working("Trying fixes"):
            plan = fix_plans.make(
                self.actor, cluster, scope, namespaces=options["namespace"], least=options["severity"], may_fork=True
            )
        remedies = fix_plans.remedies_of(plan)
        rows = self._rows(cluster, remedies)
        if not self.wants_json:
            self._show(remedies, rows)
        job = None
        if not options["dry_run"] and any(remedy.steps for remedy in remedies):
            job = self._carry_out(plan)
        if self.wants_json:
            described = job_as_json(job)
            self.print_json(
                [row | {"job": _part_of(described, remedy)} for remedy, row in zip(remedies, rows, strict=True)]
            )
        if job:
            if edited := job.result.get("edited"):
                self.progress(f"To take an edit back: zonewise undo {edited[-1]}")
            self.conclude(job)

    def _rows(self, cluster: Cluster, remedies: list[Remedy]) -> list[dict[str, Any]]:
        """The remedies as JSON, with each delivery in the forms that `export` prints."""
        to_deliver = [remedy for remedy in remedies if remedy.delivery][:_MOST_DELIVERIES_WRITTEN_OUT]
        previews = deliveries.of(self.actor, cluster, to_deliver)
        rows: list[dict[str, Any]] = msgspec.to_builtins(remedies)
        for remedy, row in zip(remedies, rows, strict=True):
            if preview := previews.get(remedy.key):
                row["delivery"] |= {**exports.of(preview), "operator_patch": preview.operator_patch}
                if patch := operator_patches.of_preview(preview):
                    row["delivery"]["yaml"] = operator_patches.as_yaml(patch)
        return rows

    def _show(self, remedies: list[Remedy], rows: list[dict[str, Any]]) -> None:
        self.say(str(Totals.of(remedies)))
        for remedy, row in zip(remedies, rows, strict=True):
            self.say("\n" + "\n".join(fix_text.of(remedy)))
            if self.options["workload"] and (delivery := row["delivery"]):
                self.say(f"\n{delivery.get('yaml') or delivery['kustomize']}")

    def _carry_out(self, plan: FixPlan) -> Job:
        job = fix_plans.start(self.actor, plan)
        try:
            return runner.run_and_wait(job, self.progress)
        except KeyboardInterrupt:
            # Whoever resumes the job then only sees the step under way to its end.
            with suppress(Conflict):
                jobs.cancel(self.actor, job)
            raise

    def _write_into_checkout(self, cluster: Cluster, scope: Key) -> None:
        options = self.options
        with self.working("Trying fixes"):
            remedies = fix_plans.search(
                self.actor, cluster, scope, namespaces=options["namespace"], least=options["severity"], edits_only=True
            )
        previews = deliveries.of_edits(self.actor, cluster, remedies)
        with self.working("Editing and rendering the checkout"):
            written = writing.into(
                options["into"],
                checkouts.changes_of(cluster, previews.values()),
                helm=checkouts.helm_options(options, cluster),
                overwrite=options["overwrite"],
                dry_run=options["dry_run"],
            )
        entries = dict(zip(previews, written.workloads, strict=True))
        if written.diff:
            self.progress(written.diff + ("This was a dry run, so nothing was written." if options["dry_run"] else ""))
        if self.wants_json:
            rows = zip(remedies, self._rows(cluster, remedies), strict=True)
            self.print_json(
                [row | {"into": asdict(entries[remedy.key]) if remedy.key in entries else None} for remedy, row in rows]
            )
        else:
            # Standard output holds only the summary, so that it can be piped into a pull request.
            self.say(written.summary if previews else "No edit to write.")
            for remedy in remedies:
                if remedy.remains:
                    self.progress("\n".join(fix_text.of(remedy)))
        if not written.is_complete:
            unwritten = [entry for entry in written.workloads if entry.state is writing.State.NOT_WRITTEN]
            self.fail(" ".join(f"{entry.name} was not written. {entry.reason}" for entry in unwritten))


def _part_of(job: dict[str, Any] | None, remedy: Remedy) -> dict[str, Any] | None:
    """The job, with only this workload's steps."""
    if job is None or not remedy.steps:
        return None
    own = [step for step in job["steps"] if Key(step["namespace"], step["kind"], step["name"]) == remedy.key]
    return {**job, "steps": own}
