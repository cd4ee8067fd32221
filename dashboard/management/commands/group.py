from argparse import ArgumentParser

from dashboard.management import base
from placement.services.editing import exports
from placement.services.fleet import groups


class Command(base.Command):
    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        base.add_cluster(actions.add_parser("list", help="recognised and declared groups"))
        declare = actions.add_parser("declare", help="declare a group; with no members, withdraw it")
        declare.add_argument("name", metavar="NAME")
        declare.add_argument("--members", metavar="A,B", type=base.comma_separated, required=True)
        declare.add_argument("-n", "--namespace", metavar="NS", default="default")
        base.add_cluster(declare)
        split = actions.add_parser("split", help="print one StatefulSet a zone; changes nothing")
        split.add_argument("--zones", metavar="A,B", type=base.comma_separated, default=[], help="default: all")
        base.add_workload(split)

    def run(self) -> None:
        options = self.options
        cluster = self.fresh_cluster()
        if options["action"] == "split":
            self.print_yaml(exports.per_zone(self.actor, cluster, self.key, options["zones"]))
            return
        if options["action"] == "declare":
            groups.declare(self.actor, cluster, options["namespace"], options["name"], options["members"])
        found = groups.listed(self.actor, cluster)
        if self.wants_json:
            self.print_json(found)
            return
        rows = [
            [
                group["namespace"],
                group["name"],
                ",".join(group["members"]),
                "declared" if group["declared"] else "recognised",
            ]
            for group in found
        ]
        self.table(["NAMESPACE", "GROUP", "STATEFULSETS", "HOW"], rows)
