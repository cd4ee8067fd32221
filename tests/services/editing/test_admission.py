"""Pods that admission control refuses never exist, so none of them is ever Pending."""

import uuid

import pytest

from placement.engine.cluster.objects import Key
from placement.engine.rebalance.guards import Guards
from placement.kube.errors import KubeError
from placement.models import Preview
from placement.sandbox import manifests as m
from placement.sandbox.api import path
from placement.sandbox.processes import wait_for
from placement.services.editing import applying, previews
from placement.services.mirroring import clusters, sync
from placement.services.rebalance import plans
from tests.services.rebalance.scene import app, arrange, nodes, reasons
from tests.support.accounts import Account, rules_of
from tests.support.actions import apply, finish

RECREATE = {"strategy": {"type": "Recreate"}}
POLICIES = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies"
BINDINGS = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings"


@pytest.fixture(scope="session")
def creating_account(sandbox):
    return Account(sandbox, [*rules_of("read-write"), {"apiGroups": [""], "resources": ["pods"], "verbs": ["create"]}])


@pytest.fixture
def trying(transactional_db, world, creating_account, admin):
    """The sandbox, with credentials that may dry-run pods."""
    return clusters.add(admin, "test", str(creating_account.kubeconfig))


def await_refusal(world, words, **pod):
    def is_refused():
        try:
            world.api.call("POST", path("Pod", world.ns), m.pod(world.ns, "probe", **pod), dryRun="All")
        except KubeError as error:
            return words in str(error)
        return False

    wait_for(is_refused, "admission control to take effect")


def restrict(world):
    enforced = {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}
    world.api.patch("Namespace", "", world.ns, enforced)
    await_refusal(world, "PodSecurity")


def limit_pods(world, most):
    metadata = {"namespace": world.ns, "name": "pods"}
    world.api.create({"kind": "ResourceQuota", "metadata": metadata, "spec": {"hard": {"pods": str(most)}}})
    await_refusal(world, "exceeded quota")


@pytest.fixture
def forbid_affinity(world):
    """Returns a function after which the namespace admits no pod with an affinity, and so no edited one."""
    metadata = {"name": f"no-affinity-{uuid.uuid4().hex[:8]}"}
    rule = {"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}
    policy = {
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": "!has(object.spec.affinity)", "message": "no affinity here"}],
    }
    binding = {
        "policyName": metadata["name"],
        "validationActions": ["Deny"],
        "matchResources": {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": world.ns}}},
    }
    world.api.call("POST", POLICIES, {"metadata": metadata, "spec": policy})

    def forbid():
        world.api.call("POST", BINDINGS, {"metadata": metadata, "spec": binding})
        await_refusal(world, "no affinity here", affinity=m.in_zones("a"))

    yield forbid
    for collection in (BINDINGS, POLICIES):
        world.api.call("DELETE", collection, fieldSelector=f"metadata.name={metadata['name']}")


def codes(problems):
    return [problem["code"] for problem in problems]


def test_a_preview_refuses_what_pod_security_would_and_stores_no_template(world, trying, admin):
    world.nodes()
    world.sandbox.create(m.storage_class("zonal"))
    web = m.deployment(world.ns, "web", 3, spec=RECREATE)
    web["spec"]["template"]["spec"]["containers"][0]["env"] = [{"name": "KEY", "value": "hunter2"}]
    db = m.stateful_set(world.ns, "db", 1, storage="zonal")
    db["spec"]["template"]["spec"]["containers"][0]["volumeMounts"] = [{"name": "data", "mountPath": "/data"}]
    keys = [world.run(web), world.run(db)]
    admitted = [previews.preview_edit(admin, trying, key, "spread=soft") for key in keys]
    for preview in admitted:
        assert (preview.refusals, "admission-unchecked" in codes(preview.warnings)) == ([], False)

    restrict(world)
    for key in keys:
        (refusal,) = previews.preview_edit(admin, trying, key, "spread=soft").refusals
        assert (refusal["code"], 'violates PodSecurity "restricted' in refusal["message"]) == ("pods-refused", True)
    assert "violates PodSecurity" in finish(applying.start(admin, admitted[0])).message
    assert (world.get(keys[0])["metadata"]["generation"], len(world.sandbox.pods(world.ns))) == (1, 4)
    assert "hunter2" not in str(list(Preview.objects.values()))


def test_a_preview_tries_the_edited_template_and_not_the_present_one(world, trying, admin, forbid_affinity):
    world.nodes()
    key = world.deploy("web", 2)
    forbid_affinity()
    assert previews.preview_edit(admin, trying, key, "spread=soft").refusals == []
    assert "no affinity here" in previews.preview_edit(admin, trying, key, "zones=a,b").refusals[0]["message"]


def test_a_full_quota_refuses_only_a_rollout_that_needs_an_extra_pod(world, trying, admin):
    world.nodes()
    key = world.deploy("web", 2)
    limit_pods(world, 2)
    refused = previews.preview_edit(admin, trying, key, "zones=a,b")
    assert "exceeded quota" in refused.refusals[0]["message"]
    (way_out,) = refused.ways_out
    assert "max-unavailable=1" in way_out["constraints"]
    assert apply(admin, trying, key, way_out["constraints"]).state == "succeeded"

    world.api.patch("ResourceQuota", world.ns, "pods", {"spec": {"hard": {"pods": "1"}}})
    await_refusal(world, "limited: pods=1")
    assert codes(previews.preview_edit(admin, trying, key, "zones=b,c").refusals) == ["pods-refused"]


def test_without_the_permission_a_preview_says_so_where_pods_stop_first(world, cluster, admin):
    world.nodes()
    key = world.deploy("web", 2)
    assert "admission-unchecked" not in codes(previews.preview_edit(admin, cluster, key, "zones=a,b").warnings)
    stopping = previews.preview_edit(admin, cluster, key, "zones=a,b max-unavailable=1")
    assert "admission-unchecked" in codes(stopping.warnings)


@pytest.mark.parametrize(
    ("build", "spec", "line"),
    [
        (m.deployment, {}, "zones=a,b"),
        (m.deployment, RECREATE, "zones=a,b"),
        (m.deployment, {}, "zones=a,b max-unavailable=100%"),
        (m.stateful_set, {}, "zones=a,b"),
        (m.stateful_set, {"podManagementPolicy": "Parallel"}, "zones=a,b"),
    ],
    ids=["surging", "Recreate", "all unavailable", "StatefulSet", "parallel StatefulSet"],
)
def test_a_change_whose_pods_are_not_created_is_rolled_back(
    world, cluster, admin, forbid_affinity, settings, build, spec, line
):
    settings.STALLED_ROLLOUT_SECONDS = 20
    world.nodes()
    key = world.run(build(world.ns, "web", 3, spec=spec))
    before = world.get(key)["spec"]
    forbid_affinity()
    job = apply(admin, cluster, key, line, deadline=1)
    assert (job.state, job.result["rolled_back"], "whole again" in job.message) == ("failed", True, True), job.message
    assert ("no affinity here" if build is m.deployment else "kubectl describe") in job.message
    assert (world.get(key)["spec"], sum(world.zones(key).values())) == (before, 3)


def test_a_rollback_says_so_when_the_old_pods_are_refused_too(world, cluster, admin, settings):
    settings.ROLLBACK_SECONDS = 1
    settings.STALLED_ROLLOUT_SECONDS = 20
    world.nodes()
    key = world.deploy("web", 3)
    before = world.get(key)["spec"]
    restrict(world)
    job = apply(admin, cluster, key, "zones=a,b max-unavailable=100%")
    assert (job.state, job.result["rolled_back"], job.result["zones"]) == ("failed", True, {})
    assert "0 of 3 pods are ready" in job.message
    assert ("violates PodSecurity" in job.message, "whole again" in job.message) == (True, False)
    assert world.get(key)["spec"] == before


def test_a_pod_is_not_moved_if_its_replacement_would_be_refused(world, trying, admin):
    web, _ = arrange(world, nodes(), app(world, "web", "a1 a1 b1"), app(world, "api", "a1 a1 b1"))

    def move(name, **guards):
        sync.fresh(trying)
        scope = Key(world.ns, "Deployment", name)
        return finish(plans.start(admin, plans.make(admin, trying, scope, Guards(ready_timeout_seconds=20, **guards))))

    pods = world.uids(web)
    limit_pods(world, 6)
    assert reasons(move("web", surge=True)) == {"web": "replacement-refused"}
    assert move("api").result["moved"] == 1
    restrict(world)
    job = move("web")
    assert (reasons(job), "violates PodSecurity" in job.message) == ({"web": "replacement-refused"}, True)
    assert (world.uids(web), world.get(web)["metadata"]["generation"]) == (pods, 1)
