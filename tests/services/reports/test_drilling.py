"""A drill is held against really killing the nodes."""

import pytest

from placement.sandbox import manifests as m
from placement.sandbox.cluster import is_ready, is_unschedulable
from placement.sandbox.processes import wait_for
from placement.services.base.errors import Invalid
from placement.services.mirroring import sync
from placement.services.reports import drills


@pytest.mark.parametrize("delete_nodes", [False, True], ids=["the Nodes stay", "the Nodes are deleted"])
def test_killing_a_zone_does_what_the_drill_said(world, cluster, admin, delete_nodes):
    world.nodes()
    world.sandbox.create(m.storage_class("zonal"))
    keys = [
        world.deploy("ignore", 6, rules=[m.spread("ignore")]),
        world.deploy("honor", 6, rules=[m.sound_spread("honor")]),
        world.deploy("three", 6, rules=[m.sound_spread("three", minDomains=3)]),
        world.deploy("apart", 3, affinity=m.apart("apart")),
        world.deploy("only-c", 2, affinity=m.in_zones("c")),
        world.stateful("db", 3, storage="zonal", rules=[m.spread("db")]),
        world.stateful("cache", 3, rules=[m.spread("cache", nodeTaintsPolicy="Honor")]),
    ]
    sync.fresh(cluster)
    losses = {each.name: each for each in drills.drill(admin, cluster, ["c"]).workloads}
    before = {key: world.uids(key) for key in keys}
    pending = {name: each.pending_if_nodes_deleted if delete_nodes else each.pending for name, each in losses.items()}
    assert pending == {
        "ignore": 0 if delete_nodes else 2,
        "honor": 0,
        "three": 2,
        "apart": 1,
        "only-c": 2,
        "db": 1,
        "cache": 0,
    }
    assert [name for name, each in losses.items() if each.goes_dark] == ["only-c"]

    world.sandbox.kill(["c1", "c2"], delete_nodes=delete_nodes)
    for key in keys:
        world.settle(key, pending[key.name])
        assert len(before[key] - world.uids(key)) == losses[key.name].lost


def test_displaced_pods_share_the_room_that_is_left(world, cluster, admin):
    world.nodes("ab", 1, cpu="6")
    for name in ("one", "two"):
        world.deploy(name, 4, cpu="1", rules=[m.sound_spread(name)])
    sync.fresh(cluster)
    result = drills.drill(admin, cluster, nodes=["b1"])
    assert (sum(each.rescheduled for each in result.workloads), sum(each.pending for each in result.workloads)) == (
        2,
        2,
    )
    world.sandbox.kill(["b1"])

    def outcome():
        pods = world.sandbox.pods(world.ns)
        counts = sum(map(is_ready, pods)), sum(map(is_unschedulable, pods))
        return counts if sum(counts) == 8 else None

    assert wait_for(outcome, "every replacement to be tried") == (6, 2)
    with pytest.raises(Invalid, match=r"no zone z\. The zones are a, b"):
        drills.drill(admin, cluster, ["z"])
