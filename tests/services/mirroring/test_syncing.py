import json
import threading
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from placement import models
from placement.engine.cluster import labels
from placement.engine.cluster.snapshot import KINDS
from placement.kube import read
from placement.sandbox import manifests as m
from placement.sandbox.processes import wait_for
from placement.services.base.database import consistent_read
from placement.services.base.errors import ClusterError, NotFound
from placement.services.mirroring import analysis, clusters, mirror, sync
from placement.services.worker import retention
from tests.support.actions import apply, mirrored

EXPIRED = {"kind": "Status", "code": 410, "message": "too old resource version"}


def assert_mirror_equals_a_fresh_list(world, cluster):
    mirror._remembered.clear()
    stored = mirror.load(cluster)
    listed = read.read_all(world.api.connection, {})
    for field in KINDS:
        assert getattr(stored, field) == listed[field].objects


def pod_lists(proxy):
    return [path for _, path in proxy.requests if path.startswith(f"/api/v1/pods?limit={read.PAGE_SIZE}")]


def test_one_paged_list_and_then_only_changes(world, proxied, proxy, admin, monkeypatch):
    monkeypatch.setattr(read, "PAGE_SIZE", 4)
    world.nodes(extra_labels={labels.REGION: "north"})
    world.sandbox.create(
        m.storage_class("zonal"), m.budget(world.ns, "web", "web", minAvailable=1), m.autoscaler(world.ns, "web", 9)
    )
    key = world.deploy("web", 8)
    world.stateful("db", 1, storage="zonal")
    sync.sync(admin, proxied)
    assert len(pod_lists(proxy)) == 3
    world.sandbox.scale(key.kind, key.namespace, key.name, 3)
    world.settle(key)
    sync.sync(admin, proxied)
    assert (len(pod_lists(proxy)), models.Pod.objects.count()) == (3, 4)
    assert [str(each) for each in proxied.regions.all()] == ["north"]
    for model in (
        models.Volume,
        models.Claim,
        models.StorageClass,
        models.Budget,
        models.Autoscaler,
        models.ReplicaSet,
    ):
        assert model.objects.count() == 1
    assert_mirror_equals_a_fresh_list(world, proxied)


@pytest.mark.parametrize("cache", ["behind", "too far behind", "refused"])
def test_a_large_kind_is_listed_from_the_servers_cache_and_brought_up_to_date(
    world, proxied, proxy, monkeypatch, cache
):
    monkeypatch.setattr(read, "PAGE_SIZE", 4)
    world.nodes()
    key = world.deploy("web", 9)
    old_page = world.api.connection.get("/api/v1/pods")
    world.sandbox.scale(key.kind, key.namespace, key.name, 5)
    world.settle(key)

    def answer(method, path):
        if path.startswith("/api/v1/pods?") and "NotOlderThan" in path:
            return (400, {}) if cache == "refused" else (200, old_page)
        return (410, EXPIRED) if "/pods?watch" in path and cache == "too far behind" else None

    proxy.before = answer
    assert len(sync.fresh(proxied).pods) == 5
    assert len(pod_lists(proxy)) == (1 if cache == "behind" else 3)
    assert_mirror_equals_a_fresh_list(world, proxied)


def test_a_poll_writes_only_what_changed(world, cluster, admin):
    world.nodes()
    world.deploy("web", 3)
    sync.sync(admin, cluster)
    world.api.patch(
        "Pod", world.ns, world.sandbox.pods(world.ns)[0]["metadata"]["name"], {"metadata": {"annotations": {"x": "y"}}}
    )
    with CaptureQueriesContext(connection) as queries:
        sync.sync(admin, cluster)
    writes = [each["sql"] for each in queries if any(verb in each["sql"] for verb in ("INSERT", "UPDATE", "DELETE"))]
    # The evidence moves on the time up to which the cluster was seen.
    assert {sql.split()[1] for sql in writes} == {'"placement_cluster"', '"placement_observation"'}


@pytest.mark.parametrize("fault", ["410", "410 inside a 200", "a watch cut short", "429"])
def test_the_mirror_comes_right_after(world, proxied, proxy, admin, fault):
    world.nodes()
    key = world.deploy("web", 6)
    sync.sync(admin, proxied)
    world.sandbox.scale(key.kind, key.namespace, key.name, 4)
    world.settle(key)
    faults = []

    def answer(method, path):
        if "/pods?watch" in path and not faults and fault != "a watch cut short":
            faults.append(path)
            event = json.dumps({"type": "ERROR", "object": EXPIRED}).encode() + b"\n"
            return {"410": (410, EXPIRED), "410 inside a 200": (200, event), "429": (429, {})}[fault]
        return None

    def cut(method, path, body):
        if "/pods?watch" in path and not faults:
            faults.append(path)
            # In the middle of its second event.
            return body[: 4 + int.from_bytes(body[:4]) + 50]
        return body

    proxy.before, proxy.after = answer, cut
    sync.sync(admin, proxied)
    assert faults
    assert len(pod_lists(proxy)) == (2 if "410" in fault else 1)
    assert_mirror_equals_a_fresh_list(world, proxied)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("down", "Cannot reach"),
        ("hangs", "did not answer within"),
        ("expired token", "may have expired"),
        ("list cut short", "cut short"),
    ],
)
def test_a_fault_keeps_the_last_good_data_and_names_the_cause(world, proxied, proxy, admin, settings, fault, cause):
    world.nodes()
    key = world.deploy("web", 3)
    before, good = mirrored(proxied, key).zones, proxy.kubeconfig.read_text()
    world.sandbox.scale(key.kind, key.namespace, key.name, 1)
    world.settle(key)
    released = threading.Event()
    if fault == "down":
        proxy.before = lambda *_: (0, None)
    elif fault == "hangs":
        settings.CLUSTER_TIMEOUT_SECONDS = 0.5
        proxy.before = lambda *_: released.wait(60) and None
    elif fault == "expired token":
        proxy.kubeconfig.write_text(good.replace(world.sandbox.control_plane.token, "expired"))
    else:
        proxy.after = lambda method, path, body: body[:-20] if "/pods" in path else body
    with pytest.raises(ClusterError, match=cause):
        sync.fresh(proxied)
    proxied.refresh_from_db()
    assert (cause in proxied.stale_reason, models.Workload.objects.get().zones) == (True, before)

    released.set()
    settings.CLUSTER_TIMEOUT_SECONDS = 30
    proxy.kubeconfig.write_text(good)
    proxy.before, proxy.after = lambda *_: None, lambda method, path, body: body
    assert (sum(mirrored(proxied, key).zones.values()), proxied.stale) == (1, False)


def test_a_missing_permission_is_named(world, transactional_db, admin):
    name, plane = world.ns, world.sandbox.control_plane
    rule = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]}
    world.sandbox.create(
        {"kind": "ServiceAccount", "metadata": {"namespace": name, "name": "reader"}},
        {"kind": "ClusterRole", "metadata": {"name": name}, "rules": [rule]},
        {
            "kind": "ClusterRoleBinding",
            "metadata": {"name": name},
            "roleRef": {"kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "ServiceAccount", "namespace": name, "name": "reader"}],
        },
    )
    token = world.api.call("POST", f"/api/v1/namespaces/{name}/serviceaccounts/reader/token", {"spec": {}})["status"][
        "token"
    ]
    world.nodes()
    key = world.deploy("web", 2)
    cluster = clusters.add(admin, "read-only", str(plane.write_kubeconfig(plane.folder / name, token)))
    assert mirrored(cluster, key).replicas == 2
    job = apply(admin, cluster, key, "zones=a,b")
    assert (job.state, "Missing permission to patch deployments" in job.message) == ("failed", True)
    assert "Missing permission to patch deployments" in models.Preview.objects.get().warnings[0]["message"]
    world.api.patch(
        "ClusterRole", "", name, {"rules": [{**rule, "apiGroups": ["", "apps", "batch", "policy", "autoscaling"]}]}
    )

    def marked_stale():
        sync.poll(cluster.name)
        cluster.refresh_from_db()
        return cluster.stale_reason

    assert "Missing permission to list and watch storageclasses" in wait_for(marked_stale, "the role to take effect")
    assert models.Workload.objects.get().replicas == 2


def test_readers_never_see_half_a_sync(world, cluster, monkeypatch):
    world.nodes()
    key = world.deploy("web", 2)
    sync.fresh(cluster)
    world.sandbox.scale(key.kind, key.namespace, key.name, 5)
    world.settle(key)

    def counts():
        return models.Pod.objects.count(), models.Workload.objects.get().replicas

    def fail(self):
        raise RuntimeError("after the pods were written")

    with monkeypatch.context() as patched, pytest.raises(ClusterError, match="after the pods were written"):
        patched.setattr(analysis.Results, "commit", fail)
        sync.fresh(cluster)
    with consistent_read():
        assert counts() == (2, 2)
        writer = threading.Thread(target=lambda: (sync.fresh(cluster), connection.close()))
        writer.start()
        writer.join()
        assert counts() == (2, 2)
    assert counts() == (5, 5)


def test_nothing_secret_reaches_the_database(world, cluster):
    world.nodes()
    manifest = m.deployment(world.ns, "web", 1)
    manifest["metadata"]["annotations"] = {"kubectl.kubernetes.io/last-applied-configuration": "hunter2"}
    manifest["spec"]["template"]["spec"]["containers"][0] |= {
        "args": ["hunter2"],
        "env": [{"name": "KEY", "value": "hunter2"}],
    }
    mirrored(cluster, world.run(manifest))
    dump = "\n".join(connection.connection.iterdump())
    assert (world.ns in dump, "hunter2" in dump, world.sandbox.control_plane.token in dump) == (True, False, False)


def test_history_is_stored_on_change_ages_out_and_outlives_the_cluster(world, cluster, admin):
    world.nodes("a")
    key = world.deploy("web", 1)
    for replicas in (1, 2, 2, 3):
        world.sandbox.scale(key.kind, key.namespace, key.name, replicas)
        world.settle(key)
        sync.fresh(cluster)
    assert [each.zones for each in models.Sample.objects.all()] == [{"a": 3}, {"a": 2}, {"a": 1}]
    later = timezone.now() + timedelta(days=31)
    retention.prune(later)
    assert [each.zones for each in models.Sample.objects.all()] == [{"a": 3}]
    clusters.remove(admin, cluster)
    assert (models.Pod.objects.count(), models.Sample.objects.count(), models.Change.objects.count()) == (0, 1, 2)
    retention.prune(later)
    assert (models.Sample.objects.count(), models.Change.objects.count()) == (0, 2)


@pytest.mark.parametrize("step", ["/version", "/api/v1/pods"])
def test_a_sync_of_a_cluster_that_is_removed_meanwhile_says_so(proxied, proxy, admin, step):
    def remove(method, path):
        if path.startswith(step) and (found := models.Cluster.objects.first()):
            clusters.remove(admin, found)
        connection.close()

    proxy.before = remove
    with pytest.raises(NotFound, match="Cluster proxied has been removed"):
        sync.sync(admin, proxied)
    proxy.before = lambda *_: None
    clusters.add(admin, "proxied", str(proxy.kubeconfig))
    proxy.before = remove
    assert sync.poll("proxied")
    assert not models.Namespace.objects.exists()
