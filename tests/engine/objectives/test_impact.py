"""What an edit or a move does to the objectives. Each case runs as on a small cluster and as on a large one."""

import pytest

from placement.engine.constraints import line
from placement.engine.objectives import impact
from placement.engine.predict import trying
from placement.engine.rebalance import impacts, plan
from placement.engine.rebalance.guards import Guards
from placement.engine.scheduler.state import ClusterState
from placement.sandbox import manifests as m
from tests.support.judging import at_rest, for_namespace, requiring, service, webhook
from tests.support.snapshots import NS, deployment, moved, nodes, state_of, workload_in


@pytest.fixture(autouse=True, params=[500, 0], ids=["in full", "as if large"])
def size(request, monkeypatch):
    monkeypatch.setattr(impact, "MOST_PODS_JUDGED_IN_FULL", request.param)


def of_edit(state, constraints, name="web", **more):
    workload = workload_in(state, name)
    edited = trying.try_edit(state, workload, line.parse(constraints)).edited
    return impact.compare(state, ClusterState(trying.snapshot_after(state, workload, edited)), [workload.key], **more)


def broken(found):
    return [(warning.fields["name"], *warning.fields["causes"]) for warning in found.warnings]


@pytest.mark.parametrize(
    ("placed", "objective", "constraints", "results", "expected"),
    [
        ("a1 b1 c1", "keep=1", "zones=a", ("pass", "fail"), [("web", "too-few-left")]),
        ("a1 b1 c1", "keep=1", "zones=a,b spread=hard", ("pass", "pass"), []),
        ("a1 b1 c1", "keep=majority", "zones=a,b spread=hard", ("pass", "fail"), [("web", "too-few-left")]),
        ("a1 a2 a1", "keep=1", "zones=a", ("fail", "fail"), []),
        ("a1 a2 a1", "keep=1", "zones=a,b,c spread=hard", ("fail", "pass"), []),
        ("a1", "recover=eventually", "zones=a", ("pass", "fail"), [("web", "blocked-by-rule")]),
        ("a1", "recover=eventually", "zones=a,b", ("pass", "pass"), []),
    ],
)
def test_only_a_met_objective_can_be_broken(placed, objective, constraints, results, expected):
    found = of_edit(state_of(*nodes(), *requiring(objective, deployment(placed))), constraints)
    assert [(change.before.result, change.after.result) for change in found.changes] == [results]
    assert broken(found) == expected


def test_a_rollout_that_cannot_be_predicted_is_not_said_to_pass():
    state = state_of(*nodes(), *deployment("a1 b1 c1"))
    found = of_edit(state, "spread=hard", doubts={workload_in(state).key: "Another scheduler."})
    assert [warning.fields["result"] for warning in found.warnings] == ["unknown"]


def test_dependants_break_with_what_they_need():
    api = requiring("needs=deployment/web", deployment("a1 b1", name="api"))
    front = requiring("needs=deployment/api", deployment("a1 b1", name="front"))
    found = of_edit(state_of(*nodes(), *deployment("a1 b1"), *api, *front, *deployment("a1 b1", name="z")), "zones=a")
    assert broken(found) == [("web", "too-few-left"), ("api", "dependency"), ("front", "dependency")]


def test_confining_a_webhook_breaks_those_that_it_covers():
    policy = [*deployment("a1 b1", name="policy"), service("policy"), webhook("policy")]
    state = state_of(*nodes(), *policy, *deployment("a1 b1 c1"), objectives=for_namespace("recover=eventually"))
    assert ("web", "dependency") in broken(of_edit(state, "zones=a", "policy"))


def test_other_namespaces_are_counted_and_not_named():
    dns = moved(deployment("a1 b1", name="coredns", pod_labels={"k8s-app": "kube-dns"}), "kube-system")
    found = of_edit(state_of(*nodes(), *dns, *deployment("a1 b1")), "zones=a", "coredns")
    assert broken(found) == [("coredns", "too-few-left"), ("web", "dependency")]
    told = found.told_to("kube-system")
    assert told.warnings[1].message == "It would break the objective of 1 more workload in other namespaces."
    assert "web" not in repr(told)
    assert "coredns" not in repr(found.told_to(NS))


def test_an_unattended_plan_leaves_alone_what_it_would_break():
    # Its rule wants the pod in c moved to a or b, where two of the three would then be.
    quorum = requiring("keep=majority", deployment("a1 b1 c1", name="quorum", affinity=m.in_zones("a", "b")))
    state = state_of(*nodes(), *at_rest(quorum), *at_rest(deployment("a1 a2 a1", rules=[m.sound_spread("web")])))

    def plan_without(held):
        return plan.plan(state, state.snapshot.workloads.values(), Guards(), now=2e9, held=held)

    assert broken(impacts.of_moves(state, plan_without({}).moves)) == [("quorum", "too-few-left")]
    harmless = impacts.harmless_plan(state, plan_without)
    assert {move.name for move in harmless.moves} == {"web"}
    assert [(skip.name, skip.code) for skip in harmless.skipped] == [("quorum", "breaks-objective")]
