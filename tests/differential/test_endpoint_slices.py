from collections import Counter

from placement.engine.traffic import hints
from placement.sandbox.cluster import Sandbox
from tests.differential import endpoint_slices


def test_the_model_gives_the_real_controllers_hints_and_a_wrong_one_does_not(monkeypatch):
    with Sandbox(schedule=False) as sandbox:
        observed = [endpoint_slices.observe(sandbox, seed) for seed in range(3)]
    compared = [endpoint_slices.compare(*each) for each in observed]
    assert [found for _, found in compared] == [[], [], []]
    covered = sum((counts for counts, _ in compared), Counter())
    assert covered["Auto, hints withheld"] and covered["Auto, pods lent"]
    monkeypatch.setattr(hints, "_MOST_OVERLOAD", 0.5)
    assert any(endpoint_slices.compare(*each)[1] for each in observed)
