"""The two findings, their fixes, and the peak load in what-ifs."""

import dataclasses
import random

import pytest

from placement.engine.cluster import labels, selectors
from placement.engine.cluster.objects import Routing, Service
from placement.engine.cluster.snapshot import by_name
from placement.engine.findings.subject import OF_TRAFFIC
from placement.engine.objectives import judged_drill
from placement.engine.rebalance import impacts
from placement.engine.scheduler.state import ClusterState
from placement.sandbox import manifests as m
from tests.engine.fixes.replaying import after_steps, planned
from tests.services.fixing import judge
from tests.support import gating, sick_clusters
from tests.support.routing import auto, close, placed, plain, scaled, traffic_of
from tests.support.snapshots import NS, assessed, available, nodes, state_of


def cluster(service, counts, *more, **web):
    return state_of(*nodes(), *available(placed(*counts), **web), service, *more)


def findings(state):
    return {finding.code: finding for finding in assessed(state).findings if finding.code in OF_TRAFFIC}


def remedy_for(state):
    (remedy,) = [each for each in planned(state.snapshot) if each.name == "web"]
    return remedy


def advice_on(remedy, code):
    return [each.message for left in remedy.remains if left.code == code for each in left.advice]


@pytest.mark.parametrize(
    ("service", "counts", "expected"),
    [
        (close(), (3, 1, 0), ["traffic-overload"]),
        (auto(), (4, 4, 3), ["traffic-hints-off"]),
        (auto(), (1,), ["traffic-hints-off"]),
        (plain(), (2, 2, 2), []),
        (plain(), (3, 1, 0), []),
        (plain(internalTrafficPolicy="Local"), (5, 1, 0), []),
        (close(), (2, 1, 1), []),
        (auto(), (6, 0, 0), []),
    ],
)
def test_only_services_that_ask_for_zone_routing_have_findings(service, counts, expected):
    assert list(findings(cluster(service, counts))) == expected


def test_hints_off_names_the_counts_that_work_and_the_fix_has_tried_one():
    state = cluster(auto(), (4, 4, 3), rules=gating.sound())
    assert findings(state)["traffic-hints-off"].message.endswith("Replica counts that work: 10, 12, 13, 14.")
    assert advice_on(remedy_for(state), "traffic-hints-off") == [
        "Run 12 replicas.",
        "Route Service web with trafficDistribution: PreferClose instead.",
    ]


def test_a_count_with_no_room_is_not_advised():
    state = state_of(
        *nodes(per_zone=1), *available("a1 a1 b1 b1 c1", cpu="1800m"), auto(), m.pod(NS, "big", cpu="1", nodeName="c1")
    )
    assert advice_on(remedy_for(state), "traffic-hints-off") == [
        "Take the routing by zone off Service web, and every pod gets the same load."
    ]


def test_the_autoscalers_whole_range_is_checked():
    state = cluster(auto(), (2, 2, 2), scaled(3, 20), rules=gating.sound())
    finding = findings(state)["traffic-hints-off"]
    assert (finding.severity, finding.fields["autoscaled"]) == ("warning", [4, 5, 8, 11])
    assert advice_on(remedy_for(state), "traffic-hints-off")[0] == "Raise minReplicas of autoscaler web to 12."
    assert findings(cluster(auto(), (4, 4, 4), scaled(12, 100_000))) == {}
    overload = findings(cluster(close(), (2, 2, 2), scaled(3, 20)))["traffic-overload"]
    assert (overload.severity, overload.fields["autoscaled"], overload.fields["minimum"]) == ("info", [5], 6)


def test_nodes_that_keep_hints_off_are_named_and_no_count_is_offered():
    state = cluster(auto(), (2, 2, 2), m.node("stray", None), scaled(3, 20))
    finding = findings(state)["traffic-hints-off"]
    assert f"node stray has no label {labels.ZONE}" in finding.message
    assert (finding.fields["replicas_that_work"], finding.fields["minimum"]) == ([], None)


def test_moves_mend_an_overload_that_the_rule_allows():
    state = cluster(close(), (3, 2, 1), rules=[m.sound_spread("web", max_skew=2), gating.sound()[1]])
    remedy = remedy_for(state)
    assert remedy.clears == ["traffic-overload"]
    end = list(after_steps(state.snapshot, remedy.key, remedy.steps))[-1]
    assert traffic_of(ClusterState(end)).peak_load == 1
    assert [step.action for step in remedy.steps] == ["move"]
    (change,) = impacts.of_moves(state, remedy.steps[0].moves).traffic
    assert str(change) == "shop/web: 2.00x with 6 pods -> 1.00x with 6 pods"


def test_an_overload_does_not_keep_a_workload_in_one_zone():
    remedy = remedy_for(cluster(close(), (5, 0, 0)))
    assert (remedy.result_before, remedy.result_after) == ("fail", "pass")
    assert advice_on(remedy, "traffic-overload")[0].startswith("Run 6 replicas")


def test_zones_of_unequal_size_get_the_other_routing():
    state = state_of(*nodes("a", cpu="16"), *nodes("bc"), *available(placed(2, 2, 2), rules=gating.sound()), close())
    assert advice_on(remedy_for(state), "traffic-overload") == [
        f"Route Service web with {labels.TOPOLOGY_MODE}: Auto instead."
    ]


def test_on_random_clusters_every_promise_holds_and_every_finding_left_has_advice():
    mended, advised = set(), set()
    for seed in range(20):
        snapshot, chance = sick_clusters.draw(seed).snapshot(), random.Random(seed)
        services = [
            Service(key.namespace, key.name, selectors.equal_to({"app": key.name}), chance.choice(BY_ZONE))
            for key in snapshot.workloads
        ]
        snapshot = dataclasses.replace(snapshot.with_more({"services": by_name(services)}))
        remedies = planned(snapshot)
        assert "Zonewise failed" not in repr(remedies)
        for remedy in remedies:
            snapshot = [snapshot, *after_steps(snapshot, remedy.key, remedy.steps)][-1]
            assert judge.unkept(remedy.clears, remedy.eases, judge.standings(snapshot)[remedy.name]) == [], seed
            assert all(left.advice for left in remedy.remains)
            mended.update(remedy.clears)
            advised.update(left.code for left in remedy.remains)
    assert "traffic-overload" in mended
    assert advised >= set(OF_TRAFFIC)


BY_ZONE = (Routing.PREFER_CLOSE, Routing.PREFER_CLOSE, Routing.AUTO)


def test_a_drill_shows_the_load_at_the_moment_of_the_loss():
    others = [*available(placed(1, 1, 1), "api"), plain("api")]
    state = cluster(close(), (2, 1, 3), *others)
    (change,) = judged_drill.of(state, ["a1", "a2"], [NS], None).traffic
    assert str(change) == "shop/web: 2.00x with 6 pods -> 2.00x with 4 pods"
    assert judged_drill.of(state, ["a1", "a2"], ["other"], None).traffic == []


def test_the_gate_blames_the_service_that_asks_for_zone_routing():
    answer = gating.gated([close()], [*nodes(), *available(placed(3, 1, 0)), plain()])
    (regression,) = answer.regressions
    assert (regression.code, regression.caused_by) == ("traffic-overload", "shop/service/web")
    assert list(map(str, answer.traffic)) == ["shop/web: 1.00x with 4 pods, not routed by zone -> 1.67x with 4 pods"]


def test_the_gate_stops_a_count_that_drops_the_hints():
    base = [gating.web(12, rules=gating.sound()), auto()]
    answer = gating.gated([gating.web(11, rules=gating.sound()), auto()], base=base)
    assert gating.codes(answer.regressions) == [("web", "traffic-hints-off")]
    assert answer.regressions[0].fix.patch["spec"]["replicas"] == 12
    assert gating.gated(base, base=base).traffic == []
