from argparse import ArgumentParser
from typing import Any

from dashboard.management import base
from placement.engine.cluster import wording
from placement.engine.findings.subject import SEVERITIES
from placement.models import Cluster, Workload
from placement.services.mirroring import workloads
from placement.services.reports import report_csv


class Command(base.Command):
    help = "List workloads by zone, worst first, with their verdicts and findings"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("-n", "--namespace", metavar="NS", default="")
        parser.add_argument("--fail-on", choices=SEVERITIES, help="exit 1 on a finding of this severity or worse")
        base.add_cluster(parser, "csv")

    def run(self) -> None:
        with self.last_known_cluster() as cluster:
            self._report(cluster, self.options["namespace"])

    def _report(self, cluster: Cluster, namespace: str) -> None:
        workloads.check_namespace(self.actor, cluster, namespace)
        rows = self.actor.visible(Workload).filter(cluster=cluster)
        report = workloads.report(rows.filter(namespace=namespace) if namespace else rows)
        if self.wants_json:
            self.print_json(report)
        elif self.options["output"] == "csv":
            self.say(report_csv.write(report).replace("\r\n", "\n"))
        else:
            self._show(report)
        if threshold := self.options["fail_on"]:
            if absent := [kind for kind in ("nodes", "pods") if kind in cluster.missing_kinds]:
                self.fail(f"Nothing could be judged, because the imported file has no {' or '.join(absent)}.")
            failing = SEVERITIES[: SEVERITIES.index(threshold) + 1]
            if count := sum(finding["severity"] in failing for row in report for finding in row["findings"]):
                self.fail(f"{wording.plural(count, 'finding')} of severity {threshold} or worse.")

    def _show(self, report: list[dict[str, Any]]) -> None:
        zones = sorted({zone for row in report for zone in row["zones"]}, key=lambda zone: (not zone, zone))
        self.table(
            [
                "NAMESPACE",
                "WORKLOAD",
                *map(wording.zone_name, zones),
                "PENDING",
                "RULE MET",
                "SURVIVES",
                "RESCHEDULES",
                "HEALTH",
            ],
            [
                [
                    row["namespace"],
                    f"{row['kind'].lower()}/{row['name']}",
                    *(row["zones"].get(zone, 0) for zone in zones),
                    row["pending"],
                    *(
                        row["verdicts"][each]["answer"].replace("not-applicable", "-")
                        for each in ("rule_met", "survives_zone_loss", "reschedulable")
                    ),
                    row["health"].replace("not-applicable", "-"),
                ]
                for row in report
            ],
        )
        for row in (each for each in report if each["findings"]):
            self.say(f"\n{row['namespace']}/{row['kind'].lower()}/{row['name']}")
            for finding in row["findings"]:
                self.say(f"  {finding['severity']} {finding['code']}: {finding['message']}")
                for fix in finding["fixes"][:2]:
                    self.say(
                        f"    fix: {fix['description']}" + (f" ({fix['constraints']})" if fix["constraints"] else "")
                    )
