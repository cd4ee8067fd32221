from argparse import ArgumentParser, BooleanOptionalAction

from dashboard.api.clusters import ClusterSerializer
from dashboard.management import base
from placement.models import Cluster
from placement.services.base import documents
from placement.services.mirroring import clusters


class Command(base.Command):
    help = "Add, import, list, configure or remove clusters"

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        add = actions.add_parser("add", help="register a cluster")
        imported = actions.add_parser("import", help="a read-only cluster from saved kubectl output")
        change = actions.add_parser("set", help="change a cluster's settings")
        remove = actions.add_parser("remove", help="forget a cluster; its audit rows stay")
        for each in (add, imported, change, remove):
            each.add_argument("name", metavar="NAME")
        for each in (add, imported, change, remove, actions.add_parser("list", help="list clusters")):
            base.add_output(each)
        source = add.add_mutually_exclusive_group(required=True)
        source.add_argument("--kubeconfig", metavar="FILE")
        source.add_argument("--in-cluster", action="store_true", help="use this pod's service account")
        add.add_argument("--context", default="", help="default: the context that is current now")
        imported.add_argument("file", metavar="FILE", help="JSON or YAML; - for standard input")
        change.add_argument("--poll-seconds", type=int, metavar="N")
        change.add_argument("--can-grow", action=BooleanOptionalAction, help="a node autoscaler adds room")
        change.add_argument(
            "--declared-zones", type=base.comma_separated, metavar="A,B", help="zones with no nodes yet"
        )
        change.add_argument(
            "--scheduler-config", metavar="FILE", help="its KubeSchedulerConfiguration; empty for the built-in"
        )
        change.add_argument("--paused", action=BooleanOptionalAction, help="stop all rebalancing")

    def run(self) -> None:
        options, actor = self.options, self.actor
        match options["action"]:
            case "add":
                self._show(
                    clusters.add(actor, options["name"], options["kubeconfig"] or "", options["context"]),
                    "Added",
                )
            case "import":
                cluster, notes = clusters.import_saved(
                    actor, options["name"], base.read_file(options["file"], clusters.largest_import())
                )
                for note in notes:
                    self.progress(note)
                self._show(cluster, "Imported")
            case "set":
                changes = {name: options[name] for name in clusters.SETTINGS if options[name] is not None}
                if options["scheduler_config"]:
                    changes["scheduler_configuration"] = base.read_file(options["scheduler_config"], documents.LARGEST)
                self._show(clusters.configure(actor, clusters.find(actor, options["name"]), **changes), "Configured")
            case "remove":
                cluster = clusters.find(actor, options["name"])
                clusters.remove(actor, cluster)
                self._show(Cluster(name=options["name"]), "Removed")
            case _:
                self._list()

    def _show(self, cluster: Cluster, verb: str) -> None:
        self.result(ClusterSerializer(cluster).data, f"{verb} cluster {cluster.name}.")

    def _list(self) -> None:
        found = self.actor.visible(Cluster)
        if self.wants_json:
            self.print_json(ClusterSerializer(found, many=True).data)
            return
        self.table(
            ["NAME", "SOURCE", "VERSION", "SYNCED (UTC)", "STATE"],
            [
                [
                    each.name,
                    "imported" if each.imported else each.context or "in-cluster",
                    each.version or "-",
                    f"{each.synced_at:%Y-%m-%d %H:%M:%S}" if each.synced_at else "never",
                    each.error or ("paused" if each.paused else "ok"),
                ]
                for each in found
            ],
        )
