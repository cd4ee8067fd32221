import pytest

from placement.engine.cluster import labels
from placement.engine.cluster.declared import DeclaredObjective, Exemption, Scope
from placement.engine.cluster.selectors import equal_to
from placement.sandbox import manifests
from tests.support.judging import judgement, labelled, requiring
from tests.support.snapshots import NS, assessed, deployment, nodes, running, state_of, stateful_set

THREE = "a1 b1 c1"
WEB = equal_to({"app": "web"})


def owned_by(kind, objects):
    reference = {"apiVersion": "example.com/v1", "kind": kind, "name": "x", "controller": True}
    objects[0]["metadata"]["ownerReferences"] = [reference]
    return objects


@pytest.mark.parametrize(
    ("objects", "objective", "why"),
    [
        (deployment("a1"), "keep=0 recover=eventually", "one replica"),
        (deployment("a1 b1"), "keep=1 recover=no", "2 replicas"),
        (deployment("a1 " * 10), "keep=3 recover=no", "a third"),
        (stateful_set(THREE), "keep=1 recover=no", "a third"),
        (labelled(stateful_set(THREE), app="etcd"), "keep=majority recover=no", "etcd"),
        (labelled(stateful_set("a1 b1"), app="etcd"), "keep=1 recover=no", "2 replicas"),
        (labelled(deployment(THREE), app="vault", component="webhook"), "keep=1 recover=no", "a third"),
        (owned_by("RabbitmqCluster", stateful_set(THREE)), "keep=majority recover=no", "RabbitMQ"),
        (
            [*stateful_set(THREE), manifests.budget(NS, "b", "web", minAvailable=2)],
            "keep=majority recover=no",
            "budget",
        ),
        ([*deployment(THREE), manifests.budget(NS, "b", "web", minAvailable=2)], "keep=1 recover=no", "a third"),
        (requiring("recover=10m", deployment(THREE)), "keep=1 recover=10m", "The rest is the default"),
        (deployment(THREE, annotations={labels.OBJECTIVE: "keep=2"}), "keep=2 recover=no", "annotation"),
    ],
)
def test_the_default_fills_what_is_not_declared_and_says_why(objects, objective, why):
    found = judgement(state_of(*nodes(), *objects))
    assert found.objective == objective
    assert why in found.why


@pytest.mark.parametrize(
    "objects", [running(manifests.workload("DaemonSet", NS, "web", None), "a1"), [manifests.deployment(NS, "web", 0)]]
)
def test_some_workloads_have_no_objective_even_in_a_namespace_that_has_one(objects):
    assert judgement(state_of(*nodes(), *objects, objectives=(DeclaredObjective(Scope(NS), "keep=1"),))) is None


def test_each_source_wins_over_those_after_it():
    scopes = {"workload": Scope(NS, "Deployment", "web"), "selector": Scope(selector=WEB), "namespace": Scope(NS)}
    order = ["workload", "annotation", "selector", "namespace", "namespace-annotation", "default"]
    lines = {source: f"keep={10 + rank}" for rank, source in enumerate(order)}
    for rank, winner in enumerate(order):
        present = order[rank:]
        web = requiring(lines["annotation"], deployment(THREE)) if "annotation" in present else deployment(THREE)
        annotations = {labels.OBJECTIVE: lines["namespace-annotation"]} if "namespace-annotation" in present else {}
        namespace = {"kind": "Namespace", "metadata": {"name": NS, "annotations": annotations}}
        declared = tuple(DeclaredObjective(scopes[source], lines[source]) for source in present if source in scopes)
        found = judgement(state_of(*nodes(), namespace, *web, objectives=declared))
        assert (found.source, found.needed) == (winner, 1 if winner == "default" else 10 + rank)


@pytest.mark.parametrize("line", ["keep=most", "", "keep=1 " * 1000])
def test_a_bad_annotation_is_unknown_and_never_the_default(line):
    state = state_of(*nodes(), *requiring(line, deployment(THREE)))
    found = judgement(state)
    assert (found.result, found.source) == ("unknown", "annotation")
    assert "cannot be read" in found.summary
    assert assessed(state).verdicts.survives_zone_loss.answer == "unknown"


def test_two_selectors_that_disagree_are_unknown():
    other = equal_to({"tier": "front"})
    declared = (DeclaredObjective(Scope(selector=WEB), "keep=1"), DeclaredObjective(Scope(selector=other), "keep=3"))
    found = judgement(state_of(*nodes(), *labelled(deployment(THREE), tier="front"), objectives=declared))
    assert found.result == "unknown"
    assert "keep=1" in found.summary
    assert "keep=3" in found.summary


@pytest.mark.parametrize(
    ("scope", "result"),
    [
        (Scope(NS, "Deployment", "web"), "exempt"),
        (Scope(NS), "exempt"),
        (Scope(selector=WEB), "exempt"),
        (Scope("x"), "fail"),
    ],
)
def test_an_exemption_keeps_the_causes_and_drops_the_finding(scope, result):
    state = state_of(
        *nodes(), *deployment("a1 a2"), exemptions=(Exemption(scope, "a test rig", "admin", "2030-01-01"),)
    )
    found = judgement(state)
    assert (found.result, found.unexempted, found.causes) == (result, "fail", ("too-few-left",))
    assert ("objective-missed" in [finding.code for finding in assessed(state).findings]) == (result == "fail")
