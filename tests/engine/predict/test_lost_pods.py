"""Which lost pods come back, and when a Pending pod may preempt."""

import pytest

from placement.engine.predict import drill, drill_notes
from placement.sandbox import manifests as m
from tests.support.snapshots import NS, assessed, deployment, nodes, running, state_of, stateful_set

DISRUPTED = [{"type": "DisruptionTarget"}]
PORT = [{"name": "app", "ports": [{"containerPort": 80, "hostPort": 80}]}]
HOST = "kubernetes.io/hostname"


def losing_a(*objects):
    state = state_of(*objects)
    return {loss.name: loss for loss in drill.drill(state, state.index.names(state.index.zones["a"])).workloads}


def policy(action):
    exit_code = {"action": "FailJob", "onExitCodes": {"operator": "In", "values": [42]}}
    return {"podFailurePolicy": {"rules": [exit_code, {"action": action, "onPodConditions": DISRUPTED}]}}


@pytest.mark.parametrize(
    ("spec", "status", "rescheduled"),
    [
        ({}, {}, 2),
        ({"backoffLimit": 0}, {}, 0),
        ({"backoffLimit": 1}, {}, 0),
        ({"backoffLimit": 2}, {}, 2),
        ({}, {"failed": 5}, 0),
        ({"backoffLimit": 0, **policy("Ignore")}, {}, 2),
        ({"backoffLimit": 0, **policy("Count")}, {}, 0),
        (policy("FailJob"), {}, 0),
        ({"backoffLimitPerIndex": 2}, {"failed": 40}, 2),
        ({"backoffLimitPerIndex": 1}, {}, 1),
        ({"backoffLimitPerIndex": 1, "maxFailedIndexes": 4}, {"failedIndexes": "3,5-6"}, 1),
        ({"backoffLimitPerIndex": 1, "maxFailedIndexes": 3}, {"failedIndexes": "3,5-6"}, 0),
        ({"backoffLimitPerIndex": 5, **policy("FailIndex")}, {}, 0),
    ],
)
def test_a_job_retries_only_within_its_limits(spec, status, rescheduled):
    job = m.job(NS, "settle", 3) | {"status": status}
    job["spec"] |= spec
    objects = running(job, "a1 a2 b1")
    objects[1]["metadata"]["annotations"]["batch.kubernetes.io/job-index-failure-count"] = "1"
    loss = losing_a(*nodes(), *objects)["settle"]
    assert (loss.lost, loss.rescheduled, loss.pending) == (2, rescheduled, 0)
    assert loss.job_fails == ("Job settle fails" in loss.reason) == (rescheduled < 2)
    waits_for_deletion = "podFailurePolicy" in spec
    assert (loss.replaced_after_seconds is None) == (waits_for_deletion or not rescheduled)


@pytest.mark.parametrize("missing", [frozenset(), frozenset({"jobs"})])
def test_a_drill_says_so_if_it_could_not_read_a_lost_pods_job(missing):
    state = state_of(*nodes(), *running(m.job(NS, "settle", 1), "a1"), missing=missing)
    notes = drill_notes.notes(state.snapshot, drill.drill(state, state.index.names(state.index.zones["a"])).workloads)
    assert any("retries a lost pod is unknown" in note for note in notes) == bool(missing)


def low(placed, **more):
    return deployment(placed, name="low", priority=-10, **more)


@pytest.mark.parametrize(
    ("others", "own", "may_preempt"),
    [
        (low("a1", cpu="4"), {}, True),
        (low("a1", cpu="4"), {"preemptionPolicy": "Never"}, False),
        (low("a1", cpu="4"), {"cpu": "5"}, False),
        ([*low("a1", cpu="1"), *deployment("a1", name="peer", cpu="3")], {"cpu": "2"}, False),
        ([*low("a1", cpu="3"), *deployment("a1", name="peer", cpu="1")], {"cpu": "2"}, True),
        ([*low("a1", cpu="3"), *deployment("a1", name="peer")], {"cpu": "2", "affinity": m.apart("peer")}, False),
        (low("a1"), {"affinity": m.apart("low", HOST)}, True),
        (low("a1", affinity=m.apart("web", HOST)), {}, True),
        (low("a1", containers=PORT), {"containers": PORT}, True),
        ([*low("a1"), *deployment("a1", name="peer", containers=PORT)], {"containers": PORT}, False),
        (low("a1", cpu="4"), {"rules": [m.spread("web", "rack")]}, False),
    ],
)
def test_preemption_is_named_only_where_it_would_let_the_pod_in(others, own, may_preempt):
    (pending,) = assessed(state_of(*nodes("a", 1), *others, *deployment("-", **own))).pending_pods
    assert pending.summary.startswith("No node can take it")
    assert bool(pending.unknown) == may_preempt


def test_a_pod_that_waits_for_its_disk_gains_nothing_by_preempting():
    database = stateful_set("a1 b1 c1", name="db", storage="zonal")
    loss = losing_a(*nodes(per_zone=1), *database, *low("a1 b1 c1", cpu="3900m"))["db"]
    assert (loss.pending, loss.unknown) == (1, [])
