"""The examples in deploy/prometheus, run by a real Prometheus."""

import json
import time
from contextlib import closing, suppress
from itertools import count
from pathlib import Path

import pytest
import yaml

from placement.models import Role
from placement.sandbox import tools
from placement.sandbox.processes import ProcessGroup, free_port, wait_for
from placement.services.accounts import tokens
from placement.services.mirroring import clusters
from tests.support.local_http import LocalServer
from tests.support.product import http
from tests.support.snapshots import deployment, nodes

EXAMPLES = Path(__file__).parents[2] / "deploy" / "prometheus"
WEB = 'workload_namespace="shop",kind="Deployment",workload="web"'
# Each fault, beside the nearest case that is none. RISING grows with every scrape.
SERIES = f"""
zonewise_workload_finding{{cluster="bad",{WEB},code="skew-exceeded",severity="warning"}} 1
zonewise_workload_finding{{cluster="good",{WEB},code="skew-exceeded",severity="warning"}} 1
zonewise_workload_rolling{{cluster="good",{WEB}}} 1
zonewise_objectives{{cluster="bad",result="unknown"}} 1
zonewise_objectives{{cluster="good",result="unknown"}} 0
zonewise_objectives{{cluster="good",result="pass"}} 1
zonewise_workload_exemption_end_timestamp_seconds{{cluster="bad",{WEB}}} {int(time.time()) + 6 * 86400}
zonewise_workload_exemption_end_timestamp_seconds{{cluster="good",{WEB}}} {int(time.time()) + 8 * 86400}
zonewise_zone_loss_pending_pods{{cluster="bad",zone="a"}} 1
zonewise_zone_loss_pending_pods{{cluster="good",zone="a"}} 0
zonewise_zone_failing{{cluster="bad",zone="a"}} 1
zonewise_zone_failing{{cluster="good",zone="a"}} 0
zonewise_mirror_stale{{cluster="bad"}} 1
zonewise_mirror_stale{{cluster="good"}} 0
zonewise_jobs_total{{cluster="bad",action="apply",state="failed"}} RISING
zonewise_jobs_total{{cluster="good",action="apply",state="failed"}} 9
zonewise_jobs_total{{cluster="good",action="apply",state="succeeded"}} RISING
zonewise_oldest_open_job_age_seconds{{cluster="bad",state="queued"}} 601
zonewise_oldest_open_job_age_seconds{{cluster="good",state="running"}} 601
zonewise_predictions_total{{cluster="bad",action="move",outcome="miss"}} RISING
zonewise_predictions_total{{cluster="good",action="move",outcome="miss"}} 9
zonewise_predictions_total{{cluster="good",action="move",outcome="hit"}} RISING
zonewise_notifications_queued{{destination="bad"}} 1
zonewise_notifications_queued{{destination="good"}} 0
"""


class Faults(LocalServer):
    scrapes = count()

    def answer(self, request, body):
        return 200, SERIES.replace("RISING", str(next(self.scrapes))), {"Content-Type": "text/plain; version=0.0.4"}


def subject_of(alert):
    """The cluster or destination that an alert is about, which its summary must name too."""
    labels = alert["labels"]
    subject = labels.get("mirrored_cluster") or labels.get("destination", "")
    assert subject in alert["annotations"]["summary"]
    return subject


@pytest.mark.parametrize("target_labels", [{}, {"cluster": "hub"}], ids=["plain", "with a cluster label of its own"])
def test_prometheus_scrapes_zonewise_and_each_alert_is_raised_once_by_its_fault_alone(
    live_server, admin, target_labels
):
    clusters.import_saved(admin, "bad", json.dumps([*nodes(), *deployment("a1 a2")]).encode())
    program = tools.installed("prometheus", ["prometheus"], ["prometheus"])["prometheus"]
    groups = yaml.safe_load((EXAMPLES / "rules.yml").read_text())["groups"]
    config, address = yaml.safe_load((EXAMPLES / "prometheus.yml").read_text()), f"127.0.0.1:{free_port()}"

    def raised():
        """Pending alerts too: the test does not wait out their `for`."""
        processes.check()
        with suppress(OSError):
            status, reply = http("GET", f"http://{address}/api/v1/alerts")
            alerts = reply["data"]["alerts"] if status == 200 else []
            found = sorted((alert["labels"]["alertname"], subject_of(alert)) for alert in alerts)
            # pytest shows this only for a test that failed.
            print(found)
            return found
        return []

    with closing(ProcessGroup()) as processes, closing(Faults()) as faults:
        # Twice, as two web processes would report them.
        twice = [{"targets": [faults.url.removeprefix("http://")], "labels": {"instance": each}} for each in "ab"]
        (example,) = config["scrape_configs"]
        example |= {"scrape_interval": "2s", "static_configs": [{"targets": [f"127.0.0.1:{live_server.thread.port}"]}]}
        config["scrape_configs"].append({"job_name": "faults", "scrape_interval": "1s", "static_configs": twice})
        for job in config["scrape_configs"]:
            for target in job["static_configs"]:
                target["labels"] = target.get("labels", {}) | target_labels
        config |= {"global": {"evaluation_interval": "1s"}, "rule_files": [str(EXAMPLES / "rules.yml")]}
        (processes.folder / "prometheus.yml").write_text(yaml.safe_dump(config))
        token = processes.folder / "zonewise-token"
        token.write_text("wrong")
        flags = {"config.file": processes.folder / "prometheus.yml", "web.listen-address": address}
        flags["storage.tsdb.path"] = processes.folder / "data"
        processes.start("prometheus", [program, *(f"--{name}={value}" for name, value in flags.items())])
        wait_for(lambda: ("ZonewiseDown", "") in raised(), "the alert that Zonewise cannot be scraped", interval=0.3)

        token.write_text(tokens.create(admin, "prometheus", Role.VIEWER) + "\n")
        names = {rule["alert"] for group in groups for rule in group["rules"]} - {"ZonewiseDown"}
        wait_for(lambda: raised() == sorted((name, "bad") for name in names), "just the other alerts", interval=0.3)
        _, reply = http("GET", f"http://{address}/api/v1/alerts")
        released_labels = {alert["labels"].get("cluster") for alert in reply["data"]["alerts"]} - {None}
        assert released_labels == {target_labels.get("cluster", "bad")}
