"""Which steps the search chooses."""

import pytest

from placement.engine.cluster import labels
from placement.engine.cluster.objects import Key
from placement.engine.cluster.reasons import Reason
from placement.sandbox import manifests as m
from tests.engine.fixes.scenes import advice, deployment, owned, remedies, sound, stateful_set, steps
from tests.support.judging import labelled, requiring
from tests.support.sick_clusters import CRITICAL, from_an_operator, from_git
from tests.support.snapshots import NS, moved, nodes

WEB = Key(NS, "Deployment", "web")
NO_EVICTION = m.budget(NS, "web", "web", maxUnavailable=0)
CASES = {
    "no rule: moves, and no restart": (deployment("a1 a1 a2"), ["evict 2"], "single-zone objective-missed"),
    "nine of ten in one zone": (
        requiring("keep=60%", deployment("a1 a1 a1 a1 a1 a2 a2 a2 a2 b1", rules=sound())),
        ["evict 5"],
        "skew-exceeded objective-missed",
    ),
    "nothing to spare: by surge": (deployment("a1 a1 a2 b1", rules=sound()), ["surge 1"], "skew-exceeded"),
    "a budget that allows no eviction: by a restart": (
        [*stateful_set("a1 a1 a2"), NO_EVICTION],
        ["spread=hard"],
        "single-zone objective-missed no-spread",
    ),
    "one restart for three findings and the skew": (
        deployment("a1 a1 a1", rules=[m.spread("web")]),
        ["spread=hard hosts=soft"],
        "single-zone objective-missed skew-exceeded rollout-skew no-host-spread recovery-blocked",
    ),
    "a hard rule that counts the dead zone": (
        deployment("a1 b1 c1", rules=[m.spread("web", matchLabelKeys=["pod-template-hash"])]),
        ["spread=hard"],
        "recovery-blocked",
    ),
    "a selector that matches nothing": (
        deployment("a1 b1 c1", rules=[m.spread("other", hard=False)]),
        ["spread=soft"],
        "selector-mismatch",
    ),
    "Pending for a label that no node has": (
        deployment("- -", rules=[m.sound_spread("web", "zone")]),
        [f"topology-key={labels.ZONE}"],
        "topology-key-missing restart-pending objective-missed",
    ),
    "Pending for want of domains": (
        deployment("a1 b1 c1 -", rules=sound(minDomains=4)),
        ["min-domains=unset"],
        "min-domains-unreachable restart-pending",
    ),
    "one pod a zone: no restart at all": (
        deployment("a1 b1 c1", affinity=m.apart("web")),
        ["max-unavailable=1"],
        "rollout-deadlock",
    ),
    "a restart that could stack pods on a node brings its host rule along": (
        deployment("c2 c2 a1 c1", rules=[m.spread("other")]),
        ["spread=hard hosts=soft"],
        "selector-mismatch",
    ),
    "a template that allows one zone": (
        deployment("a1 b1 c1", affinity=m.in_zones("c")),
        ["zones=all"],
        "template-single-zone",
    ),
}


@pytest.mark.parametrize(("objects", "expected", "mended"), CASES.values(), ids=CASES)
def test_the_least_that_mends_it(objects, expected, mended):
    remedy = remedies(*objects)["web"]
    assert steps(remedy) == expected
    assert {*remedy.clears, *remedy.eases} >= set(mended.split())
    assert remedy.result_after == "pass"


@pytest.mark.parametrize(
    "objects",
    [
        deployment("a1 b1 c1", rules=sound()),
        deployment("a1"),
        stateful_set("a1 b1 c1", storage="zonal", rules=[m.spread("web", nodeTaintsPolicy="Honor")]),
    ],
)
def test_a_sound_workload_is_left_alone(objects):
    assert remedies(*objects, m.storage_class("zonal")) == {}


def test_a_restart_is_offered_as_the_alternative_to_moves():
    remedy = remedies(*deployment("a1 a1 a2"), with_alternatives=True)["web"]
    assert (steps(remedy), steps(remedy.alternatives[0])) == (["evict 2"], ["spread=hard"])


def test_muted_and_milder_findings_are_not_fixed():
    objects = deployment("a1 b1 c1", rules=[m.spread("other", hard=False)])
    assert remedies(*objects, muted={WEB: ["selector-mismatch"]}) == remedies(*objects, least="critical") == {}


def test_room_is_promised_once():
    one_place_left = [m.node("a1", "a", cpu="4"), m.node("b1", "b", cpu="1")]
    plan = remedies(*deployment("a1 a1", "one", cpu="1"), *deployment("a1 a1", "two", cpu="1"), nodes=one_place_left)
    assert (steps(plan["one"]), steps(plan["two"])) == (["evict 1"], [])
    assert advice(plan["two"], "single-zone")["more-room"] == {"zone": "b"}


@pytest.mark.parametrize(("owner", "to"), [(from_git, "Argo CD"), (from_an_operator, "Database")])
def test_what_another_owns_is_moved_and_never_patched(owner, to):
    remedy = remedies(*owned(owner, deployment("a1 a1 a2", rules=[m.spread("web")])))["web"]
    assert steps(remedy) == ["evict 2"]
    assert to in remedy.delivery.to
    assert advice(remedy, "rollout-skew") == {"deliver": {"constraints": "spread=hard"}}


def test_for_a_repository_gits_workload_is_edited_and_no_pod_is_moved():
    assert steps(remedies(*owned(from_git, deployment("a1 a1 a2")), edits_only=True)["web"]) == ["spread=hard"]


def test_an_edit_that_the_api_server_refuses_is_not_offered():
    objects = deployment("a1 b1 c1", rules=[m.spread("other")])
    remedy = remedies(*objects, vet=lambda *_: Reason("pods-refused", "Denied."))["web"]
    assert (steps(remedy), advice(remedy, "selector-mismatch")) == ([], {"edit-refused": {"refusal": "pods-refused"}})


def test_coredns_goes_first_and_by_surge():
    more = {"rules": sound("coredns", hard=False), "pod_labels": {"k8s-app": "kube-dns"}, **CRITICAL}
    plan = remedies(*deployment("a1 a1 a2"), *moved(deployment("a1 a2", "coredns", **more), "kube-system"))
    assert [(name, steps(remedy)) for name, remedy in plan.items()] == [("coredns", ["surge 1"]), ("web", ["evict 2"])]
    assert "dependency-fragile" in plan["coredns"].clears
    assert plan["web"].result_after == "pass"


def members(placed, **more):
    objects = []
    for number, node in enumerate(placed.split()):
        member = stateful_set(node, f"ingester-{number}", affinity=m.in_zones(node[0]), **more)
        objects += labelled(member, rollout_group="ingester")
    return objects


def test_a_group_in_three_zones_is_left_alone():
    assert remedies(*members("a1 b1 c1")) == {}


def test_of_two_members_in_one_zone_one_is_given_the_free_zone():
    plan = remedies(*members("a1 a1 b1"), nodes=nodes())
    assert not any(remedy.steps for remedy in plan.values())
    assert advice(plan["ingester-1"], "objective-missed") == {"with-downtime": {"constraints": "zones=c spread=off"}}
    assert advice(plan["ingester-0"], "objective-missed") == {"fix-dependency": {"member": "ingester-1", "zone": "c"}}


def test_an_operators_pods_are_evicted_only_as_their_budget_allows():
    def remedy(allowed):
        objects = owned(from_an_operator, stateful_set("a1 a1 a2", rules=[m.spread("web", nodeTaintsPolicy="Honor")]))
        return remedies(*objects, m.budget(NS, "web", "web", maxUnavailable=allowed))["web"]

    assert (steps(remedy(1)), steps(remedy(0))) == (["evict 2"], [])


def test_a_missing_host_rule_that_comes_to_light_keeps_no_pod_in_one_zone():
    full_nodes = [m.node("a2", "a", cpu="0"), m.node("b2", "b", cpu="0")]
    large_nodes = [m.node(name, name[0], cpu="8") for name in ("a1", "b1", "c1")]
    objects = owned(from_git, deployment("c1 c1 c1 c1 c1 c1", cpu="1", rules=[m.sound_spread("web")]))
    remedy = remedies(*objects, nodes=[*large_nodes, *full_nodes])["web"]
    assert (steps(remedy), remedy.result_after) == (["evict 4"], "pass")
    assert advice(remedy, "no-host-spread") == {"deliver": {"constraints": "spread=hard hosts=soft"}}


def test_a_hard_rule_is_not_given_up_for_the_sake_of_a_restart():
    rules = [m.spread("web", nodeTaintsPolicy="Honor"), m.spread("web", labels.HOSTNAME, hard=False)]
    assert steps(remedies(*stateful_set("a1 a2 b1", rules=rules), NO_EVICTION)["web"]) == []


@pytest.mark.parametrize("owner", [from_git, lambda _: None], ids=["in Git", "ours"])
@pytest.mark.parametrize(("room_in_b", "moves"), [("1500m", 2), ("500m", 1)])
def test_a_workload_waits_for_the_fix_that_frees_its_room(owner, room_in_b, moves):
    tight = [m.node("a1", "a", cpu="8"), m.node("b1", "b", cpu=room_in_b), m.node("c1", "c", cpu="1500m")]
    first = owned(owner, deployment("a1 a1 a1", "first", cpu="1", rules=[m.sound_spread("first", hard=False)]))
    second = deployment("c1 c1", "second", cpu="400m", rules=sound("second"))
    plan = remedies(*first, *second, nodes=tight)
    assert list(plan) == ["second", "first"]
    assert steps(plan["first"]) == [f"evict {moves}"]


@pytest.mark.parametrize(
    ("objects", "may_dip"),
    [
        (deployment("a1 b1", rules=[m.spread("other")]), True),
        (deployment("a1 b1 c1", rules=[m.spread("other")]), False),
        (deployment("a1 a2", rules=[m.spread("other")]), False),
        (requiring("keep=1", stateful_set("a1 b1 c1", rules=[m.spread("other")])), False),
        (requiring("keep=majority", stateful_set("a1 b1 c1", rules=[m.spread("other")])), True),
    ],
)
def test_a_restart_says_if_a_met_objective_may_dip_meanwhile(objects, may_dip):
    (step,) = remedies(*objects)["web"].steps
    assert (step.may_dip, "fewer pods than its objective keeps" in step.description) == (may_dip, may_dip)


@pytest.mark.parametrize(
    ("kind", "placed", "expected"),
    [
        (stateful_set, "a1 a2 b1 b2", []),
        (deployment, "a1 a2 b1 b2", ["surge 1"]),
        (stateful_set, "a1 a1 a2 b1 b2", ["evict 1"]),
    ],
)
def test_no_move_lets_a_met_objective_dip(kind, placed, expected):
    remedy = remedies(*requiring("keep=2", kind(placed, rules=sound(hard=False))))["web"]
    assert steps(remedy) == expected
    if not expected:
        assert advice(remedy, "skew-exceeded")["cannot-move"] == {"obstacle": "breaks-objective"}


@pytest.mark.parametrize(
    ("room_in_b", "expected"), [("1", ["spread=soft"]), ("150m", ["spread=hard max-unavailable=1"])]
)
def test_no_restart_is_left_to_the_order_in_which_old_pods_stop(room_in_b, expected):
    """With b full, the new pods reach it only if its old pod happens to stop early."""
    objects = requiring("keep=majority", deployment("a1 b1 c1", rules=[m.spread("other", hard=False)]))
    remedy = remedies(*objects, nodes=[m.node("a1", "a"), m.node("b1", "b", cpu=room_in_b), m.node("c1", "c")])["web"]
    assert steps(remedy) == expected


def test_a_rollout_that_hangs_if_the_wrong_pod_stops_first_is_given_leeway():
    rules = [m.sound_spread("web", minDomains=5), m.sound_spread("web", labels.HOSTNAME, hard=False)]
    tight = [m.node("a1", "a"), m.node("b1", "b", cpu="150m"), m.node("c1", "c")]
    assert steps(remedies(*deployment("a1 b1 c1 -", rules=rules), nodes=tight)["web"]) == [
        "min-domains=unset max-unavailable=2"
    ]


def test_pods_that_would_fill_the_cluster_are_not_left_pending_for_the_next_rollouts_sake():
    objects = deployment("- -", cpu="1", rules=[m.sound_spread("web", "zone")])
    (line,) = steps(remedies(*objects, nodes=nodes("ab", 1, cpu="1"))["web"])
    assert line.endswith(f"topology-key={labels.ZONE} max-unavailable=1")
