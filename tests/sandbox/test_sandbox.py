import time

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
