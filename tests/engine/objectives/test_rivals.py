"""Displaced pods come back in an order that nobody chooses. A pass must hold in each."""

import pytest

from placement.engine.cluster import labels
from placement.engine.cluster.rules import REQUIRED
from placement.sandbox import manifests as m
from tests.support.judging import for_namespace, judgement, requiring
from tests.support.snapshots import deployment, nodes, state_of, stateful_set


def cluster(**cpus):
    return [m.node("a1", "a", cpu="64"), *(m.node(name, name[0], cpu=cpu) for name, cpu in cpus.items())]


def without_a(state, name="web"):
    found = judgement(state, name).zones[0]
    return found.result, *found.causes


def toward(app, key=labels.ZONE, kind="podAffinity"):
    return {kind: {REQUIRED: [{"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key}]}}


@pytest.mark.parametrize(("large", "expected"), [("2500m", ("fail", "no-room")), ("3500m", ("pass",))])
def test_room_is_not_spare_if_a_pod_that_was_left_out_could_take_it(large, expected):
    rivals = [*deployment("a1", cpu="1"), *deployment("a1", name="worker", cpu=large)]
    assert without_a(state_of(*cluster(b1="3"), *rivals)) == expected


def test_a_low_priority_does_not_make_a_pod_come_late():
    small = deployment("a1 a1", name="small", cpu="1500m", priority=-10)
    web = deployment("a1", cpu="3", preemptionPolicy="Never")
    assert without_a(state_of(*cluster(b1="4", b2="4"), *web, *small)) == ("fail", "no-room")


def test_a_pod_that_comes_late_may_preempt_one_that_the_outage_spared():
    small = deployment("a1 a1", name="small", cpu="1500m")
    spared = deployment("b1", cpu="1", priority=-10)
    state = state_of(*cluster(b1="4", b2="3"), *deployment("a1", name="vip", cpu="2500m", priority=9), *small, *spared)
    assert (without_a(state, "vip"), without_a(state)) == (("pass",), ("unknown",))


def test_preempting_is_no_help_against_a_higher_priority():
    small = deployment("a1 a1", name="small", cpu="1500m", priority=20)
    state = state_of(*cluster(b1="4", b2="4"), *deployment("a1", cpu="3", priority=9), *small)
    assert without_a(state) == ("fail", "no-room")


@pytest.mark.parametrize("rival", ["api", "worker"])
@pytest.mark.parametrize(("line", "expected"), [("recover=10m", "fail"), ("recover=eventually", "pass")])
def test_a_rule_that_counts_the_dead_zone_sends_its_pod_to_room_that_another_needs(rival, line, expected):
    web = requiring(line, deployment("a1 b1 b1 c1", cpu="1", rules=[m.spread("web", max_skew=2)]))
    needs_c = deployment("a1", name=rival, cpu="1", affinity=m.in_zones("a", "c"))
    state = state_of(*cluster(b1="64", c1="2"), *web, *needs_c)
    assert (without_a(state)[0], without_a(state, rival)) == (expected, ("fail", "no-room"))


def test_pods_that_avoid_a_workload_can_take_every_zone_from_it():
    avoiding = deployment("a1 a1", name="worker", affinity=toward("web", labels.HOSTNAME, "podAntiAffinity"))
    state = state_of(*nodes("a"), *nodes("bc", per_zone=1), *deployment("a2"), *avoiding)
    assert without_a(state) == ("fail", "no-room")


PATIENT = [{"key": labels.UNREACHABLE_TAINT, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 900}]


@pytest.mark.parametrize(
    ("leader", "expected", "seconds"),
    [
        (deployment("a1", name="db"), ("pass",), 375),
        (deployment("a1", name="db", tolerations=PATIENT), ("fail", "too-slow"), 975),
        (stateful_set("a1", name="db"), ("fail", "too-slow"), None),
        (stateful_set("a1 b1 c1", name="db"), ("pass",), 375),
    ],
)
def test_pod_affinity_makes_a_workload_wait_for_the_pods_that_it_follows(leader, expected, seconds):
    state = state_of(*nodes(), *leader, *requiring("recover=10m", deployment("a1", affinity=toward("db"))))
    assert (without_a(state), judgement(state).zones[0].back_after_seconds) == (expected, seconds)


SPREAD_WEB = deployment("a1 a1 b1", cpu="500m", rules=[m.sound_spread("web")])
APART_WEB = deployment("a1 b2", cpu="500m", affinity=m.apart("web", labels.HOSTNAME))


@pytest.mark.parametrize(
    ("cpus", "objects", "expected"),
    [
        ({"b1": "3500m", "c1": "1"}, [*SPREAD_WEB, *deployment("a1 b1", name="worker", cpu="1")], ("fail", "no-room")),
        ({"b1": "3500m", "c1": "2"}, [*SPREAD_WEB, *deployment("a1 b1", name="worker", cpu="1")], ("pass",)),
        (
            {"b1": "2", "b2": "3500m"},
            [*APART_WEB, *deployment("a1 a1 b2 b2", name="worker", cpu="1")],
            ("fail", "no-room"),
        ),
        ({"b1": "3", "b2": "3500m"}, [*APART_WEB, *deployment("a1 a1 b2 b2", name="worker", cpu="1")], ("pass",)),
    ],
)
def test_room_is_not_spare_if_the_others_take_it_when_they_come_first(cpus, objects, expected):
    state = state_of(*cluster(**cpus), *objects, objectives=for_namespace("keep=0 recover=eventually"))
    assert without_a(state) == expected
