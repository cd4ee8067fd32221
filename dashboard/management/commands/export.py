from argparse import ArgumentParser

from dashboard.management import base, lines
from placement.services.editing import exports, operator_patches, policies, previews


class Command(base.Command):
    help = "Print a change as a Kustomize patch, Helm values or a kubectl command"

    def add_arguments(self, parser: ArgumentParser) -> None:
        base.add_workload(parser)
        parser.add_argument("--constraints", required=True, metavar="LINE")
        parser.add_argument("--as", dest="form", choices=("kustomize", "helm", "kubectl"), default="kustomize")
        parser.add_argument(
            "--through-git", action="store_true", help="never patch it, and show when the cluster catches up"
        )

    def run(self) -> None:
        cluster = self.fresh_cluster()
        preview = previews.preview_edit(self.actor, cluster, self.key, self.options["constraints"])
        for problem in (*preview.refusals, *preview.warnings):
            self.progress(lines.problem(problem))
        if patch := operator_patches.of_preview(preview):
            self.progress("\n".join(patch.notes))
        if self.options["through_git"]:
            policies.deliver_through_git(self.actor, cluster, preview)
        forms = exports.of(preview)
        self.result(
            {
                **forms,
                "refusals": preview.refusals,
                "warnings": preview.warnings,
                "operator_patch": preview.operator_patch,
            },
            str(dict(forms)[self.options["form"]]),
        )
