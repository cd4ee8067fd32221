"""Findings for situations that the real scheduler brought about."""

import pytest

from placement.engine.cluster import labels
from placement.engine.cluster.objects import Key
from placement.models import Pod, Workload, Zone
from placement.sandbox import manifests as m
from placement.sandbox.cluster import is_ready
from placement.sandbox.processes import wait_for
from placement.services.base.errors import Invalid
from placement.services.mirroring import mutes, sync
from placement.services.reports import drills
from tests.support.actions import apply, findings, mirrored

SOUND = [m.sound_spread("web"), m.sound_spread("web", labels.HOSTNAME, hard=False)]


def answers(workload):
    return [workload.verdicts[each]["answer"] for each in ("rule_met", "survives_zone_loss", "reschedulable")]


def mend(admin, cluster, key, code, choice=0):
    """Applies the finding's own fix, which must then clear it."""
    job = apply(admin, cluster, key, findings(cluster, key)[code].fixes[choice]["constraints"])
    assert job.state == "succeeded", job.message
    assert code not in findings(cluster, key)


def test_r1_a_well_placed_workload_has_no_finding(world, cluster):
    world.nodes()
    web = mirrored(cluster, world.deploy("web", 6, rules=SOUND))
    assert (web.zones, answers(web), web.get_health_display()) == ({"a": 2, "b": 2, "c": 2}, ["yes"] * 3, "ok")
    assert not web.findings.exclude(severity="info")


def test_r2_a_met_rule_on_one_zone_is_never_green_until_muted_with_a_reason(world, cluster, admin):
    world.nodes("a")
    key = world.deploy("web", 4, rules=SOUND)
    web = mirrored(cluster, key)
    assert (answers(web), web.get_health_display()) == (["yes", "no", "yes"], "critical")
    mutes.mute(admin, web, "objective-missed", "A lab cluster")
    assert (mirrored(cluster, key).get_health_display(), mirrored(cluster, key).result) == ("warning", "fail")
    with pytest.raises(Invalid, match="reason"):
        mutes.mute(admin, web, "single-zone", " ")
    mutes.mute(admin, web, "single-zone", "A lab cluster")
    assert findings(cluster, key)["single-zone"].muted_reason == "A lab cluster"
    assert mirrored(cluster, key).get_health_display() == "not-applicable"
    mutes.unmute(admin, cluster.name, key, "single-zone")
    assert mirrored(cluster, key).get_health_display() == "warning"


@pytest.mark.parametrize("selector", [None, {"matchLabels": {"app": "other"}}])
def test_r3_a_selector_that_misses_its_own_pods_is_not_skew_0(world, cluster, admin, selector):
    world.nodes()
    key = world.deploy("web", 3, rules=[m.spread("web", labelSelector=selector)])
    web = mirrored(cluster, key)
    assert (web.skew, answers(web)[0]) == (None, "no")
    mend(admin, cluster, key, "selector-mismatch")


def test_r4_a_shared_selector_shows_both_counts(world, cluster, admin):
    world.nodes()
    world.deploy("other", 2, pod_labels={"tier": "x"}, affinity=m.in_zones("a"))
    key = world.deploy(
        "web", 4, pod_labels={"tier": "x"}, rules=[m.spread("", labelSelector={"matchLabels": {"tier": "x"}})]
    )
    message = findings(cluster, key)["selector-shared"].message
    assert "Deployment other. It sees a: 2, b: 2, c: 2, while this workload has a: 0, b: 2, c: 2" in message
    mend(admin, cluster, key, "selector-shared")


@pytest.mark.parametrize(("hard", "pending", "severity"), [(True, 3, "critical"), (False, 0, "warning")])
def test_r5_a_key_that_no_node_has(world, cluster, admin, hard, pending, severity):
    world.nodes()
    key = world.deploy("web", 3, pending, rules=[m.spread("web", "zone", hard=hard)])
    finding = findings(cluster, key)["topology-key-missing"]
    assert (finding.severity, finding.fixes[0]["constraints"]) == (severity, f"topology-key={labels.ZONE}")
    mend(admin, cluster, key, "topology-key-missing")


def test_r6_a_cordoned_zone_caps_the_pods_and_the_pending_ones_are_explained(world, cluster, admin):
    world.nodes()
    world.sandbox.cordon(["c1", "c2"])
    key = world.deploy("web", 4, 2, rules=[m.spread("web")])
    assert "At most 2 pods can ever run" in findings(cluster, key)["dead-domain"].message
    (waiting,) = mirrored(cluster, key).pending_pods
    assert len(waiting["pods"]) == 2
    assert waiting["zones"][0]["arithmetic"] == ["1 here + 1 new - 0 lowest = 2 > maxSkew 1"]
    assert waiting["zones"][2]["reasons"] == ["2 nodes: cordoned"]
    assert [fix["constraints"] or fix["description"] for fix in waiting["fixes"][:2]] == [
        "spread=hard",
        "Uncordon node c1",
    ]
    mend(admin, cluster, key, "dead-domain")
    assert world.zones(key) == {"a": 2, "b": 2}


def test_r7_more_domains_than_allowed_zones(world, cluster, admin):
    world.nodes()
    key = world.deploy("web", 4, 2, rules=[m.sound_spread("web", minDomains=3)], affinity=m.in_zones("a", "b"))
    assert "at most 2 pods" in findings(cluster, key)["min-domains-unreachable"].message
    mend(admin, cluster, key, "min-domains-unreachable")


def test_r8_all_running_but_a_restarted_pod_would_stay_pending_and_does(world, cluster):
    world.nodes("ab")
    key = world.deploy("web", 4, rules=SOUND)
    world.nodes("c", cpu="50m")
    assert answers(mirrored(cluster, key))[2] == "no"
    assert "c: less than 100m cpu free" in findings(cluster, key)["restart-pending"].message
    world.api.delete("Pod", world.ns, world.sandbox.pods(world.ns)[0]["metadata"]["name"])
    world.settle(key, pending=1)


def test_r9_and_r12_a_bare_zone_rule(world, cluster, admin):
    world.nodes()
    key = world.deploy("web", 3, rules=[m.spread("web")])
    mend(admin, cluster, key, "rollout-skew")
    mend(admin, cluster, key, "no-host-spread")


@pytest.mark.parametrize("choice", [0, 1], ids=["maxUnavailable alone", "with a spread rule in the term's place"])
def test_r10_zone_anti_affinity_deadlocks_a_rollout(world, cluster, admin, choice):
    world.nodes()
    key = world.deploy("web", 3, affinity=m.apart("web"))
    mend(admin, cluster, key, "rollout-deadlock", choice)
    world.sandbox.restart(key.kind, key.namespace, key.name)
    world.settle(key)
    assert (world.zones(key), "affinity" in world.pod_spec(key)) == ({"a": 1, "b": 1, "c": 1}, choice == 0)


def test_r11_the_old_label_works_and_nodes_without_a_zone_have_a_bucket(world, cluster, admin):
    world.sandbox.create(m.node("bare", None), *(m.node(z, None, extra_labels={labels.LEGACY_ZONE: z}) for z in "abc"))
    key = world.deploy("web", 4, rules=[m.spread("web", labels.HOSTNAME)], spec={"strategy": {"type": "Recreate"}})
    assert mirrored(cluster, key).zones == {"": 1, "a": 1, "b": 1, "c": 1}
    assert [str(zone) for zone in Zone.objects.all()] == ["no zone", "a", "b", "c"]
    assert apply(admin, cluster, key, "zones=a,b").result["zones"] == {"a": 2, "b": 2}
    assert world.pod_spec(key)["topologySpreadConstraints"][1]["topologyKey"] == labels.LEGACY_ZONE


def test_r11_zone_0_counts_for_scheduling_but_not_for_resilience(world, cluster):
    world.nodes("a0")
    key = world.deploy("web", 4, rules=SOUND)
    web = mirrored(cluster, key)
    assert (web.zones, answers(web)[:2]) == ({"0": 2, "a": 2}, ["yes", "unknown"])
    assert "single-zone" in findings(cluster, key)


def test_r13_immediate_binding_names_the_class_to_use(world, cluster):
    world.nodes()
    world.sandbox.create(m.storage_class("eager", waits=False))
    key = world.stateful("db", 2, storage="eager")
    assert (
        "volumeBindingMode: WaitForFirstConsumer"
        in findings(cluster, key)["volume-binding-immediate"].fixes[0]["manifest"]
    )
    world.sandbox.create(m.storage_class("patient"))
    assert "WaitForFirstConsumer class patient" in findings(cluster, key)["volume-binding-immediate"].message


def test_r15_nothing_to_spread_is_no_warning_but_a_drill_lists_the_lone_replica(world, cluster, admin):
    world.nodes()
    world.sandbox.create(m.workload("DaemonSet", world.ns, "agent", None), m.job(world.ns, "batch", 2))
    world.deploy("lone", 1, affinity=m.in_zones("a"))
    world.deploy("idle", 0, rules=[m.spread("nobody")])
    wait_for(lambda: sum(map(is_ready, world.sandbox.pods(world.ns))) == 9, "all pods")
    sync.fresh(cluster)
    codes = {each.name: [finding.code for finding in each.findings.all()] for each in Workload.objects.all()}
    # Pinned to one zone, the lone replica would not come back, which is what its objective asks.
    assert codes == {"agent": [], "batch": [], "lone": ["objective-missed"], "idle": []}
    lone = drills.drill(admin, cluster, ["a"]).workloads
    assert [(each.lost, each.rescheduled, each.goes_dark) for each in lone if each.name == "lone"] == [(1, 0, True)]


def test_r16_pods_belong_to_their_top_owner_whatever_selects_them(world, cluster):
    world.nodes()
    web = world.deploy("web", 2)

    def owned(manifest, api_version, kind, name):
        reference = {"apiVersion": api_version, "kind": kind, "name": name, "uid": "1", "controller": True}
        manifest["metadata"]["ownerReferences"] = [reference]
        return manifest

    canary = m.workload("ReplicaSet", world.ns, "canary-1", 3, pod_labels={"app": "web", "track": "canary"})
    canary["spec"]["selector"] = {"matchLabels": {"track": "canary"}}
    world.sandbox.create(
        owned(canary, "argoproj.io/v1alpha1", "Rollout", "canary"),
        owned(m.pod(world.ns, "twin-0", "web"), "apps.kruise.io/v1beta1", "StatefulSet", "twin"),
        m.pod(world.ns, "stray", "web"),
    )
    wait_for(lambda: sum(map(is_ready, world.sandbox.pods(world.ns, "web"))) == 7, "all pods")
    assert sum(mirrored(cluster, web).zones.values()) == 2
    rollout = mirrored(cluster, Key(world.ns, "Rollout", "canary"))
    assert (sum(rollout.zones.values()), rollout.editable) == (3, False)
    owners = sorted(Pod.objects.values_list("owner_kind", flat=True))
    assert owners == ["Deployment"] * 2 + ["Pod"] + ["Rollout"] * 3 + ["StatefulSet.apps.kruise.io"]
