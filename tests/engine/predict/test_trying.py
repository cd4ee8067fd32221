"""The snapshot that an edit leaves behind can be assessed and edited like any other."""

import pytest

from placement.engine.cluster import replicas
from placement.engine.constraints import line
from placement.engine.predict import trying
from placement.engine.scheduler.state import ClusterState
from placement.sandbox import manifests as m
from tests.support.snapshots import assessed, deployment, nodes, state_of, stateful_set, workload_in


def after(state, constraints):
    trial = trying.try_edit(state, workload_in(state), line.parse(constraints))
    return trial, ClusterState(trying.snapshot_after(state, workload_in(state), trial.edited))


def zones_of(state):
    return state.snapshot.distribution(state.snapshot.pods_of(workload_in(state).key))


@pytest.mark.parametrize("kind", [deployment, stateful_set])
def test_two_edits_in_a_row_each_restart_every_pod_and_come_to_rest(kind):
    start = state_of(*nodes(), *kind("a1 a1 a2 a2 a1 a2"))
    first, spread = after(start, "spread=hard")
    assert (first.judgement.rollout.restarted, zones_of(spread)) == (6, {"a": 2, "b": 2, "c": 2})
    assert not replicas.is_rolling(spread.snapshot, workload_in(spread))
    assert list(assessed(spread).findings) == []
    assert zones_of(start) == {"a": 6}
    second, limited = after(spread, "zones=a,b")
    assert (second.judgement.rollout.restarted, zones_of(limited)) == (6, second.judgement.rollout.after)
    assert set(zones_of(limited)) == {"a", "b"}


def test_an_edit_that_restarts_nothing_keeps_the_pods():
    start = state_of(*nodes(), *deployment("a1 b1"))
    _, edited = after(start, "max-unavailable=1")
    assert (edited.snapshot.pods, workload_in(edited).strategy.max_unavailable) == (start.snapshot.pods, 1)


def test_a_rollout_that_hangs_is_left_hanging():
    start = state_of(*nodes(), *deployment("a1 b1 c1", affinity=m.apart("web")))
    _, hung = after(start, "spread=soft")
    pods = hung.snapshot.pods_of(workload_in(hung).key)
    assert sorted(pod.node for pod in pods) == ["", "a1", "b1", "c1"]
    assert replicas.is_rolling(hung.snapshot, workload_in(hung))
