"""Replays against today's engine what the real programs once did. It needs none of them."""

import json
from functools import cache

import pytest

from placement.engine.predict import canary
from placement.engine.scheduler import growth, karpenter, offers
from tests.referees import recording
from tests.referees.comparison import PENDING, RUNS, Comparison
from tests.referees.programs import PROGRAMS, misses_file, recordings_file


@cache
def recordings(name):
    return recording.load(recordings_file(name))


def further_misses(name, result):
    allowed = json.loads(misses_file(name).read_text())
    return {code: found for code, found in result.miss_counts.items() if found > allowed.get(code, 0)}


@pytest.mark.parametrize("name", PROGRAMS)
def test_no_pod_is_falsely_said_to_run_and_no_more_are_missed(name):
    result = Comparison.of(recordings(name))
    assert (result.faults, further_misses(name, result)) == ([], {})
    # Cases in which everything runs, or nothing, would prove little.
    assert result.events.total() >= 50
    assert min(*result.events.values(), result.verdicts[RUNS, True], result.verdicts[PENDING, False]) >= 10


@pytest.mark.parametrize(
    ("name", "module", "function", "overlooking"),
    [
        ("karpenter", karpenter, "lost_zone_asked", lambda *_: ""),
        ("cluster-autoscaler", growth, "exceeded_limit", lambda *_: ""),
        ("cluster-autoscaler", offers, "_why_stopped", lambda *_: ""),
        ("argo-rollouts", canary, "steps", lambda workload, _: [canary.Step(workload.replicas, 0)]),
    ],
)
def test_a_model_that_overlooks_something_is_caught(monkeypatch, name, module, function, overlooking):
    monkeypatch.setattr(module, function, overlooking)
    assert any("false-runs" in dict(Comparison.of([each]).faults) for each in recordings(name))


def test_a_model_that_does_not_know_that_karpenter_waits_for_the_dead_zone_is_caught(monkeypatch):
    monkeypatch.setattr(karpenter, "aim", lambda state, catalogue, pool, pod, zones: karpenter.Aim(zones))
    assert "unknown" in further_misses("karpenter", Comparison.of(recordings("karpenter")))
