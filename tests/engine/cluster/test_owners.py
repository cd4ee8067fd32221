"""Who owns a workload or a pod, how many pods that owner wants, and which revision of a Rollout is the present one."""

import copy

import pytest

from placement.engine.cluster import labels, replicas
from placement.engine.constraints import ownership
from placement.engine.rebalance import guards
from placement.sandbox import manifests as m
from tests.support.snapshots import NS, assessed, deployment, judged, nodes, running, state_of, workload_in

OLM = {
    "apiVersion": "operators.coreos.com/v1alpha1",
    "kind": "ClusterServiceVersion",
    "name": "etcd",
    "controller": False,
}
POD_SET = {"apiVersion": "core.strimzi.io/v1beta2", "kind": "StrimziPodSet", "name": "web"}
ANCHORS = [
    {"apiVersion": "v1", "kind": "ConfigMap", "name": "anchor"},
    {"apiVersion": "v1", "kind": "Node", "name": "a1"},
    {"apiVersion": "apps/v1", "kind": "Deployment", "name": "other"},
    {"apiVersion": "app.k8s.io/v1beta1", "kind": "Application", "name": "shop"},
]


@pytest.mark.parametrize(
    ("metadata", "owner"),
    [
        ({"ownerReferences": [*ANCHORS, OLM]}, "ClusterServiceVersion etcd"),
        ({"ownerReferences": [OLM, POD_SET | {"controller": True}]}, "StrimziPodSet web"),
        ({"labels": {"addonmanager.kubernetes.io/mode": "Reconcile"}}, "AddonManager kube-addon-manager"),
        ({"labels": {"addonmanager.kubernetes.io/mode": "EnsureExists"}}, None),
        ({"ownerReferences": ANCHORS}, None),
    ],
)
def test_an_edit_that_an_owner_would_undo_is_refused_with_its_name(metadata, owner):
    objects = deployment("a1 b1")
    objects[0]["metadata"] |= metadata
    state = state_of(*nodes(), *objects)
    refusals = [refusal.message.partition(" owns this")[0] for refusal in judged(state, "zones=a,b").refusals]
    assert (
        refusals == [str(manager) for manager in ownership.managers(workload_in(state))] == ([owner] if owner else [])
    )


def owned_pods(*references, placed=("a1", "b1")):
    pods = [pod for pod in running(m.workload("Custom", NS, "web", 0), " ".join(placed)) if pod["kind"] == "Pod"]
    for pod in pods:
        pod["metadata"]["ownerReferences"] = list(references)
    return pods


@pytest.mark.parametrize(("references", "kinds"), [([*ANCHORS, POD_SET], ["StrimziPodSet"]), (ANCHORS, ["Pod", "Pod"])])
def test_pods_belong_to_a_custom_resource_that_does_not_call_itself_their_controller(references, kinds):
    assert [key.kind for key in state_of(*nodes(), *owned_pods(*references)).snapshot.workloads] == kinds


def obstacle(state, **allowed):
    found = guards.workload_obstacle(state, workload_in(state), guards.Guards(move_operator_owned=True, **allowed))
    return found and found.code


@pytest.mark.parametrize("stated", [None, "three", -1])
def test_a_wanted_count_that_was_not_read_is_said_to_be_unknown(stated):
    owner = POD_SET | {"metadata": {"namespace": NS, "name": "web"}, "spec": {"replicas": stated}}
    state = state_of(*nodes(), *owned_pods(POD_SET), owner, m.budget(NS, "two", "web", minAvailable=2))
    assessment = assessed(state)
    assert (workload_in(state).replicas, workload_in(state).replicas_known) == (2, False)
    assert "How many pods it wants is unknown" in assessment.verdicts.survives_zone_loss.reason
    assert "budget-blocks" not in [finding.code for finding in assessment.findings]
    assert (obstacle(state), obstacle(state, move_sole_replica=True)) == ("unknown", None)


def test_no_pod_moves_while_its_owner_in_the_file_wants_more_than_there_are():
    owner = POD_SET | {"metadata": {"namespace": NS, "name": "web"}, "spec": {"replicas": 3}}
    state = state_of(*nodes(), *owned_pods(POD_SET), owner)
    assert (workload_in(state).replicas, obstacle(state, move_sole_replica=True)) == (3, "not-ready")


def test_a_replica_set_tells_the_count_of_an_owner_that_was_not_read():
    _, replica_set, *pods = deployment("a1 b1")
    replica_set["spec"]["replicas"] = 3
    workload = workload_in(state_of(*nodes(), replica_set, *pods))
    assert (workload.kind, workload.replicas, workload.replicas_known) == ("Deployment", 3, True)


def mid_canary(key=labels.ROLLOUT_HASH):
    """A Rollout, its ReplicaSets and its pods: three stable ones in zone a, and a canary in each of b and c."""
    rollout = m.workload("Rollout", NS, "web", 5, rules=[m.spread("web", matchLabelKeys=[key])])
    rollout["spec"]["strategy"] = {"canary": {}}
    rollout["status"] = {"currentPodHash": "new", "stableRS": "aged", "availableReplicas": 5}
    replica_sets, pods = [], []
    for number, (revision, placed) in enumerate((("aged", "a1 a1 a2"), ("new", "b1 c1")), 1):
        _, replica_set, *own = copy.deepcopy(running(rollout | {"kind": "Deployment"}, placed))
        name = f"web-{revision}"
        replica_set["metadata"] |= {
            "name": name,
            "labels": {labels.ROLLOUT_HASH: revision},
            "annotations": {"rollout.argoproj.io/revision": str(number)},
            "ownerReferences": [
                {"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout", "name": "web", "controller": True}
            ],
        }
        # The API server fills in a ReplicaSet's defaults, and not a custom object's.
        replica_set["spec"]["template"]["spec"]["dnsPolicy"] = "ClusterFirst"
        replica_set["spec"]["replicas"] = len(own)
        replica_sets.append(replica_set)
        for pod in own:
            pod["metadata"] |= {
                "name": f"{name}-{len(pods)}",
                "creationTimestamp": f"2026-01-0{number}T00:00:00Z",
                "labels": {"app": "web", labels.ROLLOUT_HASH: revision},
                "ownerReferences": [{"kind": "ReplicaSet", "name": name, "controller": True}],
            }
            pods.append(pod)
    return rollout, replica_sets, pods


@pytest.mark.parametrize("known_by", ["manifest", "manifest without status", "workloadRef", "replica sets", "pods"])
def test_a_rollout_in_mid_canary_has_its_revisions_told_apart(known_by):
    rollout, replica_sets, pods = mid_canary()
    referring = rollout | {"spec": {"replicas": 5, "workloadRef": {"kind": "Deployment", "name": "web"}}}
    objects = {
        "manifest": [rollout, *replica_sets],
        "manifest without status": [rollout | {"status": {}}, *replica_sets],
        "workloadRef": [referring, *replica_sets],
        "replica sets": replica_sets,
        "pods": [],
    }[known_by]
    state = state_of(*nodes(), *objects, *pods)
    workload, assessment = workload_in(state), assessed(state)
    current = [
        pod.node for pod in state.snapshot.pods_of(workload.key) if replicas.is_current(state.snapshot, workload, pod)
    ]
    assert (current, assessment.rolling, assessment.skew) == (["b1", "c1"], True, 1)
    assert (workload.kind, workload.replicas_known) == ("Rollout", known_by not in ("replica sets", "pods"))
    assert obstacle(state, move_sole_replica=True) == "rolling-out"


@pytest.mark.parametrize(("key", "warned"), [(labels.ROLLOUT_HASH, False), (labels.TEMPLATE_HASH, True)])
def test_a_deployments_hash_label_does_nothing_for_a_rollout(key, warned):
    rollout, replica_sets, pods = mid_canary(key)
    findings = assessed(state_of(*nodes(), rollout, *replica_sets, *pods)).findings
    fixes = [finding.fixes[0].description for finding in findings if finding.code == "rollout-skew"]
    assert [labels.ROLLOUT_HASH in fix for fix in fixes] == ([True] if warned else [])
