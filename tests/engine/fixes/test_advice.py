"""What the search says where it cannot act, and the numbers that it gives."""

import pytest

from placement.engine.cluster import labels
from placement.engine.cluster.objects import Key
from placement.sandbox import manifests as m
from tests.engine.fixes.scenes import advice, deployment, owned, remedies, sound, stateful_set
from tests.support.judging import requiring
from tests.support.sick_clusters import from_git
from tests.support.snapshots import NS, moved, nodes

ZONAL = m.storage_class("zonal")
MISSED = "objective-missed"


def opted_out(manifest):
    manifest["metadata"]["annotations"] = {labels.OPT_OUT: "true"}


CASES = {
    "three voters on two zones": (
        [*nodes("ab"), *requiring("keep=majority", stateful_set("a1 a2 b1"))],
        (MISSED, "more-zones", {"zones": 3}),
    ),
    "a cluster of one zone": ([*nodes("a"), *deployment("a1 a2")], (MISSED, "more-zones", {"zones": 2})),
    "a third zone that is closed to it": (
        [
            *nodes("ab"),
            m.node("c1", "c", taints=[{"key": "dedicated", "effect": "NoSchedule"}]),
            *requiring("keep=majority", stateful_set("a1 a2 b1")),
        ],
        (MISSED, "more-zones", {"closed": ["c"]}),
    ),
    "an edit that would end in one zone": (
        [
            m.node("a1", "a"),
            m.node("b1", "b", cpu="150m"),
            *deployment("a1 a1 b1", rules=[m.spread("other", hard=False)]),
        ],
        ("selector-mismatch", "edit-refused", {"refusal": "harms-another"}),
    ),
    "too few to keep three": (
        [*nodes(), *requiring("keep=3", deployment("a1 b1 c1", rules=sound()))],
        (MISSED, "more-replicas", {"replicas": 5, "constraints": ""}),
    ),
    "three voters on disks in two of three zones": (
        [*nodes(), ZONAL, *requiring("keep=majority", stateful_set("a1 a2 b1", storage="zonal"))],
        (
            MISSED,
            "rebuild-disks",
            {"rebuilds": [{"claim": "data-web-1", "pod": "web-1", "zone": "c", "needs_room": False}]},
        ),
    ),
    "one pod on a disk": (
        [*nodes(), ZONAL, *stateful_set("a1", storage="zonal")],
        (MISSED, "more-replicas", {"replicas": 2, "constraints": "spread=hard"}),
    ),
    "one pod that is held to its zone": (
        [*nodes(), *requiring("keep=1", deployment("a1", affinity=m.in_zones("a")))],
        (MISSED, "more-replicas", {"replicas": 2, "constraints": "zones=all spread=hard"}),
    ),
    "down, in Git, and short of room once it runs": (
        [
            *nodes("ab", 1, cpu="1"),
            *owned(
                from_git,
                requiring(
                    "keep=1 recover=eventually", deployment("- -", cpu="1", rules=[m.sound_spread("web", "zone")])
                ),
            ),
        ],
        (MISSED, "not-now", {}),
    ),
    "an autoscaler that goes down to one": (
        [*nodes(), *deployment("a1 b1 c1", rules=sound()), m.autoscaler(NS, "web", 9)],
        ("autoscaler-floor", "autoscaler-minimum", {"minimum": 2}),
    ),
    "no room to recover in": (
        [*nodes("ab", 1, cpu="2"), *requiring("keep=1 recover=eventually", deployment("a1 a1 b1 b1", cpu="1"))],
        (MISSED, "more-room", {"pods": 2}),
    ),
    "Recreate": (
        [*nodes(), *deployment("a1 b1", rules=[m.spread("other")], spec={"strategy": {"type": "Recreate"}})],
        ("selector-mismatch", "with-downtime", {"constraints": "spread=hard"}),
    ),
    "opted out": ([*nodes(), *owned(opted_out, deployment("a1 a2"))], (MISSED, "not-now", {})),
    "all disks in one zone": (
        [*nodes(), *stateful_set("a1 a2", affinity=m.in_zones("a", "b"), storage="zonal"), ZONAL],
        (
            "single-zone",
            "rebuild-disks",
            {"rebuilds": [{"claim": "data-web-1", "pod": "web-1", "zone": "b", "needs_room": False}]},
        ),
    ),
    "skewed, in Git, under a budget": (
        [
            *nodes(),
            *owned(
                from_git,
                stateful_set(
                    "a1 a2 b1",
                    rules=[m.spread("web", nodeTaintsPolicy="Honor"), m.spread("web", labels.HOSTNAME, hard=False)],
                ),
            ),
            m.budget(NS, "web", "web", maxUnavailable=0),
        ],
        ("skew-exceeded", "cannot-move", {"obstacle": "budget-blocks"}),
    ),
    "a budget that allows nothing": (
        [*nodes(), *deployment("a1 b1"), m.budget(NS, "web", "web", maxUnavailable=0)],
        ("budget-blocks", "by-hand", {"manifest": ""}),
    ),
}


@pytest.mark.parametrize(("objects", "expected"), CASES.values(), ids=CASES)
def test_what_would_help(objects, expected):
    finding, code, fields = expected
    remedy = remedies(*objects[1:], nodes=objects[:1])["web"]
    assert remedy.steps == []
    assert advice(remedy, finding).get(code) == fields, remedy.remains


@pytest.mark.parametrize(("placed", "is_enough"), [("a1 b1 c1 a2", False), ("a1 b1 c1 a2 b2", True)])
def test_five_replicas_are_the_fewest_that_keep_three(placed, is_enough):
    assert (remedies(*requiring("keep=3", deployment(placed, rules=sound()))) == {}) == is_enough


def test_the_time_that_it_advises_is_the_shortest_that_will_do():
    def plan(seconds):
        return remedies(*requiring(f"keep=1 recover={seconds}s", deployment("a1 b1 c1", rules=sound())))

    seconds = advice(plan(60)["web"], MISSED)["speed-up"]["seconds"]
    assert (list(plan(seconds - 1)), list(plan(seconds))) == (["web"], [])


def test_a_workload_that_fails_only_by_another_points_at_that():
    objects = [*requiring("needs=deployment/db", deployment("a1 b1")), *deployment("a1 a2", "db")]
    remedy = remedies(*objects, keys=[Key(NS, "Deployment", "web")])["web"]
    assert advice(remedy, "dependency") == {"fix-dependency": {}}


def test_a_dependency_outside_the_scope_is_told_without_its_name():
    needs = "needs=vault/deployment/secret"
    objects = [*moved(deployment("a1 a2", "secret"), "vault")]
    objects += [*requiring(needs, deployment("a1 b1")), *requiring(needs, deployment("a1 b1", "api"))]
    plan = remedies(*objects, keys=[Key(NS, "Deployment", name) for name in ("web", "api")])
    assert [advice(remedy, "dependency") for remedy in plan.values()] == [{"fix-dependency": {}}] * 2
    assert "secret" not in repr(plan)
    assert list(remedies(*objects)) == ["secret"]


def test_what_cannot_be_judged_is_listed_among_many_too():
    plan = remedies(*requiring("keep=lots", deployment("a1 b1")), *deployment("a1 b1", "api"))
    assert {name: advice(remedy, "unknown") for name, remedy in plan.items()} == {"web": {"by-hand": {}}}


@pytest.mark.parametrize(("minimum", "is_enough"), [(1, False), (2, True)])
def test_two_is_the_lowest_autoscaler_minimum_that_will_do(minimum, is_enough):
    autoscaler = m.autoscaler(NS, "web", 9)
    autoscaler["spec"]["minReplicas"] = minimum
    assert (remedies(*deployment("a1 b1 c1", rules=sound()), autoscaler) == {}) == is_enough
