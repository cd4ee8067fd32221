from argparse import ArgumentParser, BooleanOptionalAction
from pathlib import Path

from dashboard.api.clusters import ClusterSerializer
from dashboard.management import base
from placement.models import Cluster
from placement.services.base import documents
from placement.services.gating import snapshots
from placement.services.mirroring import clusters, node_controller, zones


def _table_row(cluster: Cluster) -> list[str]:
    source = "imported" if cluster.imported else (cluster.context or "in-cluster")
    synced = f"{cluster.synced_at:%Y-%m-%d %H:%M:%S}" if cluster.synced_at else "never"
    state = "paused" if cluster.paused else "ok"
    return [cluster.name, source, cluster.version or "-", synced, cluster.error or state]


class Command(base.Command):
    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        add = actions.add_parser("add", help="register a cluster")
        imported = actions.add_parser(
            "import",
            help="a read-only cluster from saved kubectl output",
            epilog=f"Save the file with: {clusters.saving_command()}",
        )
        change = actions.add_parser("set", help="change a cluster's settings")
        remove = actions.add_parser("remove", help="forget a cluster; its audit rows stay")
        retire = actions.add_parser("retire-zone", help="say that a zone whose nodes are all gone is not coming back")
        listing = actions.add_parser("list", help="list clusters")
        snapshot = actions.add_parser("snapshot", help="save what the mirror keeps, for `gate --against`")
        snapshot.add_argument("name", metavar="NAME", nargs="?", help="needed when there are several")
        snapshot.add_argument("--to", metavar="FILE", help="default: standard output")
        snapshot.add_argument("--cluster", metavar="NAME", help="the same as NAME")
        for action in (add, imported, change, remove, retire):
            action.add_argument("name", metavar="NAME")
        for action in (add, imported, change, remove, retire, listing, snapshot):
            base.add_output(action)
        source = add.add_mutually_exclusive_group(required=True)
        source.add_argument("--kubeconfig", metavar="FILE")
        source.add_argument("--in-cluster", action="store_true", help="use this pod's service account")
        add.add_argument("--context", default="", help="default: the context that is current now")
        imported.add_argument("file", metavar="FILE", help="JSON or YAML; - for standard input")
        retire.add_argument("zone", metavar="ZONE")
        change.add_argument("--poll-seconds", type=int, metavar="N")
        change.add_argument("--can-grow", action=BooleanOptionalAction, help="every group may; see also `pool set`")
        change.add_argument(
            "--declared-zones", type=base.comma_separated, metavar="A,B", help="zones with no nodes yet"
        )
        change.add_argument(
            "--scheduler-config", metavar="FILE", help="its KubeSchedulerConfiguration; empty for the built-in"
        )
        change.add_argument(
            "--scheduler-profiles",
            type=base.comma_separated,
            metavar="NAME=PROFILE,...",
            help="other schedulers that equal the profile default or optimize-utilization; empty for none",
        )
        change.add_argument("--paused", action=BooleanOptionalAction, help="stop all rebalancing")
        timing = change.add_argument_group("the node controller's flags", "The value `default` resets one.")
        for flag in node_controller.FLAGS:
            timing.add_argument(flag.spelled, metavar="VALUE", help=f"{flag.means} ({flag.default_in_words})")

    def run(self) -> None:
        match self.options["action"]:
            case "add":
                self._add()
            case "import":
                self._import()
            case "set":
                self._configure()
            case "remove":
                self._remove()
            case "snapshot":
                self._snapshot()
            case "retire-zone":
                self._retire_zone()
            case _:
                self._list()

    def _add(self) -> None:
        options = self.options
        cluster = clusters.add(self.actor, options["name"], options["kubeconfig"] or "", options["context"])
        self._show(cluster, "Added")

    def _import(self) -> None:
        saved = base.read_file(self.options["file"], clusters.largest_import())
        with self.working("Importing"):
            cluster, notes = clusters.import_saved(self.actor, self.options["name"], saved)
        for note in notes:
            self.progress(note)
        self._show(cluster, "Imported")

    def _configure(self) -> None:
        options = self.options
        changes = {name: options[name] for name in clusters.SETTINGS if options[name] is not None}
        if options["scheduler_profiles"] is not None:
            changes["scheduler_profiles"] = options["scheduler_profiles"]
        if options["scheduler_config"]:
            changes["scheduler_configuration"] = base.read_file(options["scheduler_config"], documents.LARGEST)
        if flags := {flag.name: options[flag.name] for flag in node_controller.FLAGS if options[flag.name] is not None}:
            changes["node_controller"] = flags
        cluster = clusters.find(self.actor, options["name"])
        self._show(clusters.configure(self.actor, cluster, **changes), "Configured")

    def _remove(self) -> None:
        name = self.options["name"]
        clusters.remove(self.actor, clusters.find(self.actor, name))
        self._show(Cluster(name=name), "Removed")

    def _snapshot(self) -> None:
        options = self.options
        if options["name"] and options["cluster"] not in (None, options["name"]):
            self.fail("NAME and --cluster name two clusters. Give one.", base.BAD_USAGE)
        options["cluster"] = options["name"] or options["cluster"]
        cluster = self.fresh_cluster()
        data = snapshots.write(self.actor, cluster)
        if options["to"] in (None, "-"):
            self.stdout.write(data.decode())
            return
        try:
            Path(options["to"]).write_bytes(data)
        except OSError as error:
            self.fail(f"Cannot write {options['to']}: {error.strerror}.")
        self.result(
            {"cluster": cluster.name, "file": options["to"]}, f"Saved cluster {cluster.name} to {options['to']}."
        )

    def _retire_zone(self) -> None:
        cluster = clusters.find(self.actor, self.options["name"])
        zone = self.options["zone"]
        zones.retire(self.actor, cluster, zone)
        self.result({"cluster": cluster.name, "zone": zone}, f"Retired zone {zone} of cluster {cluster.name}.")

    def _show(self, cluster: Cluster, verb: str) -> None:
        self.result(ClusterSerializer(cluster).data, f"{verb} cluster {cluster.name}.")

    def _list(self) -> None:
        visible = self.actor.visible(Cluster)
        if self.wants_json:
            self.print_json(ClusterSerializer(visible, many=True).data)
            return
        self.table(["NAME", "SOURCE", "VERSION", "SYNCED (UTC)", "STATE"], [_table_row(cluster) for cluster in visible])
