"""A few of the soak's clusters, and the check that it can fail."""

from collections import Counter

from placement.engine.gate import comparing
from tests.services.gating.soak import FALSE_PASS, soak_one


def test_nothing_that_gets_worse_is_passed(world, cluster):
    total = Counter()
    for seed in range(3):
        total.update(soak_one(world, seed))
        world.clear()
    assert (total[FALSE_PASS], total["failed rightly"] > 0, total["passed rightly"] > 0) == (0, True, True)


def test_a_gate_that_sees_nothing_is_caught(world, cluster, monkeypatch):
    monkeypatch.setattr(comparing, "worsenings", lambda *_: [])
    assert soak_one(world, 0)[FALSE_PASS]
