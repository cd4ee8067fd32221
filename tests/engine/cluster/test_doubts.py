"""What an unreadable object leaves unknown, and what stays judged beside it."""

import copy

import pytest

from placement.engine.cluster import labels
from placement.engine.predict import drill
from placement.engine.rebalance import plan
from placement.engine.rebalance.guards import Guards
from placement.sandbox import manifests as m
from tests.support.snapshots import NS, assessed, deployment, judged, moved, nodes, state_of, stateful_set

SKEWED = deployment("a1 a2 a1 b1", rules=[m.sound_spread("web")])
SKEWED[0]["status"] = {"availableReplicas": 4}
STRAY = m.pod(NS, "stray", "web", nodeName="c1", pod_labels={labels.TEMPLATE_HASH: "v1"})
ON_DISKS = [m.storage_class("zonal"), *stateful_set("a1 b1", storage="zonal")]


def spoiled(objects, name, kind=None, **metadata):
    """The objects, with the named one unreadable: through `metadata`, or else through a field that tells nothing."""
    objects = copy.deepcopy(objects)
    target = next(found for found in objects if found["metadata"]["name"] == name and kind in (None, found["kind"]))
    target["metadata"] |= metadata or {"generation": "one"}
    return objects


def answers(state, name="web"):
    verdicts = assessed(state, name).verdicts
    return " ".join(
        verdict.answer for verdict in (verdicts.rule_met, verdicts.survives_zone_loss, verdicts.reschedulable)
    )


def planned(state):
    made = plan.plan(state, state.snapshot.workloads.values(), Guards(), now=0)
    return len(made.moves), {skip.name: skip.code for skip in made.skipped}.get("web")


def neighbour(node, **more):
    return spoiled(moved([m.pod(NS, "secret", nodeName=node, **more)], "other"), "secret")


def test_with_everything_readable_the_skewed_workload_is_judged_and_moved():
    state = state_of(*nodes(), *SKEWED)
    assert (answers(state), planned(state)) == ("no yes yes", (1, None))


@pytest.mark.parametrize(
    ("name", "metadata"),
    [("web", {}), ("web-v1", {}), ("web-v1", {"ownerReferences": 1}), ("web-3", {}), ("web-3", {"ownerReferences": 1}),
     ("web-3", {"ownerReferences": 1, "labels": 1}), ("b1", {}), ("b1", {"labels": 1})],
)  # fmt: skip
def test_a_workload_whose_manifest_pod_or_node_is_unreadable_is_unknown_and_left_alone(name, metadata):
    state = state_of(*spoiled([*nodes(), *SKEWED, *moved(deployment("a1 c1", name="api"), "other")], name, **metadata))
    assert (answers(state), planned(state)) == ("unknown unknown unknown", (0, "unknown"))
    assert f"{name} cannot be read (metadata." in assessed(state).unknown_cause
    assert answers(state, "api") == "not-applicable yes yes"
    losses = {loss.name: loss for loss in drill.drill(state, ["a1", "a2"]).workloads}
    assert (bool(losses["web"].unknown), losses["web"].goes_dark, losses["api"].unknown) == (True, False, [])
    if name != "web":
        assert "unknown" in [refusal.code for refusal in judged(state, "zones=a,b").refusals]


@pytest.mark.parametrize(
    ("objects", "verdicts"),
    [
        (spoiled([m.node("c3", "c")], "c3"), "no yes yes"),
        (spoiled([m.node("d1", "d")], "d1"), "unknown yes unknown"),
        (spoiled([m.node("c3", "c")], "c3", labels=1), "unknown yes unknown"),
        (neighbour("c1"), "no yes yes"),
        (neighbour(7), "no yes unknown"),
        (neighbour("c1", affinity=1), "no yes unknown"),
        (spoiled([STRAY], "stray"), "unknown yes unknown"),
        (spoiled([m.pod(NS, "loner", nodeName="c1", affinity=m.apart("web"))], "loner"), "no yes unknown"),
        (spoiled([m.budget(NS, "budget", "web", minAvailable=1)], "budget"), "no yes yes"),
    ],
    ids=["node", "node of a new zone", "node of any zone", "pod", "pod anywhere", "pod with any rule", "counted pod",
         "repelling pod", "budget"],
)  # fmt: skip
def test_no_pod_is_evicted_where_something_unreadable_could_change_the_outcome(objects, verdicts):
    state = state_of(*nodes(), *SKEWED, *objects)
    assert (answers(state), planned(state)) == (verdicts, (0, "unknown"))
    assert "secret" not in str(assessed(state))


@pytest.mark.parametrize(
    "objects",
    [
        neighbour(""),
        spoiled([m.budget(NS, "budget", "api", minAvailable=1)], "budget"),
        spoiled([m.claim(NS, "data")], "data"),
        spoiled([m.node("windows", "d")], "windows"),
    ],
    ids=["pod with no node", "budget of others", "claim of others", "node that it may not use"],
)
def test_what_cannot_concern_a_workload_does_not_hold_it_up(objects):
    limited = deployment("a1 a2 a1 b1", rules=[m.sound_spread("web")], affinity=m.in_zones("a", "b", "c"))
    limited[0]["status"] = {"availableReplicas": 4}
    state = state_of(*nodes(), *limited, *objects)
    assert (answers(state), planned(state)) == ("no yes yes", (1, None))


def test_room_beside_an_unreadable_pod_is_not_counted_on():
    state = state_of(*nodes("ab", 1), *deployment("a1 a1"), *neighbour("b1"))
    (loss,) = drill.drill(state, ["a1"]).workloads
    assert (loss.rescheduled, "its room is unknown" in loss.unknown[0]) == (0, True)


@pytest.mark.parametrize(("kind", "name"), [("PersistentVolumeClaim", "data-web-0"), ("PersistentVolume", "web-0")])
def test_a_pod_whose_disk_is_unreadable_may_or_may_not_find_a_node(kind, name):
    state = state_of(*nodes(), *spoiled(ON_DISKS, name, kind))
    assert answers(state) == "not-applicable yes unknown"
    assert f"{kind} {name} cannot be read" in drill.drill(state, ["a1", "a2"]).workloads[0].unknown[0]


def test_a_group_is_unknown_while_one_of_its_members_is_unreadable():
    members = []
    for name, zone in (("db-zone-a", "a"), ("db-zone-b", "b"), ("cache-zone-a", "a")):
        members += stateful_set(f"{zone}1", name=name, affinity=m.in_zones(zone))
    state = state_of(*nodes(), *spoiled(members, "db-zone-b"))
    assert sorted(key.name for key in state.snapshot.doubts) == ["db-zone-a", "db-zone-b"]


@pytest.mark.parametrize("step", ["replicas.replacement", "_goes_dark", "place"])
def test_an_exception_in_one_workloads_drill_is_that_workloads_alone(monkeypatch, step):
    module = "placement.engine.scheduler.score" if step == "place" else "placement.engine.predict.drill"
    real = {
        "replicas.replacement": drill.replicas.replacement,
        "_goes_dark": drill._goes_dark,
        "place": plan.score.place,
    }[step]

    def cursed(*given, **options):
        return 1 / 0 if "cursed" in given[1].name else real(*given, **options)

    monkeypatch.setattr(f"{module}.{step}", cursed)
    state = state_of(*nodes(), *deployment("a1 b1"), *deployment("a1 b1", name="cursed"))
    losses = {loss.name: loss for loss in drill.drill(state, ["a1"]).workloads}
    assert (losses["web"].rescheduled, losses["web"].unknown) == (1, [])
    assert losses["cursed"].unknown == ["Zonewise failed to drill it (ZeroDivisionError: division by zero)"]
