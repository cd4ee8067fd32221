"""Upkeep is an audited job, and only of the installation that owns the mark."""

import threading
from contextlib import contextmanager
from datetime import timedelta

import pytest
from django.db.models import F

from placement import tasks
from placement.engine.cluster import labels
from placement.engine.rebalance.guards import Guards
from placement.kube import write
from placement.models import Change, Installation, Job, Notification, Step
from placement.sandbox import manifests as m
from placement.sandbox.processes import wait_for
from placement.services.base import retrying
from placement.services.mirroring import clusters, sync
from placement.services.mirroring.connections import connected
from placement.services.monitoring import tallies
from placement.services.rebalance import draining, plans
from placement.services.worker import retention, runner
from tests.support.accounts import Account, rules_of
from tests.support.actions import apply, findings, finish, poll_and_keep_up


@contextmanager
def as_another_installation():
    own = Installation.objects.get().mark
    Installation.objects.update(mark="another")
    yield
    Installation.objects.update(mark=own)


def annotated(world, annotation):
    return [annotation in pod["metadata"].get("annotations", {}) for pod in world.sandbox.pods(world.ns)]


def marked_by_hand(world, name="web"):
    manifest = m.deployment(world.ns, name, 2)
    manifest["metadata"]["annotations"] = {labels.SCALE_DOWN: "even"}
    return world.run(manifest)


def await_bound(world, pods):
    def are_bound():
        return sum("nodeName" in pod["spec"] for pod in world.sandbox.pods(world.ns)) == pods

    wait_for(are_bound, "the pods to be bound")


def test_a_write_outside_a_job_is_refused(world, proxied, proxy):
    world.nodes()
    key = world.deploy("web", 1)
    (pod,) = sync.fresh(proxied).pods_of(key)
    with connected(proxied) as connection:
        with pytest.raises(RuntimeError, match="outside a job"):
            write.annotate_pod(connection, pod, {labels.POD_ZONE: "a"})
        with pytest.raises(RuntimeError, match="outside a job"):
            write.evict(connection, pod.namespace, pod.name, pod.uid)
    assert proxy.writes() == []


def test_a_poll_writes_nothing_and_queues_one_audited_job_for_marks_that_nobody_owns(world, proxied, proxy):
    world.nodes()
    assert poll_and_keep_up(proxied) is None
    marked_by_hand(world)
    world.api.create(m.deployment(world.ns, "told", 1, annotations={labels.EXPOSE_ZONE: "busybox"}))
    await_bound(world, 3)
    sync.poll(proxied.name)
    sync.poll(proxied.name)
    assert (proxy.writes(), Job.objects.count()) == ([], 1)

    job = finish(Job.objects.get())
    assert (job.state, job.message) == ("succeeded", "Kept up 2 workloads.")
    assert sorted(job.changes.values_list("name", "state", "summary")) == [
        ("told", "done", "Told 1 pod its zone."),
        ("web", "done", "Updated the deletion cost of 2 pods."),
    ]
    assert (len(proxy.writes()), job.steps.filter(state="succeeded").count()) == (3, 2)
    assert poll_and_keep_up(proxied) is None


def test_the_worker_does_upkeep_after_a_poll_although_long_jobs_take_all_its_room(world, cluster, monkeypatch):
    monkeypatch.setattr(runner, "_room", threading.Semaphore(0))
    monkeypatch.setattr(tasks.run_job, "delay", tasks.run_job)
    world.nodes()
    marked_by_hand(world)
    tasks.poll(cluster.name)
    assert (Job.objects.get().state, annotated(world, labels.DELETION_COST)) == ("succeeded", [True, True])


def test_an_applied_mark_is_kept_up_by_its_own_installation_until_it_is_handed_over(world, cluster, admin):
    world.nodes()
    key = world.deploy("web", 1)
    job = apply(admin, cluster, key, "expose-zone=on scale-down=even")
    assert (job.state, job.changes.get(action="annotate-pods").actor) == ("succeeded", "tester")

    world.sandbox.scale(key.kind, key.namespace, key.name, 2)
    await_bound(world, 2)
    with as_another_installation():
        assert poll_and_keep_up(cluster) is None
        assert "zonewise.io/kept-by-" in findings(cluster, key)["foreign-mark"].fixes[0]["description"]
    assert poll_and_keep_up(cluster).state == "succeeded"
    assert annotated(world, labels.POD_ZONE) == annotated(world, labels.DELETION_COST) == [True, True]

    world.kubectl("annotate", "-n", world.ns, "deployment/web", "zonewise.io/kept-by-")
    world.sandbox.scale(key.kind, key.namespace, key.name, 3)
    await_bound(world, 3)
    with as_another_installation():
        assert poll_and_keep_up(cluster).state == "succeeded"
    assert annotated(world, labels.POD_ZONE) == [True] * 3


def test_read_only_credentials_try_once_and_fail_no_job(transactional_db, world, admin):
    world.nodes()
    marked_by_hand(world)
    cluster = clusters.add(admin, "test", str(Account(world.sandbox, rules_of("read-only")).kubeconfig))
    job = poll_and_keep_up(cluster)
    assert (job.state, "Missing permission to patch pods" in job.message) == ("cancelled", True)
    assert poll_and_keep_up(cluster) is None


def test_a_refused_workload_backs_off_alone_and_is_news_once(world, proxied, proxy, settings, monkeypatch):
    monkeypatch.setattr(retrying, "_FIRST_BACK_OFF", timedelta(minutes=10))
    settings.NOTIFY_URLS = "json://127.0.0.1:9/"
    world.nodes()
    marked_by_hand(world, "refused")
    denial = (400, {"kind": "Status", "code": 400, "message": "not during the sale"})
    proxy.before = lambda method, path: denial if method == "PATCH" and "/refused-" in path else None
    assert "not during the sale" in poll_and_keep_up(proxied).message
    marked_by_hand(world, "other")
    assert [step.name for step in poll_and_keep_up(proxied).steps.all()] == ["other"]

    Step.objects.update(finished_at=F("finished_at") - timedelta(minutes=11))
    assert poll_and_keep_up(proxied).state == "failed"
    tallies.count_ended_jobs()
    assert Notification.objects.count() == 1


def test_only_the_newest_upkeep_jobs_are_kept_and_all_are_counted(world, cluster, admin, monkeypatch):
    monkeypatch.setattr(retention, "UPKEEP_JOBS_KEPT", 1)
    world.nodes()
    for name in ("first", "second", "third"):
        marked_by_hand(world, name)
        poll_and_keep_up(cluster)
    assert Job.objects.count() == 2
    assert sorted(Change.objects.filter(action="annotate-pods").values_list("name", flat=True)) == ["second", "third"]
    assert sum(tallies.totals(admin).values()) == 3


def test_restore_leaves_another_installations_drain_but_ends_a_releases(world, cluster, admin):
    world.nodes("ab")
    sync.fresh(cluster)
    assert finish(plans.start(admin, draining.plan(admin, cluster, "a", Guards()))).state == "succeeded"
    # As a release marks a node.
    world.api.patch("Node", "", "a2", {"metadata": {"annotations": {labels.CORDONED: "true"}}})

    def cordoned():
        return [node["metadata"]["name"] for node in world.api.items("Node") if node["spec"].get("unschedulable")]

    with as_another_installation():
        job = finish(draining.start_restore(admin, cluster, "a"))
    assert (job.state, cordoned(), "Another installation cordoned a1" in job.message) == ("failed", ["a1"], True)
    assert (finish(draining.start_restore(admin, cluster, "a")).state, cordoned()) == ("succeeded", [])
