from argparse import ArgumentParser

from dashboard.management import base
from placement.models import Mute, Workload
from placement.services.mirroring import mirror, mutes, workloads


class Command(base.Command):
    def add_arguments(self, parser: ArgumentParser) -> None:
        base.add_workload(parser)
        parser.add_argument("code", metavar="CODE", help="the finding's code, such as single-zone")
        action = parser.add_mutually_exclusive_group(required=True)
        action.add_argument("--reason", help="why the finding is acceptable")
        action.add_argument("--off", action="store_true", help="unmute")
        parser.add_argument("--until", type=base.day, metavar="DATE", help="the mute's last day, in UTC")

    def run(self) -> None:
        if self.options["until"] and self.options["reason"] is None:
            self.fail("--until goes with --reason.", base.BAD_USAGE)
        cluster = self.fresh_cluster()
        code = self.options["code"]
        key = self.key
        # A mute can be removed after its workload has gone.
        if not (self.options["off"] and Mute.objects.filter(cluster=cluster.name, **key._asdict()).exists()):
            key = workloads.in_snapshot(mirror.load(cluster), key).key
        identity = {"cluster": cluster.name, **key._asdict()}
        if self.options["off"]:
            mutes.unmute(self.actor, cluster.name, key, code)
        else:
            workload = Workload.objects.get(**identity)
            mutes.mute(self.actor, workload, code, self.options["reason"], self.options["until"])
        verb = "Unmuted" if self.options["off"] else "Muted"
        self.result({**identity, "code": code, "muted": not self.options["off"]}, f"{verb} {code} for {key}.")
