import random

import pytest
from msgspec.structs import replace

from placement.engine.cluster import labels, selectors
from placement.engine.cluster.objects import Owner, Pod, PodSpec, ReplicaSet, Strategy, Taint, Toleration
from placement.engine.cluster.rules import PodTerm, Rules
from placement.engine.scheduler.nodeset import CORDON
from tests.engine.rebalance.builders import app, ends, in_zones, node, nodes, plan_of, reasons, snapshot, spread

SIX_NODES = "a1 a2 b1 b2 c1 c2"
SHORTEST = {
    "2/1/0, skew 1: one move": ("2/1/0", 1, 1, [1, 1, 1]),
    "3/3/0, skew 1: two moves": ("3/3/0", 1, 2, [2, 2, 2]),
    "5/4/0, skew 1: three moves": ("5/4/0", 1, 3, [3, 3, 3]),
    "7/0/0, skew 1: four moves": ("7/0/0", 1, 4, [3, 2, 2]),
    "5/4/0, skew 2: two moves": ("5/4/0", 2, 2, [4, 3, 2]),
    "6/1/1, skew 3: two moves": ("6/1/1", 3, 2, None),
    "30/9/0, skew 1: seventeen moves": ("30/9/0", 1, 17, [13, 13, 13]),
}


@pytest.mark.parametrize("hard", [True, False], ids=["hard", "soft"])
@pytest.mark.parametrize(("start", "max_skew", "moves", "end"), SHORTEST.values(), ids=SHORTEST)
def test_plans_the_fewest_moves(start, max_skew, moves, end, hard):
    plan = plan_of(snapshot(*app(start, rules=[spread(max_skew=max_skew, hard=hard)])))
    assert (len(plan.moves), plan.skipped) == (moves, [])
    assert end in (None, ends(plan))
    assert {move.rule for move in plan.moves} == {"hard" if hard else "soft"}


NOTHING_TO_DO = {
    "2/2/1, skew 1": ("2/2/1", [spread()], "within-rules"),
    "3/1/1, skew 2": ("3/1/1", [spread(max_skew=2)], "within-rules"),
    "4/0/0, no rule": ("4/0/0", [], "no-rule"),
    "4/0/0, a selector that misses its pods": ("4/0/0", [spread("other")], "no-rule"),
    "4/0/0, a key that no node has": ("4/0/0", [spread(key="zone", hard=False)], "no-rule"),
    "2/2/2, minDomains 4": ("2/2/2", [spread(min_domains=4)], "too-few-domains"),
}


@pytest.mark.parametrize(("start", "rules", "code"), NOTHING_TO_DO.values(), ids=NOTHING_TO_DO)
def test_says_why_there_is_nothing_to_move(start, rules, code):
    plan = plan_of(snapshot(*app(start, rules=rules)))
    assert (plan.moves, reasons(plan)) == ([], {"web": code})


def test_a_move_names_its_pod_and_every_zone_where_it_may_land():
    first = plan_of(snapshot(*app("3/0/0"))).moves[0]
    assert (first.pod, first.from_zone, first.from_node, first.to_zones) == ("web-2", "a", "a1", ["b", "c"])


def test_6_6_0_with_room_for_one_moves_one_and_names_the_lack():
    plan = plan_of(snapshot(*app("6/6/0"), on=nodes(c1=1)))
    assert (ends(plan), reasons(plan)) == ([6, 5, 1], {"web": "no-room"})
    assert "cpu" in plan.skipped[0].reason


def test_soft_6_0_0_with_c_full_goes_as_far_as_helps():
    plan = plan_of(snapshot(*app("6/0/0", rules=[spread(hard=False)]), on=nodes(c1=0)))
    assert (len(plan.moves), ends(plan), reasons(plan)) == (3, [3, 3], {"web": "would-not-help"})


def test_the_last_room_is_counted_once():
    plan = plan_of(snapshot(*app("2/1/0"), *app("2/1/0", "api"), on=nodes(c1=1)))
    assert ([move.name for move in plan.moves], reasons(plan)) == (["api"], {"web": "no-room"})


@pytest.mark.parametrize(
    "rival", [{"rules": [spread("api", hard=False)]}, {"spec": {"priority": -1}}], ids=["soft rule", "low priority"]
)
def test_the_last_room_goes_to_a_hard_rule_and_then_to_priority(rival):
    plan = plan_of(snapshot(*app("2/1/0"), *app("2/1/0", "api", **rival), on=nodes(c1=1)))
    assert [move.name for move in plan.moves] == ["web"]


def test_room_that_one_workload_frees_serves_another():
    plan = plan_of(snapshot(*app("0/1/2", "web"), *app("2/1/0", "api"), on=nodes(c1=2)))
    assert ([move.name for move in plan.moves], plan.skipped) == (["web", "api"], [])


def test_a_waiting_pod_gets_the_room_first():
    waiting = Pod("shop", "waiting", spec=PodSpec(Rules(node_selector=in_zones("c")), requests=(("cpu", 100),)))
    plan = plan_of(snapshot(*app("2/1/0"), waiting, on=nodes(c1=1)))
    assert (plan.moves, reasons(plan)["web"]) == ([], "no-room")


def leaving(where):
    return Pod("shop", "leaving", spec=PodSpec(requests=(("cpu", 100),)), node=where, terminating=True)


def test_room_that_a_terminating_pod_holds_is_not_counted_on():
    plan = plan_of(snapshot(*app("2/1/0"), leaving("c1"), on=nodes(c1=1)))
    assert (plan.moves, reasons(plan)) == ([], {"web": "no-room"})


def test_room_that_a_terminating_pod_may_free_counts_as_a_place_to_land():
    rules = Rules(spread=(spread(hard=False),), preferred_nodes=((100, in_zones("b")),))
    stays = replace(leaving("b1"), terminating=False)
    moves = [
        len(plan_of(snapshot(*app("3/2/1", rules=rules, kind="StatefulSet"), pod, on=nodes(b1=3))).moves)
        for pod in (stays, leaving("b1"))
    ]
    assert moves == [1, 0]


def test_a_terminating_pod_is_not_counted_on_to_satisfy_pod_affinity():
    beside_cache = PodTerm(labels.ZONE, selectors.equal_to({"app": "cache"}))
    web = app("2/1/0", rules=Rules(spread=(spread(),), pod_terms=(beside_cache,)))
    cache = replace(leaving("c1"), labels={"app": "cache"})
    moves = [len(plan_of(snapshot(*web, pod)).moves) for pod in (replace(cache, terminating=False), cache)]
    assert moves == [1, 0]


def test_workloads_under_one_shared_rule_are_evened_out_once():
    shared = {"rules": [replace(spread(), selector=selectors.equal_to({"tier": "front"}))]}
    both = [each for name in ("api", "web") for each in app("2/1/0", name, pod={"labels": {"tier": "front"}}, **shared)]
    plan = plan_of(snapshot(*both))
    assert ([move.name for move in plan.moves], reasons(plan)) == (["api", "api"], {"web": "within-rules"})


@pytest.mark.parametrize("rules", [(spread(),), ()], ids=["with a spread rule", "without"])
def test_pods_outside_the_allowed_zones_move_in(rules):
    plan = plan_of(snapshot(*app("1/1/2", rules=Rules(node_terms=(in_zones("a", "b"),), spread=rules))))
    assert ([move.from_zone for move in plan.moves], plan.skipped) == (["c", "c"], [])
    assert "c" not in plan.workloads[0].after


def test_a_pod_outside_stays_when_the_allowed_zones_are_full():
    rules = Rules(node_terms=(in_zones("a", "b"),))
    plan = plan_of(snapshot(*app("1/1/1", rules=rules), on=nodes(a1=1, b1=1)))
    assert (plan.moves, reasons(plan)) == ([], {"web": "no-room"})


def test_one_move_serves_the_zone_rule_and_the_host_rule():
    rules = [spread(), spread(key=labels.HOSTNAME)]
    plan = plan_of(snapshot(*app("a1 a1 a2 b1 b2 c1", rules=rules), on=nodes(SIX_NODES)))
    assert ([(move.from_node, move.to_node) for move in plan.moves], plan.skipped) == ([("a1", "c2")], [])


def test_no_move_when_a_preference_pulls_the_pod_back():
    rules = Rules(spread=(spread(hard=False),), preferred_nodes=((100, in_zones("a")),))
    plan = plan_of(snapshot(*app("3/1/1", rules=rules)))
    assert (plan.moves, reasons(plan)) == ([], {"web": "would-not-help"})


def test_a_hard_rule_never_relies_on_scores():
    """b's pods may move, and c scores best, but skew 2 lets a replacement back into b."""
    workload, *pods = app("5/2/0", rules=[spread(max_skew=2)])
    pods = [replace(pod, annotations={labels.OPT_OUT: "true"}) if pod.node == "a1" else pod for pod in pods]
    plan = plan_of(snapshot(workload, *pods, on=nodes(b1=3)))
    assert (plan.moves, reasons(plan)) == ([], {"web": "would-not-help"})


@pytest.mark.parametrize(("honor", "code"), [(True, "within-rules"), (False, "no-room")])
def test_3_3_0_with_c_cordoned_is_left_alone(honor, code):
    cluster = [*nodes("a1 b1"), node("c1", cordoned=True, taints=(CORDON,))]
    plan = plan_of(snapshot(*app("3/3/0", rules=[spread(honor_taints=honor)]), on=cluster))
    assert (plan.moves, reasons(plan)) == ([], {"web": code})


def test_a_pod_that_tolerates_everything_is_not_sent_to_a_dead_node():
    dead = node("c1", ready=False, taints=(Taint(labels.UNREACHABLE_TAINT, "NoSchedule"),))
    tolerant = app("3/3/0", spec={"tolerations": (Toleration(operator="Exists"),)})
    plan = plan_of(snapshot(*tolerant, on=[*nodes("a1 b1"), dead]))
    assert (plan.moves, reasons(plan)) == ([], {"web": "no-room"})


def test_in_a_paused_rollout_only_pods_that_the_rule_counts_move():
    rule = spread(match_label_keys=(labels.TEMPLATE_HASH,))
    workload, *pods = app("6/0/0", rules=[rule], strategy=Strategy(paused=True), template_digest="new")
    pods = [
        replace(pod, labels={**pod.labels, labels.TEMPLATE_HASH: "new" if n < 3 else "old"})
        for n, pod in enumerate(pods)
    ]
    new = ReplicaSet("shop", "web-new", Owner("Deployment", "web"), template_digest="new", template_hash="new")
    plan = plan_of(snapshot(workload, *pods, replica_sets={("shop", "web-new"): new}))
    assert [move.pod for move in plan.moves] == ["web-2", "web-1"]


def test_the_order_of_the_input_does_not_change_the_plan():
    objects = [*app("a1 a1 a2 a2 b1 b1"), *app("a1 a2 a2 a2", "api"), *app("b1 b2 b2", "db", kind="StatefulSet")]
    cluster = nodes(SIX_NODES, c1=2, c2=1)
    expected = plan_of(snapshot(*objects, on=cluster))
    assert len(expected.moves) > 3
    for seed in range(5):
        random.Random(seed).shuffle(objects)
        random.Random(seed).shuffle(cluster)
        assert plan_of(snapshot(*objects, on=cluster)) == expected
