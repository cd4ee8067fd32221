import pytest

from placement.engine.cluster import labels
from placement.sandbox import manifests as m
from tests.support.snapshots import NS, assessed, deployment, down, nodes, state_of, stateful_set

SOUND = [m.sound_spread("web"), m.sound_spread("web", labels.HOSTNAME, hard=False)]
CONTROL_PLANE = m.node("master", "a", taints=[{"key": "control-plane", "effect": "NoSchedule"}])


def warnings(*objects, **settings):
    return {each.code for each in assessed(state_of(*objects, **settings)).findings if each.severity != "info"}


@pytest.mark.parametrize(
    "objects",
    [
        deployment("a1 a2 b1 b2 c1 c2", rules=SOUND),
        deployment("a1 b1", rules=SOUND),
        deployment("a1 a2 b1 b2", rules=SOUND, affinity=m.in_zones("a", "b")),
        deployment("a1 b1 c1"),
        [
            CONTROL_PLANE,
            *deployment(
                "a1 a1 a2 a2 b1 b1 b2 b2 c1 c1 c2 c2", rules=[SOUND[0], m.spread("web", labels.HOSTNAME, hard=False)]
            ),
        ],
        [
            m.storage_class("zonal"),
            m.budget(NS, "web", "web", minAvailable=2),
            *stateful_set("a1 b1 c1", storage="zonal", rules=[m.spread("web")]),
        ],
        deployment(
            "a1 b1 c1", rules=[m.spread("web", nodeTaintsPolicy="Honor")], spec={"strategy": {"type": "Recreate"}}
        ),
    ],
    ids=["2/2/2", "1/1/0", "2/2 of two zones", "even by luck", "a tainted node", "pinned evenly", "Recreate"],
)
def test_a_well_placed_workload_has_no_warning(objects):
    assert warnings(*nodes(), *objects) == set()


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        (deployment("a1 a2 b1 b2"), {"no-spread"}),
        (deployment("a1 a2 b1", rules=SOUND), {"skew-exceeded"}),
        (deployment("a1 a2 b1", rules=[m.sound_spread("web", hard=False), SOUND[1]]), {"skew-exceeded"}),
        (deployment("a1 b1 c1", rules=[m.spread("web", labelSelector={}), SOUND[1]]), {"selector-mismatch"}),
        ([m.budget(NS, "all", "web", minAvailable="100%"), *deployment("a1 b1 c1", rules=SOUND)], {"budget-blocks"}),
        (
            [
                m.budget(NS, "x", "web", minAvailable=1),
                m.budget(NS, "y", "web", maxUnavailable=1),
                *deployment("a1 b1 c1", rules=SOUND),
            ],
            {"budget-overlap"},
        ),
        (stateful_set("a1 a2 b1", storage="zonal"), {"no-spread", "volume-pinned"}),
    ],
)
def test_troubles(objects, expected):
    assert warnings(*nodes(), *objects) == expected


def test_a_pod_that_fits_only_in_its_own_place_does_not_vouch_for_its_neighbours():
    cordoned = nodes("a", 2, cpu="1")
    cordoned[1]["spec"]["unschedulable"] = True
    (finding,) = [
        each
        for each in assessed(state_of(*cordoned, *deployment("a1 a2", cpu="1"))).findings
        if each.code == "restart-pending"
    ]
    assert finding.message.startswith("1 of 2 pods could not be placed again after a restart (web-1)")
    assert finding.fixes[0].description == "Uncordon node a2"


def test_a_soft_rule_says_where_the_next_pod_lands_or_that_it_is_a_toss_up():
    soft = [m.sound_spread("web", hard=False)]
    assert assessed(state_of(*nodes(), *deployment("a1 b1", rules=soft))).next_zones == ["c"]
    assert assessed(state_of(*nodes(), *deployment("a1 a2", rules=soft))).next_zones == ["b", "c"]


@pytest.mark.parametrize(
    ("objects", "missing"),
    [(deployment("a1 b1", schedulerName="volcano"), ()), (stateful_set("a1 b1", storage="zonal")[:1], ("pods",))],
)
def test_says_unknown_rather_than_guess(objects, missing):
    assert assessed(state_of(*nodes(), *objects, missing=frozenset(missing))).verdicts.reschedulable.answer == "unknown"


@pytest.mark.parametrize(
    ("objects", "smallest"),
    [
        (
            [*nodes("ab", 1, cpu="1"), *deployment("a1 b1 -", cpu="700m")],
            "Free 400m cpu on node a1, or add a node in a",
        ),
        ([*nodes(), *deployment("a1 b1 c1 -", affinity=m.apart("web"))], "Replace the zone anti-affinity"),
        ([*nodes(), *deployment("a1 b1 c1 -", rules=[m.spread("web", minDomains=4)])], "Lower minDomains to 3"),
        ([down(CONTROL_PLANE), down(m.node("z1", "a")), *deployment("-")], "Bring node z1 back"),
        ([down(CONTROL_PLANE), *deployment("-")], "Bring node master back, and remove or tolerate control-plane:No"),
        ([CONTROL_PLANE, *deployment("-")], "Remove or tolerate control-plane:NoSchedule on node master"),
        ([*nodes("a"), *deployment("-", affinity=m.in_zones("b"))], "Allow every zone"),
        ([*nodes("a"), *stateful_set("-", storage="zonal")], "Add a node where its volume is"),
        ([*nodes("a"), *deployment("-", nodeSelector={"pool": "gpu"})], "Clear the way to node a1: not allowed"),
    ],
)
def test_a_pending_pod_gets_its_smallest_change(objects, smallest):
    assert assessed(state_of(*objects)).pending_pods[0].fixes[0].description.startswith(smallest)


def test_a_pending_pod_that_might_preempt_says_so():
    objects = (
        *nodes("a", 1, cpu="1"),
        *deployment("a1", name="batch", cpu="1"),
        *deployment("-", cpu="1", priority=10),
    )
    assert "preempt" in assessed(state_of(*objects)).pending_pods[0].unknown[0]
