"""What was planned long ago, or for another cluster of the same name, does not run."""

import json
from datetime import timedelta

import pytest
from django.utils import timezone

from placement.engine.rebalance.guards import Guards
from placement.models import Cluster, Job, Plan
from placement.services.base import audit
from placement.services.base.errors import Conflict
from placement.services.editing import applying, previews
from placement.services.fleet import batches, selections
from placement.services.mirroring import clusters, sync
from placement.services.rebalance import draining, plans
from tests.services.rebalance.scene import app, arrange, nodes
from tests.support import snapshots


@pytest.fixture
def web(world):
    return arrange(world, nodes("ab"), app(world, "web", "a1 a1"))[0]


def test_a_plan_expires_also_while_its_job_is_queued(world, rebalance, admin, admin_client, cluster, web):
    plan, pods = rebalance.plan(), world.uids(web)
    assert f"expires {plan.at + timedelta(days=1):%Y-%m-%d %H:%M} UTC" in admin_client.get(f"/plans/{plan.pk}/").text
    Plan.objects.update(at=timezone.now() - timedelta(hours=25))
    page = admin_client.get(f"/plans/{plan.pk}/").text
    assert ("expired on" in page, "Run:" in page) == (True, False)
    with pytest.raises(Conflict, match="expired"):
        plans.start(admin, Plan.objects.get())

    for fresh in (rebalance.plan(), draining.plan(admin, cluster, "a", Guards())):
        job = plans.start(admin, fresh)
        Job.objects.update(created_at=timezone.now() - timedelta(days=3))
        assert "expired" in rebalance.finish(job).message
        assert (job.state, job.steps.count(), world.uids(web)) == ("failed", 0, pods)


def test_what_was_made_for_one_cluster_does_not_run_on_the_next_of_its_name(rebalance, admin, account, cluster, web):
    plan, queued, without_uid = rebalance.plan(), rebalance.plan(), rebalance.plan()
    without_uid.cluster_uid = ""
    assert plans.require_valid(without_uid) == cluster
    preview = previews.preview_edit(admin, cluster, web, "max-skew=2")
    batch = selections.preview(admin, cluster, [web], "max-skew=2")
    clusters.remove(admin, cluster)
    sync.fresh(clusters.add(admin, "test", str(account.kubeconfig)))
    for start, stored in ((plans.start, without_uid), (applying.start, preview), (batches.start, batch)):
        with pytest.raises(Conflict, match="registered again"):
            start(admin, stored)

    # By its UID this is still the plan's own cluster, and a job keeps the name from being given away.
    job = plans.start(admin, queued)
    with pytest.raises(Conflict, match="still working"):
        clusters.remove(admin, Cluster.objects.get())
    Cluster.objects.update(uid="another")
    with pytest.raises(Conflict, match="another cluster"):
        plans.start(admin, plan)
    assert "made for another cluster" in rebalance.finish(job).message


def test_a_plan_for_an_import_does_not_run_on_a_live_cluster(admin, account, cluster):
    saved = json.dumps([*snapshots.nodes(), *snapshots.deployment("a1 a2")]).encode()
    imported, _ = clusters.import_saved(admin, "prod", saved)
    plan = plans.make(admin, imported, audit.WHOLE_CLUSTER, Guards())
    clusters.remove(admin, imported)
    clusters.add(admin, "prod", str(account.kubeconfig))
    with pytest.raises(Conflict, match="registered again"):
        plans.start(admin, plan)
