import pytest

from placement.engine.rebalance.guards import Guards
from placement.models import Change, Role
from placement.sandbox import manifests as m
from placement.services.base.access import Actor, Scope
from placement.services.base.errors import Forbidden, Refused
from placement.services.mirroring import sync
from placement.services.rebalance import draining, plans
from tests.support.actions import finish


def cordoned(world):
    return sorted(node["metadata"]["name"] for node in world.api.items("Node") if node["spec"].get("unschedulable"))


def test_drain_a_zone_bring_it_back_and_rebalance(world, zonewise):
    world.nodes(per_zone=3)
    world.sandbox.create(m.storage_class("zonal"))
    world.sandbox.cordon(["c3"])
    web = world.deploy("web", 6, rules=[m.sound_spread("web")])
    stuck = [
        world.deploy("strict", 3, rules=[m.spread("strict")]),
        world.stateful("db", 3, storage="zonal", rules=[m.spread("db")]),
        world.deploy("held", 3, rules=[m.sound_spread("held")]),
    ]
    world.sandbox.create(
        m.budget(world.ns, "held", "held", maxUnavailable=0), m.budget(world.ns, "web", "web", maxUnavailable=1)
    )
    pods = [world.uids(key) for key in stuck]
    preview = zonewise.run("drain", "c", "--dry-run")
    assert ("5 pods lost" in preview.stderr, "2 moves" in preview.stdout, cordoned(world)) == (True, True, ["c3"])

    result = zonewise.json("drain", "c")
    assert (cordoned(world), world.zones(web), result["job"]["result"]["left"]) == (
        ["c1", "c2", "c3"],
        {"a": 3, "b": 3},
        3,
    )
    blocked = {each["name"]: each["code"] for each in result["skipped"] if "Fix: " in each["reason"]}
    assert blocked == {"strict": "no-room", "db": "volume-pinned", "held": "budget-blocks"}
    assert [world.uids(key) for key in stuck] == pods

    # Someone takes c2 over while the zone is out.
    world.sandbox.cordon(["c2"], cordoned=False)
    world.sandbox.cordon(["c2"])
    assert "offers 2 moves" in zonewise.run("restore", "c").stdout
    assert (cordoned(world), world.zones(web)) == (["c2", "c3"], {"a": 3, "b": 3})
    zonewise.run("rebalance", "--all")
    assert world.zones(web) == {"a": 2, "b": 2, "c": 2}


def test_only_admins_drain_and_never_the_last_zone(world, cluster, admin):
    world.nodes("ab", 1)
    sync.fresh(cluster)
    operator = Actor("operator", (Scope(Role.OPERATOR),))
    first, second = (draining.plan(admin, cluster, zone, Guards()) for zone in "ab")
    for attempt in (
        lambda: draining.plan(operator, cluster, "a", Guards()),
        lambda: plans.start(operator, first),
        lambda: draining.start_restore(operator, cluster, "a"),
    ):
        with pytest.raises(Forbidden, match="admin"):
            attempt()
    assert finish(plans.start(admin, first)).state == "succeeded"
    assert Change.objects.get(action="cordon").after == {"cordoned": ["a1"]}
    assert "nowhere to run" in finish(plans.start(admin, second)).message
    with pytest.raises(Refused, match="nowhere to run"):
        draining.plan(admin, cluster, "b", Guards())
    assert cordoned(world) == ["a1"]
