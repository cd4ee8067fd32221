"""A batch's workloads are previewed in order, each on the cluster as those before it leave it."""

from placement.engine.cluster.objects import Key
from placement.sandbox import manifests as m
from placement.services.fleet import batches, selections
from tests.support.actions import finish
from tests.support.imports import imported
from tests.support.snapshots import NS, deployment, nodes


def test_the_last_room_is_promised_to_one_workload(db, admin):
    one, two = (deployment("a1 a1 b1", name, cpu="1") for name in ("one", "two"))
    cluster = imported(admin, *nodes("ab", 1, cpu="8"), m.node("c1", "c", cpu="1500m"), *one, *two)
    keys = [Key(NS, "Deployment", name) for name in ("one", "two")]
    batch = selections.preview(admin, cluster, keys, "spread=hard")
    assert [(preview.name, preview.rollout["after"]) for preview in batch.previews.all()] == [
        ("one", {"a": 1, "b": 1, "c": 1})
    ]
    (skip,) = batch.skipped
    assert (skip["name"], skip["code"]) == ("two", "refused")
    assert skip["reason"].startswith("After the workloads before it in this batch")


def test_a_workload_that_needs_the_room_that_another_gives_up_waits_for_it(world, cluster, admin):
    world.nodes("a", 1, cpu="2")
    first = world.deploy("first", 1, cpu="2")
    world.nodes("c", 1, cpu="1")
    second = world.deploy("second", 1, cpu="1", affinity=m.in_zones("c"))
    world.nodes("b", 1, cpu="2")
    batch = selections.preview(admin, cluster, [first, second], "zones=a,b spread=off")
    warned = {preview.name: [warning["code"] for warning in preview.warnings] for preview in batch.previews.all()}
    assert ("waits-its-turn" in warned["first"], "waits-its-turn" in warned["second"]) == (False, True)
    job = finish(batches.start(admin, batch))
    assert (job.state, world.zones(first), world.zones(second)) == ("succeeded", {"b": 1}, {"a": 1}), job.message
    earlier, later = job.steps.all()
    assert earlier.finished_at <= later.started_at
