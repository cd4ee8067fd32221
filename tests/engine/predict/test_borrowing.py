"""An edit of a Deployment is judged on the pods of the Argo Rollouts that run its template."""

import pytest

from placement.engine.cluster import labels, replicas
from placement.engine.constraints import defaults, line
from placement.engine.predict import trying
from placement.sandbox import manifests as m
from tests.support.snapshots import NS, deployment, judged, nodes, running, state_of, workload_in


def borrower(placed, **template):
    _, *pods = running(m.workload("Rollout", NS, "web", 0, **template), placed)
    for pod in pods:
        pod["metadata"]["name"] += "-canary"
        pod["metadata"]["labels"][labels.ROLLOUT_HASH] = "v1"
        pod["metadata"]["ownerReferences"] = [{"kind": "ReplicaSet", "name": "canary-v1", "controller": True}]
    spec = {"replicas": len(pods), "workloadRef": {"kind": "Deployment", "name": "web"}, "strategy": {"canary": {}}}
    return [{"kind": "Rollout", "metadata": {"namespace": NS, "name": "canary"}, "spec": spec}, *pods]


@pytest.mark.parametrize(("own_pods", "restarted"), [("", 4), ("c1 c2", 6)])
def test_the_rollouts_pods_restart(own_pods, restarted):
    result = judged(state_of(*nodes(), *deployment(own_pods), *borrower("c1 c1 c2 c2")), "zones=a,b")
    assert (result.rollout.before, result.rollout.restarted) == ({"c": restarted}, restarted)
    assert result.rollout.after == {"a": restarted // 2, "b": restarted // 2}
    assert [warning.code for warning in result.warnings] == ["starts-canary"]


def test_an_edit_that_strands_the_rollouts_pods_is_refused():
    state = state_of(*nodes(per_zone=1, cpu="2"), *deployment("", cpu="1"), *borrower("b1 b1 c1 c1", cpu="1"))
    assert [refusal.code for refusal in judged(state, "zones=a").refusals] == ["rollout-deadlock"]


def test_the_snapshot_afterwards_has_the_rollouts_new_pods_and_the_deployments_new_template():
    state = state_of(*nodes(), *deployment(""), *borrower("c1 c2"))
    trial = trying.try_edit(state, workload_in(state), line.parse("zones=a,b"))
    snapshot = trying.snapshot_after(state, workload_in(state), trial.edited)
    rollout = snapshot.rollouts[NS, "canary"]
    assert snapshot.distribution(snapshot.pods_of(rollout.key)) == {"a": 1, "b": 1}
    assert (rollout.editable, replicas.is_rolling(snapshot, rollout)) == (False, False)
    assert snapshot.deployments[NS, "web"].placement == trial.edited.placement


def test_a_default_starts_no_canary():
    state = state_of(*nodes(), *deployment("a1 a2"), *borrower("c1 c2"))
    default = defaults.Default("fleet", line.parse("spread=soft"))
    assert defaults.standing(state, workload_in(state), [default], defaults.History()).code == "skipped"
