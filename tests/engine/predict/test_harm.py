import pytest

from placement.engine.cluster import labels
from placement.sandbox import manifests as m
from tests.support.snapshots import deployment, judged, nodes, state_of, stateful_set


def codes(problems):
    return [problem.code for problem in problems]


def strategy(**rolling):
    return {"strategy": {"rollingUpdate": rolling}}


@pytest.mark.parametrize(
    ("workload", "after", "restarted", "warning"),
    [
        (deployment("c1 c1 c2 c2"), {"a": 2, "b": 2}, 4, None),
        (deployment("c1 c1 c2 c2", spec={"strategy": {"type": "Recreate"}}), {"a": 2, "b": 2}, 4, "downtime"),
        (deployment("c1 c1 c2 c2", spec={"paused": True}), {"c": 4}, 0, "held-back"),
        (stateful_set("c1 c1 c2 c2"), {"a": 2, "b": 2}, 4, None),
        (
            stateful_set("c1 c1 c2 c2", spec={"updateStrategy": {"rollingUpdate": {"partition": 2}}}),
            {"a": 1, "b": 1, "c": 2},
            2,
            "held-back",
        ),
        (stateful_set("c1 c1 c2 c2", spec={"updateStrategy": {"type": "OnDelete"}}), {"c": 4}, 0, "held-back"),
    ],
    ids=["rolling", "Recreate", "paused", "StatefulSet", "partition 2", "OnDelete"],
)
def test_0_0_4_limited_to_a_and_b(workload, after, restarted, warning):
    result = judged(state_of(*nodes(), *workload), "zones=a,b")
    assert (result.rollout.before, result.rollout.after, result.rollout.restarted) == ({"c": 4}, after, restarted)
    assert (result.refusals, codes(result.warnings)) == ([], [warning] if warning else [])


def test_an_outcome_that_ties_decide_is_not_called_certain():
    assert judged(state_of(*nodes(), *deployment("c1 c1 c2 c2")), "zones=a,b").rollout.certain
    assert not judged(state_of(*nodes(), *deployment("c1 c1 c2 c2 c1")), "zones=a,b").rollout.certain


@pytest.mark.parametrize(("unavailable", "refusals"), [(0, ["rollout-deadlock"]), (1, [])])
def test_full_nodes_leave_no_room_to_surge(unavailable, refusals):
    state = state_of(*nodes("ab", 1, cpu="1"), *deployment("a1 b1", cpu="1", spec=strategy(maxUnavailable=unavailable)))
    result = judged(state, "spread=hard")
    assert codes(result.refusals) == refusals
    assert [each.constraints for each in result.ways_out] == ["spread=hard max-unavailable=1"] * len(refusals)


def test_a_paused_deployment_is_judged_by_what_resuming_it_would_do():
    state = state_of(*nodes("ab", 1, cpu="2"), *deployment("a1 a1 b1 b1", cpu="1", spec={"paused": True}))
    assert "Once every pod gets the new rules" in judged(state, "zones=a").refusals[0].message


def test_no_replicas_still_refuses_rules_that_no_node_meets():
    state = state_of(*nodes(), *deployment("", nodeSelector={labels.HOSTNAME: "a1"}))
    assert codes(judged(state, "zones=b").refusals) == ["strands-pods"]


def test_pods_that_were_pending_anyway_are_a_warning():
    state = state_of(*nodes("ab", 1, cpu="1"), *deployment("a1 b1 -", cpu="1", spec={"strategy": {"type": "Recreate"}}))
    result = judged(state, "spread=soft")
    assert (result.refusals, codes(result.warnings)) == ([], ["downtime", "still-pending"])


def test_in_a_cluster_that_can_grow_only_lack_of_room_is_forgiven():
    tight = (*nodes("ab", 1, cpu="2"), *deployment("a1 a1 b1 b1", cpu="1"))
    assert judged(state_of(*tight), "zones=a").refusals
    grown = judged(state_of(*tight, can_grow=True), "zones=a")
    assert (grown.refusals, grown.warnings[0].code) == ([], "needs-nodes")
    assert judged(state_of(*tight, can_grow=True), "zones=a min-domains=2").refusals
    pinned = state_of(*nodes(), *stateful_set("a1 b1 c1", storage="zonal"), can_grow=True)
    assert "data-web-2" in judged(pinned, "zones=a,b").refusals[0].message


def test_a_declared_zone_may_be_chosen_before_it_has_nodes():
    objects = (*nodes("ab"), *deployment("a1 b1"))
    assert "unknown-zone" in codes(judged(state_of(*objects), "zones=d").refusals)
    result = judged(state_of(*objects, can_grow=True, declared_zones=("d",)), "zones=d")
    assert (result.refusals, result.warnings[0].code) == ([], "needs-nodes")


@pytest.mark.parametrize(
    ("constraints", "meant"),
    [
        ("zones=eu-1a,eu-b1", "eu-1b"),
        ("zones=b", "eu-1b"),
        ("topology-key=zone", labels.ZONE),
        ("tags=anti-pod.topology-key=topology.kubernetes.io/node", labels.HOSTNAME),
    ],
)
def test_an_unknown_name_is_refused_with_the_nearest_valid_one(constraints, meant):
    state = state_of(*nodes(["eu-1a", "eu-1b"]), *deployment("eu-1a1 eu-1a2"))
    assert f"Did you mean {meant}?" in judged(state, constraints).refusals[0].message


@pytest.mark.parametrize(
    ("more", "stated"),
    [
        ({"schedulerName": "volcano"}, "volcano"),
        ({"resourceClaims": [{"name": "gpu"}]}, "resource claims"),
        ({"schedulingGates": [{"name": "quota"}]}, "scheduling gates"),
    ],
)
def test_what_is_not_modelled_is_stated(more, stated):
    result = judged(state_of(*nodes(), *deployment("a1 a2", **more)), "zones=a,b")
    assert not result.rollout.certain
    assert stated in result.warnings[0].message


def test_new_pods_are_as_large_as_admission_made_the_running_ones():
    objects = deployment("a1 b1", spec=strategy(maxUnavailable=0))
    for pod in objects[2:]:
        pod["spec"]["containers"].append(m.template("sidecar", cpu="500m")["spec"]["containers"][0])
    assert "600m cpu" in judged(state_of(*nodes("ab", 1, cpu="1"), *objects), "spread=hard").refusals[0].message


@pytest.mark.parametrize(("mode", "warnings"), [("ReadWriteOnce", ["single-node-volume"]), ("ReadWriteMany", [])])
def test_a_volume_that_one_node_at_a_time_can_mount_is_a_warning(mode, warnings):
    storage = m.claim("shop", "data", volumeName="pv", accessModes=[mode]), m.volume("pv", None)
    web = deployment("a1 a1", volumes=[{"name": "d", "persistentVolumeClaim": {"claimName": "data"}}])
    assert codes(judged(state_of(*nodes(), *storage, *web), "spread=soft").warnings) == warnings


def autoscaler(minimum):
    spec = {"scaleTargetRef": {"kind": "Deployment", "name": "web"}, "minReplicas": minimum, "maxReplicas": 9}
    return {"kind": "HorizontalPodAutoscaler", "metadata": {"namespace": "shop", "name": "web"}, "spec": spec}


@pytest.mark.parametrize(
    ("cpu", "others", "constraints", "refusals", "warnings"),
    [
        ("2", [], "zones=a,b", ["strands-pods"], []),
        ("1", [], "zones=a,b", [], []),
        ("1", [autoscaler(3)], "zones=a,b", ["strands-pods"], []),
        ("1", [autoscaler(3)], "spread=hard", [], []),
        ("1", deployment("a1 b1", "db"), "zones=a,b tags=anti-pod.app=db", ["strands-pods"], []),
        ("64", [], "spread=hard", [], ["still-pending"]),
    ],
    ids=["no room", "one pod", "the minimum", "room for it", "repelled", "never fitted"],
)
def test_no_replicas_is_judged_at_the_autoscalers_minimum_or_one_pod(cpu, others, constraints, refusals, warnings):
    state = state_of(*nodes("ab", 1, cpu="1500m"), m.node("c1", "c"), *deployment("", cpu=cpu), *others)
    result = judged(state, constraints)
    assert (codes(result.refusals), codes(result.warnings)) == (refusals, warnings)


@pytest.mark.parametrize(
    ("objects", "constraints", "is_warned"),
    [
        ([*nodes(), *deployment("a1 b1")], "zones=a", True),
        ([*nodes(), *deployment("a1")], "zones=a", True),
        ([*nodes(), *deployment("")], "zones=a", True),
        ([*nodes(), *deployment("a1 b1")], f"tags={labels.HOSTNAME}=a1|a2", True),
        ([*nodes(), *stateful_set("a1 a2", storage="zonal")], "spread=soft", True),
        ([*nodes(), *deployment("a1")], "spread=soft", False),
        ([*nodes(), *deployment("a1 a2")], "zones=a,b", False),
        ([*nodes("a"), *deployment("a1 a2")], "spread=soft", False),
    ],
)
def test_an_edit_that_leaves_a_workload_in_one_zone_is_warned_of(objects, constraints, is_warned):
    result = judged(state_of(*objects), constraints)
    assert (result.refusals, "single-zone" in codes(result.warnings)) == ([], is_warned)
