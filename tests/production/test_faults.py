"""Each part of a production installation fails in mid-job. Nothing may be lost, repeated or left stuck."""

import os
import signal
import subprocess
import time
from contextlib import contextmanager

import psycopg
import pytest
from celery import Celery
from django.db import connection

from placement.models import AppliedPolicy, Cluster, Job, Pod
from placement.sandbox.processes import wait_for
from tests.production.containers import compose_services
from tests.production.installation import EVERYTHING, WORKERS, Installation, frozen, reading_from
from tests.production.scene import DROP, Scene, write_of
from tests.support.product import http

pytestmark = pytest.mark.xdist_group("faults")


@pytest.fixture(scope="module")
def installation(programs, tmp_path_factory, services, sandbox, account):
    compose = compose_services(programs["docker-compose"], tmp_path_factory.mktemp("compose"))
    running = Installation(compose, services, sandbox, account)
    try:
        running.boot()
        yield running
    finally:
        running.close()


@pytest.fixture
def site(installation, django_db_blocker):
    installation.up(*EVERYTHING)
    logged = {name: len(installation.processes.log(name)) for name in EVERYTHING}
    installation.await_healthy(*EVERYTHING)
    with django_db_blocker.unblock(), reading_from(installation.env["DATABASE_URL"]):
        yield installation
    # pytest shows this only for a test that failed.
    for name, start in logged.items():
        print(f"--- {name}\n{installation.processes.log(name)[start:][-6000:]}")


@pytest.fixture
def scene(site, world):
    made = Scene(site, world)
    yield made
    made.gate.opened.set()
    site.heal_cluster()


def test_both_workers_are_sent_each_job_again_and_again(site, scene):
    with Celery(broker=site.env["REDIS_URL"], set_as_current=False) as sender, scene.before_the_writes(answer=None):
        for job in (scene.applying, scene.rebalancing) * 8:
            sender.send_task("placement.tasks.run_job", (job.pk,))
        wait_for(lambda: not site.services.redis.llen("celery"), "the messages to be taken")
    scene.assert_each_was_done_once()
    assert not site.home.exists()
    assert not any("Traceback" in site.processes.log(name) for name in EVERYTHING)


def test_workers_are_killed_before_the_writes_arrive_and_again_before_they_are_recorded(site, scene):
    with scene.before_the_writes(DROP):
        site.kill(*WORKERS)
    assert scene.writes() == []
    with scene.after_the_writes(started=True):
        site.up("worker-1")
        scene.await_writes()
        site.kill("worker-1")
    assert scene.audit() == [("apply", "intended")]
    site.up(*WORKERS)
    scene.assert_each_was_done_once()


def test_a_worker_that_is_told_to_stop_hands_its_job_over(site, scene, world):
    with frozen(world.sandbox.control_plane.processes, "kube-scheduler"):
        scene.start()
        wait_for(lambda: scene.audit() == [("apply", "done"), ("evict", "done")], "both writes")
        # Neither job can end without a scheduler, so a worker that waited for its jobs would never exit.
        for name in WORKERS:
            site.processes.running[name].send_signal(signal.SIGTERM)
        assert [site.processes.running.pop(name).wait(60) for name in WORKERS] == [0, 0]
        assert list(Job.objects.filter(state="running").values_list("lease_owner", flat=True)) == ["", ""]
    site.up(*WORKERS)
    scene.assert_each_was_done_once()


@contextmanager
def in_mid_sync(site, scene):
    """Yields the worker whose sync has begun its transaction, and waits to write the pods."""
    with psycopg.connect(site.env["DATABASE_URL"]) as blocker:
        blocker.execute(f"LOCK {Pod._meta.db_table} IN SHARE MODE")
        scene.world.deploy("bystander", 1)
        waiting = f"SELECT 1 FROM pg_locks WHERE NOT granted AND relation = '{Pod._meta.db_table}'::regclass"
        wait_for(lambda: blocker.execute(waiting).fetchone(), "a sync to reach the pods")
        yield site.holder(Cluster.objects.get()), blocker


def test_a_worker_is_killed_in_a_sync(site, scene):
    with scene.after_the_writes(), in_mid_sync(site, scene) as (worker, _):
        site.kill(worker)
    scene.assert_each_was_done_once()


def test_a_worker_falls_silent_inside_the_transaction_of_a_sync(site, scene):
    with in_mid_sync(site, scene) as (worker, blocker), site.frozen(worker):
        blocker.rollback()
        site.await_logged("held a lock and had fallen silent")
        scene.start()
        scene.assert_each_was_done_once()
    scene.assert_each_was_done_once()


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


def test_redis_hangs_when_one_job_is_sent_and_is_flushed_when_another_is_queued(site, scene):
    with site.frozen(*WORKERS):
        with frozen(site.services.processes, "redis"):
            scene.start_apply()
        # Each worker has asked for one message already, which Redis hands over though the worker is frozen.
        wait_for(lambda: site.services.redis.llen("celery"), "messages to queue up")
        scene.start_rebalance()
        site.services.redis.flushall()
    scene.assert_each_was_done_once()


def test_redis_is_killed_in_mid_job_and_the_health_checks_tell(site, scene):
    try:
        with scene.after_the_writes():
            site.services.stop_redis()
        site.await_jobs()
        unsent = site.api("POST", "restores/", {"zone": "a"}, 202)
        for name in WORKERS:
            wait_for(lambda name=name: "Cannot connect to redis" in site.processes.log(name), "it to miss Redis")
        # Spares the minute that it takes the files to grow too old.
        for name in ("beat", *WORKERS):
            os.utime(site.heartbeat(name), (time.time() - 61,) * 2)
        assert [site.is_healthy(name) for name in EVERYTHING] == [True, False, False, False]
    finally:
        site.services.start_redis()
    site.await_healthy(*EVERYTHING)
    assert site.finished(unsent)["state"] == "succeeded"
    scene.world.deploy("bystander", 1)
    scene.assert_each_was_done_once()


def test_postgresql_crashes_between_the_writes_and_their_records(site, scene):
    try:
        with scene.after_the_writes():
            site.services.stop_postgres()
        assert (http("GET", f"{site.url}/healthz")[0], site.is_healthy("web")) == (200, False)
        assert site.api("GET", "jobs/", status=503)["error"]["code"] == "unavailable"
        for job in (scene.applying, scene.rebalancing):
            site.await_logged(f"Job {job.pk} ")
    finally:
        site.services.start_postgres()
        connection.close()
    scene.assert_each_was_done_once()
    assert site.is_healthy("web")


def test_the_api_server_is_killed_and_comes_back(site, scene):
    plane = site.sandbox.control_plane
    try:
        with scene.before_the_writes(answer=None):
            plane.processes.stop("kube-apiserver")
        site.await_error("Cannot reach")
        assert site.api("GET", "clusters/prod/")["stale"]
        assert site.api("GET", f"workloads/?namespace={scene.world.ns}")["count"] == 2
    finally:
        plane.start_api_server()
    scene.assert_each_was_done_once()


def test_the_api_server_throttles_and_has_forgotten_every_version(site, scene):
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
    scene.start()
    site.await_jobs()
    assert len(throttled) == 3
    expired.clear()
    scene.world.deploy("bystander", 1)
    scene.assert_each_was_done_once()
    assert any("/pods" in path for path in expired)


def test_the_api_server_cuts_its_answers_short_and_then_hangs(site, scene):
    with scene.after_the_writes(deliver=lambda body: body[:-20]):
        site.proxy.after = lambda method, path, body: body[:-20] if "/pods" in path or "/deployments" in path else body
    site.await_error("cut short")
    assert Pod.objects.filter(namespace=scene.world.ns, owner_name="api").count() >= 2
    site.kill(*WORKERS)
    site.heal_cluster()
    try:
        with frozen(site.sandbox.control_plane.processes, "kube-apiserver"):
            site.up("worker-1", ZONEWISE_CLUSTER_TIMEOUT="2")
            site.await_error("did not answer")
            waiting = Job.objects.filter(state="running", message__contains="did not answer")
            wait_for(lambda: waiting.count() == 2, "both jobs to say what they wait for")
        scene.assert_each_was_done_once()
    finally:
        site.kill("worker-1")


def test_the_token_is_rotated(site, scene):
    with scene.before_the_writes(answer=None):
        old = site.token_file.read_text()
        site.token_file.write_text(site.account.new_token())
        site.proxy.expired_tokens.add(old)
        # The web process last connected with the old token, and a person is waiting for this answer.
        assert scene.preview()["diff"]
    scene.assert_each_was_done_once()


def create_again(scene):
    world = scene.world
    for manifest in scene.manifests:
        world.api.delete("Deployment", world.ns, manifest["metadata"]["name"])
    wait_for(lambda: not world.api.items("Pod", world.ns), "their pods to go")
    return {key: world.uids(key) for key in scene.create()}


def assert_untouched(scene, fresh):
    scene.assert_nothing_is_stuck()
    assert {key: scene.world.uids(key) for key in fresh} == fresh
    assert [scene.world.get(key)["metadata"]["generation"] for key in fresh] == [1, 1]
    assert not AppliedPolicy.objects.filter(namespace=scene.world.ns).exists()


def test_the_workloads_are_created_again_before_the_writes_arrive(site, scene):
    with scene.before_the_writes(answer=None):
        fresh = create_again(scene)
    assert_untouched(scene, fresh)
    assert [status for method, path, status in site.proxy.answered if write_of(method, path) and status < 300] == []
    assert scene.audit() == [("apply", "failed")]
    assert "deleted and created again" in Job.objects.get(pk=scene.applying.pk).message


def test_the_workloads_are_created_again_before_the_answers_arrive(site, scene):
    with scene.after_the_writes(deliver=lambda body: None):
        fresh = create_again(scene)
    assert_untouched(scene, fresh)
    assert scene.writes() == ["eviction", "patch"]
    # Nobody can tell any more whether the calls were made, so the rows must not say that they were not.
    assert scene.audit() == [("apply", "intended"), ("evict", "intended")]


def test_a_backup_from_before_the_writes_is_restored_into_a_new_database(site, scene, tmp_path):
    url, dump, programs = site.env["DATABASE_URL"], tmp_path / "zonewise.dump", site.services.programs
    with scene.before_the_writes(answer=None):
        subprocess.run([programs["pg_dump"], "--format=custom", "--file", dump, url], check=True)
    scene.assert_each_was_done_once()
    site.kill(*EVERYTHING)
    connection.close()
    site.services.empty(url)
    subprocess.run([programs["pg_restore"], "--no-owner", "--single-transaction", "--dbname", url, dump], check=True)
    assert (scene.audit(), Job.objects.filter(state="running").count()) == ([("apply", "intended")], 2)
    site.up(*EVERYTHING)
    scene.assert_each_was_done_once()
    site.await_healthy("web")
    # With the token from before the backup.
    assert site.api("GET", f"policies/?namespace={scene.world.ns}")["count"] == 1
