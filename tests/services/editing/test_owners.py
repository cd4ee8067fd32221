"""Workloads that Git, Helm or an operator owns."""

import json
import shlex
import subprocess
import threading

import pytest
import yaml

from placement.engine.cluster import labels
from placement.engine.cluster.objects import Key
from placement.models import AppliedPolicy, Change, DefaultPolicy
from placement.sandbox import manifests as m
from placement.sandbox.processes import wait_for
from placement.services.base.errors import Refused
from placement.services.editing import exports, policies, previews
from placement.services.fleet import batches, defaults
from placement.services.mirroring import sync
from tests.support.actions import apply, findings, finish, mirrored, undo
from tests.support.definitions import defined

RULES = "topologySpreadConstraints"


def git_applies(world, manifest, folder, *flags):
    file = folder / "manifest.json"
    file.write_text(json.dumps({"apiVersion": "apps/v1", **manifest}))
    world.kubectl("apply", "--server-side", "--field-manager=kustomize-controller", "-f", file, *flags)
    return Key(world.ns, manifest["kind"], manifest["metadata"]["name"])


def warnings(preview):
    return {each["code"]: each["message"] for each in preview.warnings}


def test_each_tool_is_recognised(world, cluster):
    marks = {
        "argo": {"annotations": {labels.ARGO_TRACKING: "shop:apps/Deployment:x/argo"}},
        "flux": {"labels": {"kustomize.toolkit.fluxcd.io/name": "apps"}},
        "helm": {"labels": {"app.kubernetes.io/managed-by": "Helm"}, "annotations": {labels.HELM_RELEASE: "r1"}},
        "juju": {"labels": {"app.kubernetes.io/managed-by": "juju"}},
        "plain": {},
    }
    found = {}
    for name, metadata in marks.items():
        manifest = m.deployment(world.ns, name, 0)
        manifest["metadata"] |= metadata
        found[name] = [tuple(each.values()) for each in mirrored(cluster, world.run(manifest)).managers]
    assert found == {
        "argo": [("Argo CD", "shop")],
        "flux": [("Flux", "apps")],
        "helm": [("Helm", "r1")],
        "juju": [("Juju", "")],
        "plain": [],
    }


def test_e9_the_preview_names_the_manager_whose_next_apply_then_really_conflicts(world, cluster, admin, tmp_path):
    world.nodes()
    manifest = m.deployment(world.ns, "web", 2, rules=[m.spread("web", max_skew=3)])
    key = git_applies(world, manifest, tmp_path)
    world.settle(key)
    assert "field-conflict" not in warnings(previews.preview_edit(admin, cluster, key, "hosts=soft"))
    found = warnings(previews.preview_edit(admin, cluster, key, "max-skew=1"))
    assert "managed by Flux" in found["managed"]
    assert f"kustomize-controller will fail with a conflict on {RULES}" in found["field-conflict"]
    apply(admin, cluster, key, "max-skew=1")
    with pytest.raises(subprocess.CalledProcessError) as refused:
        git_applies(world, manifest, tmp_path)
    assert b'conflict with "zonewise"' in refused.value.stderr
    git_applies(world, manifest, tmp_path, "--force-conflicts")
    assert "max-skew is 3, not 1. It was set by kustomize-controller." in findings(cluster, key)["policy-drift"].message


def test_e9_a_controller_that_reverts_us_gets_drift_and_no_patch_war(world, proxied, proxy, admin):
    world.nodes()
    key = world.deploy("web", 2)
    stop, reverts = threading.Event(), []

    def reconcile():
        while not stop.wait(0.1):
            if RULES in world.pod_spec(key):
                body = {"spec": {"template": {"spec": {RULES: None}}}}
                reverts.append(
                    world.api.patch(key.kind, key.namespace, key.name, body, fieldManager="argocd-controller")
                )

    controller = threading.Thread(target=reconcile)
    controller.start()
    try:
        default = defaults.save(admin, DefaultPolicy(), name="fleet", constraints="spread=soft", mode="enforce")
        sync.poll(proxied.name)
        finish(batches.enforce_due(proxied.name))
        wait_for(lambda: reverts, "the revert")
        world.settle(key)
        # Even with its halt lifted, the default leaves this workload alone.
        default.refresh_from_db()
        defaults.save(admin, default)
        for _ in range(2):
            sync.poll(proxied.name)
            assert batches.enforce_due(proxied.name) is None
    finally:
        stop.set()
        controller.join()
    message = findings(proxied, key)["policy-drift"].message
    assert "spread is off, not soft" in message
    assert "Enforcement has given up" in message
    assert (mirrored(proxied, key).standing["code"], len(reverts), Change.objects.filter(action="apply").count()) == (
        "gave-up",
        1,
        1,
    )
    assert world.get(key)["metadata"]["generation"] == 3


def test_a_revert_halts_no_other_workloads_enforcement(world, cluster, admin):
    world.nodes()
    reverted = world.deploy("reverted", 2)
    defaults.save(admin, DefaultPolicy(), name="fleet", constraints="spread=soft", mode="enforce")
    sync.poll(cluster.name)
    finish(batches.enforce_due(cluster.name))
    world.patch_pod_spec(reverted, **{RULES: None})
    world.settle(reverted)
    later = world.deploy("later", 2)
    sync.poll(cluster.name)
    assert finish(batches.enforce_due(cluster.name)).result["applied"] == 1
    assert (RULES in world.pod_spec(later), RULES in world.pod_spec(reverted)) == (True, False)


def test_e10_an_operators_stateful_set_is_refused_with_the_snippet_to_put_there(world, cluster, admin):
    world.nodes()
    manifest = m.stateful_set(world.ns, "db", 2)
    manifest["metadata"]["ownerReferences"] = [
        {"apiVersion": "example.com/v1", "kind": "Postgres", "name": "main", "uid": "1", "controller": True}
    ]
    key = world.run(manifest)
    with pytest.raises(Refused, match="Postgres main owns this workload"):
        apply(admin, cluster, key, "zones=a,b")
    snippet = yaml.safe_load(exports.of(previews.preview_edit(admin, cluster, key, "zones=a,b"))["helm"])
    assert (snippet["affinity"], len(snippet[RULES])) == (m.in_zones("a", "b"), 2)


@pytest.mark.parametrize(
    ("start", "constraints"),
    [
        ({}, "zones=a,b max-unavailable=1 scale-down=even"),
        (
            {"nodeSelector": {labels.ZONE: "b"}, "rules": [m.spread("web", hard=False), m.spread("web", max_skew=3)]},
            "zones=a,b max-skew=2",
        ),
        ({"affinity": m.apart("web"), "rules": [m.spread("web")]}, "spread=off zone-anti-affinity=remove"),
        ({"rules": [m.spread("web", hard=False), m.spread("web")]}, "max-skew=2 expose-zone=on"),
    ],
)
def test_kustomize_and_kubectl_give_the_same_result_as_our_patch(world, cluster, admin, tmp_path, start, constraints):
    world.nodes()
    ours, by_kustomize, by_kubectl = (m.deployment(world.namespace(), "web", 0, **start) for _ in range(3))
    keys = [world.run(each) for each in (ours, by_kustomize, by_kubectl)]
    forms = [exports.of(previews.preview_edit(admin, cluster, key, constraints)) for key in keys]
    assert apply(admin, cluster, keys[0], constraints).state == "succeeded"

    (tmp_path / "web.json").write_text(json.dumps({"apiVersion": "apps/v1", **by_kustomize}))
    (tmp_path / "kustomization.yaml").write_text("resources: [web.json]\n" + forms[1]["kustomize"])
    world.api.delete("Deployment", keys[1].namespace, "web")
    world.kubectl("apply", "-k", tmp_path)
    world.kubectl(*shlex.split(forms[2]["kubectl"])[1:])
    results = [
        (world.get(key)["spec"], world.get(key)["metadata"].get("annotations", {}).get(labels.SCALE_DOWN))
        for key in keys
    ]
    assert results[0] == results[1] == results[2]


def test_a_policy_delivered_through_git_is_never_patched_and_shows_when_it_has_arrived(world, proxied, proxy, admin):
    world.nodes()
    key = world.deploy("web", 2)
    preview = previews.preview_edit(admin, proxied, key, "zones=a,b")
    policies.deliver_through_git(admin, proxied, preview)
    waiting = findings(proxied, key)["policy-drift"]
    assert (waiting.severity, "has not caught up" in waiting.message) == ("info", True)
    with pytest.raises(Refused, match="delivered through Git"):
        apply(admin, proxied, key, "zones=a,b", force=True)

    world.kubectl(*shlex.split(exports.of(preview)["kubectl"])[1:])
    assert ("policy-drift" in findings(proxied, key), AppliedPolicy.objects.get().awaited) == (False, False)
    world.patch_pod_spec(key, affinity=None)
    assert findings(proxied, key)["policy-drift"].severity == "warning"
    policies.forget(admin, proxied, key)
    assert ("policy-drift" in findings(proxied, key), proxy.patches()) == (False, [])


@pytest.fixture
def rollouts(world):
    with defined(world, "argoproj.io/v1alpha1", "Rollout"):
        yield


def test_an_argo_rollout_with_its_own_template_is_editable_with_a_warning(world, cluster, admin, rollouts):
    world.nodes()
    manifest = m.workload(
        "Rollout", world.ns, "canary", 4, spec={"strategy": {"canary": {"steps": [{"setWeight": 20}]}}}
    )
    original = world.api.create(manifest)["spec"]
    key = Key(world.ns, "Rollout", "canary")
    preview = previews.preview_edit(admin, cluster, key, "zones=a,b")
    assert ("canary" in warnings(preview)["starts-canary"], preview.rollout["after"]) == (True, {"a": 2, "b": 2})
    assert apply(admin, cluster, key, "zones=a,b").state == "succeeded"
    assert world.pod_spec(key)[RULES][0]["matchLabelKeys"] == [labels.ROLLOUT_HASH]
    assert (world.pod_spec(key)["affinity"], world.get(key)["spec"]["strategy"]) == (
        m.in_zones("a", "b"),
        original["strategy"],
    )
    undo(admin, cluster, key)
    assert world.get(key)["spec"] == original


def test_the_edit_of_a_rollout_with_a_workload_ref_patches_its_deployment(world, cluster, admin, rollouts):
    world.nodes()
    key = Key(world.ns, "Rollout", "referring")
    referring = {"replicas": 2, "workloadRef": {"kind": "Deployment", "name": "web"}, "strategy": {"canary": {}}}
    world.api.create({"kind": "Rollout", "metadata": {"namespace": world.ns, "name": key.name}, "spec": referring})
    with pytest.raises(Refused, match="Deployment web, which was not found"):
        previews.preview_edit(admin, cluster, key, "zones=a,b")
    web = world.deploy("web", 0)
    job = apply(admin, cluster, key, "zones=a,b")
    assert (job.state, job.key, "Argo Rollouts takes the update" in job.message) == ("succeeded", web, True)
    assert labels.ROLLOUT_HASH in world.pod_spec(web)[RULES][0]["matchLabelKeys"]
    undo(admin, cluster, key)
    assert (RULES in world.pod_spec(web), world.get(key)["spec"]) == (False, referring)
