import time
from types import SimpleNamespace

import pytest

from placement.engine.cluster import labels
from placement.kube import errors, write
from placement.models import Backoff, Job, Lock, Pod
from placement.sandbox import manifests
from placement.sandbox.cluster import is_ready
from placement.sandbox.processes import wait_for
from placement.services.base import jobs
from placement.services.base.errors import Conflict, Refused
from placement.services.mirroring import clusters
from placement.services.mirroring.connections import connected
from placement.services.rebalance import plans
from placement.services.worker import runner
from tests.services.rebalance.scene import Gate, Witness, add_budget, app, arrange, nodes, reasons

EVEN = {"a": 2, "b": 2, "c": 2}


@pytest.fixture
def web(world):
    return arrange(world, nodes(), app(world, "web", "a1 a1 a1 b1 b1 b1"))[0]


def test_workloads_move_side_by_side_and_each_one_pod_at_a_time(world, rebalance):
    arrange(world, nodes(), *(app(world, name, "a1 a1 a1") for name in ("api", "web")))
    gate = Gate(world)
    with Witness(world) as seen:
        running = rebalance.in_background(rebalance.job())
        gate.waiting(2)
        gate.open()
        assert running.result(120).result["moved"] == 4
    assert [min(seen.ready(*names)) for names in (["api"], ["web"], ["api", "web"])] == [2, 2, 4]


def test_workloads_whose_rules_look_at_each_other_take_turns(world, rebalance):
    away_from_api = manifests.apart("api", "no-such-label")
    arrange(world, nodes(), app(world, "api", "a1 a1 b1"), app(world, "web", "a1 a1 b1", affinity=away_from_api))
    world.sandbox.stand_ins.start_delay = 0.7
    with Witness(world) as seen:
        rebalance()
    assert (len(seen.evicted), min(seen.ready("api", "web"))) == (2, 5)


def test_the_next_move_waits_until_the_replacement_is_available(world, rebalance):
    arrange(world, nodes(), app(world, "web", "a1 a1 a1", spec={"minReadySeconds": 1}))
    first, second = rebalance().steps.all()
    assert (first.finished_at - first.started_at).total_seconds() >= 1
    assert first.finished_at <= second.started_at


def test_an_operators_only_pod_is_followed_until_it_is_back(world, rebalance):
    def operators_pod(name, **spec):
        pod = manifests.pod(world.ns, name, "db", affinity=manifests.in_zones("b"), **spec)
        owner = {"apiVersion": "example.invalid/v1", "kind": "Database", "name": "db", "uid": "1", "controller": True}
        pod["metadata"]["ownerReferences"] = [owner]
        world.api.create(pod)

    world.nodes(per_zone=1)
    operators_pod("db-1", nodeName="a1")
    wait_for(lambda: all(map(is_ready, world.sandbox.pods(world.ns))), "the pod to be ready")
    job = rebalance.job(move_operator_owned=True, move_sole_replica=True)
    running = rebalance.in_background(job)
    wait_for(lambda: job.steps.exists() and not Pod.objects.exists(), "the job to see the pod gone")
    operators_pod("db-2")
    assert (running.result(120).result["moved"], world.sandbox.distribution(world.ns, "db")) == (1, {"b": 1})


def test_a_stored_plan_is_checked_against_fresh_data(world, rebalance, admin, web):
    plan = rebalance.plan()
    world.sandbox.cordon(["c1"])
    with Witness(world) as seen:
        job = rebalance.finish(plans.start(admin, plan))
    assert (len(plan.moves), seen.removed, reasons(job)) == (2, {}, {"web": "no-room"})


def test_a_reviewed_plan_evicts_no_more_than_it_showed(world, rebalance, admin):
    arrange(world, nodes("ab"), app(world, "web", "a1 a1 a1 a1 b1 b1"))
    plan = rebalance.plan()
    world.nodes("c", 1)
    job = rebalance.finish(plans.start(admin, plan))
    assert (len(plan.moves), job.result["moved"], reasons(job)) == (1, 1, {"web": "plan-done"})


def test_the_hourly_cap_counts_earlier_runs(rebalance, web):
    runs = [rebalance(max_per_hour=1) for _ in range(2)]
    assert [(job.result["moved"], reasons(job)["web"]) for job in runs] == [(1, "cap-reached"), (0, "cap-reached")]


def test_cancel_ends_the_run_without_another_eviction(world, rebalance, admin, web):
    gate, job = Gate(world), rebalance.job()
    with Witness(world) as seen:
        running = rebalance.in_background(job)
        gate.waiting()
        jobs.cancel(admin, job)
        assert running.result(120).state == "cancelled"
    assert (seen.removed, Lock.objects.count(), Backoff.objects.count()) == ({"web": 1}, 0, 0)


def test_a_pause_lets_the_move_finish_and_starts_no_other(world, rebalance, admin, cluster, web):
    gate = Gate(world)
    running = rebalance.in_background(rebalance.job())
    gate.waiting()
    clusters.configure(admin, cluster, paused=True)
    gate.open()
    job = running.result(120)
    assert (job.state, job.result["moved"], reasons(job)) == ("cancelled", 1, {"web": "stopped"})
    with pytest.raises(Refused, match="paused"):
        rebalance()
    clusters.configure(admin, cluster, paused=False)
    assert (rebalance().state, world.zones(web)) == ("succeeded", EVEN)


def test_a_workload_that_another_job_holds_is_left_alone(rebalance, admin, web):
    job = rebalance.job()
    jobs.create(admin, "apply", "test", web, {}, exclusive=True)
    runner.run(job.pk)
    job.refresh_from_db()
    assert (job.result["moved"], reasons(job)) == (0, {"web": "busy"})


def test_a_rebalance_keeps_edits_and_other_rebalances_out(world, rebalance, admin, web):
    gate, first, second = Gate(world), rebalance.job(), rebalance.job()
    running = rebalance.in_background(first)
    gate.waiting()
    with pytest.raises(Conflict, match=f"Job {first.pk}"):
        jobs.create(admin, "apply", "test", web, {}, exclusive=True)
    runner.run(second.pk)
    assert Job.objects.get(pk=second.pk).message.startswith(f"Waiting for job {first.pk}")
    gate.open()
    assert [running.result(120).result["moved"], rebalance.finish(second).result["moved"]] == [2, 0]


def test_a_rollout_that_begins_in_mid_move_is_no_failure(world, rebalance, web):
    gate = Gate(world)
    running = rebalance.in_background(rebalance.job())
    gate.waiting()
    world.sandbox.restart(web.kind, web.namespace, web.name)
    assert (reasons(running.result(120)), Backoff.objects.count()) == ({"web": "changed"}, 0)


def test_a_node_that_joins_the_predicted_zone_is_as_predicted(world, rebalance, monkeypatch):
    arrange(world, nodes(), app(world, "web", "a1 a1 b1"))
    evict = write.evict

    def replace_the_node_first(*arguments, **options):
        with world.sandbox.scheduler_held():
            world.api.create(manifests.node("c2", "c"))
            world.api.delete("Node", "", "c1")
        return evict(*arguments, **options)

    monkeypatch.setattr(write, "evict", replace_the_node_first)
    job = rebalance()
    assert (job.state, job.steps.get().data["landed_node"]) == ("succeeded", "c2")


@pytest.mark.parametrize("made", [True, False], ids=["the call was made", "the call was lost"])
def test_an_eviction_with_no_answer_is_made_once(world, rebalance, monkeypatch, made):
    arrange(world, nodes(), app(world, "web", "a1 a1 b1"))
    evict = write.evict

    def lose_the_answer(*arguments, **options):
        monkeypatch.setattr(write, "evict", evict)
        if made:
            evict(*arguments, **options)
        # However old the job is, its patience begins with the outage.
        monkeypatch.setattr(
            runner, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + 3600, sleep=time.sleep)
        )
        raise errors.Unreachable("No answer.")

    monkeypatch.setattr(write, "evict", lose_the_answer)
    with Witness(world) as seen:
        job = rebalance()
    assert (job.state, job.result["moved"], seen.removed) == ("succeeded", 1, {"web": 1})


def test_a_missing_permission_fails_the_run_but_not_other_workloads(world, rebalance, monkeypatch):
    arrange(world, nodes(), *(app(world, name, "a1 a1 b1") for name in ("api", "web")))
    evict = write.evict

    def forbid_web(connection, namespace, name, uid, **options):
        if name.startswith("web"):
            raise errors.Forbidden("Missing permission to create pods/eviction.", 403)
        return evict(connection, namespace, name, uid, **options)

    monkeypatch.setattr(write, "evict", forbid_web)
    job = rebalance()
    assert (job.state, job.result["moved"], reasons(job)["web"]) == ("failed", 1, "call-refused")
    assert "Missing permission" in job.message


def test_the_servers_own_refusals_are_told_apart(world, cluster, web):
    metadata = world.sandbox.pods(world.ns)[0]["metadata"]

    def outcome(uid=metadata["uid"], name=metadata["name"]):
        with connected(cluster) as connection, write.fenced(lambda: None):
            return write.evict(connection, world.ns, name, uid).outcome

    with Witness(world) as seen:
        assert (outcome(uid="of-an-earlier-pod"), outcome(name="absent")) == ("gone", "gone")
        add_budget(world, "one", "web", maxUnavailable=0)
        assert outcome() == "budget-blocks"
        add_budget(world, "two", "web", maxUnavailable=0)
        assert outcome() == "budget-overlap"
    assert seen.removed == {}


def test_a_pod_that_opts_out_in_mid_run_stays(world, rebalance, web):
    gate = Gate(world)
    running = rebalance.in_background(rebalance.job())
    gate.waiting()
    world.api.patch(web.kind, world.ns, "web", {"metadata": {"annotations": {labels.OPT_OUT: "true"}}})
    gate.open()
    wait_for(running.done, "the run to end")
    assert (running.result().result["moved"], reasons(running.result())) == (1, {"web": "opted-out"})
