import signal
import socket
import time
from pathlib import Path

import pytest

from placement.sandbox import manifests as m
from placement.sandbox import tools
from placement.sandbox.cluster import is_ready
from placement.sandbox.processes import wait_for
from placement.sandbox.stand_ins import STOP_DELAY


def test_stand_in_kubelets_take_as_long_as_they_are_told(world):
    world.nodes("a", 1)
    world.sandbox.stand_ins.start_delay = 1
    created = time.monotonic()
    world.sandbox.create(m.pod(world.ns, "slow", annotations={STOP_DELAY: "inf"}))
    wait_for(lambda: is_ready(world.api.get("Pod", world.ns, "slow")), "the pod to start")
    assert time.monotonic() - created >= 1
    world.sandbox.create(m.pod(world.ns, "quick", nodeName="a1"))
    for name in ("slow", "quick"):
        world.api.delete("Pod", world.ns, name, gracePeriodSeconds=30)
    wait_for(lambda: len(world.api.items("Pod", world.ns)) == 1, "the quick pod to go")
    assert world.api.get("Pod", world.ns, "slow")["metadata"]["deletionTimestamp"]


def test_a_missing_installer_is_named_in_one_line(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("ZONEWISE_TOOLS", str(tmp_path))
    with pytest.raises(tools.SandboxError, match=r"\Amicromamba \(or mamba or conda\) is needed.*https://\S+\Z"):
        tools.kubernetes()


def test_the_demo_shows_its_troubles_and_leaves_nothing_behind_even_after_kill_9(product):
    product.serve(command="demo")
    folder = Path(product.output("server", r"--kubeconfig (\S+)/kubeconfig")[1])
    port = int((folder / "kubeconfig").read_text().split("127.0.0.1:")[1].split('"')[0])
    product.env["ZONEWISE_HOME"] = product.output("server", r"ZONEWISE_HOME=(\S+)")[1]
    report = product.json("report")
    codes = {finding["code"] for row in report for finding in row["findings"]}
    assert len(report) >= 24
    assert sum(row["health"] == "ok" for row in report) >= 6
    assert codes >= {
        "single-zone",
        "skew-exceeded",
        "selector-mismatch",
        "selector-shared",
        "topology-key-missing",
        "rollout-deadlock",
        "rollout-skew",
        "budget-blocks",
        "volume-binding-immediate",
    }
    assert not (product.home.exists() or Path(product.env["KUBECONFIG"]).exists())

    product.processes.running["server"].send_signal(signal.SIGKILL)
    wait_for(
        lambda: not folder.exists() and not Path(product.env["ZONEWISE_HOME"]).exists(), "the demo's folders to go"
    )

    def refuses_connections():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) != 0

    wait_for(refuses_connections, "the API server to end")
