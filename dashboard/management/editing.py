"""What `apply` and `undo` share: show the preview, then run its job."""

from argparse import ArgumentParser

from dashboard.api.jobs import JobSerializer
from dashboard.api.previews import PreviewSerializer
from dashboard.management import base
from placement.engine.cluster import wording
from placement.models import Preview
from placement.services.editing import applying, exports
from placement.services.worker import runner


class EditCommand(base.Command):
    def preview(self) -> Preview:
        raise NotImplementedError

    def add_arguments(self, parser: ArgumentParser) -> None:
        base.add_workload(parser)
        parser.add_argument("--dry-run", action="store_true", help="show the preview and change nothing")
        parser.add_argument("--force", action="store_true", help="go ahead although the preview refuses")
        parser.add_argument("--deadline", type=int, metavar="SECONDS", help="how long a new pod may find no node")
        parser.add_argument("--no-rollback", action="store_true", help="keep the change even past the deadline")

    def run(self) -> None:
        options = self.options
        preview = self.preview()
        if not self.wants_json:
            self._show(preview)
        refused = bool(preview.refusals) and not options["force"]
        job = None
        if not options["dry_run"] and not refused:
            job = applying.start(
                self.actor,
                preview,
                force=options["force"],
                rollback=not options["no_rollback"],
                deadline=options["deadline"],
            )
            runner.run_and_wait(job, self.progress)
        if self.wants_json:
            self.print_json(
                {
                    **PreviewSerializer(preview).data,
                    "job": job and JobSerializer(job, context={"request": None}).data,
                }
            )
        if refused:
            self.fail(f"Refused. {applying.refusal(preview)} To go ahead regardless, add --force.")
        if job:
            self.conclude(job)

    def _show(self, preview: Preview) -> None:
        rollout = preview.rollout
        self.say(preview.diff if preview.changed else f"No change: {preview.key} already has this placement.")
        if preview.restarts:
            self.say(
                f"\n{wording.plural(rollout['restarted'], 'pod')} will restart; {rollout['stranded']} left Pending."
            )
            self.say(f"Before: {wording.counts(rollout['before'])}")
            self.say(
                f"After:  {wording.counts(rollout['after'])}{'' if rollout['certain'] else ' (one likely outcome)'}"
            )
        elif preview.changed:
            self.say("\nNo pod will restart.")
        if any(each["code"] in ("operator-owned", "managed") for each in (*preview.refusals, *preview.warnings)):
            self.say(
                f"\nFor the owner's own manifest (`zonewise export` has other forms):\n{exports.of(preview)['helm']}"
            )
        for warning in (*preview.warnings, *(preview.refusals if self.options["force"] else ())):
            self.say(f"{warning['code']}: {warning['message']}")
