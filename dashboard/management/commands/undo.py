from dashboard.management.editing import EditCommand
from placement.models import Preview
from placement.services.base import jobs
from placement.services.editing import previews
from placement.services.worker import runner


class Command(EditCommand):
    def preview(self) -> Preview:
        # Left to itself, an interrupted apply might roll back, and this undo would then take back an older change.
        for job in runner.interrupted(self.cluster().name):
            if job.key == self.key and not self.options["dry_run"]:
                jobs.cancel(self.actor, job)
        return previews.preview_undo(self.actor, self.fresh_cluster(self.unless_dry_run(self.key)), self.key)
