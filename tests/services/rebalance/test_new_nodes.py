"""Moves onto new nodes on a real control plane. The test plays the cloud, and adds the Node or does not."""

import pytest

from placement.engine.cluster import labels
from placement.engine.rebalance.guards import Guards
from placement.models import Backoff, Schedule
from placement.sandbox import manifests as m
from placement.sandbox.processes import wait_for
from placement.services.base import jobs
from placement.services.editing import applying, previews
from placement.services.mirroring import sync
from placement.services.rebalance import draining, plans, schedules
from tests.production.test_resuming import Deaths
from tests.services.rebalance.scene import Witness, app, arrange, nodes, reasons
from tests.services.rebalance.test_surge import count_and_mark
from tests.support.actions import finish

IN_POOL = {"cloud.google.com/gke-nodepool": "workers"}


def state_pool(admin, cluster, arrival_seconds):
    cluster.stated_pools = [{"name": "workers", "max_nodes": 9, "arrival_seconds": arrival_seconds}]
    cluster.save(update_fields=["stated_pools"])


@pytest.fixture
def web(world, admin, cluster):
    """At 2/1/0 under a hard rule, and c's only node is too small for it."""
    on = [*nodes("ab", extra_labels=IN_POOL), *nodes("c", cpu="500m", extra_labels=IN_POOL)]
    [key] = arrange(world, on, app(world, "web", "a1 a1 b1", cpu="1"))
    sync.fresh(cluster)
    state_pool(admin, cluster, arrival_seconds=600)
    return key


def await_pending_replica(world):
    def is_unschedulable(pod):
        return any(each.get("reason") == "Unschedulable" for each in pod["status"].get("conditions", []))

    wait_for(lambda: any(map(is_unschedulable, world.sandbox.pods(world.ns))), "the extra replica to find no node")


def assert_as_before(world, web, uids):
    world.settle(web)
    assert (world.uids(web), count_and_mark(world, web)) == (uids, (3, None))
    for pod in world.sandbox.pods(world.ns):
        assert labels.DELETION_COST not in pod["metadata"].get("annotations", {})


def test_the_old_pod_stays_until_the_node_comes_and_an_undone_move_is_not_repeated(
    world, rebalance, admin, cluster, web, settings
):
    # A replacement that was promised no node would be given up at once.
    settings.ROLLBACK_SECONDS = 0
    with Witness(world) as seen:
        running = rebalance.in_background(rebalance.job())
        await_pending_replica(world)
        world.sandbox.create(m.node("c2", "c", extra_labels=IN_POOL))
        job = running.result(120)
    assert (job.state, job.result["moved"], job.result["evicted"]) == ("succeeded", 1, 0), job.message
    assert (min(seen.ready("web")), world.zones(web)) == (3, {"a": 1, "b": 1, "c": 1})
    assert (count_and_mark(world, web), plans.held(cluster.name)) == ((3, None), {})

    # With no node in c the rule lets the pod go elsewhere. A small node then brings the zone back.
    world.sandbox.kill(["c1", "c2"], delete_nodes=True)
    world.settle(web)
    world.sandbox.create(m.node("c3", "c", cpu="500m", extra_labels=IN_POOL))
    held = rebalance.plan()
    assert (held.moves, held.skipped[0]["code"]) == ([], "backing-off")
    assert "A move onto the new node c2 was undone" in held.skipped[0]["reason"]
    assert Backoff.objects.get().key == web
    assert "backing-off" not in {skip["code"] for skip in draining.plan(admin, cluster, "a", Guards()).skipped}
    plans.clear_backoffs(admin, cluster.name, web)
    assert rebalance.plan().new_nodes == [{"pool": "workers", "zone": "c", "nodes": 1, "seconds": 600}]


def test_it_retreats_if_no_node_comes_though_it_dies_at_every_write(
    world, rebalance, admin, cluster, web, settings, monkeypatch
):
    settings.ROLLBACK_SECONDS = 0
    state_pool(admin, cluster, arrival_seconds=1)
    before, job = world.uids(web), rebalance.job()
    Deaths(monkeypatch).finish(job)
    assert (job.state, reasons(job), job.result["pods"]) == ("failed", {"web": "no-node-came"}, []), job.message
    assert_as_before(world, web, before)
    assert (Backoff.objects.get().failures, rebalance.plan().moves) == (1, [])


def test_a_cancel_takes_the_waiting_replica_back(world, rebalance, admin, web):
    before, job = world.uids(web), rebalance.job()
    running = rebalance.in_background(job)
    await_pending_replica(world)
    jobs.cancel(admin, job)
    assert (running.result(120).state, Backoff.objects.count()) == ("cancelled", 0)
    assert_as_before(world, web, before)


def test_only_a_schedule_that_asks_gets_new_nodes_and_an_apply_waits_for_them(admin, cluster, web, settings):
    def planned_by(schedule):
        (job,) = schedules.fire_due(schedule.next_run_at)
        finish(job)
        schedule.refresh_from_db()
        return schedule.plans.first()

    fields = {"name": "nightly", "cluster": cluster.name, "cron": "0 3 * * *"}
    schedule = schedules.save(admin, Schedule(), **fields, guards={"min_pod_age_seconds": 0})
    # As an earlier release stored it.
    del schedule.guards["max_new_nodes"]
    schedule.save()
    assert planned_by(schedule).skipped[0]["fields"] == {"guard": "max_new_nodes", "cap": 0}
    assert len(planned_by(schedules.save(admin, schedule, guards={"max_new_nodes": 1})).moves) == 1

    preview = previews.preview_edit(admin, cluster, web, "zones=c")
    job = applying.start(admin, preview)
    assert job.arguments["deadline"] == 2 * 600 + settings.ROLLBACK_SECONDS
