from argparse import ArgumentParser
from dataclasses import asdict
from typing import Any, NoReturn

from dashboard.management import base, checkouts, lines
from placement.models import Cluster, Preview
from placement.services.checkout import chart_values, writing
from placement.services.editing import applying, exports, operator_patches, policies, previews


class Command(base.Command):
    def add_arguments(self, parser: ArgumentParser) -> None:
        base.add_workload(parser)
        parser.add_argument("--constraints", required=True, metavar="LINE")
        parser.add_argument("--as", dest="form", choices=("kustomize", "helm", "kubectl"), help="default: kustomize")
        parser.add_argument(
            "--through-git", action="store_true", help="never patch it, and show when the cluster catches up"
        )
        parser.add_argument("--force", action="store_true", help="go ahead although the preview refuses")
        checkouts.add_flags(parser)
        parser.add_argument("--dry-run", action="store_true", help="with --into, show the edit and write nothing")

    def run(self) -> None:
        self._check_flags()
        cluster = self.fresh_cluster()
        preview = previews.preview_edit(self.actor, cluster, self.key, self.options["constraints"])
        force = self.options["force"]
        is_refused = bool(policies.refusals_for_delivery(preview)) and not force
        # When they stop the command, the refusals are its error message instead.
        for problem in preview.warnings if is_refused else (*preview.refusals, *preview.warnings):
            self.progress(lines.problem(problem))
        if patch := operator_patches.of_preview(preview):
            self.progress("\n".join(patch.notes))
        forms = exports.of(preview)
        answer: dict[str, Any] = {
            **forms,
            "refusals": preview.refusals,
            "warnings": preview.warnings,
            "operator_patch": preview.operator_patch,
        }
        if is_refused:
            self._stop(answer, f"Refused. {applying.refusal(preview)} To go ahead regardless, add --force.")

        if self.options["into"]:
            delivery = self._write(cluster, preview)
            answer["into"] = asdict(delivery)
            text = delivery.summary
            if not delivery.is_complete:
                self._stop(answer, f"Nothing was written. {delivery.workloads[0].reason}")
        elif self.options["chart"]:
            text = answer["helm"] = self._values_for_chart(cluster, preview)
        else:
            text = answer[self.options["form"] or "kustomize"]
        if self.options["through_git"]:
            policies.deliver_through_git(self.actor, cluster, preview, force=force)
        self.result(answer, text)

    def _stop(self, answer: dict[str, Any], message: str) -> NoReturn:
        if self.wants_json:
            self.print_json(answer)
        self.fail(message)

    def _check_flags(self) -> None:
        options = self.options
        into, charts = options["into"], options["chart"]
        describes_release = options["values"] or options["release"]
        mistakes = (
            (into and options["form"], "--into finds the form itself. Leave --as out."),
            (charts and options["form"] not in (None, "helm"), "--chart goes with --as helm or --into."),
            (len(charts) > 1 and not into, "Without --into, --chart takes one folder."),
            (describes_release and not (charts or into), "--values and --release need --chart or --into."),
            ((options["dry_run"] or options["overwrite"]) and not into, "--dry-run and --overwrite need --into."),
            (options["dry_run"] and options["through_git"], "--through-git records a policy, which a dry run cannot."),
        )
        for is_made, message in mistakes:
            if is_made:
                self.fail(message, base.BAD_USAGE)

    def _values_for_chart(self, cluster: Cluster, preview: Preview) -> str:
        found = chart_values.for_chart(
            checkouts.changes_of(cluster, [preview])[0],
            self.options["chart"][0],
            self.options["values"],
            release=self.options["release"],
            kubernetes_version=cluster.version,
        )
        for note in found.notes:
            self.progress(f"Warning: {note}")
        return found.yaml

    def _write(self, cluster: Cluster, preview: Preview) -> writing.Delivery:
        delivery = writing.into(
            self.options["into"],
            checkouts.changes_of(cluster, [preview]),
            helm=checkouts.helm_options(self.options, cluster),
            overwrite=self.options["overwrite"],
            dry_run=self.options["dry_run"],
        )
        if delivery.diff:
            self.progress(delivery.diff)
            if self.options["dry_run"]:
                self.progress("This was a dry run, so nothing was written.")
        return delivery
