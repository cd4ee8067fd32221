"""Edits on clusters whose admission control changes pods, or restricts their users."""

import base64
import json
from contextlib import contextmanager

import pytest

from placement.engine.cluster import labels
from placement.kube.errors import KubeError
from placement.sandbox import manifests as m
from placement.sandbox.api import path
from placement.sandbox.processes import wait_for
from placement.services.editing import applying, exports, previews
from placement.services.mirroring import sync
from tests.support.actions import finish, undo
from tests.support.admission import served_webhook

ADMISSION = "/apis/admissionregistration.k8s.io/v1"
NEW_PODS = [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}]
RESTRICTED = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}


@contextmanager
def configured(world, plural, kind, **body):
    manifest = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": world.ns}, **body}
    world.api.call("POST", f"{ADMISSION}/{plural}", manifest)
    try:
        yield
    finally:
        world.api.call("DELETE", f"{ADMISSION}/{plural}/{world.ns}")


def only_here(world):
    return {"matchLabels": {"kubernetes.io/metadata.name": world.ns}}


def dry_run(world, pod):
    return world.api.call("POST", path("Pod", world.ns), {"apiVersion": "v1", **pod}, dryRun="All")


@contextmanager
def adding_affinity(world, affinity):
    patch = json.dumps([{"op": "add", "path": "/spec/affinity", "value": affinity}]).encode()
    response = {"allowed": True, "patchType": "JSONPatch", "patch": base64.b64encode(patch).decode()}
    with (
        served_webhook(world, NEW_PODS, lambda: response) as webhook,
        configured(world, "mutatingwebhookconfigurations", "MutatingWebhookConfiguration", webhooks=[webhook]),
    ):
        wait_for(lambda: "affinity" in dry_run(world, m.pod(world.ns, "probe"))["spec"], "the webhook to work")
        yield


def test_a_preview_carries_over_what_a_webhook_adds(world, cluster, admin):
    world.nodes()
    with adding_affinity(world, m.in_zones("a", "b")):
        key = world.deploy("web", 4, rules=[m.sound_spread("web", hard=False)])
        preview = previews.preview_edit(admin, cluster, key, "spread=hard")
        assert (preview.rollout["after"], preview.rollout["certain"]) == ({"a": 2, "b": 2}, True)
        assert {warning["code"]: warning["fields"] for warning in preview.warnings} == {
            "added-at-admission": {"changed": ["required node affinity"]},
            "admission-unchecked": {},
        }
        assert finish(applying.start(admin, preview)).state == "succeeded"
        assert world.zones(key) == {"a": 2, "b": 2}
        # This webhook overwrites a pod's own zones, which nothing so far shows.
        assert not previews.preview_edit(admin, cluster, key, "zones=a").rollout["certain"]


@contextmanager
def user_range(world):
    """Stands in for OpenShift's restricted-v2, which refuses a user outside the namespace's range."""
    in_range = (
        "object.spec.?initContainers.orValue([]).all(container, "
        "container.?securityContext.?runAsUser.orValue(1000650000) >= 1000650000)"
    )
    policy = {
        "matchConstraints": {"resourceRules": NEW_PODS, "namespaceSelector": only_here(world)},
        "validations": [{"expression": in_range, "message": "outside the range"}],
    }
    binding = {"policyName": world.ns, "validationActions": ["Deny"]}

    def refuses():
        outsider = {"name": "init", "image": "x", "securityContext": RESTRICTED | {"runAsUser": 65534}}
        try:
            dry_run(world, m.pod(world.ns, "probe", initContainers=[outsider], **restricted()))
        except KubeError as error:
            return "outside the range" in str(error)
        return False

    with (
        configured(world, "validatingadmissionpolicies", "ValidatingAdmissionPolicy", spec=policy),
        configured(world, "validatingadmissionpolicybindings", "ValidatingAdmissionPolicyBinding", spec=binding),
    ):
        wait_for(refuses, "the policy to take effect")
        yield


def restricted(**security):
    return {
        "containers": [{"name": "app", "image": "example.invalid/app:1", "securityContext": RESTRICTED}],
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}, **security},
    }


def restrict(world, **annotations):
    metadata = {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}, "annotations": annotations}
    world.api.patch("Namespace", "", world.ns, {"metadata": metadata})
    world.nodes("a", 1)


def waiter_user(world, key):
    return world.pod_spec(key)["initContainers"][0]["securityContext"].get("runAsUser")


@pytest.mark.parametrize("user_from", ["the namespace", "the pod"])
def test_the_init_container_names_no_user_where_it_is_given_one(world, cluster, admin, user_from):
    if user_from == "the pod":
        restrict(world)
        key = world.deploy("web", 1, **restricted(runAsUser=1000650001))
    else:
        restrict(world, **{"openshift.io/sa.scc.uid-range": "1000650000/10000"})
        key = world.deploy("web", 1, **restricted())
    original = world.get(key)["spec"]
    preview = previews.preview_edit(admin, cluster, key, "expose-zone=on")
    assert not any("runAsUser" in text for text in (preview.diff, *exports.of(preview).values()))
    with user_range(world):
        assert finish(applying.start(admin, preview)).state == "succeeded"
    assert waiter_user(world, key) is None
    assert undo(admin, cluster, key).state == "succeeded"
    assert world.get(key)["spec"] == original


def test_elsewhere_it_names_a_user_until_the_cluster_assigns_them(world, cluster, admin):
    restrict(world)
    key = world.deploy("web", 1, **restricted())

    def expose():
        sync.fresh(cluster)
        return finish(applying.start(admin, previews.preview_edit(admin, cluster, key, "expose-zone=on"))).state

    assert (expose(), waiter_user(world, key)) == ("succeeded", 65534)
    annotations = {labels.OPENSHIFT_USER_RANGE: "1000650000/10000"}
    world.api.patch("Namespace", "", world.ns, {"metadata": {"annotations": annotations}})
    assert (expose(), waiter_user(world, key)) == ("succeeded", None)
    assert (undo(admin, cluster, key).state, waiter_user(world, key)) == ("succeeded", 65534)
