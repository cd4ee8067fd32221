from argparse import ArgumentParser
from typing import Any

from dashboard.management import base, lines
from placement.engine.cluster import wording
from placement.engine.cluster.objects import Key
from placement.models import Cluster, Workload
from placement.services.mirroring import workloads


class Command(base.Command):
    def add_arguments(self, parser: ArgumentParser) -> None:
        base.add_namespaces(parser)
        base.add_cluster(parser)

    def run(self) -> None:
        with self.last_known_cluster() as cluster:
            self._explain(cluster, self.options["namespace"])

    def _explain(self, cluster: Cluster, namespaces: list[str]) -> None:
        workloads.check_namespaces(self.actor, cluster, namespaces)
        groups = []
        for workload in self.actor.visible(Workload).filter(cluster=cluster, pending__gt=0):
            if not namespaces or workload.namespace in namespaces:
                groups += [{**workload.key._asdict(), **group} for group in workload.pending_pods]
        if self.wants_json:
            self.print_json(groups)
            return
        if not groups:
            self.say("Unknown: the file has no pods." if "pods" in cluster.missing_kinds else "No pod is Pending.")
        for group in groups:
            self._show_group(group)

    def _show_group(self, group: dict[str, Any]) -> None:
        self.say(f"{group['namespace']}: {wording.listed(group['pods'])}\n  {group['summary']}")
        for zone in group["zones"]:
            account = "; ".join([*zone["arithmetic"], *zone["reasons"]]) or "fits"
            self.say(f"  {wording.zone_name(zone['zone'])}: {account}")
        for unknown in group["unknown"]:
            self.say(f"  unknown: {unknown}")
        for text in lines.fixes(group["fixes"]):
            self.say(f"  {text}")
        if any(fix["constraints"] for fix in group["fixes"]):
            self.say(f"  {lines.fix_command(Key(group['namespace'], group['kind'], group['name']))}")
