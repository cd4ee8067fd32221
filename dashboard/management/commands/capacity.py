from argparse import ArgumentParser
from collections import defaultdict

import msgspec

from dashboard.management import base
from placement.engine.capacity.answer import Addition, Capacity, ZoneLoss
from placement.engine.cluster import pools, wording
from placement.services.reports import capacity


def _addition_row(addition: Addition) -> list[object]:
    room = f"{wording.amount('cpu', addition.cpu)} CPU, {wording.amount('memory', addition.memory)}"
    return [addition.pool, addition.zone, addition.nodes, addition.like or "-", room]


def _loss_row(loss: ZoneLoss) -> list[object]:
    use = loss.tightest_use
    share = "" if use.percent is None else f" ({use.percent}%)"
    return [loss.zone, loss.summary, f"{use.resource}: {use.figures}{share}"]


class Command(base.Command):
    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--zone", metavar="Z", default="", help="only for the loss of this zone")
        parser.add_argument(
            "--thorough", action="store_true", help="go on until no node can go, however large the cluster"
        )
        base.add_cluster(parser)

    def run(self) -> None:
        with self.last_known_cluster() as cluster:
            with self.working("Working out which nodes to add"):
                found = capacity.work_out(self.actor, cluster, self.options["zone"], thorough=self.options["thorough"])
            if self.wants_json:
                self.print_json(msgspec.to_builtins(found))
            else:
                self._show(found)

    def _show(self, found: Capacity) -> None:
        self.say(found.headline)
        if found.add:
            self.say()
            self.table(["POOL", "ZONE", "NODES", "LIKE", "ROOM ON EACH"], map(_addition_row, found.add))
        if found.notes:
            self.say("\n" + "\n".join(found.notes))
        self.say("\nOn the present nodes:")
        self.table(["WITHOUT ZONE", "HEADROOM", "TIGHTEST RESOURCE"], map(_loss_row, found.losses))
        for loss in found.losses:
            if loss.autoscalers_add:
                self.say(f"Without {loss.zone}, autoscalers would ask for {pools.describe(loss.autoscalers_add)}.")
        if found.unfixable:
            self.say("\nNo node would help these. `zonewise drill ZONE` explains each, and `zonewise fix` may mend it:")
            rows = [
                [each.namespace, f"{each.kind.lower()}/{each.name}", ", ".join(each.zones), each.why]
                for each in found.unfixable
            ]
            self.table(["NAMESPACE", "WORKLOAD", "WITHOUT ZONE", "CAUSES"], rows)
        names_by_reason: dict[str, list[str]] = defaultdict(list)
        for unsure in found.unknown:
            for reason in unsure.reasons:
                names_by_reason[reason].append(f"{unsure.namespace}/{unsure.name}")
        if names_by_reason:
            self.say("\nUnknown, so these may need more:")
        for reason, names in names_by_reason.items():
            self.say(f"{wording.listed(names)}: {reason}.")
