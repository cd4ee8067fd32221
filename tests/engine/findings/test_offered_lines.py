"""A line that a finding or a Pending pod offers is accepted by the preview, and does what it is offered for."""

import pytest

from placement.engine.cluster import labels
from placement.engine.constraints import line
from placement.engine.fixes import planning
from placement.engine.predict import trying
from placement.engine.scheduler.state import ClusterState
from placement.sandbox import manifests as m
from tests.support.snapshots import assessed, deployment, down, nodes, state_of, stateful_set, workload_in

C_IS_DOWN = [*nodes("ab"), *map(down, nodes("c"))]
APART = {"affinity": m.apart("web")}
RECREATE = {"spec": {"strategy": {"type": "Recreate"}}}
CASES = {
    "one a zone, 1/1/0 and one Pending": (C_IS_DOWN, deployment("a1 b1 -", **APART), "restart-pending"),
    "one a zone, 1/1/1 and two Pending": (nodes(), deployment("a1 b1 c1 - -", **APART), "restart-pending"),
    "one a zone, with Recreate": (C_IS_DOWN, deployment("a1 b1 -", **APART, **RECREATE), "restart-pending"),
    "one a zone, and no node to surge to": (nodes(), deployment("a1 b1 c1", **APART), "rollout-deadlock"),
    "a dead soft key, 2/0/0": (
        nodes(),
        deployment("a1 a2", rules=[m.spread("web", "zone", hard=False)]),
        "single-zone",
    ),
    "a dead soft key, held to a zone": (
        nodes(),
        deployment("a1 a2", rules=[m.spread("web", "zone", hard=False)], affinity=m.in_zones("a")),
        "single-zone",
    ),
    "a dead soft key and a wrong selector": (
        nodes(),
        deployment("a1 b1", rules=[m.spread("other", "zone", hard=False)]),
        "selector-mismatch",
    ),
    "a dead hard key, all Pending": (nodes(), deployment("- - -", rules=[m.spread("web", "zone")]), "restart-pending"),
}


@pytest.mark.parametrize(("cluster", "web", "code"), CASES.values(), ids=CASES)
def test_each_line_is_accepted_and_clears_its_finding(cluster, web, code):
    state = state_of(*cluster, *web)
    assessment, workload = assessed(state), workload_in(state)
    fixes = [fix for finding in assessment.findings if finding.code == code for fix in finding.fixes]
    fixes += [fix for group in assessment.pending_pods for fix in group.fixes]
    lines = {fix.constraints for fix in fixes} - {""}
    assert lines
    for constraints in lines:
        edited, judgement, _ = trying.try_edit(state, workload, line.parse(constraints))
        assert judgement.refusals == [], constraints
        after = assessed(ClusterState(trying.snapshot_after(state, workload, edited)))
        left = {finding.code for finding in after.findings} & {code, "topology-key-missing"}
        assert (left, after.pending) == (set(), 0), constraints


@pytest.mark.parametrize(("cluster", "web", "code"), CASES.values(), ids=CASES)
def test_the_search_mends_it_too(cluster, web, code):
    state = state_of(*cluster, *web)
    (remedy,) = planning.plan(state.snapshot, planning.Request([workload_in(state).key], now=0))
    if workload_in(state).strategy.type == "Recreate":
        assert {advice.code for left in remedy.remains if left.code == code for advice in left.advice} == {
            "with-downtime"
        }
    else:
        assert code in remedy.clears, remedy


def test_a_stateful_set_is_offered_no_line_that_would_hang():
    (group,) = assessed(state_of(*C_IS_DOWN, *stateful_set("a1 b1 -", **APART))).pending_pods
    assert [fix.constraints for fix in group.fixes if "anti-affinity" in fix.description] == [""]


def test_a_key_is_not_replaced_by_one_that_no_node_has_either():
    bare = nodes()
    for node in bare:
        del node["metadata"]["labels"][labels.ZONE]
    found = assessed(state_of(*bare, *deployment("- -", rules=[m.spread("web", "zone")])))
    assert [fix.constraints for fix in found.pending_pods[0].fixes] == ["spread=soft"]
