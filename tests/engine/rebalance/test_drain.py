import pytest

from placement.engine.cluster import labels
from placement.engine.rebalance import drain, remains
from placement.engine.rebalance import plan as planner
from placement.engine.rebalance.guards import Guards
from placement.engine.scheduler.state import ClusterState
from placement.sandbox import manifests as m
from tests.support.snapshots import NS, deployment, down, running, state_of, stateful_set

DEDICATED = [{"key": "dedicated", "effect": "NoSchedule"}]
TOLERANT = {"tolerations": [{"operator": "Exists"}]}
A1, B1 = m.node("a1", "a"), m.node("b1", "b")
TAINTED = m.node("b1", "b", taints=DEDICATED)
WEB = deployment("a1 a1")
ZONAL = deployment("a1", "zonal", affinity=m.in_zones("a"))


@pytest.mark.parametrize(
    ("objects", "refused"),
    [
        pytest.param([B1, *WEB], False, id="an ordinary node"),
        pytest.param([TAINTED, *WEB], True, id="a tainted node"),
        pytest.param([down(B1), *deployment("a1", **TOLERANT)], True, id="a dead node, tolerated"),
        pytest.param([B1 | {"spec": {"unschedulable": True}}, *WEB], True, id="a cordoned node"),
        pytest.param([TAINTED], True, id="an empty zone and a tainted node"),
        pytest.param([TAINTED, *deployment("a1", **TOLERANT)], False, id="all tolerate the taint"),
        pytest.param([TAINTED, *WEB, *deployment("a1", "agent", **TOLERANT)], True, id="only one tolerates it"),
        pytest.param([B1, *ZONAL], True, id="selectors rule the node out for all"),
        pytest.param([B1, *WEB, *ZONAL], False, id="one is tied to the zone"),
        pytest.param([TAINTED, *deployment("a1", **TOLERANT), *ZONAL], False, id="one is tied, the rest tolerate"),
    ],
)
def test_the_last_zone_is_told_by_the_nodes_that_are_open_to_its_workloads(objects, refused):
    assert ("nowhere to run" in drain.why_last_zone(state_of(A1, *objects).snapshot, "a")) == refused


def available(manifest):
    replicas = manifest.get("spec", {}).get("replicas")
    return manifest | {"status": {"replicas": replicas, "availableReplicas": replicas}} if replicas else manifest


def drained(*objects, **given):
    """Returns the pods that a drain of zone a leaves, and its warnings."""
    snapshot = drain.cordoned(state_of(A1, *map(available, objects)).snapshot, "a")
    state, guards = ClusterState(snapshot), Guards(**given)
    plan = planner.plan(state, snapshot.workloads.values(), guards, now=0, drained_zone="a")
    remaining = remains.in_zone(state, "a", guards, plan.skipped, 0, plan.moves)
    warnings = remains.warnings(snapshot, guards, plan.moves, "a", remaining)
    return {pod.pod: pod for pod in remaining}, {warning.name: warning.code for warning in warnings}


@pytest.mark.parametrize(
    ("objects", "advice"),
    [
        ([m.node("b1", "b", cpu="50m"), *WEB], "Add room"),
        ([B1, *deployment("a1 b1", rules=[m.spread("web")])], "Make its spread rule soft"),
        ([B1, *deployment("a1 b1", affinity=m.apart("web"))], "Make the anti-affinity preferred"),
        ([B1, *deployment("a1 a1", affinity=m.in_zones("a"))], "Widen its node selector"),
        ([TAINTED, *WEB], "Tolerate the taint"),
        ([B1, m.node("b2", "b", cpu="50m"), *deployment("a1 b1", rules=[m.spread("web")])], "Make its spread rule"),
    ],
)
def test_advice_fits_what_turns_the_replacement_away(objects, advice):
    pod = drained(*objects)[0]["web-0"]
    fix = drain.with_fix(pod.code, "", pod.fields)
    assert (fix.startswith(f" Fix: {advice}"), "room" in fix) == (True, advice == "Add room")


def test_every_pod_that_stays_has_its_own_reason():
    mixed = deployment("a1 a1 b1", "mixed", affinity=m.in_zones("a", "b"))
    mixed[2]["metadata"]["annotations"] = {"zonewise.io/do-not-move": "true"}
    static = m.pod(NS, "proxy", annotations={labels.MIRROR_POD: "1"}, nodeName="a1")
    remaining, _ = drained(
        B1,
        *WEB,
        *mixed,
        static,
        *deployment("a1 a1", "left-out"),
        *stateful_set("a1", "db", storage="zonal"),
        *running(m.workload("DaemonSet", NS, "agent", None), "a1 b1"),
        selector="app!=left-out",
    )
    assert {name: (pod.code, pod.belongs_to_node) for name, pod in remaining.items()} == {
        "mixed-0": ("opted-out", False),
        "left-out-0": ("filtered-out", False),
        "left-out-1": ("filtered-out", False),
        "db-0": ("volume-pinned", False),
        "proxy": ("never-moves", True),
        "agent-0": ("never-moves", True),
    }


def test_a_plan_warns_of_what_goes_dark():
    objects = [B1, *WEB, *deployment("a1", "sole"), *stateful_set("a1 a1", "db", storage="zonal")]
    objects += stateful_set("a1 b1", "spread-db", storage="zonal")
    assert drained(*objects)[1] == {"sole": "dark-with-zone", "db": "dark-with-zone"}
    assert drained(*objects, move_sole_replica=True)[1] == {"sole": "dark-during-move", "db": "dark-with-zone"}
