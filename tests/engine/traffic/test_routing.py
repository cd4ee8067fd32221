import random

import pytest

from placement.engine.cluster import labels
from placement.engine.cluster.objects import Routing
from placement.engine.traffic import routing, switching
from placement.engine.traffic.routing import Router
from placement.sandbox import manifests as m
from tests.support.routing import auto, close, placed, plain, scaled, traffic_of
from tests.support.snapshots import NS, deployment, down, moved, nodes, state_of


def routed(service, pods, cluster=None, *more):
    return traffic_of(state_of(*(cluster or nodes()), *deployment(pods), service, *more))


def figures(traffic):
    return traffic.zone_local, round(traffic.cross_zone_share, 2), round(traffic.peak_load, 2)


@pytest.mark.parametrize(
    ("service", "counts", "expected"),
    [
        (close(), (3, 1, 0), (True, 0.33, 1.67)),
        (close(trafficDistribution="PreferSameZone"), (3, 1, 0), (True, 0.33, 1.67)),
        (close(), (2, 2, 2), (True, 0, 1)),
        (close(), (2, 2, 1), (True, 0, 1.67)),
        (close(), (5, 0, 0), (True, 0.67, 1)),
        (plain(), (2, 2, 2), (False, 0.67, 1)),
        (plain(), (6, 0, 0), (False, 0.67, 1)),
        (auto(), (4, 4, 3), (False, 0.67, 1)),
        (auto(), (4, 4, 4), (True, 0, 1)),
        # Zone a lends two pods to zone c, whose callers all cross.
        (auto(), (4, 2, 0), (True, 0.33, 1)),
        (auto(trafficDistribution="PreferClose"), (4, 4, 3), (False, 0.67, 1)),
        (close(clusterIP="None"), (3, 1, 0), (False, 0.67, 1)),
        # Nodes b2, c1 and c2 have no pod, so their callers fall back to their zone, or to every pod.
        (close(trafficDistribution="PreferSameNode"), (3, 1, 0), (True, 0.33, 1.67)),
        (close(trafficDistribution="PreferSameNode"), (3, 2, 2), (True, 0, 1.17)),
        (plain(type="NodePort", externalTrafficPolicy="Local"), (3, 1, 0), (True, 0, 1.33)),
    ],
)
def test_shares(service, counts, expected):
    assert figures(routed(service, placed(*counts))) == expected


def test_the_counts_that_get_hints_in_three_equal_zones():
    with_hints = [count for count in range(1, 16) if routed(auto(), placed(count)).zone_local]
    assert with_hints == [3, 6, 7, 9, 10, 12, 13, 14, 15]


def test_the_local_policy_drops_the_requests_of_nodes_with_no_pod():
    traffic = routed(close(internalTrafficPolicy="Local"), "a1 a1 b1")
    assert (traffic.routing, figures(traffic), traffic.dropped_share) == (Routing.LOCAL, (True, 0, 1.5), 0.6667)
    assert not traffic.is_overloaded
    assert traffic.remarks == ["67% of callers have no pod on their node, and get no answer."]


@pytest.mark.parametrize(
    ("annotations", "spec", "expected"),
    [
        ({labels.TOPOLOGY_MODE: "auto"}, {}, "Auto"),
        ({labels.LEGACY_TOPOLOGY_MODE: "Auto"}, {}, "Auto"),
        ({labels.TOPOLOGY_MODE: "Disabled"}, {"trafficDistribution": "PreferClose"}, "PreferClose"),
        ({labels.TOPOLOGY_MODE: "example.invalid/rtt"}, {}, "other"),
        ({}, {"trafficDistribution": "example.invalid/rtt"}, "other"),
        ({}, {"trafficDistribution": None, "internalTrafficPolicy": None}, "none"),
    ],
)
def test_which_routing_prevails(annotations, spec, expected):
    traffic = routed(m.service(NS, "web", annotations, **spec), "a1 b1 c1")
    assert (traffic.routing, traffic.peak_load is None) == (expected, expected == "other")


def test_a_service_that_sends_nothing_to_pods_of_its_own_is_not_listed():
    others = close("alias", type="ExternalName"), close("by-hand", selector=None)
    assert [each.name for each in routing.services(state_of(*nodes(), close(), *others))] == ["web"]


def test_only_ready_pods_on_ready_nodes_are_endpoints():
    web = deployment("a1 a2 b1 b2 c1 -")
    web[2]["status"]["conditions"] = []
    web[4]["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    cluster = [down(node) if node["metadata"]["name"] == "c1" else node for node in nodes()]
    assert traffic_of(state_of(*cluster, *web, close())).endpoints == {"a": 1, "b": 1}
    assert traffic_of(state_of(*cluster, *web, close(publishNotReadyAddresses=True))).endpoints == {"a": 2, "b": 2}


def test_callers_follow_the_cpu_of_worker_nodes():
    control = m.node("cp", "c", cpu="64", extra_labels={labels.CONTROL_PLANE[0]: ""})
    cluster = [*nodes("a", cpu="6"), *nodes("bc", cpu="3"), control]
    assert figures(routed(close(), placed(2, 2, 2), cluster)) == (True, 0, 1.5)


def test_a_named_caller_takes_the_place_of_the_cpu():
    front = moved(deployment("a1 a2", "front"), "edge")
    traffic = routed(close(annotations={labels.CALLER: "edge/deploy/front"}), placed(2, 2, 2), None, *front)
    assert figures(traffic) == (True, 0, 3)
    assert traffic.load == {"a": 3, "b": 0, "c": 0}


@pytest.mark.parametrize(("caller", "cause"), [("front", "is not KIND/NAME"), ("deploy/gone", "has no ready pod")])
def test_a_bad_caller_is_unknown(caller, cause):
    traffic = routed(close(annotations={labels.CALLER: caller}), "a1 b1")
    assert cause in traffic.unknown
    assert (traffic.zone_local, traffic.peak_load, traffic.state) == (None, None, "unknown")


@pytest.mark.parametrize("service", [close(), auto()])
def test_the_legacy_zone_label_gives_no_hints(service):
    cluster = nodes()
    for node in cluster:
        node["metadata"]["labels"][labels.LEGACY_ZONE] = node["metadata"]["labels"].pop(labels.ZONE)
    traffic = routed(service, placed(2, 2, 2), cluster)
    assert f"has no label {labels.ZONE}" in traffic.hints_off
    assert figures(traffic) == (False, 0.67, 1)


def test_a_pod_that_cannot_be_read_makes_its_service_unknown():
    web = deployment("a1 b1 c1")
    web[-1]["spec"]["containers"] = "none"
    state = state_of(*nodes(), *web, *deployment("a1", "api"), close(), close("api"))
    assert "cannot be read" in traffic_of(state).unknown
    assert traffic_of(state, "api").peak_load == 1


def test_no_request_is_made_or_lost_and_no_peak_is_below_the_mean():
    chance = random.Random(0)
    kinds = [
        plain(),
        close(),
        auto(),
        close(trafficDistribution="PreferSameNode"),
        plain(internalTrafficPolicy="Local"),
    ]
    for _ in range(150):
        cluster = [node for zone in "abc" for node in nodes(zone, cpu=str(chance.randint(1, 9)))]
        counts = [chance.randint(1, 6), chance.randint(0, 6), chance.randint(0, 6)]
        traffic = routed(chance.choice(kinds), placed(*counts), cluster)
        assert sum(flow.share for flow in traffic.flows) + traffic.dropped_share == pytest.approx(1, abs=0.001)
        assert 1 <= traffic.peak_load <= sum(counts)
        assert sum(traffic.serving.values()) in (0, sum(counts))


def test_the_services_that_could_switch_are_ranked_by_what_they_save():
    shapes = {"even": (2, 2, 2), "two-zones": (1, 1), "skewed": (3, 1), "scaled": (2, 2, 2), "close": (1, 1, 1)}
    objects = [each for name, counts in shapes.items() for each in deployment(placed(*counts), name)]
    services = [*map(plain, ("even", "two-zones", "skewed", "scaled", "empty")), close("close")]
    state = state_of(*nodes(), *objects, *services, scaled(3, 9, "scaled"))
    ranked = switching.ranked(Router(state), routing.services(state), Routing.PREFER_CLOSE)
    assert [(each.name, each.safe, each.saves) for each in ranked] == [
        ("even", True, 0.6667),
        ("two-zones", True, 0.3334),
        ("scaled", False, 0.6667),
        ("skewed", False, 0.3334),
        ("empty", False, None),
    ]
    assert [each.risk for each in ranked[2:4]] == [
        "The autoscaler of scaled may choose 5 replicas, where a pod would be overloaded.",
        "A pod in b would carry 1.67x the mean.",
    ]
