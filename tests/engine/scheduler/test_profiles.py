"""What rests on a scheduler's profile. tests/differential holds the packing scores themselves."""

import pytest

from placement.engine.rebalance.guards import Guards
from placement.engine.rebalance.plan import plan
from placement.sandbox import manifests as m
from tests.support.judging import at_rest
from tests.support.snapshots import deployment, judged, nodes, state_of, workload_in

GKE = "gke.io/optimize-utilization-scheduler"


@pytest.mark.parametrize(
    ("scheduler", "hard", "moves"), [("default-scheduler", False, 2), (GKE, False, 0), (GKE, True, 2)]
)
def test_no_move_rests_on_guessed_scores(scheduler, hard, moves):
    web = at_rest(deployment("a1 a1 a2", rules=[m.spread("web", hard=hard)], schedulerName=scheduler))
    state = state_of(*nodes(), *web)
    assert len(plan(state, [workload_in(state)], Guards(), now=1e9).moves) == moves


@pytest.mark.parametrize(("line", "warnings"), [("spread=soft", ["scores-guessed"]), ("spread=hard", [])])
def test_a_preview_says_where_it_guesses(line, warnings):
    state = state_of(*nodes(), *deployment("a1 a2 b1 c1", schedulerName=GKE))
    assert [warning.code for warning in judged(state, line).warnings] == warnings
