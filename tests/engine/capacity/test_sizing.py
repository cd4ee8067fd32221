"""The fewest nodes to add, and the pods that no node would help."""

from collections import Counter

import pytest

from placement.engine.capacity import sizing
from placement.engine.capacity.what_if import Change, Impossible, WhatIf
from placement.engine.cluster import labels
from placement.engine.cluster.declared import StatedPool
from placement.engine.cluster.rules import REQUIRED
from placement.engine.objectives import outlook
from placement.sandbox import manifests as m
from tests.support.snapshots import (
    NS,
    deployment,
    down,
    karpenter_nodes,
    node_pool,
    nodes,
    running,
    state_of,
    stateful_set,
)
from tests.support.tight_clusters import POOL, TightCluster, daemon_set, one_by_one, with_one_fewer

OTHERS = "other-nodes"


def capacity(*objects, zone="", what_if=None, **settings):
    return sizing.of(state_of(*objects, **settings).snapshot, zone, what_if)


def by_zone(found):
    return dict(Counter(zone for _, zone in one_by_one(found)))


def causes(found):
    return {each.name: (each.causes, each.zones) for each in found.unfixable}


def full(per_zone=2, zones="abc"):
    """Each node holds one pod, and has no room for another."""
    placed = " ".join(f"{zone}{n}" for zone in zones for n in range(1, per_zone + 1))
    return [*nodes(zones, per_zone), *deployment(placed, cpu="3")]


def test_a_cluster_with_room_needs_nothing():
    found = capacity(*nodes(), *deployment("a1 b1 c1"))
    assert (found.add, found.unfixable, found.minimal) == ([], [], True)
    assert [loss.enough for loss in found.losses] == [True] * 3


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        # Added nodes die with their zone, so two for each loss are three in all.
        (full(), {"a": 1, "b": 1, "c": 1}),
        (full(4), {"a": 2, "b": 2, "c": 2}),
        (full(2, "ab"), {"a": 2, "b": 2}),
        # Nodes in the zone that has nothing to lose serve both other losses.
        ([*nodes("ab"), *nodes("c", 1), *deployment("a1 a2 b1 b2", cpu="3")], {"c": 1}),
    ],
)
def test_added_nodes_serve_as_many_losses_as_they_can(objects, expected):
    found = capacity(*objects)
    assert (by_zone(found), found.minimal) == (expected, True)
    assert all(each.like.startswith(each.zone) and each.pool == OTHERS for each in found.add)


def test_one_zone_can_be_asked_about():
    found = capacity(*full(), zone="a")
    assert (found.nodes, "a" in by_zone(found), [loss.zone for loss in found.losses]) == (2, False, ["a"])


def test_added_nodes_carry_their_daemon_sets():
    objects = [*nodes("a", 1, cpu="9"), *nodes("b", 1), *deployment("a1 a1 a1 a1 b1", cpu="2")]
    assert by_zone(capacity(*objects, zone="a")) == {"b": 2}
    assert by_zone(capacity(*objects, *running(daemon_set(NS), "a1 b1"), zone="a")) == {"b": 4}


def test_no_pod_gets_devices_that_it_does_not_ask_for():
    gpu = m.node("b9", "b", cpu="16", extra_labels={POOL: "gpu"})
    gpu["status"]["allocatable"]["example.invalid/gpu"] = "1"
    found = capacity(*full(2, "ab"), gpu, *deployment("b9", "training", cpu="15"), zone="a")
    assert [(each.pool, each.nodes, each.like) for each in found.add] == [(OTHERS, 2, "b1")]


def test_a_hard_rule_decides_the_zone():
    rules = [m.sound_spread("web")]
    objects = [*nodes("ab", 2), *nodes("c", 2, cpu="64"), *deployment("a1 a2 b1 b2 c1 c2", cpu="3", rules=rules)]
    assert by_zone(capacity(*objects, zone="a")) == {"b": 1}


def test_one_pod_a_node_asks_for_a_node_whatever_the_room():
    found = capacity(*nodes("ab", 1), *deployment("a1 b1", affinity=m.apart("web", labels.HOSTNAME)))
    assert (by_zone(found), found.unfixable) == ({"a": 1, "b": 1}, [])


def test_a_pool_in_one_zone_is_extended_and_that_is_said():
    own = m.node("a9", "a", extra_labels={POOL: "db"})
    found = capacity(*nodes("ab", 1), own, *deployment("a9", nodeSelector={POOL: "db"}))
    assert [(each.pool, each.zone, each.like) for each in found.add] == [("db", "b", "a9")]
    assert "Pool db does not cover zone b yet" in found.notes[0]


def test_no_node_is_added_to_a_zone_that_is_down():
    found = capacity(*full(1, "ab"), down(m.node("c1", "c")))
    assert by_zone(found) == {"a": 1, "b": 1}


def test_pods_that_no_node_would_help_get_none():
    found = capacity(
        *full(1),
        m.storage_class("zonal"),
        *stateful_set("a1", "disk", storage="zonal", cpu="1"),
        *deployment("b1", "pinned", affinity=m.in_zones("b")),
        *deployment("a1 b1 c1", "apart", cpu="0", affinity=m.apart("apart")),
        *deployment("-", "huge", cpu="64"),
    )
    assert found.nodes == 2
    assert causes(found) == {
        "apart": (["blocked-by-rule"], ["a", "b", "c"]),
        "disk": (["waits-for-zone"], ["a"]),
        "huge": (["no-room"], ["a", "b", "c"]),
        "pinned": (["blocked-by-rule"], ["b"]),
    }


def test_a_pod_that_waits_for_the_nodes_deletion_is_listed_and_has_its_room():
    found = capacity(*nodes(per_zone=1), *deployment("a1 b1 c1", cpu="3", rules=[m.spread("web")]), zone="a")
    assert found.nodes == 1
    assert [(each.causes, each.lasting) for each in found.unfixable] == [(["blocked-by-rule"], False)]


def test_a_contest_that_no_room_ends_adds_no_node():
    """Whichever of the two comes first keeps the other out of the only zone that is left."""
    term = {"labelSelector": {"matchLabels": {"app": "first"}}, "topologyKey": labels.ZONE}
    second = deployment("a1", "second", affinity={"podAntiAffinity": {REQUIRED: [term]}})
    found = capacity(*nodes("ab", 1), *deployment("a1", "first"), *second, zone="a")
    assert (found.add, set(causes(found))) == ([], {"first", "second"})


def test_what_is_not_modelled_is_said_to_be_unknown():
    found = capacity(*nodes(), *deployment("a1 b1", schedulerName="volcano"))
    assert [(each.name, "volcano" in each.reasons[0]) for each in found.unknown] == [("web", True)]


def test_autoscalers_and_limits_change_only_what_is_said():
    objects = [*karpenter_nodes(per_zone=2), *deployment("a1 a2 b1 b2 c1 c2", cpu="3")]
    found = capacity(*objects, node_pool(limits={"cpu": "32"}))
    assert (by_zone(found), {each.pool for each in found.add}) == ({"a": 1, "b": 1, "c": 1}, {"general"})
    assert "Pool general has a limit of 32 cpu. Raise it: these nodes bring the pool to 36." in found.notes
    assert [sum(new.nodes for new in loss.autoscalers_add) for loss in found.losses] == [2, 2, 2]
    found = capacity(*full(), stated_pools=(StatedPool(OTHERS, max_nodes=20),))
    assert f"Pool {OTHERS} has a limit of 20 nodes. With these nodes it has 9." in found.notes


def test_the_tightest_resource_is_the_one_that_turns_pods_away():
    small = nodes("ab", 1, extra_labels={POOL: "small"})
    idle = m.node("b9", "b", cpu="2", memory="900Gi")
    web = deployment("a1 b1", cpu="1", memory="10Gi", nodeSelector={POOL: "small"})
    (loss,) = capacity(*small, idle, *web, zone="a").losses
    assert (loss.tightest, loss.summary) == ("memory", "1 pod without room")
    cpu = loss.resources[0]
    assert (cpu.requested, cpu.allocatable, cpu.allocatable_once_added) == (2000, 6000, 10000)


@pytest.mark.parametrize(
    ("what_if", "needed"),
    [
        (WhatIf(tuple(Change(OTHERS, zone, 1) for zone in "abc")), 0),
        (WhatIf((Change(OTHERS, "a", 1),)), 2),
        # Its pod is Pending from then on, and wants a node too.
        (WhatIf((Change(OTHERS, "a", -1),)), 4),
        (WhatIf(further_zone="d"), 2),
        (WhatIf((Change(OTHERS, "d", 2),), further_zone="d"), 0),
        (WhatIf(at_maximum=True), 6),
    ],
)
def test_what_if(what_if, needed):
    found = capacity(*full(), m.autoscaler(NS, "web", 8), what_if=what_if)
    assert found.nodes == needed
    assert {each.like for each in found.add} <= {"a1", "a2", "b1", "b2", "c1", "c2"}


@pytest.mark.parametrize(
    ("change", "message"),
    [(Change("other-node", "a", 1), "Did you mean other-nodes?"), (Change(OTHERS, "a", -3), "has 2 nodes in zone a")],
)
def test_a_what_if_that_does_not_fit_is_refused(change, message):
    with pytest.raises(Impossible, match=message):
        capacity(*full(), what_if=WhatIf((change,)))


def test_a_search_that_is_cut_short_says_so(monkeypatch):
    monkeypatch.setattr(sizing, "_MOST_PODS_DRILLED", 0)
    snapshot = state_of(*full()).snapshot
    found = sizing.of(snapshot)
    assert (found.nodes, found.minimal, "--thorough" in found.notes[0]) == (3, False, True)
    assert sizing.of(snapshot, thorough=True).minimal


def lacking_room(objects, found):
    """By the drills that `verify` makes, the failing workloads that `capacity` does not call unfixable."""
    lacking = set()
    for zone, comebacks in outlook.of(state_of(*objects)).items():
        excused = {each.key: each for each in found.unfixable if zone in each.zones}
        for key, comeback in comebacks.items():
            if key not in excused and comeback.causes:
                lacking.add(key)
            if comeback.causes_if_nodes_deleted and not (key in excused and excused[key].lasting):
                lacking.add(key)
    return lacking


@pytest.mark.parametrize("seed", [0, 2, 3, 5])
def test_with_the_nodes_the_drills_pass_and_with_one_fewer_they_do_not(seed):
    cluster = TightCluster(seed)
    found = capacity(*cluster.objects())
    added = one_by_one(found)
    assert added
    assert not lacking_room(cluster.objects(added), found)
    assert [node for node, rest in with_one_fewer(added) if not lacking_room(cluster.objects(rest), found)] == []
