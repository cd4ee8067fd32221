"""Which pods get a new node, and what the answers built on that say."""

import pytest

from placement.engine.cluster import pool_finding
from placement.engine.cluster.declared import StatedPool
from placement.engine.predict import drill
from placement.sandbox import manifests as m
from tests.support.judging import judgement, labelled, requiring
from tests.support.snapshots import (
    NS,
    assessed,
    deployment,
    judged,
    karpenter_nodes,
    node_pool,
    nodes,
    running,
    state_of,
)

EKS = "eks.amazonaws.com/nodegroup"
GKE = "cloud.google.com/gke-nodepool"
HARD = [m.sound_spread("web")]


def full(line="recover=20m", **more):
    """One pod in each of three zones, none of which has room for another."""
    return requiring(line, deployment("a1 b1 c1", cpu="3", **more))


def grouped(label, zones="abc", per_zone=1):
    found = nodes(zones, per_zone)
    for node in found:
        node["metadata"]["labels"][label] = "workers"
    return found


def test_a_replacement_gets_a_new_node_and_waits_for_it():
    roomy = judgement(state_of(*nodes(), *full()))
    state = state_of(*karpenter_nodes(), node_pool(), *full())
    grown = judgement(state)
    assert (roomy.result, roomy.needs_new_nodes, grown.result, grown.needs_new_nodes) == ("pass", False, "pass", True)
    assert [(new.zone, new.nodes) for new in grown.zones[0].new_nodes] == [("b", 1)]
    assert "1 new node in b, in about 3 min" in grown.notes[0]
    without_pool = judgement(state_of(*karpenter_nodes(), *full()))
    assert grown.back_after_seconds >= 300 + 50 + 180
    assert without_pool.causes == ("no-room",)
    assert len(state.index.nodes) == 3


@pytest.mark.parametrize(
    ("line", "causes"),
    [("recover=7m", ("too-slow",)), ("room=standing", ("no-room",)), ("recover=20m room=any", ())],
)
def test_an_objective_may_not_have_the_time_or_the_trust_for_new_nodes(line, causes):
    assert judgement(state_of(*karpenter_nodes(), node_pool(), *full(line))).causes == causes


@pytest.mark.parametrize(
    ("pool", "named"),
    [
        (node_pool(limits={"cpu": "12"}), "pool general is at its limit of 12 cpu"),
        (node_pool(limits={"nodes": "3"}), "limit of 3 nodes"),
        (node_pool(zones="a"), "pool general offers only a"),
        (node_pool(replicas=3), "fixed number of nodes"),
    ],
)
def test_g3_a_pool_that_cannot_grow_there_is_named(pool, named):
    result = judgement(state_of(*karpenter_nodes(), pool, *full("recover=20m")))
    assert (result.zones[0].causes, named in result.summary) == (("no-room",), True)


def test_deleting_the_dead_nodes_frees_their_share_of_the_limit():
    result = judgement(state_of(*karpenter_nodes(), node_pool(limits={"cpu": "12"}), *full("recover=eventually")))
    assert (result.result, result.needs_node_deletion, result.needs_new_nodes) == ("pass", True, True)


def test_g4_a_hard_rule_keeps_karpenter_waiting_for_the_dead_zone():
    result = judgement(state_of(*karpenter_nodes(), node_pool(), *full("recover=eventually", rules=HARD)))
    assert "blocked-by-rule" in result.causes
    assert "Karpenter keeps waiting for zone a" in result.summary
    unasked = judgement(state_of(*karpenter_nodes(), node_pool(), *full("keep=1", rules=HARD)))
    assert (unasked.result, [risk.code for risk in unasked.risks]) == ("pass", ["recovery-blocked"])


def test_cluster_autoscaler_does_not_count_a_dead_zone_that_the_rule_leaves_out():
    stated = (StatedPool("workers", max_nodes=9),)
    assert judgement(state_of(*grouped(GKE), *full(rules=HARD), stated_pools=stated)).result == "pass"


@pytest.mark.parametrize(
    ("label", "settings", "result", "said"),
    [
        (GKE, {}, "fail", "not sure of room"),
        (GKE, {"can_grow": True}, "unknown", "its maximum has not been stated"),
        (GKE, {"stated_pools": (StatedPool("workers", max_nodes=3),)}, "fail", "limit of 3 nodes"),
        ("karpenter.sh/nodepool", {"missing": frozenset({"node_pools"})}, "unknown", "NodePool was not read"),
    ],
)
def test_a_group_is_counted_on_only_as_far_as_it_has_been_stated(label, settings, result, said):
    found = judgement(state_of(*grouped(label), *full(), **settings))
    assert (found.result, said in found.summary) == (result, True)


@pytest.mark.parametrize(("per_zone", "result"), [(None, "unknown"), (True, "pass")])
def test_the_cloud_picks_the_zone_of_a_group_that_spans_several(per_zone, result):
    stated = (StatedPool("workers", max_nodes=9, per_zone=per_zone),)
    web = requiring("keep=0 recover=20m", deployment("a1", cpu="3", affinity=m.in_zones("a", "b")))
    others = deployment("b1 c1", name="other", cpu="3")
    assert judgement(state_of(*grouped(EKS), *web, *others, stated_pools=stated)).result == result


def test_cluster_autoscaler_stops_when_half_of_the_nodes_are_down():
    web = requiring("recover=20m", deployment("a1 a2 a3 a4 b1 b2 b3 b4", cpu="3"))
    result = judgement(state_of(*grouped(GKE, "ab", 4), *web, stated_pools=(StatedPool("workers", max_nodes=30),)))
    assert (result.result, "over 45% of the nodes are unready" in result.summary) == ("fail", True)


def test_an_autoscaler_that_goes_down_with_the_zone_adds_nothing():
    controller = labelled(deployment("a2", name="karpenter", cpu="3"), app="karpenter")
    result = judgement(state_of(*karpenter_nodes(), *nodes("a", 2)[1:], node_pool(), *full(), *controller))
    assert (result.zones[0].result, "autoscaler has no pod left" in result.summary) == ("fail", True)


def test_a_pod_larger_than_every_known_node_is_unknown_under_karpenter():
    big = [m.node("a9", "a", cpu="16"), *requiring("keep=0 recover=20m", deployment("a9", cpu="12"))]
    assert judgement(state_of(*karpenter_nodes(), node_pool(), *big)).result == "unknown"


def test_daemon_sets_take_their_share_of_a_new_node():
    agent = running({**m.deployment(NS, "agent", 3, cpu="500m"), "kind": "DaemonSet"}, "a1 b1 c1")[1:]
    (pool,) = pool_finding.find(state_of(*karpenter_nodes(), node_pool(), *agent).snapshot)
    assert (pool.sizes[0].room["cpu"], pool.sizes[0].daemon_overhead["pods"]) == (3500, 1)


def test_pods_share_a_new_node_and_the_drill_counts_it_once():
    small = [*deployment("a1 a1", cpu="2"), *deployment("b1 c1", name="big", cpu="4")]
    result = drill.drill(state_of(*karpenter_nodes(), node_pool(), *small), ["a1"])
    (loss,) = result.workloads
    assert (loss.rescheduled, loss.on_new_nodes, sum(new.nodes for new in result.new_nodes)) == (2, 2, 1)


def test_two_workloads_cannot_both_count_on_the_last_node():
    rivals = [*requiring("keep=0 recover=20m", deployment("a1", cpu="3")), *deployment("a2", name="api", cpu="3")]
    objects = [*grouped(GKE, "a", 2), *grouped(GKE, "b"), *deployment("b1", name="big", cpu="4"), *rivals]
    results = [
        judgement(state_of(*objects, stated_pools=(StatedPool("workers", max_nodes=most),))).zones[0].result
        for most in (4, 5)
    ]
    assert results == ["fail", "pass"]


def test_a_preview_says_which_nodes_the_rollout_needs():
    tight = (*karpenter_nodes("ab"), *deployment("a1 b1", cpu="3"))
    result = judged(state_of(*tight, node_pool()), "zones=c")
    assert (result.refusals, result.rollout.after) == ([], {"c": 2})
    assert "It needs 2 new nodes in c, in about 3 min." in result.warnings[0].message
    refused = judged(state_of(*tight, node_pool(limits={"cpu": "8"})), "zones=c")
    assert "limit of 8 cpu" in refused.refusals[0].message


def test_a_pending_pod_is_told_of_its_node_and_a_restart_is_no_finding():
    pending = assessed(state_of(*karpenter_nodes(), node_pool(), *deployment("a1 b1 c1 -", cpu="3")))
    assert "should add 1 new node in a" in pending.pending_pods[0].summary
    codes = [
        {finding.code for finding in assessed(state_of(*karpenter_nodes(), *pool, *full())).findings}
        for pool in ([], [node_pool()])
    ]
    assert ["rollout-deadlock" in found for found in codes] == [True, False]


@pytest.mark.parametrize(
    ("own", "other", "zones", "result"),
    [
        ({}, {}, "abc", "pass"),
        ({"rules": [m.spread("web", hard=False)]}, {}, "abc", "unknown"),
        ({"rules": [m.spread("web", hard=False)]}, {}, "bc", "pass"),
        ({}, {"affinity": m.in_zones("a")}, "abc", "unknown"),
        ({"affinity": m.in_zones("a", "b")}, {"affinity": m.in_zones("a", "c")}, "abc", "unknown"),
        ({"affinity": m.in_zones("a", "b")}, {}, "abc", "pass"),
    ],
)
def test_karpenter_may_plan_a_pod_onto_a_node_that_never_joins(own, other, zones, result):
    web = requiring("keep=0 recover=20m", deployment("a1", cpu="2", **own))
    others = [*deployment("a1", name="api", cpu="1", **other), *deployment("b1 c1", name="big", cpu="4")]
    found = judgement(state_of(*karpenter_nodes(), node_pool(zones=zones), *web, *others)).zones[0]
    assert found.result == result


@pytest.mark.parametrize(("most", "is_doubted"), [(3, True), (4, False)])
def test_pods_that_come_one_by_one_may_each_take_one_of_karpenters_last_nodes(most, is_doubted):
    state = state_of(*karpenter_nodes("ab"), node_pool(limits={"nodes": str(most)}), *deployment("a1 b1", cpu="1"))
    assert bool(judged(state, "zones=c").rollout.unknown) == is_doubted
