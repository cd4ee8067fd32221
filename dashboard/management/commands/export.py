from argparse import ArgumentParser

from dashboard.management import base, lines
from placement.services.editing import applying, exports, operator_patches, policies, previews


class Command(base.Command):
    help = "Print a change as a Kustomize patch, Helm values or a kubectl command"

    def add_arguments(self, parser: ArgumentParser) -> None:
        base.add_workload(parser)
        parser.add_argument("--constraints", required=True, metavar="LINE")
        parser.add_argument("--as", dest="form", choices=("kustomize", "helm", "kubectl"), default="kustomize")
        parser.add_argument(
            "--through-git", action="store_true", help="never patch it, and show when the cluster catches up"
        )
        parser.add_argument("--force", action="store_true", help="go ahead although the preview refuses")

    def run(self) -> None:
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
        answer = {
            **forms,
            "refusals": preview.refusals,
            "warnings": preview.warnings,
            "operator_patch": preview.operator_patch,
        }
        if is_refused:
            if self.wants_json:
                self.print_json(answer)
            self.fail(f"Refused. {applying.refusal(preview)} To go ahead regardless, add --force.")
        if self.options["through_git"]:
            policies.deliver_through_git(self.actor, cluster, preview, force=force)
        self.result(answer, str(dict(forms)[self.options["form"]]))
