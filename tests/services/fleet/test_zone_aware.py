"""Per-zone StatefulSets, and pods that are told their zone."""

import pytest
import yaml

from placement.engine.cluster import labels
from placement.engine.cluster.objects import Key
from placement.engine.rebalance.guards import Guards
from placement.models import DefaultPolicy, Workload
from placement.sandbox import manifests as m
from placement.sandbox.processes import wait_for
from placement.services.base.errors import Conflict, Invalid, Refused
from placement.services.editing import applying, exports, previews
from placement.services.fleet import defaults, groups
from placement.services.mirroring import sync
from placement.services.rebalance import plans
from placement.services.reports import drills, exposure
from tests.support.actions import apply, findings, finish, mirrored, undo


def test_r14_one_stateful_set_a_zone_is_one_healthy_group_disrupted_a_zone_at_a_time(world, cluster, admin):
    world.nodes()
    a, b, c = (world.stateful(f"ingester-zone-{zone}", 2, affinity=m.in_zones(zone)) for zone in "abc")
    defaults.save(admin, DefaultPolicy(), name="fleet", constraints="spread=hard")
    for key in (a, b, c):
        member = mirrored(cluster, key)
        assert (member.group["name"], member.get_health_display(), member.findings.count()) == ("ingester", "ok", 0)
    assert [each.goes_dark for each in drills.drill(admin, cluster, ["a"]).workloads] == [False]
    assert exposure.of(Workload.objects.all()).replicated == 0

    job = applying.start(admin, previews.preview_edit(admin, cluster, a, "hosts=soft"))
    with pytest.raises(Conflict):
        apply(admin, cluster, b, "hosts=soft")
    assert finish(job).state == "succeeded"
    world.sandbox.kill(["c1", "c2"])
    sync.fresh(cluster)
    with pytest.raises(Refused, match="ingester-zone-c is in the same group"):
        apply(admin, cluster, b, "hosts=soft")


def test_a_group_can_be_declared_and_withdrawn(world, cluster, admin):
    world.nodes()
    left, _ = (world.stateful(name, 2, affinity=m.in_zones(zone)) for name, zone in (("left", "a"), ("right", "b")))
    assert "single-zone" in findings(cluster, left)
    with pytest.raises(Invalid, match="no StatefulSet middle"):
        groups.declare(admin, cluster, world.ns, "pair", ["left", "middle"])
    groups.declare(admin, cluster, world.ns, "pair", ["left", "right"])
    assert ("single-zone" in findings(cluster, left), groups.listed(admin, cluster)[0]["declared"]) == (False, True)
    groups.declare(admin, cluster, world.ns, "pair", [])
    assert "single-zone" in findings(cluster, left)


def test_a_split_stateful_set_runs_one_part_a_zone_and_is_recognised_as_a_group(world, cluster, admin):
    world.nodes()
    world.sandbox.create(m.storage_class("zonal"))
    key = world.stateful("db", 4, storage="zonal", rules=[m.spread("db", minDomains=3)])
    for part in yaml.safe_load_all(exports.per_zone(admin, cluster, key, [])):
        world.api.create(part)

    def zones():
        sync.fresh(cluster)
        found = {each.name: each.zones for each in Workload.objects.filter(group__name="db")}
        return found if sum(sum(each.values()) for each in found.values()) == 4 else None

    assert wait_for(zones, "the parts to run") == {"db-a": {"a": 2}, "db-b": {"b": 1}, "db-c": {"c": 1}}
    with pytest.raises(Invalid, match="no zone d"):
        exports.per_zone(admin, cluster, key, ["a", "d"])


def test_pods_are_told_their_zone_and_undo_takes_it_all_out_again(world, cluster, admin):
    world.nodes("ab", extra_labels={labels.REGION: "north"})
    manifest = m.deployment(
        world.ns, "web", 4, rules=[m.sound_spread("web")], volumes=[{"name": "own", "configMap": {"name": "x"}}]
    )
    manifest["spec"]["template"]["spec"]["containers"][0] |= {
        "env": [{"name": "KEY", "value": "hunter2"}],
        "volumeMounts": [{"name": "own", "mountPath": "/own"}],
    }
    key = world.run(manifest)
    original = world.get(key)["spec"]
    preview = previews.preview_edit(admin, cluster, key, "expose-zone=on")
    assert ("zonewise-wait-for-zone" in preview.diff, "hunter2" in str(vars(preview))) == (True, False)
    assert finish(applying.start(admin, preview)).state == "succeeded"

    def told():
        pods = world.sandbox.pods(world.ns)
        return [
            (pod["spec"]["nodeName"][0], "north")
            == tuple(map(pod["metadata"]["annotations"].get, (labels.POD_ZONE, labels.POD_REGION)))
            for pod in pods
        ]

    spec = world.pod_spec(key)
    (volume,) = [each for each in spec["volumes"] if "downwardAPI" in each]
    assert volume["downwardAPI"]["items"][0]["fieldRef"]["fieldPath"] == f"metadata.annotations['{labels.POD_ZONE}']"
    assert {each["mountPath"] for each in spec["containers"][0]["volumeMounts"]} == {"/own", "/etc/zonewise"}
    assert told() == [True] * 4

    world.nodes("c", extra_labels={labels.REGION: "north"})
    sync.fresh(cluster)
    assert finish(plans.start(admin, plans.make(admin, cluster, Key(world.ns, "", ""), Guards()))).result["moved"] == 1
    assert told() == [True] * 4
    assert undo(admin, cluster, key).state == "succeeded"
    assert world.get(key)["spec"] == original
