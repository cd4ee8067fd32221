"""The apply job: rolling back, held-back rollouts, and faults along the way."""

import pytest

from placement.models import Change, Cluster, Lock
from placement.sandbox import manifests as m
from placement.sandbox.stand_ins import START_DELAY
from placement.services.base import jobs
from placement.services.base.errors import ClusterError, Conflict
from placement.services.editing import applying, previews
from tests.support.actions import apply, findings, finish


def assert_rolled_back(world, cluster, key, job, spec):
    assert (job.state, job.result["rolled_back"], job.result["pending"]) == ("failed", True, 0)
    assert "whole again" in job.message
    world.settle(key)
    assert world.get(key)["spec"] == spec
    assert list(
        Change.objects.filter(name=key.name).exclude(action="evict-pending").values_list("action", "state")
    ) == [("rollback", "done"), ("apply", "rolled-back")]
    assert "policy-drift" not in findings(cluster, key)


def test_a_forced_deadlock_really_hangs_and_is_rolled_back(world, cluster, admin):
    world.nodes()
    key = world.deploy("web", 3, affinity=m.apart("web"))
    spec, pods = world.get(key)["spec"], world.uids(key)
    preview = previews.preview_edit(admin, cluster, key, "spread=hard")
    assert (preview.refusals[0]["code"], preview.rollout["stranded"]) == ("rollout-deadlock", 1)
    job = finish(applying.start(admin, preview, force=True, deadline=1))
    assert job.message.startswith("1 new pod found no node")
    assert_rolled_back(world, cluster, key, job, spec)
    assert world.uids(key) == pods


def test_a_stateful_set_stuck_on_its_pending_pod_is_made_whole(world, cluster, admin):
    world.nodes()
    world.sandbox.create(m.storage_class("zonal"))
    key = world.stateful("db", 3, storage="zonal", rules=[m.spread("db")])
    world.sandbox.create(m.budget(world.ns, "db", "db", maxUnavailable=0))
    spec = world.get(key)["spec"]
    assert_rolled_back(world, cluster, key, apply(admin, cluster, key, "zones=a,b", force=True, deadline=1), spec)


def test_the_way_back_keeps_the_changes_own_max_unavailable_until_it_is_done(world, cluster, admin):
    world.nodes(per_zone=1)
    key = world.deploy("web", 3, affinity=m.apart("web"))
    spec = world.get(key)["spec"]
    job = apply(admin, cluster, key, "zones=a,b max-unavailable=2", force=True, deadline=1)
    assert_rolled_back(world, cluster, key, job, spec)


def test_harm_that_arises_after_the_preview_stops_the_patch(world, cluster, admin):
    world.nodes()
    key = world.deploy("web", 2, affinity=m.in_zones("c"))
    job = applying.start(admin, previews.preview_edit(admin, cluster, key, "zones=a"))
    world.sandbox.cordon(["a1", "a2"])
    assert "changed since the preview" in finish(job).message
    assert world.get(key)["metadata"]["generation"] == 1


@pytest.mark.parametrize(
    ("strategy", "restarted"), [({"type": "OnDelete"}, 0), ({"rollingUpdate": {"partition": 1}}, 2)]
)
def test_a_held_back_rollout_ends_where_the_preview_said(world, cluster, admin, strategy, restarted):
    world.nodes()
    key = world.stateful("db", 3, affinity=m.in_zones("c"), spec={"updateStrategy": strategy})
    pods, preview = world.uids(key), previews.preview_edit(admin, cluster, key, "zones=a,b")
    job = finish(applying.start(admin, preview))
    assert (job.state, world.zones(key)) == ("succeeded", preview.rollout["after"])
    assert len(pods - world.uids(key)) == preview.rollout["restarted"] == restarted


def test_pods_that_never_get_ready_fail_the_job_and_keep_the_patch(world, cluster, admin, settings):
    settings.STALLED_ROLLOUT_SECONDS = 1
    world.nodes()
    world.sandbox.create(m.deployment(world.ns, "web", 2, annotations={START_DELAY: "inf"}))
    key = world.deploy("settled", 0)._replace(name="web")
    job = apply(admin, cluster, key, "zones=a,b")
    assert (job.state, job.result["rolled_back"]) == ("failed", False)
    assert "0 of 2 new pods are ready" in job.message


def test_a_patch_whose_answer_is_lost_is_not_sent_again(world, proxied, proxy, admin):
    world.nodes()
    key = world.deploy("web", 2)
    proxy.after = lambda method, path, body: None if method == "PATCH" and "dryRun" not in path else body
    assert apply(admin, proxied, key, "zones=a,b").state == "succeeded"
    assert (len(proxy.patches()), Change.objects.get(action="apply").state) == (1, "done")


def test_one_job_at_a_time_a_workload_and_a_cancelled_one_changes_nothing(world, cluster, admin):
    world.nodes()
    key = world.deploy("web", 2)
    preview = previews.preview_edit(admin, cluster, key, "zones=a,b")
    job = applying.start(admin, preview)
    with pytest.raises(Conflict, match=f"Job {job.pk}"):
        applying.start(admin, preview)
    assert finish(jobs.cancel(admin, job)).state == "cancelled"
    assert (world.get(key)["metadata"]["generation"], Lock.objects.count()) == (1, 0)


def test_a_workload_created_again_under_its_name_is_left_alone(world, cluster, admin):
    world.nodes()
    key = world.deploy("web", 0)
    job = applying.start(admin, previews.preview_edit(admin, cluster, key, "zones=a,b"))
    world.api.delete(key.kind, key.namespace, key.name)
    world.deploy("web", 0)
    assert "deleted and created again" in finish(job).message
    assert "affinity" not in world.pod_spec(key)


def test_credentials_that_lead_to_another_cluster_never_patch(world, proxied, proxy, admin):
    world.nodes()
    key = world.deploy("web", 2)
    job = applying.start(admin, previews.preview_edit(admin, proxied, key, "zones=a,b"))
    Cluster.objects.update(uid="another")
    assert "not the cluster that was registered" in finish(job).message
    with pytest.raises(ClusterError, match="not the cluster"):
        previews.preview_edit(admin, proxied, key, "zones=a,b")
    assert proxy.patches() == []
