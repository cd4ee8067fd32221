from collections import Counter

import pytest
from msgspec.structs import asdict, replace

from placement.engine.cluster import labels
from placement.engine.cluster.objects import SYSTEM_PRIORITY, Autoscaler, Claim, Key, Owner, Status, Strategy, Volume
from placement.engine.cluster.rules import Rules
from placement.engine.cluster.snapshot import by_name
from placement.engine.rebalance.guards import SCHEDULED, Guards, Obstacle
from tests.engine.rebalance.builders import NOW, app, budget, ends, in_zones, nodes, plan_of, reasons, snapshot

DESCHEDULER = "descheduler.alpha.kubernetes.io/prefer-no-eviction"
AUTOSCALER = "cluster-autoscaler.kubernetes.io/safe-to-evict"


def annotated(name, value):
    return {"pod": {"annotations": {name: value}}}


# What differs from a plain 2/1/0, the guards, and the reason; None where the pod moves.
CASES = {
    "opt-out on the workload": ({"annotations": {labels.OPT_OUT: "true"}}, {}, "opted-out"),
    "opt-out on the pods": (annotated(labels.OPT_OUT, "true"), {}, "opted-out"),
    "opt-out set to false": (annotated(labels.OPT_OUT, "false"), {}, None),
    "the descheduler's annotation": (annotated(DESCHEDULER, ""), {}, "opted-out"),
    "not safe to evict": (annotated(AUTOSCALER, "false"), {}, "opted-out"),
    "safe to evict": (annotated(AUTOSCALER, "true"), {}, None),
    "Karpenter's annotation": (annotated("karpenter.sh/do-not-disrupt", "true"), {}, "opted-out"),
    "Karpenter's old annotation": (annotated("karpenter.sh/do-not-evict", "true"), {}, "opted-out"),
    "mirror pods": (annotated(labels.MIRROR_POD, "x"), {}, "never-moves"),
    "a DaemonSet": ({"kind": "DaemonSet"}, {"move_operator_owned": True}, "never-moves"),
    "a Job": ({"kind": "Job"}, {"move_operator_owned": True}, "never-moves"),
    "static pods": ({"kind": "Node"}, {"move_operator_owned": True}, "never-moves"),
    "system-critical": ({"spec": {"priority": SYSTEM_PRIORITY}}, {}, "never-moves"),
    "priority at the threshold": ({"spec": {"priority": 100}}, {"priority_below": 100}, "high-priority"),
    "priority under the threshold": ({"spec": {"priority": 99}}, {"priority_below": 100}, None),
    "local storage": ({"spec": {"local_storage": True}}, {}, "local-storage"),
    "an ephemeral volume": ({"spec": {"ephemeral_volumes": (("tmp", None),)}}, {}, "local-storage"),
    "local storage, on request": ({"spec": {"local_storage": True}}, {"move_local_storage": True}, None),
    "an operator's Deployment": ({"owner": Owner("Kafka", "k")}, {}, "operator-owned"),
    "an operator's pods": ({"kind": "Rollout"}, {}, "operator-owned"),
    "an operator's pods, on request": ({"kind": "Rollout"}, {"move_operator_owned": True}, None),
    "a StatefulSet": ({"kind": "StatefulSet"}, {}, None),
    "a ReplicaSet": ({"kind": "ReplicaSet"}, {}, None),
    "young pods": ({}, {"min_pod_age_seconds": NOW + 1}, "too-young"),
    "old pods": ({}, {"min_pod_age_seconds": 600}, None),
    "too few replicas": ({}, {"min_replicas": 4}, "too-few-replicas"),
    "just enough replicas": ({}, {"min_replicas": 3}, None),
    "a rollout": ({"status": Status(observed=False, available=3)}, {}, "rolling-out"),
    "unready pods": ({"pod": {"ready": False}}, {}, "not-ready"),
    "a missing replica": ({"replicas": 4}, {}, "not-ready"),
    "another scheduler": ({"spec": {"scheduler": "volcano"}}, {}, "unknown"),
    "a claim that is gone": ({"pod": {"claims": ("data",)}}, {}, "no-room"),
    "a count left raised": ({"annotations": {labels.SURGE: "2"}}, {"surge": True}, "surging"),
    "surge": ({}, {"surge": True}, None),
    "surge of a StatefulSet": ({"kind": "StatefulSet"}, {"surge": True}, "cannot-surge"),
    "surge while paused": ({"strategy": Strategy(paused=True)}, {"surge": True}, "cannot-surge"),
    "surge under Argo CD": ({"replica_managers": ("argocd-controller",)}, {"surge": True}, "cannot-surge"),
    "surge with foreign costs": (annotated(labels.DELETION_COST, "5"), {"surge": True}, "cannot-surge"),
}


@pytest.mark.parametrize(("differs", "guards", "code"), CASES.values(), ids=CASES)
def test_2_1_0(differs, guards, code):
    plan = plan_of(snapshot(*app("2/1/0", **differs)), **guards)
    assert (len(plan.moves), reasons(plan).get("web")) == (0 if code else 1, code)


def test_bare_pods_never_move():
    plan = plan_of(snapshot(*app("2/1/0", pod={"controller": None})[1:]), move_sole_replica=True)
    assert (plan.moves, set(reasons(plan).values())) == ([], {"never-moves"})


@pytest.mark.parametrize("defaults", [Guards(), SCHEDULED], ids=["by hand", "scheduled"])
def test_a_sole_replica_moves_only_on_request(defaults):
    cluster = snapshot(*app("0/0/1", rules=Rules(node_terms=(in_zones("a"),))))
    assert reasons(plan_of(cluster, **asdict(defaults))) == {"web": "sole-replica"}
    assert len(plan_of(cluster, **asdict(replace(defaults, move_sole_replica=True))).moves) == 1


def test_surge_is_refused_under_an_autoscaler():
    autoscalers = by_name([Autoscaler("shop", "hpa", Owner("Deployment", "web"))])
    assert reasons(plan_of(snapshot(*app("2/1/0"), autoscalers=autoscalers), surge=True)) == {"web": "cannot-surge"}


def test_protected_pods_count_toward_skew():
    workload, *pods = app("4/1/1")
    pods[1:4] = [replace(pod, annotations={labels.OPT_OUT: "true"}) for pod in pods[1:4]]
    plan = plan_of(snapshot(workload, *pods))
    assert ([move.pod for move in plan.moves], ends(plan), reasons(plan)) == (
        ["web-0"],
        [3, 2, 1],
        {"web": "opted-out"},
    )


@pytest.mark.parametrize(
    ("start", "terms", "code"),
    [("3/0/0", (in_zones("a"),), "volume-pinned"), ("3/0/0", None, "volume-pinned"), ("2/1/0", None, None)],
    ids=["a zonal volume", "a volume that only one node has mounted", "a volume that two nodes have mounted"],
)
def test_a_shared_volume(start, terms, code):
    storage = {"claims": by_name([Claim("shop", "data", "pv")]), "volumes": by_name([Volume("", "pv", terms)])}
    plan = plan_of(snapshot(*app(start, pod={"claims": ("data",)}), **storage))
    assert (len(plan.moves), reasons(plan).get("web")) == (0 if code else 1, code)


BUDGETS = {
    "one at a time": ([budget(max_unavailable=1)], False, None),
    "none": ([budget(max_unavailable=0)], False, "budget-blocks"),
    "all must be available": ([budget(min_available="100%")], False, "budget-blocks"),
    "two budgets": ([budget(max_unavailable=1), budget("other", max_unavailable=1)], False, "budget-overlap"),
    "minAvailable 6 with a surge": ([budget(min_available=6)], True, None),
    "maxUnavailable 0 with a surge": ([budget(max_unavailable=0)], True, "budget-blocks"),
}


@pytest.mark.parametrize(("budgets", "surge", "code"), BUDGETS.values(), ids=BUDGETS)
def test_3_3_0_under_a_budget(budgets, surge, code):
    plan = plan_of(snapshot(*app("3/3/0"), *budgets), surge=surge)
    assert (len(plan.moves), reasons(plan).get("web")) == (0 if code else 2, code)


def two_namespaces():
    return snapshot(*app("6/0/0"), *app("0/6/0", "api", namespace="blog"))


CAPS = {
    "none": ({}, {"blog": 4, "shop": 4}),
    "5 a run": ({"max_per_run": 5}, {"blog": 4, "shop": 1}),
    "3 a namespace": ({"max_per_namespace": 3}, {"blog": 3, "shop": 3}),
    "2 a node": ({"max_per_node": 2}, {"blog": 2, "shop": 2}),
    "10 an hour, 9 spent": ({"max_per_hour": 10, "moves_in_last_hour": 9}, {"blog": 1}),
}


@pytest.mark.parametrize(("guards", "moves"), CAPS.values(), ids=CAPS)
def test_caps(guards, moves):
    plan = plan_of(two_namespaces(), **guards)
    assert Counter(move.namespace for move in plan.moves) == moves
    assert set(reasons(plan).values()) == ({"cap-reached"} if guards else set())


@pytest.mark.parametrize(
    "guards", [{"namespaces": ("shop",)}, {"exclude_namespaces": ("blog",)}, {"selector": "app in (web)"}], ids=str
)
def test_filters(guards):
    assert {move.name for move in plan_of(two_namespaces(), **guards).moves} == {"web"}


def test_a_held_workload_keeps_its_pods_and_takes_no_room():
    held = {Key("shop", "Deployment", "api"): Obstacle("backing-off", "Later.")}
    plan = plan_of(snapshot(*app("2/1/0"), *app("2/1/0", "api"), on=nodes(c1=1)), held=held)
    assert ([move.name for move in plan.moves], reasons(plan)) == (["web"], {"api": "backing-off"})


def test_caps_and_minimums_are_on_for_schedules_and_off_by_hand():
    limits = [name for name in Guards.__struct_fields__ if name.startswith(("max_per_", "min_"))]
    assert len(limits) == 6
    assert all(getattr(SCHEDULED, name) and not getattr(Guards(), name) for name in limits)
