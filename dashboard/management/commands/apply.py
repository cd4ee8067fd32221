from argparse import ArgumentParser

from dashboard.management.editing import EditCommand
from placement.models import Preview
from placement.services.editing import previews


class Command(EditCommand):
    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--constraints", required=True, metavar="LINE", help='for example "zones=a,b spread=hard"')

    def preview(self) -> Preview:
        constraints = self.options["constraints"]
        # A mistyped line is reported before the cluster is contacted.
        previews.parse(constraints)
        cluster = self.fresh_cluster(self.unless_dry_run(self.key))
        return previews.preview_edit(self.actor, cluster, self.key, constraints)
