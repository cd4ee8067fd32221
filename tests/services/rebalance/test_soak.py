from collections import Counter

import pytest

from placement.engine.cluster import labels
from tests.services.rebalance.judge import judge
from tests.services.rebalance.random_clusters import App, Layout, Rule
from tests.services.rebalance.scene import Seen
from tests.services.rebalance.soak import MUST_BE_ZERO, soak_one, summary


def test_20_random_skewed_clusters(world, admin, cluster, capsys):
    total = Counter()
    for seed in range(20):
        figures = soak_one(world, admin, cluster, seed)
        assert not any(figures[name] for name in MUST_BE_ZERO), f"seed {seed}:\n{summary(figures)}"
        total.update(figures)
        world.clear()
    assert total["hard evictions"] >= 20
    assert total["soft evictions"] >= 10
    # Soft rules rest on the scheduler's scores, which can rarely differ from the model's.
    assert total["soft evictions in vain"] <= 1
    with capsys.disabled():
        print(f"\n{summary(total)}")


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
