from argparse import ArgumentParser

import msgspec

from dashboard.management import base
from placement.engine.cluster import wording
from placement.engine.predict.headroom import Headroom
from placement.engine.predict.losses import Drill, Loss
from placement.services.reports import drills


def _effect(loss: Loss) -> str:
    if loss.goes_dark:
        return "goes dark"
    if loss.job_fails:
        return "Job fails"
    if loss.under_budget:
        return "under its budget"
    return "not replaced" if loss.unreplaced else ""


def _loss_row(loss: Loss) -> list[object]:
    return [
        loss.namespace,
        f"{loss.kind.lower()}/{loss.name}",
        loss.lost,
        loss.rescheduled,
        loss.pending,
        loss.pending_if_nodes_deleted,
        "-" if loss.pending_at_max is None else loss.pending_at_max,
        _effect(loss),
    ]


def _headroom_row(room: Headroom) -> list[object]:
    return [
        wording.zone_name(room.zone),
        room.nodes,
        wording.amount("cpu", room.cpu_free),
        wording.amount("memory", room.memory_free),
        wording.amount("cpu", room.cpu_free_at_max),
        wording.amount("memory", room.memory_free_at_max),
    ]


class Command(base.Command):
    help = "Predict what losing a zone, or some nodes, would do; changes nothing"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("zones", metavar="ZONE", nargs="?", type=base.comma_separated, default=[])
        parser.add_argument("--nodes", metavar="A,B", type=base.comma_separated, default=[], help="nodes to lose")
        base.add_namespaces(parser)
        parser.add_argument("--full", action="store_true", help="with -o json, an object with headroom and notes too")
        base.add_cluster(parser)

    def run(self) -> None:
        options = self.options
        if not options["zones"] and not options["nodes"]:
            self.fail("Give a ZONE, or --nodes.", base.BAD_USAGE)
        with self.last_known_cluster() as cluster:
            result = drills.drill(self.actor, cluster, options["zones"], options["nodes"], options["namespace"])
            if self.wants_json:
                self.print_json(msgspec.to_builtins(result if options["full"] else result.workloads))
            else:
                self._show(result)

    def _show(self, result: Drill) -> None:
        self.table(
            ["NAMESPACE", "WORKLOAD", "LOST", "RESCHEDULED", "PENDING", "IF DELETED", "AT MAX", "EFFECT"],
            [_loss_row(loss) for loss in result.workloads],
        )
        self.say()
        for loss in result.workloads:
            if loss.pending or loss.pending_at_max or loss.job_fails:
                self.say(f"{loss.namespace}/{loss.name}: {loss.reason}")
            for unknown in loss.unknown:
                self.say(f"{loss.namespace}/{loss.name}: Unknown: {unknown}.")
        self.say()
        self.table(
            ["ZONE", "NODES", "FREE CPU", "FREE MEMORY", "CPU AT MAX", "MEMORY AT MAX"],
            [_headroom_row(room) for room in result.headroom],
        )
        self.say("\n" + "\n".join(result.notes))
