import subprocess
import sys
from collections import Counter

import pytest

from placement.engine.cluster import labels
from placement.models import Job
from placement.services.base import jobs
from placement.services.rebalance import plans
from tests.services.rebalance.judge import judge
from tests.services.rebalance.random_clusters import App, Layout, Rule
from tests.services.rebalance.scene import Seen
from tests.services.rebalance.soak import MUST_BE_ZERO, failed_only_by_soft_misses, faults, soak_one, summary


def test_20_random_skewed_clusters(world, admin, cluster, capsys):
    total = Counter()
    for seed in range(20):
        figures = soak_one(world, admin, cluster, seed)
        assert not any(figures[name] for name in MUST_BE_ZERO), f"seed {seed}:\n{summary(figures)}"
        total.update(figures)
        world.clear()
    assert total["hard evictions"] >= 20
    assert total["soft evictions"] >= 10
    assert faults(total) == []
    with capsys.disabled():
        print(f"\n{summary(total)}")


CRASHING_SOAK = """
import sys
from unittest.mock import patch
from tests.services.rebalance import soak

with patch("placement.kube.write.evict", side_effect=RuntimeError("injected")):
    sys.exit(soak.main())
"""


def test_the_command_fails_when_its_runs_crash(pytestconfig):
    command = [sys.executable, "-c", CRASHING_SOAK, "--clusters", "1"]
    ended = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert ended.returncode == 1
    assert ended.stdout.endswith("Failed on: runs that did not succeed\n"), ended.stderr
    assert "runs that did not succeed: 2\n" in ended.stdout


def test_a_cancelled_second_run_fails_the_soak(world, admin, cluster, monkeypatch):
    start = plans.start

    def start_and_cancel_the_second(*arguments, **options):
        job = start(*arguments, **options)
        return jobs.cancel(admin, job) if Job.objects.count() == 2 else job

    monkeypatch.setattr(plans, "start", start_and_cancel_the_second)
    figures = soak_one(world, admin, cluster, 0)
    assert figures["runs that did not succeed"] == 1
    assert "runs that did not succeed" in faults(figures)


SOFT_MISS = {"code": "landed-elsewhere", "rule": "soft"}


@pytest.mark.parametrize(
    ("failed_steps", "job_fields", "excused"),
    [
        pytest.param([SOFT_MISS], {}, True, id="a soft miss"),
        pytest.param([SOFT_MISS | {"rule": "hard"}], {}, False, id="a hard miss"),
        pytest.param([SOFT_MISS, SOFT_MISS | {"code": "never-ready"}], {}, False, id="and another failed move"),
        pytest.param([SOFT_MISS], {"result": {}}, False, id="and a crash"),
        pytest.param([SOFT_MISS], {"cancel_requested": True}, False, id="and a cancellation"),
        pytest.param([SOFT_MISS], {"result": {"skipped": [{"code": "call-refused"}]}}, False, id="and a refused call"),
        pytest.param([], {}, False, id="no failed move"),
    ],
)
def test_only_a_soft_miss_excuses_a_failed_run(db, failed_steps, job_fields, excused):
    job = Job.objects.create(**{"state": "failed", "result": {"skipped": []}, **job_fields})
    for data in failed_steps:
        job.steps.create(state="failed", data=data)
    assert failed_only_by_soft_misses(job) == excused


@pytest.mark.parametrize(
    ("misses", "clusters", "fails"), [(1, 20, False), (2, 20, True), (10, 200, False), (11, 200, True)]
)
def test_one_soft_eviction_in_vain_is_allowed_in_20_clusters(misses, clusters, fails):
    assert bool(faults(Counter({"soft evictions in vain": misses, "clusters": clusters}))) == fails


@pytest.mark.parametrize(
    ("hard", "history", "fault"),
    [
        (True, ["a1 a1 b1", "- a1 b1", "- a1 b1 b1"], "hard evictions in vain"),
        (False, ["a1 a1 b1", "- a1 b1", "- a1 b1 a1"], "soft evictions in vain"),
        (True, ["a1 a1 b1", "- a1 b1"], "pods stranded"),
        (True, ["a1 a1 a1", "- - a1", "- - a1 b1 c1"], "budgets broken"),
    ],
)
def test_the_judge_notices(hard, history, fault):
    web = App("web", history[0].split(), 100, [Rule(labels.ZONE, hard, 1, True)], list("abc"), False, False, "")
    layout = Layout(dict.fromkeys(["a1", "b1", "c1"], 1000), set(), [web], [(["web"], 1)])
    states = [{n: Seen("web", node, True) for n, node in enumerate(each.split()) if node != "-"} for each in history]
    assert judge(layout, states)[fault] == 1
