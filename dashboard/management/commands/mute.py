from argparse import ArgumentParser

from dashboard.management import base
from placement.models import Workload
from placement.services.mirroring import mirror, mutes, workloads


class Command(base.Command):
    help = "Mute one finding of a workload, or unmute it"

    def add_arguments(self, parser: ArgumentParser) -> None:
        base.add_workload(parser)
        parser.add_argument("code", metavar="CODE", help="the finding's code, such as single-zone")
        action = parser.add_mutually_exclusive_group(required=True)
        action.add_argument("--reason", help="why the finding is acceptable")
        action.add_argument("--off", action="store_true", help="unmute")

    def run(self) -> None:
        cluster = self.fresh_cluster()
        code = self.options["code"]
        key = workloads.in_snapshot(mirror.load(cluster), self.key).key
        workload = Workload.objects.get(cluster=cluster, **key._asdict())
        if self.options["off"]:
            mutes.unmute(self.actor, cluster.name, key, code)
        else:
            mutes.mute(self.actor, workload, code, self.options["reason"])
        verb = "Unmuted" if self.options["off"] else "Muted"
        self.result({**workload.identity, "code": code, "muted": not self.options["off"]}, f"{verb} {code} for {key}.")
