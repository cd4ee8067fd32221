"""What `apply` and `undo` share: show the preview, then run its job."""

from argparse import ArgumentParser

from dashboard import reasons
from dashboard.api.jobs import job_as_json
from dashboard.api.previews import PreviewSerializer
from dashboard.management import base, lines
from placement.engine.cluster import wording
from placement.models import Job, Preview
from placement.services.editing import applying, exports, operator_patches
from placement.services.worker import runner


class EditCommand(base.Command):
    def preview(self) -> Preview:
        """Returns a stored dry run of the change that this command makes."""
        raise NotImplementedError

    def add_arguments(self, parser: ArgumentParser) -> None:
        base.add_workload(parser)
        parser.add_argument("--dry-run", action="store_true", help="show the preview and change nothing")
        parser.add_argument("--force", action="store_true", help="go ahead although the preview refuses")
        parser.add_argument(
            "--deadline", type=int, metavar="SECONDS", help="how long a new pod may find no node, or be refused"
        )
        parser.add_argument("--no-rollback", action="store_true", help="keep the change even past the deadline")

    def run(self) -> None:
        preview = self.preview()
        if not self.wants_json:
            self._show(preview)

        refused = bool(preview.refusals) and not (self.options["force"] and preview.patchable)
        job = None
        if not refused and not self.options["dry_run"]:
            job = self._apply(preview)

        if self.wants_json:
            self.print_json({**PreviewSerializer(preview).data, "job": job_as_json(job)})
        if refused:
            by_force = " To go ahead regardless, add --force." if preview.patchable else ""
            self.fail(f"Refused. {applying.refusal(preview)}{by_force}")
        if job:
            self.conclude(job)

    def _apply(self, preview: Preview) -> Job:
        """Creates the job that patches the workload and follows its rollout, and waits for it to end."""
        job = applying.start(
            self.actor,
            preview,
            force=self.options["force"],
            rollback=not self.options["no_rollback"],
            deadline=self.options["deadline"],
        )
        runner.run_and_wait(job, self.progress)
        return job

    def _show(self, preview: Preview) -> None:
        broken_objectives = preview.objectives["warnings"] if preview.objectives else []
        for warning in broken_objectives:
            self.say(f"{lines.problem(warning)}\n")

        if preview.changed:
            self.say(preview.diff)
        else:
            self.say(f"No change: {preview.key} already has this placement.")

        if preview.restarts:
            self._show_rollout(preview)
        elif preview.changed:
            self.say("\nNo pod will restart.")

        if preview.default:
            self.say(f"\nThis is what the default {preview.default} asks for, so the workload goes on following it.")

        if patch := operator_patches.of_preview(preview):
            self.say(f"\n{operator_patches.as_yaml(patch)}")
            if patch.command and not operator_patches.is_harmful(preview):
                self.say(f"Or, if the {patch.kind} is not kept in Git:\n{patch.command}\n")
        elif reasons.is_about_owned_workload(preview):
            helm_values = exports.of(preview)["helm"]
            self.say(f"\nFor the owner's own manifest (`zonewise export` has other forms):\n{helm_values}")

        for warning in preview.warnings:
            if warning not in broken_objectives:
                self.say(lines.problem(warning))
        # Without --force, the refusals are the command's error message instead.
        if self.options["force"] and preview.patchable:
            for refusal in preview.refusals:
                self.say(lines.problem(refusal))

    def _show_rollout(self, preview: Preview) -> None:
        rollout = preview.rollout
        caveat = "" if rollout["certain"] else " (one likely outcome)"
        self.say(f"\n{wording.plural(rollout['restarted'], 'pod')} will restart; {rollout['stranded']} left Pending.")
        self.say(f"Before: {wording.counts(rollout['before'])}")
        self.say(f"After:  {wording.counts(rollout['after'])}{caveat}")
        for line in lines.objective_changes(preview.objectives):
            self.say(line)
