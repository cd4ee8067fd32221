"""Workloads that share a spread rule on purpose."""

import pytest

from placement.engine.cluster.difference import Difference
from placement.engine.findings.basis import RecordingState, Review
from placement.sandbox import manifests as m
from tests.support.snapshots import NS, assessed, deployment, nodes, state_of, workload_in

RULE = m.spread("", hard=False, labelSelector={"matchLabels": {"service": "shop"}})


def service(**selector):
    return {"kind": "Service", "metadata": {"namespace": NS, "name": "front"}, "spec": {"selector": selector}}


def twins(canary_rules=(RULE,)):
    shared = {"service": "shop"}
    return [
        *nodes(),
        *deployment("a1 b1 c1", rules=[RULE], pod_labels=shared),
        *deployment("a2", name="canary", rules=list(canary_rules), pod_labels=shared),
    ]


def shared_findings(*objects, **settings):
    findings = assessed(state_of(*objects, **settings)).findings
    return [finding for finding in findings if finding.code == "selector-shared"]


@pytest.mark.parametrize(
    ("objects", "severities"),
    [
        ([*twins(), service(service="shop")], []),
        ([*twins(), service(app="web")], ["warning"]),
        ([*twins(), service()], ["warning"]),
        ([*twins([]), service(service="shop")], ["warning"]),
        ([*twins([RULE | {"maxSkew": 3}]), service(service="shop")], ["warning"]),
    ],
    ids=["twins", "only one serves", "no selector", "no rule", "another rule"],
)
def test_a_shared_selector_is_sound_with_the_same_rule_and_service(objects, severities):
    assert [finding.severity for finding in shared_findings(*objects)] == severities


def test_without_services_it_says_what_was_not_checked():
    missing = frozenset({"services"})
    (finding,) = shared_findings(*twins(), missing=missing)
    assert (finding.severity, "Services were not read" in finding.message) == ("info", True)
    assert shared_findings(*twins([]), missing=missing)[0].severity == "warning"


def test_a_changed_service_reaches_only_the_workloads_that_asked_for_it():
    objects = [*twins(), *deployment("a1 b1", name="other")]
    before, after = state_of(*objects, service(service="shop")), state_of(*objects, service(app="web"))
    review = Review(Difference(before.snapshot, after.snapshot), after)
    holds = {}
    for name in ("web", "other"):
        workload = workload_in(before, name)
        holds[name] = review.holds(workload, RecordingState(before.snapshot).assess(workload)[1])
    assert holds == {"web": False, "other": True}
