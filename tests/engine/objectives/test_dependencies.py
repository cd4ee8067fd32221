import pytest

from placement.engine.objectives.judge import Judge
from placement.engine.predict.drill import drill
from tests.support.judging import for_namespace, judgement, requiring, service, webhook
from tests.support.snapshots import assessed, deployment, moved, nodes, state_of, stateful_set

RECOVER = for_namespace("recover=eventually")
NOT_ITSELF = {"objectSelector": {"matchExpressions": [{"key": "app", "operator": "NotIn", "values": ["policy"]}]}}


def guarded(placed="a1", *more, **hook):
    policy = [*deployment(placed, name="policy"), service("policy"), webhook("policy", **hook)]
    return state_of(*nodes(), *policy, *deployment("a1 b1 c1"), *more, objectives=RECOVER)


def codes(state, name):
    return {finding.code for finding in assessed(state, name).findings}


@pytest.mark.parametrize("kind", ["ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"])
def test_a_webhook_that_refuses_its_own_replacement_blocks_all_that_it_covers(kind):
    state = guarded(kind=kind)
    losses = drill(state, ["a1", "a2"]).workloads
    assert [(loss.lost, loss.rescheduled, loss.pending, loss.comeback.causes) for loss in losses] == [
        (1, 0, 0, ("dependency",))
    ] * 2
    web = judgement(state)
    assert (web.causes, web.worst_zone, [root.name for root in web.roots]) == (("dependency",), "a", ["policy"])
    assert "dependency-fragile" in codes(state, "policy")
    assert not {"dependency-fragile", "objective-missed"} & codes(state, "web")


def test_a_webhook_that_comes_back_delays_those_that_it_covers():
    state = guarded(**NOT_ITSELF)
    policy, web = judgement(state, "policy"), judgement(state)
    assert (policy.result, web.result) == ("pass", "pass")
    assert web.back_after_seconds > policy.back_after_seconds
    assert "dependency-fragile" in codes(state, "policy")


def test_two_webhooks_that_each_spare_only_themselves_block_each_other():
    spares_itself = {"matchExpressions": [{"key": "app", "operator": "NotIn", "values": ["mesh"]}]}
    mesh = [*deployment("a2", name="mesh"), service("mesh"), webhook("mesh", objectSelector=spares_itself)]
    judgements = Judge(guarded("a1", *mesh, **NOT_ITSELF)).all().values()
    assert [found.causes for found in judgements] == [("dependency",)] * 3


@pytest.mark.parametrize(
    ("placed", "hook", "result"),
    [
        ("a1 b1", {}, "pass"),
        ("a1", {"failurePolicy": "Ignore"}, "pass"),
        ("a1", {"clientConfig": {"url": "https://example.invalid"}}, "pass"),
        (
            "a1",
            {"rules": [{"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": ["*"]}]},
            "pass",
        ),
        (
            "a1",
            {"rules": [{"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": ["*/*"]}]},
            "fail",
        ),
        ("a1", {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "other"}}}, "pass"),
        ("a1", {"namespaceSelector": {"matchLabels": {"injection": "on"}}}, "unknown"),
        ("a1", {"matchConditions": [{"name": "some", "expression": "true"}]}, "unknown"),
        ("a1 b1", {"clientConfig": {"service": {"namespace": "other", "name": "unread"}}}, "unknown"),
    ],
)
def test_only_a_dark_fail_closed_webhook_on_these_pods_counts(placed, hook, result):
    assert judgement(guarded(placed, **hook)).result == result


def dns(placed):
    return moved(deployment(placed, name="coredns", pod_labels={"k8s-app": "kube-dns"}), "kube-system")


@pytest.mark.parametrize(
    ("placed", "spec", "causes"),
    [
        ("a1 b1", {}, ()),
        ("a1 a2", {}, ("dependency",)),
        ("a1", {}, ("dependency",)),
        ("a1 a2", {"dnsPolicy": "Default"}, ()),
        ("a1 a2", {"hostNetwork": True}, ()),
        ("a1 a2", {"hostNetwork": True, "dnsPolicy": "ClusterFirstWithHostNet"}, ("dependency",)),
    ],
)
def test_cluster_dns_fails_the_pods_that_use_it(placed, spec, causes):
    state = state_of(*nodes(), *dns(placed), *deployment("a1 b1 c1", **spec))
    assert judgement(state).causes == causes
    assert ("dependency-fragile" in codes(state, "coredns")) == ("b1" not in placed)


def test_a_chain_of_needs_is_shown_and_its_root_is_blamed_once():
    web = requiring("needs=deploy/api", deployment("a1 b1 c1"))
    api = requiring("needs=data/sts/db,deploy/web", deployment("a1 b1", name="api"))
    state = state_of(*nodes(), *web, *api, *moved(stateful_set("b1 b2", name="db"), "data"))
    assert judgement(state).summary == (
        "Without zone b, it needs shop/deployment/api, which needs data/statefulset/db, which has no pod left."
    )
    (blame,) = judgement(state, "db").risks
    assert "2 other workloads" in blame.message
    assert (judgement(state, "api").causes, judgement(state, "api").risks) == (("dependency",), ())


@pytest.mark.parametrize(
    ("needed", "result"),
    [
        (deployment("a1 b1", name="db"), "pass"),
        (deployment("a1", name="db"), "fail"),
        (requiring("keep=2", deployment("a1 b1", name="db")), "fail"),
        (requiring("keep=?", deployment("a1 b1", name="db")), "unknown"),
        ([], "unknown"),
    ],
)
def test_what_is_needed_must_stay_up_and_meet_its_own_objective(needed, result):
    web = requiring("needs=deploy/db", deployment("a1 b1 c1"))
    assert judgement(state_of(*nodes(), *web, *needed)).result == result
