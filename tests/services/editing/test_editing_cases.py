"""Edits, applied to the real API server and placed by the real scheduler."""

import pytest

from placement.engine.cluster import labels
from placement.engine.cluster.rules import REQUIRED
from placement.engine.constraints import line
from placement.engine.constraints.policy import PRESETS
from placement.models import Change, Job
from placement.sandbox import manifests as m
from placement.sandbox.cluster import Sandbox
from placement.services.base.errors import Conflict, Refused
from placement.services.editing import applying, previews
from placement.services.mirroring import clusters
from tests.support.accounts import Account, rules_of
from tests.support.actions import apply, findings, finish, mirrored, undo
from tests.support.world import World

RULES = "topologySpreadConstraints"


@pytest.mark.parametrize(("replicas", "counts"), [(4, [2, 2]), (5, [2, 3])])
def test_e1_zones_a_b_holds_through_five_rolling_updates(world, cluster, admin, replicas, counts):
    world.nodes()
    key = world.deploy("web", replicas, affinity=m.in_zones("c"))
    job = apply(admin, cluster, key, "zones=a,b")
    assert (job.state, job.result["zones"]) == ("succeeded", world.zones(key))
    for _ in range(5):
        before = world.uids(key)
        world.sandbox.restart(key.kind, key.namespace, key.name)
        world.settle(key)
        zones = world.zones(key)
        assert (list(zones), sorted(zones.values()), before & world.uids(key)) == (["a", "b"], counts, set())


def test_e2_the_limit_goes_into_every_term(world, cluster, admin):
    pools = {"a1": "db", "a2": "web", "b1": "cache", "b2": "web", "c1": "db", "c2": "cache"}
    world.sandbox.create(*(m.node(name, name[0], extra_labels={"pool": pool}) for name, pool in pools.items()))
    terms = [{"matchExpressions": [{"key": "pool", "operator": "In", "values": [pool]}]} for pool in ("db", "cache")]
    key = world.deploy("web", 4, affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}})
    apply(admin, cluster, key, "zones=a,b")
    written = world.pod_spec(key)["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]
    assert [[each["values"] for each in term["matchExpressions"]] for term in written] == [
        [["db"], ["a", "b"]],
        [["cache"], ["a", "b"]],
    ]
    assert sorted(pod["spec"]["nodeName"] for pod in world.sandbox.pods(world.ns)) == ["a1", "a1", "b1", "b1"]


def test_e3_rules_that_the_edit_does_not_concern_are_unchanged(world, cluster, admin):
    world.nodes(extra_labels={"rack": "1"})
    soft, hard, rack = m.spread("web", hard=False), m.spread("web", max_skew=3), m.spread("web", "rack", hard=False)
    key = world.deploy("web", 3, rules=[soft, hard, rack])
    apply(admin, cluster, key, "max-skew=2")
    assert world.pod_spec(key)[RULES] == [soft, m.sound_spread("web", max_skew=2), rack]


def test_e4_volumes_outside_the_allowed_zones_are_refused_by_claim(world, cluster, admin):
    world.nodes()
    world.sandbox.create(m.storage_class("zonal"))
    key = world.stateful("db", 3, storage="zonal", rules=[m.spread("db")])
    (in_c,) = [pod["metadata"]["name"] for pod in world.sandbox.pods(world.ns) if pod["spec"]["nodeName"][0] == "c"]
    with pytest.raises(Refused, match=f"claim data-{in_c} is bound to a volume in c.*zones=a,b,c"):
        apply(admin, cluster, key, "zones=a,b")
    assert world.get(key)["metadata"]["generation"] == 1


@pytest.mark.parametrize(
    ("constraints", "cause"),
    [
        ("zones=a,bb", "no zone bb. Did you mean b?"),
        ("zones=a,b min-domains=3", "Lower min-domains to 2"),
        ("zones=a", "less than 1 cpu free"),
    ],
)
def test_e5_harm_is_refused_with_the_cause_and_the_nearest_valid_value(world, cluster, admin, constraints, cause):
    world.nodes(per_zone=1, cpu="3")
    key = world.deploy("web", 4, cpu="1")
    with pytest.raises(Refused, match=cause):
        apply(admin, cluster, key, constraints)
    assert (world.get(key)["metadata"]["generation"], Job.objects.count()) == (1, 0)


def test_e6_the_same_policy_again_sends_no_patch(world, proxied, proxy, admin):
    world.nodes()
    key = world.deploy("web", 4)
    apply(admin, proxied, key, "zones=a,b")
    pods = world.uids(key)
    again = apply(admin, proxied, key, "zones=b,a")
    assert (again.state, again.result["changed"], world.uids(key)) == ("succeeded", False, pods)
    assert (len(proxy.patches()), Change.objects.filter(action="apply").count()) == (1, 1)


@pytest.mark.parametrize("moment", ["before the request", "while the job is queued", "just before the patch"])
def test_e7_a_placement_changed_since_the_preview_is_not_overwritten(world, proxied, proxy, admin, moment):
    world.nodes()
    key = world.deploy("web", 2)
    preview = previews.preview_edit(admin, proxied, key, "zones=a,b")

    def interfere(method="PATCH", path=""):
        if method == "PATCH" and "dryRun" not in path:
            world.patch_pod_spec(key, affinity=m.in_zones("c"))

    if moment == "before the request":
        interfere()
        with pytest.raises(Conflict):
            applying.start(admin, preview)
    else:
        job = applying.start(admin, preview)
        proxy.before = interfere
        if moment == "while the job is queued":
            interfere()
        assert (finish(job).state, job.result["code"]) == ("failed", "conflict")
    assert (world.pod_spec(key)["affinity"], RULES in world.pod_spec(key)) == (m.in_zones("c"), False)
    assert not Change.objects.filter(action="apply").exclude(state="failed")


def test_e7_a_change_to_anything_else_is_no_conflict(world, proxied, proxy, admin):
    world.nodes()
    key = world.deploy("web", 2)
    preview = previews.preview_edit(admin, proxied, key, "zones=a,b")

    def scale(method, path):
        if method == "PATCH" and "dryRun" not in path:
            world.sandbox.scale(key.kind, key.namespace, key.name, 4)

    proxy.before = scale
    assert finish(applying.start(admin, preview)).result["zones"] == {"a": 2, "b": 2}
    assert len(proxy.patches()) > 1


def test_e8_an_old_server_drops_fields_and_the_preview_shows_what_it_keeps(transactional_db, admin):
    with Sandbox("1.25.3") as old:
        world, cluster = World(old), clusters.add(admin, "old", str(Account(old, rules_of("read-write")).kubeconfig))
        world.nodes()
        key = world.deploy("web", 2)
        preview = previews.preview_edit(admin, cluster, key, "zones=a,b min-domains=2")
        dropped = [
            each["message"].split()[4].rstrip(",") for each in preview.warnings if each["code"] == "unsupported-field"
        ]
        assert sorted(dropped) == ["matchLabelKeys", "minDomains", "nodeTaintsPolicy"]
        assert not any(name in preview.diff for name in dropped)
        assert finish(applying.start(admin, preview)).state == "succeeded"
        assert world.pod_spec(key)[RULES] == preview.after[RULES]
        assert "unsupported-field" in findings(cluster, key)
        assert not previews.preview_edit(admin, cluster, key, "zones=a,b min-domains=2").changed


def test_e11_best_effort_on_one_zone_stays_running(world, cluster, admin):
    world.nodes("a", 1)
    key = world.deploy("web", 3)
    for preset in PRESETS[1:]:
        job = apply(admin, cluster, key, line.format_line(preset.policy))
        assert (job.state, job.result["zones"], job.result["pending"]) == ("succeeded", {"a": 3}, 0)


def test_e12_a_node_selector_pin_is_replaced_and_undo_restores_exactly_that(world, cluster, admin):
    world.nodes()
    key = world.deploy("web", 4, nodeSelector={labels.ZONE: "b"}, affinity={})
    original = world.get(key)["spec"]
    preview = previews.preview_edit(admin, cluster, key, "zones=a,b")
    assert f"-        {labels.ZONE}: b" in preview.diff.splitlines()
    assert (preview.restarts, preview.rollout["restarted"], world.get(key)["spec"]) == (True, 4, original)
    assert finish(applying.start(admin, preview)).result["zones"] == preview.rollout["after"] == {"a": 2, "b": 2}
    world.patch_pod_spec(key, terminationGracePeriodSeconds=7)
    assert undo(admin, cluster, key).result["zones"] == {"b": 4}
    original["template"]["spec"]["terminationGracePeriodSeconds"] = 7
    assert world.get(key)["spec"] == original
    undone, applied = Change.objects.filter(name="web")
    assert (applied.actor, applied.state, applied.before, applied.after) == (
        "tester",
        "undone",
        undone.after,
        undone.before,
    )
    assert applied.before["nodeSelector"] == {labels.ZONE: "b"}
    with pytest.raises(Refused, match="left to undo"):
        undo(admin, cluster, key)


def test_e13_an_omitted_key_keeps_its_value(world, cluster, admin):
    world.nodes()
    key = world.deploy("web", 2, rules=[m.spread("web", hard=False)], affinity=m.in_zones("a", "b"))
    apply(admin, cluster, key, "max-skew=2")
    assert mirrored(cluster, key).constraints.startswith("zones=a,b spread=soft max-skew=2 ")


def test_a_later_change_by_someone_else_shows_as_drift_and_blocks_the_undo(world, cluster, admin):
    world.nodes()
    key = world.deploy("web", 2)
    apply(admin, cluster, key, "zones=a,b")
    assert "policy-drift" not in findings(cluster, key)
    world.patch_pod_spec(key, affinity=m.in_zones("b", "c"))
    assert "zones is b,c, not a,b" in findings(cluster, key)["policy-drift"].message
    with pytest.raises(Conflict, match="would overwrite"):
        undo(admin, cluster, key)
