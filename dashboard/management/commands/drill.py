from argparse import ArgumentParser
from collections import defaultdict
from collections.abc import Iterator

import msgspec

from dashboard.management import base, lines
from placement.engine.cluster import pools, wording
from placement.engine.objectives.judged_drill import JudgedDrill, JudgedLoss
from placement.engine.predict.headroom import Headroom
from placement.engine.predict.losses import Loss
from placement.services.reports import drills

_LOSS_COLUMNS = (
    "NAMESPACE",
    "WORKLOAD",
    "OBJECTIVE",
    "RESULT",
    "LEFT/NEEDED",
    "LOST",
    "RESCHEDULED",
    "PENDING",
    "BACK AFTER",
    "EFFECT",
)


def _effect(loss: Loss) -> str:
    if loss.goes_dark:
        return "goes dark"
    if loss.job_fails:
        return "Job fails"
    if loss.under_budget:
        return "under its budget"
    return "not replaced" if loss.unreplaced else ""


def _loss_row(loss: JudgedLoss) -> list[object]:
    judgement = loss.judgement
    collateral = f"{loss.preempted} preempted" if loss.preempted else ""
    return [
        loss.namespace,
        f"{loss.kind.lower()}/{loss.name}",
        judgement.objective if judgement else "-",
        judgement.result if judgement else "-",
        f"{judgement.left}/{judgement.needed}" if judgement and judgement.left is not None else "-",
        loss.lost,
        loss.rescheduled,
        loss.pending,
        loss.back or "-",
        ", ".join(filter(None, (*(judgement.causes if judgement else ()), _effect(loss), collateral))),
    ]


def _explanations(loss: JudgedLoss) -> Iterator[str]:
    if loss.judgement:
        for reason in loss.judgement.reasons:
            yield f"{reason.code}: {reason.message}"
    if loss.preempted:
        yield loss.collateral
    if loss.pending or loss.preempted_pending or loss.pending_at_max or loss.job_fails or loss.is_refused:
        yield loss.reason
    if loss.comeback.new_nodes:
        yield f"Needs {pools.describe(loss.comeback.new_nodes)}."
    if loss.pending_if_nodes_deleted != loss.pending:
        yield f"{loss.pending_if_nodes_deleted} Pending if the Nodes are deleted."
    if loss.pending_at_max:
        yield f"{loss.pending_at_max} Pending at its autoscaler's maximum."
    for unknown in loss.unknown:
        yield f"Unknown: {unknown}."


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
    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("zones", metavar="ZONE", nargs="?", type=base.comma_separated, default=[])
        parser.add_argument("--nodes", metavar="A,B", type=base.comma_separated, default=[], help="nodes to lose")
        base.add_namespaces(parser)
        parser.add_argument(
            "--full", action="store_true", help="with -o json, an object with the timeline, headroom and notes too"
        )
        base.add_cluster(parser)

    def run(self) -> None:
        options = self.options
        if not options["zones"] and not options["nodes"]:
            self.fail("Give a ZONE, or --nodes.", base.BAD_USAGE)
        with self.last_known_cluster() as cluster:
            with self.working("Placing the displaced pods"):
                result = drills.drill(self.actor, cluster, options["zones"], options["nodes"], options["namespace"])
            if self.wants_json:
                self.print_json(msgspec.to_builtins(result if options["full"] else result.workloads))
            else:
                self._show(result)

    def _show(self, result: JudgedDrill) -> None:
        _, verdict = drills.verdict(result)
        self.say(f"With {wording.plural(result.nodes, 'node')} lost: {verdict}")
        if room := drills.room(result):
            self.say(room)
        for root in result.roots:
            self.say(f"{root.name}: {root.consequence}")
        self.say()
        self.table(_LOSS_COLUMNS, [_loss_row(loss) for loss in result.workloads])
        self.say()
        # Hundreds of workloads can fall for the one reason, which is then said once.
        names_by_explanation: dict[str, list[str]] = defaultdict(list)
        for loss in result.workloads:
            for explanation in _explanations(loss):
                names_by_explanation[explanation].append(f"{loss.namespace}/{loss.name}")
        for explanation, names in names_by_explanation.items():
            self.say(f"{wording.listed(names)}: {explanation}")
        if names_by_explanation:
            self.say()
        if result.traffic:
            self.say("\n".join(lines.load_changes(result.traffic, "at the moment of the loss")) + "\n")
        self.table(["WHEN", "WHAT"], [[phase.when, phase.message] for phase in result.timeline])
        self.say()
        self.table(
            ["ZONE", "NODES", "FREE CPU", "FREE MEMORY", "CPU AT MAX", "MEMORY AT MAX"],
            [_headroom_row(room) for room in result.headroom],
        )
        self.say("\n" + "\n".join(result.notes))
