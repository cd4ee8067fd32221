"""Fixes in clusters that grow. Each pod here takes 3 of a node's 4 CPUs."""

import pytest

from placement.engine.cluster.declared import StatedPool
from placement.engine.cluster.pools import NewNodes
from placement.sandbox import manifests as m
from tests.engine.fixes.replaying import planned, replayed
from tests.engine.fixes.scenes import advice, deployment, sound
from tests.support.judging import requiring
from tests.support.snapshots import karpenter_nodes, node_pool, nodes, state_of

IN_POOL = {"cloud.google.com/gke-nodepool": "workers"}
ROOMY = (StatedPool("workers", zones=("a", "b", "c"), max_nodes=20),)
SOFT = [m.sound_spread("web", hard=False)]


def web(placed, line="", rules=None):
    objects = deployment(placed, cpu="3", rules=sound() if rules is None else rules)
    return requiring(line, objects) if line else objects


def remedy_of(*objects, alternatives=False, **settings):
    snapshot = state_of(*objects, **settings).snapshot
    keys = [key for key in snapshot.workloads if key.name == "web"]
    (remedy,) = planned(snapshot, keys=keys, with_alternatives=alternatives)
    assert replayed(snapshot, [remedy])[1] == []
    return remedy


def with_c_full(rules=None, **settings):
    filler = deployment("c1 c2", "filler", cpu="3")
    return remedy_of(*nodes(extra_labels=IN_POOL), *filler, *web("a1 a2 b1", rules=rules), **settings)


@pytest.mark.parametrize(("rules", "action"), [(None, "move"), (SOFT, "edit")], ids=["G1", "G2"])
def test_a_fix_says_which_nodes_it_needs(rules, action):
    remedy = with_c_full(rules, stated_pools=ROOMY)
    (step,) = remedy.steps
    assert (step.action, step.new_nodes, remedy.remains) == (action, (NewNodes("workers", "c", 1, 180),), [])
    assert "1 new node in c, in about 3 min" in step.description
    assert step.guards.max_new_nodes == 1 if action == "move" else step.constraints == "spread=hard"


@pytest.mark.parametrize("rules", [None, SOFT], ids=["hard", "soft"])
def test_no_fix_counts_on_a_node_that_is_in_doubt(rules):
    remedy = with_c_full(rules, can_grow=True)
    (skew,) = (left for left in remedy.remains if left.code == "skew-exceeded")
    assert not any(step.new_nodes for step in remedy.steps)
    assert "its maximum has not been stated" in skew.advice[0].message


def test_g3_the_limit_that_stops_a_move_is_the_advice():
    remedy = with_c_full(stated_pools=(StatedPool("workers", max_nodes=6),))
    assert advice(remedy, "skew-exceeded")["grow-pool"] == {"pool": "workers", "cause": "pool-at-limit"}


@pytest.mark.parametrize("alternatives", [False, True])
def test_a_restart_that_costs_no_node_comes_before_a_move_that_does(alternatives):
    closed = m.node("c1", "c", taints=[{"key": "reserved", "effect": "NoSchedule"}])
    counting_closed_nodes = [m.sound_spread("web") | {"nodeTaintsPolicy": "Ignore"}, *sound()[1:]]
    objects = [*nodes("ab", 3, extra_labels=IN_POOL), closed, *web("a1 a2 b1", rules=counting_closed_nodes)]
    remedy = remedy_of(*objects, stated_pools=ROOMY, alternatives=alternatives)
    assert ([(step.action, step.new_nodes) for step in remedy.steps], remedy.remains) == ([("edit", ())], [])
    assert any(other.steps[0].new_nodes for other in remedy.alternatives) == alternatives


def test_a_zone_that_has_no_node_yet_is_opened_by_min_domains():
    remedy = remedy_of(*karpenter_nodes("a", 3), node_pool(), *web("a1 a2 a3", rules=[]))
    assert ([step.constraints for step in remedy.steps], remedy.result_after) == (["spread=hard min-domains=2"], "pass")


@pytest.mark.parametrize(("line", "code"), [("", "recovery-blocked"), ("recover=20m", "objective-missed")])
def test_the_advice_on_karpenters_wait_for_a_dead_zone_is_true(line, code):
    objects = [node_pool(), *web("a1 b1 c1", line)]
    remedy = remedy_of(*karpenter_nodes(), *objects)
    assert (remedy.steps, advice(remedy, code)["more-room"]["autoscaler_waits"]) == ([], True)
    assert planned(state_of(*karpenter_nodes(per_zone=2), *objects).snapshot) == []


def test_an_objective_that_a_pools_limit_fails_is_met_once_it_is_raised():
    objects = [*nodes(per_zone=1, extra_labels=IN_POOL), *web("a1 b1 c1", "recover=20m")]
    remedy = remedy_of(*objects, stated_pools=(StatedPool("workers", max_nodes=3),))
    assert advice(remedy, "objective-missed")["grow-pool"]["cause"] == "pool-at-limit"
    assert planned(state_of(*objects, stated_pools=ROOMY).snapshot) == []


@pytest.mark.parametrize("line", ["recover=20m room=standing", "recover=7m"])
def test_a_restart_onto_new_nodes_is_no_way_to_standing_room(line):
    remedy = remedy_of(*nodes(per_zone=1, extra_labels=IN_POOL), *web("a1 b1 c1", line, SOFT), stated_pools=ROOMY)
    (missed,) = remedy.remains
    assert (remedy.steps, missed.code) == ([], "objective-missed")
    assert "zonewise capacity" in missed.advice[0].message
