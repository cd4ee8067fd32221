"""Each part of a production installation fails in mid-job. Nothing may be lost, repeated or left stuck."""

import signal
import threading
from contextlib import contextmanager

import psycopg
import pytest
from django.db import connection

from placement.models import AppliedPolicy, Cluster, Job, Pod
from placement.sandbox.processes import wait_for
from tests.production.installation import WORKERS, Installation, reading_from
from tests.production.scene import DROP, Scene, write_of
from tests.support.product import http

pytestmark = pytest.mark.xdist_group("faults")


@pytest.fixture(scope="module")
def installation(services, sandbox, account):
    running = Installation(services, sandbox, account)
    try:
        running.boot()
        yield running
    finally:
        running.close()


@pytest.fixture
def site(installation, django_db_blocker):
    with django_db_blocker.unblock(), reading_from(installation.env["DATABASE_URL"]):
        yield installation
    # pytest shows this only for a test that failed.
    for name in installation.processes.running:
        print(f"--- {name}\n{installation.processes.log(name)[-3000:]}")


@pytest.fixture
def scene(site, world):
    made = Scene(site, world)
    yield made
    made.gate.opened.set()
    site.heal_cluster()
    site.start_workers()


def test_workers_are_killed_between_the_writes_and_their_records(site, scene):
    with scene.after_the_writes():
        for name in WORKERS:
            site.processes.stop(name)
    site.start_workers()
    scene.assert_each_was_done_once()


def test_a_worker_that_is_told_to_stop_hands_its_job_over(site, scene, world):
    with world.sandbox.scheduler_held():
        scene.start()
        wait_for(lambda: scene.audit() == [("apply", "done"), ("evict", "done")], "both writes")
        # Neither job can end without a scheduler, so a worker that waited for its jobs would never exit.
        for name in WORKERS:
            site.processes.running[name].send_signal(signal.SIGTERM)
        assert [site.processes.running.pop(name).wait(60) for name in WORKERS] == [0, 0]
        assert list(Job.objects.filter(state="running").values_list("lease_owner", flat=True)) == ["", ""]
        site.start_workers()
    scene.assert_each_was_done_once()


@contextmanager
def in_mid_sync(site, scene):
    """Yields the worker whose sync has begun its transaction, and waits to write the pods."""
    with psycopg.connect(site.env["DATABASE_URL"]) as blocker:
        blocker.execute(f"LOCK {Pod._meta.db_table} IN SHARE MODE")
        scene.world.sandbox.scale("Deployment", scene.world.ns, "web", 3)
        waiting = f"SELECT 1 FROM pg_locks WHERE NOT granted AND relation = '{Pod._meta.db_table}'::regclass"
        wait_for(lambda: blocker.execute(waiting).fetchone(), "a sync to reach the pods")
        yield site.holder(Cluster.objects.get()), blocker


def test_a_worker_is_killed_in_a_sync(site, scene):
    with in_mid_sync(site, scene) as (worker, _):
        site.processes.stop(worker)
    scene.world.settle(scene.web)
    scene.assert_nothing_is_stuck()


def test_a_worker_falls_silent_inside_the_transaction_of_a_sync(site, scene):
    with in_mid_sync(site, scene) as (worker, blocker), site.frozen(worker):
        blocker.rollback()
        scene.world.sandbox.scale("Deployment", scene.world.ns, "web", 1)
        scene.world.settle(scene.web)
        scene.assert_nothing_is_stuck()
    scene.start_rebalance()
    scene.assert_nothing_is_stuck()
    assert scene.audit() == [("evict", "done")]


def test_a_worker_that_was_taken_for_dead_wakes_and_sends_nothing(site, scene):
    def hold_the_last_look(method, path):
        # Between a move's intent and its eviction there is one call, the check of the cluster's identity.
        if path.endswith("/kube-system") and not scene.gate.opened.is_set():
            with psycopg.connect(site.env["DATABASE_URL"]) as database:
                if database.execute("SELECT 1 FROM placement_step WHERE state = 'running'").fetchone():
                    scene.gate.hold("look")

    # With no poll under way, that call is the job's own.
    site.api("PATCH", "clusters/prod/", {"poll_seconds": 3600})
    site.await_true_mirror()
    site.proxy.before = hold_the_last_look
    try:
        scene.start_rebalance()
        scene.gate.await_holding("look")
        worker = site.holder(scene.rebalancing)
        with site.frozen(worker):
            scene.gate.opened.set()
            site.await_jobs()
        site.output(worker, f"Job {scene.rebalancing.pk} was taken over")
    finally:
        site.api("PATCH", "clusters/prod/", {"poll_seconds": 1})
    scene.assert_nothing_is_stuck()
    assert (scene.writes(), scene.audit()) == (["eviction"], [("evict", "done")])


def test_redis_is_down_when_one_job_is_sent_and_flushed_when_another_is_queued(site, scene):
    site.services.stop_redis()
    try:
        scene.start_apply()
    finally:
        site.services.start_redis()
    site.await_jobs()
    with site.frozen(*WORKERS):
        # Each worker has asked for one message already, which Redis hands over though the worker is frozen.
        wait_for(lambda: site.services.redis.llen("celery"), "messages to queue up")
        scene.start_rebalance()
        site.services.redis.flushall()
    scene.assert_each_was_done_once()


def test_postgresql_crashes_between_the_writes_and_their_records(site, scene):
    try:
        with scene.after_the_writes():
            site.services.stop_postgres()
        assert [http("GET", f"{site.url}/{probe}")[0] for probe in ("healthz", "readyz")] == [200, 503]
        for job in (scene.applying, scene.rebalancing):
            wait_for(
                lambda job=job: any(f"Job {job.pk} " in site.processes.log(name) for name in WORKERS),
                "the job to find the database gone",
            )
    finally:
        site.services.start_postgres()
        connection.close()
    scene.assert_each_was_done_once()
    assert http("GET", f"{site.url}/readyz")[0] == 200


def test_the_api_server_is_down_and_then_throttles_and_has_forgotten_every_version(site, scene):
    with scene.before_the_writes(DROP):
        site.proxy.before = lambda *_: DROP
    site.await_error("Cannot reach")
    throttled, expired = set(), []

    def grudging(method, path):
        if "watch=" in path:
            expired.append(path)
            return 410, {"kind": "Status", "code": 410, "message": "too old resource version"}
        if (kind := write_of(method, path) or path.partition("?")[0] == "/api/v1/pods") and kind not in throttled:
            throttled.add(kind)
            return 429, {"kind": "Status", "code": 429, "message": "Too many requests"}
        return None

    site.proxy.before = grudging
    scene.assert_each_was_done_once()
    assert len(throttled) == 3
    scene.world.sandbox.scale("Deployment", scene.world.ns, "web", 3)
    wait_for(lambda: expired, "a poll to watch")
    scene.assert_nothing_is_stuck()


def test_the_api_server_cuts_its_answers_short_and_then_hangs(site, scene):
    with scene.after_the_writes(deliver=lambda body: body[:-20]):
        site.proxy.after = lambda method, path, body: body[:-20] if "/pods" in path or "/deployments" in path else body
    site.await_error("cut short")
    answers = threading.Event()
    site.proxy.before = lambda *_: answers.wait() and None
    try:
        site.await_error("did not answer")
    finally:
        site.heal_cluster()
        answers.set()
    scene.assert_each_was_done_once()


def test_the_token_is_rotated(site, scene):
    with scene.before_the_writes((401, {})):
        old = site.token_file.read_text()
        site.token_file.write_text(site.account.new_token())
        site.proxy.expired_tokens.add(old)
        # The web process last connected with the old token, and a person is waiting for this answer.
        assert scene.preview()["diff"]
    scene.assert_each_was_done_once()


def test_the_workloads_are_created_again_before_the_answers_arrive(site, scene, world):
    with scene.after_the_writes(deliver=lambda body: None):
        for manifest in scene.manifests:
            world.api.delete("Deployment", world.ns, manifest["metadata"]["name"])
        wait_for(lambda: not world.api.items("Pod", world.ns), "their pods to go")
        fresh = {key: world.uids(key) for key in map(world.run, scene.manifests)}
    scene.assert_nothing_is_stuck()
    assert scene.writes() == ["eviction", "patch"]
    assert {key: world.uids(key) for key in fresh} == fresh
    # Nobody can tell any more whether the calls were made, so the rows must not say that they were not.
    assert scene.audit() == [("apply", "intended"), ("evict", "intended")]
    assert not AppliedPolicy.objects.filter(namespace=world.ns).exists()
