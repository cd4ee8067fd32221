"""Predictions for pods that admission has changed."""

import pytest

from placement.engine.cluster import labels
from placement.engine.cluster.rules import REQUIRED
from placement.engine.predict import drill
from placement.engine.rebalance import guards
from placement.sandbox import manifests as m
from tests.support.snapshots import assessed, deployment, judged, nodes, state_of, workload_in

POOL = {"key": "pool", "operator": "In", "values": ["blue"]}
NODES = [*nodes("ab", extra_labels={"pool": "blue"}), *nodes("c")]


def requiring(*expressions):
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": list(expressions)}]}}}


def zones(*names):
    return {"key": labels.ZONE, "operator": "In", "values": list(names)}


def admitted(objects, only=slice(None), **fields):
    for pod in [found for found in objects if found["kind"] == "Pod"][only]:
        pod["spec"] |= fields
    return state_of(*NODES, *objects)


def codes(problems):
    return [problem.code for problem in problems]


@pytest.mark.parametrize(
    ("template", "pods", "line", "after", "uncertain"),
    [
        (None, requiring(POOL), "spread=hard", {"a": 3, "b": 3}, False),
        (requiring(zones("a", "b")), requiring(zones("a", "b"), POOL), "zones=b,c", {"b": 6}, False),
        (None, requiring(POOL), "zones=b,c", {"b": 6}, True),
        (requiring(zones("a", "b", "c")), requiring(POOL), "zones=b,c", {"b": 6}, True),
    ],
    ids=["untouched by the edit", "narrows the template's", "no term to narrow", "replaces the template's"],
)
def test_added_node_affinity_is_carried_over(template, pods, line, after, uncertain):
    result = judged(admitted(deployment("a1 a1 a2 b1 b1 b2", affinity=template), affinity=pods), line)
    assert (result.rollout.after, bool(result.rollout.unknown)) == (after, uncertain)
    assert "added-at-admission" in codes(result.warnings)


def test_added_anti_affinity_hangs_a_rollout_unless_it_names_the_revision():
    apart = m.apart("web")
    assert codes(judged(admitted(deployment("a1 b1 c1"), affinity=apart), "hosts=soft").refusals) == [
        "rollout-deadlock"
    ]
    apart["podAntiAffinity"][REQUIRED][0]["labelSelector"]["matchLabels"][labels.TEMPLATE_HASH] = "v1"
    result = judged(admitted(deployment("a1 b1 c1"), affinity=apart), "hosts=soft")
    assert (result.refusals, result.rollout.after) == ([], {"a": 1, "b": 1, "c": 1})


def test_an_added_spread_rule_is_kept_and_one_that_the_edit_doubles_is_doubted():
    state = admitted(deployment("a1 a2 b1 c1"), topologySpreadConstraints=[m.sound_spread("web", minDomains=4)])
    assert codes(judged(state, "hosts=soft").refusals) == ["strands-pods"]
    assert "spread rules" in judged(state, "spread=hard max-skew=2").rollout.unknown[0]


def test_what_kubernetes_itself_adds_is_no_difference():
    merged = m.sound_spread("web")
    merged["labelSelector"]["matchExpressions"] = [{"key": labels.TEMPLATE_HASH, "operator": "In", "values": ["v1"]}]
    usual = [{"key": labels.UNREACHABLE_TAINT, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}]
    web = deployment("a1 b1 c1", rules=[m.sound_spread("web")])
    result = judged(admitted(web, topologySpreadConstraints=[merged], tolerations=usual), "hosts=soft")
    assert (result.warnings, result.rollout.certain) == ([], True)
    (warning,) = judged(admitted(web, tolerations=[{"key": "spot", "operator": "Exists"}]), "hosts=soft").warnings
    assert warning.fields == {"changed": ["tolerations"]}


def test_pods_of_one_template_that_differ_make_every_prediction_uncertain():
    web = deployment("a1 b1 c1")
    web[0]["status"] = {"availableReplicas": 3}
    state = admitted(web, only=slice(1), affinity=requiring(POOL))
    (cause,) = judged(state, "spread=hard").rollout.unknown
    assert "differ in their required node affinity" in cause
    assert drill.drill(state, ["c1", "c2"]).workloads[0].unknown == [cause]
    assert assessed(state).verdicts.reschedulable.answer == "unknown"
    assert guards.workload_obstacle(state, workload_in(state), guards.Guards()).code == "unknown"
