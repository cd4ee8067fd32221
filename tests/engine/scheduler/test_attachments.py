"""Attach limits in drills and explanations. tests/differential holds the filter itself."""

import pytest

from placement.engine.cluster import replicas
from placement.engine.predict import drill
from placement.engine.scheduler import placing
from placement.sandbox import manifests as m
from tests.support.judging import judgement
from tests.support.snapshots import assessed, deployment, karpenter_nodes, node_pool, nodes, state_of

DRIVER = "disk.sandbox.zonewise.io"
SCRATCH = m.storage_class("scratch") | {"provisioner": DRIVER}
VOLUMES = [{"name": "tmp", "ephemeral": {"volumeClaimTemplate": {"spec": {"storageClassName": "scratch"}}}}]


def limit(node, count):
    drivers = [{"name": DRIVER, "allocatable": {"count": count}}]
    return {"kind": "CSINode", "metadata": {"name": node}, "spec": {"drivers": drivers}}


def with_scratch(placed, name="web"):
    objects = deployment(placed, name, volumes=VOLUMES)
    pods = [each["metadata"] for each in objects if each["kind"] == "Pod"]
    return objects + [m.claim(pod["namespace"], f"{pod['name']}-tmp", "scratch") for pod in pods]


@pytest.mark.parametrize(("count", "expected"), [(1, ("fail", ("no-room",))), (2, ("pass", ()))])
def test_a_node_at_its_limit_is_no_room(count, expected):
    state = state_of(*nodes("ab", 1), SCRATCH, limit("b1", count), *with_scratch("a1"), *with_scratch("b1", "db"))
    found = judgement(state).zones[0]
    assert (found.result, found.causes) == expected


def test_neither_of_two_pods_is_sure_of_the_last_attachment():
    state = state_of(*nodes("ab", 1), SCRATCH, limit("b1", 1), *with_scratch("a1"), *with_scratch("a1", "db"))
    assert [judgement(state, name).zones[0].result for name in ("web", "db")] == ["fail", "fail"]


def test_a_new_node_has_the_limit_of_the_one_that_it_is_like():
    limits = [limit("a1", 2), limit("b1", 2)]
    state = state_of(*karpenter_nodes("ab"), node_pool(zones="ab"), SCRATCH, *limits, *with_scratch("a1 a1 a1 b1 b1"))
    assert [(new.zone, new.nodes) for new in drill.drill(state, ["a1"]).new_nodes] == [("b", 2)]


def test_a_pending_pod_is_told_of_the_limit():
    state = state_of(*nodes("a", 1), SCRATCH, limit("a1", 1), *with_scratch("a1 -"))
    (pending,) = assessed(state).pending_pods
    assert f"at the limit of {DRIVER} volumes" in pending.summary
    assert pending.fixes[0].description.startswith("Move a pod with a volume off node a1")


def test_unread_limits_are_said_only_where_they_may_decide():
    unread = {"missing": frozenset({"csi_nodes"})}
    state = state_of(*nodes("a", 1), SCRATCH, *with_scratch("a1 -"), **unread)
    assert "CSINodes were not read" in assessed(state).pending_pods[0].unknown[0]
    another = replicas.unbound(state.snapshot.unplaced_pods[0])
    assert [bool(placing.place(state, another).doubt) for _ in range(4)] == [False, False, False, True]
