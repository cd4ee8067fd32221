"""Every kind of job, with its worker dying at each write in turn. test_faults.py kills real workers at one write."""

from collections import Counter
from contextlib import suppress

import pytest

from placement.engine.rebalance.guards import Guards
from placement.kube.connection import Connection
from placement.models import AppliedPolicy, Change, DefaultPolicy, Job, Lock
from placement.sandbox import manifests as m
from placement.services.base import jobs
from placement.services.editing import applying, previews
from placement.services.fleet import batches, defaults
from placement.services.mirroring import sync
from placement.services.rebalance import draining, plans
from placement.services.worker import runner
from tests.production.scene import write_of
from tests.support.actions import finish


class Death(BaseException):
    """No handler catches it, just as none runs after kill -9."""


class Deaths:
    """Each write is first lost on its way, and then made with nobody left to hear the answer."""

    def __init__(self, monkeypatch):
        self.made, self.lost, real = [], set(), Connection.request

        def request(connection, method, path, query=None, *more, **named):
            # The sandbox's own connection is not pinned.
            if not connection.pinned_uid or not write_of(method, f"{path}?{query}"):
                return real(connection, method, path, query, *more, **named)
            if (path, self.made.count(path)) not in self.lost:
                self.lost.add((path, self.made.count(path)))
                raise Death
            real(connection, method, path, query, *more, **named)
            self.made.append(path)
            raise Death

        monkeypatch.setattr(Connection, "request", request)

    def run_once(self, job):
        with suppress(Death):
            runner.run(job.pk)
        job.refresh_from_db()

    def finish(self, job):
        while job.is_open:
            self.run_once(job)
        assert not Lock.objects.exists()
        return job

    def count(self, part):
        return sum(part in path for path in self.made)


@pytest.fixture
def deaths(monkeypatch):
    return Deaths(monkeypatch)


def audited(job):
    return Counter(job.changes.values_list("action", "state"))


def test_a_drain_and_its_restore_touch_each_node_and_pod_once(world, cluster, admin, deaths):
    world.nodes()
    key = world.deploy("web", 3, rules=[m.sound_spread("web")])
    sync.fresh(cluster)
    drain = deaths.finish(plans.start(admin, draining.plan(admin, cluster, "c", Guards())))
    assert (drain.state, drain.result["left"], deaths.count("/nodes/"), deaths.count("/eviction")) == (
        "succeeded", 0, 2, 1,
    )  # fmt: skip
    assert audited(drain) == {("rebalance", "done"): 1, ("cordon", "done"): 1, ("evict", "done"): 1}
    assert drain.changes.get(action="cordon").after == {"cordoned": ["c1", "c2"]}
    assert "c" not in world.zones(key)
    restore = deaths.finish(draining.start_restore(admin, cluster, "c"))
    assert (restore.state, deaths.count("/nodes/")) == ("succeeded", 4)
    assert restore.changes.get().before == {"cordoned": ["c1", "c2"]}
    assert not any(node["spec"].get("unschedulable") for node in world.api.items("Node"))


def test_a_surge_adds_one_replica_and_takes_it_back(world, cluster, admin, deaths):
    world.nodes("ab", per_zone=1)
    key = world.deploy("web", 3, rules=[m.sound_spread("web")])
    world.nodes("c", per_zone=1)
    sync.fresh(cluster)
    job = deaths.finish(plans.start(admin, plans.make(admin, cluster, key, Guards(surge=True))))
    assert (job.state, deaths.count("/deployments/"), deaths.count("/eviction")) == ("succeeded", 2, 0), job.message
    assert deaths.count("/pods/") == 1
    assert (world.get(key)["spec"]["replicas"], world.zones(key)) == (3, {"a": 1, "b": 1, "c": 1})
    assert audited(job) == {("rebalance", "done"): 1, ("surge", "done"): 1}


def test_a_change_that_strands_a_pod_is_made_once_and_rolled_back_once(world, cluster, admin, deaths):
    world.nodes("a", per_zone=1)
    key = world.deploy("web", 2)
    before = world.get(key)["spec"]
    preview = previews.preview_edit(admin, cluster, key, "spread=hard min-domains=3")
    job = deaths.finish(applying.start(admin, preview, force=True, deadline=1))
    assert (job.result["rolled_back"], deaths.count("/deployments/"), world.get(key)["spec"]) == (True, 2, before)
    assert audited(job) == {("apply", "rolled-back"): 1, ("rollback", "done"): 1}
    assert not AppliedPolicy.objects.exists()


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_bulk_apply_patches_each_workload_once(world, cluster, admin, deaths):
    world.nodes("a", per_zone=1)
    keys = [world.deploy(name, 2) for name in ("web", "api")]
    default = defaults.save(admin, DefaultPolicy(), name="fleet", constraints="max-skew=1")
    job = finish(batches.start(admin, batches.preview(admin, cluster, default)))
    assert (job.state, job.result["applied"], deaths.count("/deployments/")) == ("succeeded", 2, 2)
    assert sorted(Change.objects.filter(action="apply").values_list("name", "state")) == [
        ("api", "done"),
        ("web", "done"),
    ]
    assert [world.get(key)["metadata"]["generation"] for key in keys] == [2, 2]


@pytest.mark.parametrize(("died", "generation", "audit"), [(1, 1, "failed"), (2, 2, "done")], ids=["unsent", "made"])
def test_a_job_that_is_cancelled_while_it_has_no_worker_only_records_what_was_done(
    world, cluster, admin, deaths, died, generation, audit
):
    world.nodes("ab", per_zone=1)
    key = world.deploy("web", 2)
    job = applying.start(admin, previews.preview_edit(admin, cluster, key, "spread=hard"))
    with world.sandbox.scheduler_held():
        for _ in range(died):
            deaths.run_once(job)
        jobs.cancel(admin, job)
        assert deaths.finish(job).state == "cancelled"
    assert (world.get(key)["metadata"]["generation"], job.changes.get(action="apply").state) == (generation, audit)


def test_a_job_that_kills_every_worker_is_given_up(world, cluster, admin, deaths, monkeypatch):
    def die(*_, **__):
        raise Death

    world.nodes("a", per_zone=1)
    job = applying.start(admin, previews.preview_edit(admin, cluster, world.deploy("web", 1), "spread=soft"))
    monkeypatch.setattr(sync, "fresh", die)
    assert (deaths.finish(job).state, job.message) == ("failed", "Its worker died 20 times.")


def test_a_job_beyond_a_workers_share_of_threads_stays_queued(world, cluster, admin, monkeypatch):
    world.nodes("a", per_zone=1)
    keys = [world.deploy(name, 1) for name in ("web", "api")]
    first, second = (applying.start(admin, previews.preview_edit(admin, cluster, key, "spread=soft")) for key in keys)
    monkeypatch.setattr(runner, "_room", None)
    runner.run_at_most(1)
    runner.run(first.pk, report=lambda _: runner.run(second.pk))
    assert list(Job.objects.order_by("pk").values_list("state", flat=True)) == ["succeeded", "queued"]
    assert finish(second).state == "succeeded"
