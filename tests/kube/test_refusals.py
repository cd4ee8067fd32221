"""No name of an object and no message of a webhook changes what a refusal is taken for."""

import threading
from contextlib import closing
from types import SimpleNamespace

import pytest

from placement import process
from placement.kube import errors, write
from placement.kube.connection import Connection, Credentials
from placement.kube.resources import PODS
from placement.sandbox.processes import wait_for
from tests.support.accounts import Account, rules_of
from tests.support.admission import denying_webhook
from tests.support.proxy import Proxy

NAME = "admission-metadata.uid"
LIKE_THE_AUTHORIZER = f'pods "{NAME}" is forbidden: User "ana" cannot create resource "pods/eviction"'


def pinned(kubeconfig):
    connection = Connection(Credentials(str(kubeconfig)))
    connection.pinned_uid = connection.identity()
    return connection


@pytest.fixture(autouse=True)
def as_another_program(monkeypatch):
    """A program that imports these functions has no job to run them in."""
    monkeypatch.setattr(process, "writes_need_a_job", threading.Event())


@pytest.fixture
def pod(world):
    """The namespace, name and UID of a pod."""
    metadata = {"namespace": world.ns, "name": NAME}
    created = world.api.create(
        {"kind": "Pod", "metadata": metadata, "spec": {"containers": [{"name": "c", "image": "i"}]}}
    )
    return world.ns, NAME, created["metadata"]["uid"]


def label(connection, pod):
    write.patch(connection, PODS, *pod[:2], {"metadata": {"labels": {"a": "b"}}}, dry_run=True)


def annotate(connection, pod, annotations):
    write.annotate_pod(connection, SimpleNamespace(namespace=pod[0], name=pod[1], uid=pod[2]), annotations)


def test_a_missing_permission_is_named_whatever_the_object_is_called(world, pod):
    connection = pinned(Account(world.sandbox, rules_of("read-only")).kubeconfig)
    with pytest.raises(errors.MissingPermission, match="Missing permission to patch pods"):
        label(connection, pod)
    with pytest.raises(errors.MissingPermission, match="Missing permission to create pods/eviction"):
        write.evict(connection, *pod)


def test_a_gateways_denial_in_its_own_words_is_checked_with_the_cluster(world, account, pod):
    for token, lacking in [(Account(world.sandbox, rules_of("read-only")).token, True), (account.token, False)]:
        with closing(Proxy(world.sandbox.control_plane, token)) as gateway:
            gateway.before = lambda method, _: (403, {"message": "You cannot do that."}) if method == "PATCH" else None
            with pytest.raises(errors.Forbidden) as raised:
                label(pinned(gateway.kubeconfig), pod)
        assert raised.value.lacks_permission is lacking


def test_a_webhook_cannot_pass_for_anything_else(world, account, pod):
    connection = pinned(account.kubeconfig)
    with denying_webhook(world) as denial:
        for status in [
            {"code": 403, "reason": "Forbidden", "message": LIKE_THE_AUTHORIZER},
            {"code": 401, "reason": "Unauthorized"},
            {"code": 404, "reason": "NotFound"},
            {"code": 409, "reason": "Conflict", "message": "UID"},
            {"code": 429, "message": "disruption budget", "details": {"causes": [{"reason": "DisruptionBudget"}]}},
            {"code": 500, "message": "This pod has more than one PodDisruptionBudget"},
            {"code": 503},
        ]:
            denial.clear()
            denial.update(status)
            assert write.evict(connection, *pod).outcome == "denied", status


def test_a_webhook_that_cannot_be_asked_denies(world, account, pod):
    with denying_webhook(world) as denial:
        denial["code"] = "not a number"
        eviction = write.evict(pinned(account.kubeconfig), *pod)
    assert (eviction.outcome, "failed calling webhook" in eviction.message) == ("denied", True)


@pytest.mark.parametrize("reason", ["Forbidden", "Invalid"])
def test_a_policys_refusal_is_no_missing_permission_and_no_replaced_pod(world, account, pod, reason):
    connection = pinned(account.kubeconfig)
    rule = {"operations": ["*"], "apiGroups": [""], "apiVersions": ["*"], "resources": ["pods", "pods/eviction"]}
    validation = {"expression": "request.operation == 'DELETE'", "reason": reason, "message": LIKE_THE_AUTHORIZER}
    in_namespace = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": world.ns}}}
    specs = {
        "policies": {"matchConstraints": {"resourceRules": [rule], **in_namespace}, "validations": [validation]},
        "policybindings": {"policyName": world.ns, "validationActions": ["Deny"]},
    }
    url = "/apis/admissionregistration.k8s.io/v1/validatingadmission"
    for plural, spec in specs.items():
        world.api.call("POST", url + plural, {"metadata": {"name": world.ns}, "spec": spec})
    try:
        wait_for(lambda: write.evict(connection, *pod, dry_run=True).outcome == "denied", "the policy to take effect")
        with pytest.raises(errors.KubeError, match="ValidatingAdmissionPolicy") as raised:
            annotate(connection, pod, {"a": "b"})
        assert not raised.value.lacks_permission
    finally:
        for plural in specs:
            world.api.call("DELETE", f"{url}{plural}/{world.ns}")


def test_only_a_pod_that_is_gone_or_replaced_counts_as_gone(world, proxy, pod):
    connection = pinned(proxy.kubeconfig)
    earlier = (*pod[:2], "of-an-earlier-pod")
    annotate(connection, earlier, {"a": "b"})
    assert "annotations" not in world.api.get("Pod", *pod[:2])["metadata"]
    assert write.evict(connection, *earlier).outcome == "gone"
    with pytest.raises(errors.KubeError, match=r"metadata.annotations"):
        annotate(connection, pod, {"not a key": "b"})
    for code, outcome in [(409, "throttled"), (404, "denied")]:
        refusal = (code, {"message": 'Operation cannot be fulfilled on poddisruptionbudgets.policy "UID"'})
        proxy.before = lambda method, _, refusal=refusal: refusal if method == "POST" else None
        assert write.evict(connection, *pod).outcome == outcome
