from argparse import ArgumentParser

from dashboard.management import base
from placement.engine.cluster import wording
from placement.models import Cluster, Workload
from placement.services.mirroring import workloads


class Command(base.Command):
    help = "Explain each Pending pod zone by zone, with the smallest change that lets it run"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("-n", "--namespace", metavar="NS", default="")
        base.add_cluster(parser)

    def run(self) -> None:
        with self.last_known_cluster() as cluster:
            self._explain(cluster, self.options["namespace"])

    def _explain(self, cluster: Cluster, namespace: str) -> None:
        workloads.check_namespace(self.actor, cluster, namespace)
        rows = self.actor.visible(Workload).filter(cluster=cluster, pending__gt=0)
        groups = [
            {**row.key._asdict(), **group}
            for row in rows
            if namespace in ("", row.namespace)
            for group in row.pending_pods
        ]
        if self.wants_json:
            self.print_json(groups)
            return
        if not groups:
            self.say("No pod is Pending.")
        for group in groups:
            self.say(f"{group['namespace']}: {wording.listed(group['pods'])}\n  {group['summary']}")
            for zone in group["zones"]:
                account = "; ".join([*zone["arithmetic"], *zone["reasons"]]) or "fits"
                self.say(f"  {wording.zone_name(zone['zone'])}: {account}")
            for unknown in group["unknown"]:
                self.say(f"  unknown: {unknown}")
            for fix in group["fixes"]:
                self.say(f"  fix: {fix['description']}" + (f" ({fix['constraints']})" if fix["constraints"] else ""))
