"""Moves into a zone that must grow. Each pod here takes 3 of a node's 4 CPUs."""

import pytest

from placement.engine.cluster.declared import StatedPool
from placement.engine.cluster.pools import NewNodes
from placement.engine.rebalance import drain, impacts, remains
from placement.engine.rebalance import plan as planner
from placement.engine.rebalance.guards import SCHEDULED, Guards
from placement.engine.scheduler.state import ClusterState
from placement.sandbox import manifests as m
from tests.support.judging import at_rest
from tests.support.snapshots import NS, deployment, karpenter_nodes, node_pool, nodes, state_of, stateful_set

GKE = "cloud.google.com/gke-nodepool"


def web(placed="a1 a2 b1", name="web", build=deployment, **rule):
    return at_rest(build(placed, name, cpu="3", rules=[m.sound_spread(name) | rule]))


def filling(placed, name="filler"):
    return at_rest(deployment(placed, name, cpu="3"))


def c_is_full(*more, pool=None, on=None, **settings):
    """Two nodes a zone, of which only b2 has room."""
    pools = [node_pool()] if pool is None else pool
    return state_of(*(on or karpenter_nodes(per_zone=2)), *pools, *filling("c1 c2"), *more, **settings)


def planned(state, guards=None, zone="", **given):
    if zone:
        state = ClusterState(drain.cordoned(state.snapshot, zone))
    index = state.index
    plan = planner.plan(state, state.snapshot.workloads.values(), guards or Guards(**given), now=2e9, drained_zone=zone)
    assert state.index is index
    return plan


def skip_of(plan, name="web"):
    assert not [move for move in plan.moves if move.name == name]
    return next(skip for skip in plan.skipped if skip.name == name)


@pytest.mark.parametrize("surge", [False, True])
def test_g1_one_move_by_surge_that_costs_a_node(surge):
    state = c_is_full(*web())
    plan = planned(state, surge=surge)
    (move,) = plan.moves
    assert (move.from_zone, move.to_zones, move.new_node) == ("a", ["c"], NewNodes("general", "c", 1, 180))
    assert plan.workloads[0].after == {"a": 1, "b": 1, "c": 1}
    assert not impacts.of_moves(state, plan.moves).warnings


def test_g2_a_soft_rule_gets_no_move_and_the_hard_one_is_offered():
    soft = web(whenUnsatisfiable="ScheduleAnyway")
    skip = skip_of(planned(c_is_full(*soft)))
    assert (skip.code, skip.fields["constraints"]) == ("would-not-help", "spread=hard")
    assert "1 new node in c" in skip.reason
    in_vain = skip_of(planned(c_is_full(*soft, pool=[node_pool(zones="ab")])))
    assert ("constraints" in in_vain.fields, "offers only a, b" in in_vain.reason) == (False, True)


def test_a_soft_rule_buys_no_node_even_when_every_zone_is_full():
    state = c_is_full(*web(whenUnsatisfiable="ScheduleAnyway"), *filling("b2", "other"))
    assert skip_of(planned(state, surge=True)).code == "no-room"


@pytest.mark.parametrize(
    ("pool", "code", "named"),
    [
        (node_pool(limits={"cpu": "24"}), "pool-at-limit", "pool general is at its limit of 24 cpu"),
        (node_pool(zones="ab"), "zone-not-offered", "pool general offers only a, b"),
        (node_pool(replicas=6), "pool-stopped", "fixed number of nodes"),
    ],
)
def test_g3_a_pool_that_cannot_grow_there_is_named(pool, code, named):
    skip = skip_of(planned(c_is_full(*web(), pool=[pool])))
    assert (skip.code, skip.fields["no_growth"][0]["code"]) == ("no-room", code)
    assert named in skip.reason


def test_a_stated_group_grows_and_one_with_no_maximum_is_in_doubt():
    on = nodes(extra_labels={GKE: "workers"})
    stated = (StatedPool("workers", max_nodes=7, arrival_seconds=60),)
    (move,) = planned(c_is_full(*web(), pool=[], on=on, stated_pools=stated)).moves
    assert move.new_node == NewNodes("workers", "c", 1, 60)
    skip = skip_of(planned(c_is_full(*web(), pool=[], on=on, can_grow=True)))
    assert ("growth-in-doubt" in skip.fields["causes"], "maximum has not been stated" in skip.reason) == (True, True)


@pytest.mark.parametrize(
    ("objects", "named"),
    [
        (web(build=stateful_set), "only for Deployments"),
        ([*web(), m.autoscaler(NS, "web", 9)], "owns the replica count"),
    ],
)
def test_a_workload_that_cannot_surge_is_not_evicted_in_the_hope_of_a_node(objects, named):
    skip = skip_of(planned(c_is_full(*objects)))
    assert (skip.code, skip.fields["cannot_surge"], named in skip.reason) == ("no-room", True, True)


def test_a_replacement_that_would_preempt_is_not_sent_to_wait_for_a_node():
    objects = web()
    for each in objects:
        (each["spec"] if each["kind"] == "Pod" else each["spec"]["template"]["spec"])["priority"] = 1000
    assert "would-preempt" in skip_of(planned(c_is_full(*objects))).fields["causes"]


def two_that_need_a_node(pool):
    on = [*karpenter_nodes("ab", per_zone=4), *karpenter_nodes("c", per_zone=2)]
    return c_is_full(*web(), *web("a3 a4 b2", "api"), on=on, pool=[pool])


@pytest.mark.parametrize(("guards", "nodes_added"), [(Guards(), 2), (Guards(max_new_nodes=1), 1), (SCHEDULED, 0)])
def test_the_cap_on_new_nodes_holds_over_all_workloads(guards, nodes_added):
    plan = planned(two_that_need_a_node(node_pool()), guards)
    assert sum(new.nodes for new in planner.new_nodes_of(plan.moves)) == nodes_added
    assert [skip.fields["guard"] for skip in plan.skipped if skip.code == "cap-reached"] == ["max_new_nodes"] * (
        2 - nodes_added
    )


def test_the_pools_limit_is_counted_once_and_goes_first_to_pods_that_wait():
    limited = node_pool(limits={"nodes": "11"})
    plan = planned(two_that_need_a_node(limited))
    assert (len(plan.moves), "limit of 11 nodes" in skip_of(plan).reason) == (1, True)
    waiting = deployment("-", "queued", cpu="3", affinity=m.in_zones("c"))
    state = c_is_full(*web(), *waiting, pool=[node_pool(limits={"nodes": "7"})])
    assert "limit of 7 nodes" in skip_of(planned(state)).reason


def test_room_that_another_move_frees_comes_before_a_new_node():
    on = [*karpenter_nodes("ac", per_zone=2), *karpenter_nodes("b", per_zone=3)]
    other = web("c1 c2", "zulu")
    plan = planned(state_of(*on, node_pool(), *web(), *other))
    assert [(move.name, move.new_node) for move in plan.moves] == [("zulu", None), ("web", None)]


def test_min_domains_has_a_pool_open_a_zone_that_has_no_node():
    objects = [*karpenter_nodes("ab", per_zone=2), *web(minDomains=3)]
    (move,) = planned(state_of(*objects, node_pool())).moves
    assert (move.to_zones, move.new_node.zone) == (["c"], "c")
    assert skip_of(planned(state_of(*objects, node_pool(zones="ab")))).code == "too-few-domains"


def test_a_drain_moves_onto_new_nodes_only_once_the_pool_has_given_up_the_zone():
    objects = [*karpenter_nodes(), *filling("a1 b1 c1", "web")]
    offering, without = state_of(*objects, node_pool()), state_of(*objects, node_pool(zones="ab"))
    skip = skip_of(planned(offering, zone="c"))
    assert "Take the drained zone out of the pool" in drain.with_fix(skip.code, skip.reason, skip.fields)
    assert [warning.code for warning in remains.warnings(offering.snapshot, Guards(), [], "c")] == [
        "zone-still-offered"
    ]
    (move,) = planned(without, zone="c").moves
    assert (move.from_zone, move.to_zones, move.new_node.nodes) == ("c", ["a", "b"], 1)
    assert not remains.warnings(without.snapshot, Guards(), [move], "c")


def test_a_node_that_joins_a_drained_zone_is_named_as_the_cause():
    cordoned = [node | {"spec": {"unschedulable": True}} for node in nodes("c", per_zone=1)]
    state = state_of(*nodes("ab", per_zone=1), *cordoned, m.node("c2", "c"), *filling("a1 b1 c1", "web"))
    plan = planner.plan(state, state.snapshot.workloads.values(), Guards(), now=2e9, drained_zone="c")
    assert skip_of(plan).fields["causes"] == ["joined-drained-zone"]
