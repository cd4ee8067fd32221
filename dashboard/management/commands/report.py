from argparse import ArgumentParser
from typing import Any

from dashboard.management import base, lines
from placement.engine.cluster import wording
from placement.engine.cluster.objects import Key
from placement.engine.findings.subject import SEVERITIES
from placement.models import Cluster, Workload
from placement.services.mirroring import missing, workloads
from placement.services.reports import report_csv, results

_VERDICT_COLUMNS = {"RULE MET": "rule_met", "SURVIVES": "survives_zone_loss", "RESCHEDULES": "reschedulable"}


def _cell(answer: str) -> str:
    return "-" if answer == "not-applicable" else answer


def _table_row(workload: dict[str, Any], zones: list[str]) -> list[object]:
    pods_by_zone = [workload["zones"].get(zone, 0) for zone in zones]
    answers = [_cell(workload["verdicts"][verdict]["answer"]) for verdict in _VERDICT_COLUMNS.values()]
    name = f"{workload['kind'].lower()}/{workload['name']}"
    summaries = [_cell(workload["health"]), workload["result"] or "-"]
    return [workload["namespace"], name, *pods_by_zone, workload["pending"], *answers, *summaries]


class Command(base.Command):
    def add_arguments(self, parser: ArgumentParser) -> None:
        base.add_namespaces(parser)
        parser.add_argument("--result", choices=results.FILTERS, help="only workloads with this result")
        parser.add_argument("--fail-on", choices=SEVERITIES, help="exit 1 on a finding of this severity or worse")
        base.add_cluster(parser, "csv")

    def run(self) -> None:
        with self.last_known_cluster() as cluster:
            self._report(cluster, self.options["namespace"])

    def _report(self, cluster: Cluster, namespaces: list[str]) -> None:
        workloads.check_namespaces(self.actor, cluster, namespaces)
        rows = self.actor.visible(Workload).filter(cluster=cluster)
        if result := self.options["result"]:
            rows = rows.filter(results.FILTERS[result])
        report = workloads.report(rows.filter(namespace__in=namespaces) if namespaces else rows)
        if self.wants_json:
            self.print_json(report)
        elif self.options["output"] == "csv":
            self.say(report_csv.write(report).replace("\r\n", "\n"))
        else:
            self._show_table(report)
            self._show_findings(report)
        if threshold := self.options["fail_on"]:
            self._fail_on_findings(cluster, report, threshold)

    def _fail_on_findings(self, cluster: Cluster, report: list[dict[str, Any]], threshold: str) -> None:
        if absent := missing.essentials(cluster):
            self.fail(f"Nothing could be judged, because the imported file has no {absent}.")
        failing = SEVERITIES[: SEVERITIES.index(threshold) + 1]
        count = 0
        for workload in report:
            count += sum(finding["severity"] in failing for finding in workload["findings"])
        if count:
            self.fail(f"{wording.plural(count, 'finding')} of severity {threshold} or worse.")
        if unjudged := sum(bool(workload["unknown_cause"]) for workload in report):
            self.fail(f"{wording.plural(unjudged, 'workload')} could not be judged.")

    def _show_table(self, report: list[dict[str, Any]]) -> None:
        occupied: set[str] = set()
        for workload in report:
            occupied.update(workload["zones"])
        # The blank zone, of nodes that have none, comes last.
        zones = sorted(occupied, key=lambda zone: (not zone, zone))
        header = ["NAMESPACE", "WORKLOAD", *map(wording.zone_name, zones), "PENDING", *_VERDICT_COLUMNS]
        self.table([*header, "HEALTH", "RESULT"], [_table_row(workload, zones) for workload in report])

    def _show_findings(self, report: list[dict[str, Any]]) -> None:
        for workload in report:
            key = Key(workload["namespace"], workload["kind"], workload["name"])
            if workload["findings"] or workload["unknown_cause"]:
                self.say(f"\n{key}")
            if workload["unknown_cause"]:
                self.say(f"  unknown: {workload['unknown_cause']}")
            for finding in workload["findings"]:
                self.say(f"  {finding['severity']} {lines.problem(finding)}")
                for text in lines.fixes(finding["fixes"], finding["code"]):
                    self.say(f"    {text}")
            if severities := {finding["severity"] for finding in workload["findings"]}:
                self.say(f"  {lines.fix_command(key, severities)}")
