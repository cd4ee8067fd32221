"""A few of the soak's clusters, and the checks that it can fail."""

from collections import Counter

import pytest

from tests.services.fixing import judge
from tests.services.fixing.judge import Standing
from tests.services.fixing.soak import faults, soak_one
from tests.services.rebalance.scene import Seen

SEEDS = range(3)


def test_random_sick_clusters(world, cluster):
    total = Counter()
    for seed in SEEDS:
        figures = soak_one(world, seed)
        assert faults(figures) == [], f"seed {seed}"
        total.update(figures)
        world.clear()
    assert total["edit steps"]
    assert total["move steps"]


WELL = Standing({}, passes=True, pending=0, ready=3, needed=1)
SKEWED = WELL._replace(findings={"skew-exceeded": "warning"})


@pytest.mark.parametrize(
    ("history", "fault"),
    [
        ([SKEWED, SKEWED], "promises unkept"),
        ([SKEWED, WELL._replace(pending=1), WELL], "workloads with a pod stranded"),
        ([SKEWED, WELL._replace(passes=False), WELL], "met objectives broken after a step"),
        ([SKEWED, WELL._replace(findings={"single-zone": "critical"})], "findings made worse"),
    ],
)
def test_the_judge_notices_between_steps(history, fault):
    rows = [{"name": "web", "clears": ["skew-exceeded"], "eases": []}]
    assert [found for found, _ in judge.of_the_steps(rows, [{"web": moment} for moment in history])] == [fault]


@pytest.mark.parametrize(
    ("action", "history", "fault"),
    [
        (None, ["a1 b1", "- b1", "- b1 a1"], "bystanders that lost a pod"),
        ("edit", ["a1 b1", "- -", "- - a1 b1"], "workloads left without a ready pod"),
        ("edit", ["a1 b1", "- b1", "- b1 a1"], "dips that the plan did not announce"),
        ("move", ["a1 a1 b1", "- a1 b1", "- - b1 b1"], "workloads that lost more pods than planned"),
    ],
)
def test_the_judge_notices_inside_steps(action, history, fault):
    rows = [{"name": "web", "steps": [{"action": action, "may_dip": False, "moves": [{}]}] if action else []}]
    states = [{n: Seen("web", node, True) for n, node in enumerate(each.split()) if node != "-"} for each in history]
    assert fault in dict(judge.of_the_watch(rows, {"web": WELL}, states, {"a1": "a", "b1": "b"}))
