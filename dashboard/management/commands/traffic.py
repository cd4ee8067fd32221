from argparse import ArgumentParser
from collections import defaultdict
from collections.abc import Sequence

import msgspec

from dashboard.management import base
from placement.engine.cluster import wording
from placement.engine.traffic.answer import CAVEAT, Switch, Traffic, percent, times
from placement.services.reports import traffic


def _row(each: Traffic) -> list[object]:
    figures = [percent(each.cross_zone_share), times(each.peak_load)] if each.endpoints else ["-", "-"]
    return [each.namespace, each.name, each.routing, wording.counts(each.endpoints), *figures, each.state]


def _switch_row(each: Switch) -> list[object]:
    return [
        each.namespace,
        each.name,
        each.routing_now,
        wording.counts(each.endpoints),
        f"{percent(each.cross_zone_share_now)} -> {percent(each.cross_zone_share)}",
        percent(each.saves),
        times(each.peak_load),
        "yes" if each.safe else "no",
    ]


class Command(base.Command):
    def add_arguments(self, parser: ArgumentParser) -> None:
        base.add_namespaces(parser)
        parser.add_argument(
            "--routing",
            metavar="R",
            default="",
            help=f"rank the Services that could switch to {' or '.join(traffic.ROUTINGS)}",
        )
        parser.add_argument(
            "--caller", metavar="NS/KIND/NAME", default="", help="as if this workload made all the requests"
        )
        base.add_cluster(parser)

    def run(self) -> None:
        options = self.options
        with self.last_known_cluster() as cluster:
            found = traffic.listed(self.actor, cluster, options["namespace"], options["routing"], options["caller"])
            if self.wants_json:
                self.print_json(msgspec.to_builtins(found))
            else:
                self._show(found)

    def _show(self, found: Sequence[Traffic]) -> None:
        self.say(traffic.headline(found, self.options["routing"]))
        if not found:
            return
        self.say()
        if switches := [each for each in found if isinstance(each, Switch)]:
            header = [
                "NAMESPACE",
                "SERVICE",
                "ROUTING NOW",
                "READY PODS",
                "CROSSES ZONES",
                "SAVES",
                "PEAK LOAD",
                "SAFE",
            ]
            self.table(header, map(_switch_row, switches))
        else:
            header = ["NAMESPACE", "SERVICE", "ROUTING", "READY PODS", "CROSSES ZONES", "PEAK LOAD", "STATE"]
            self.table(header, map(_row, found))
        names_by_remark: dict[str, list[str]] = defaultdict(list)
        for each in found:
            for remark in [each.risk] if isinstance(each, Switch) and each.risk else each.remarks:
                names_by_remark[remark].append(f"{each.namespace}/{each.name}")
        self.say()
        for remark, names in names_by_remark.items():
            self.say(f"{wording.listed(names)}: {remark}")
        if not switches and any(each.hints_off or each.is_overloaded for each in found):
            self.say("`zonewise fix --all --dry-run` has the moves, rules or replica counts that would help.")
        self.say(f"Peak load is the busiest pod's requests over the mean. {CAVEAT}")
