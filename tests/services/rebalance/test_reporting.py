"""A job's report is true however it ends: what was evicted, what moved, and what remains."""

from io import StringIO

import pytest
from django.core.management import call_command

from dashboard.api.jobs import job_as_json
from placement.engine.rebalance.guards import Guards
from placement.kube import errors, read
from placement.models import Job
from placement.models.job_data import MoveData
from placement.services.base import jobs
from placement.services.base.errors import Refused
from placement.services.mirroring import sync
from placement.services.rebalance import draining, moving, plans
from tests.services.rebalance.scene import Gate, Witness, app, arrange, nodes


def raising(error):
    def call(*_, **__):
        raise error

    return call


def fates(job):
    return [touched["fate"] for touched in job.result["pods"]]


@pytest.mark.parametrize("end", ["cancelled", "timed out", "cluster lost", "internal error"])
def test_an_eviction_is_reported_however_the_job_ends(
    world, rebalance, admin, admin_client, settings, monkeypatch, end
):
    arrange(world, nodes(), app(world, "web", "a1 a1 a1"))
    settings.OUTAGE_PATIENCE_SECONDS = 0
    gate, job = Gate(world), rebalance.job(ready_timeout_seconds=1 if end == "timed out" else 600)
    with Witness(world) as seen:
        running = rebalance.in_background(job)
        gate.waiting()
        if end == "cancelled":
            jobs.cancel(admin, job)
        elif end == "cluster lost":
            monkeypatch.setattr(read, "Reading", raising(errors.Unreachable("No route.")))
        elif end == "internal error":
            monkeypatch.setattr(moving.Flight, "advance", raising(RuntimeError()))
        job = running.result(120)
    move = MoveData.read(job.steps.get().data)
    assert (len(seen.evicted), job.result["evicted"], job.result["moved"], fates(job)) == (1, 1, 0, ["unconfirmed"])
    assert job.message.startswith(f"Evicted 1 pod, replacement not confirmed: {move.pod}.")
    assert "Evicted, replacement not confirmed." in admin_client.get(f"/jobs/{job.pk}/").text
    if end == "timed out":
        assert move.fields["pod"] == move.pod


def test_a_drain_that_is_cut_short_tells_a_move_from_an_unanswered_eviction(world, rebalance, admin, monkeypatch):
    arrange(world, nodes("ab"), app(world, "web", "a1 a1 a1", hard=False))
    make_room = moving._make_room

    def once(*arguments, **options):
        monkeypatch.setattr(moving, "_make_room", raising(RuntimeError()))
        return make_room(*arguments, **options)

    monkeypatch.setattr(moving, "_make_room", once)
    sync.fresh(rebalance.cluster)
    job = rebalance.finish(plans.start(admin, draining.plan(admin, rebalance.cluster, "a", Guards())))
    assert (job.state, job.result["evicted"], fates(job)) == ("failed", 1, ["moved", "unknown"])
    assert [pod["code"] for pod in job.result["remaining"]] == ["stopped", "stopped"]
    assert "Moved 1 pod. 1 pod may have been removed" in job.message


def test_a_drain_that_leaves_pods_warns_first_and_is_not_green(world, cluster, admin_client):
    apps = [app(world, name, on, hard=False) for name, on in (("web", "a1 b1"), ("left-out", "a1 b1"), ("sole", "a1"))]
    arrange(world, nodes("ab"), *apps, app(world, "strict", "a1 b1"))
    printed = StringIO()
    call_command("drain", "a", "--selector", "app!=left-out", stdout=printed, stderr=printed)
    text, job = printed.getvalue(), Job.objects.get(action="drain")
    assert text.index("sole: dark-with-zone") < text.index("Cordoned")
    assert ("filtered-out" in text, "drain is incomplete" in text, "Add room" in text) == (True, True, False)
    assert (job_as_json(job)["outcome"], job.result["emptied"], job.result["left"]) == ("incomplete", False, 3)
    for remaining in (job.plan.remaining, job.result["remaining"]):
        assert {pod["name"]: pod["code"] for pod in remaining} == {
            "left-out": "filtered-out",
            "sole": "sole-replica",
            "strict": "no-room",
        }
    for path in (f"/jobs/{job.pk}/", f"/plans/{job.plan.pk}/"):
        page = admin_client.get(path).text
        assert ("incomplete" in page, "notice lead good" in page) == (True, False)
        assert all(pod["pod"] in page for pod in job.result["remaining"])


def test_a_tainted_node_elsewhere_does_not_let_the_last_zone_be_drained(world, rebalance, admin, cluster):
    arrange(world, nodes("ab"), app(world, "web", "a1 a1", hard=False))
    sync.fresh(cluster)
    plan = draining.plan(admin, cluster, "a", Guards())
    world.api.patch("Node", "", "b1", {"spec": {"taints": [{"key": "dedicated", "effect": "NoSchedule"}]}})
    job = rebalance.finish(plans.start(admin, plan))
    assert (job.state, "web nowhere to run" in job.message) == ("failed", True)
    assert not world.api.get("Node", "", "a1")["spec"].get("unschedulable")
    with pytest.raises(Refused, match="nowhere to run"):
        draining.plan(admin, cluster, "a", Guards())
