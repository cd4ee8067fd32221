"""The situations M1 to M9, on the real scheduler. M10 is in test_scale_down.py."""

import time
from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.utils import timezone

from placement.engine.cluster import labels
from placement.kube import write
from placement.models import Backoff, Change, Step
from placement.sandbox import manifests
from placement.sandbox.processes import wait_for
from placement.services.rebalance import moving, plans, rebalancing
from tests.services.rebalance.scene import Gate, Witness, add_budget, app, arrange, nodes, preferring, reasons
from tests.support.admission import denying_webhook

EVEN = {"a": 2, "b": 2, "c": 2}
SKEWED = "a1 a1 a1 b1 b1 b1"


def little_room_in_c():
    return [*nodes("ab"), manifests.node("c1", "c", cpu="150m")]


@pytest.mark.parametrize("stateful", [False, True], ids=["Deployment", "StatefulSet"])
def test_m1_2_1_0_takes_exactly_one_eviction(world, rebalance, stateful):
    [web] = arrange(world, nodes(), app(world, "web", "a1 a1 b1", stateful=stateful))
    with Witness(world) as seen:
        job = rebalance()
    assert (job.state, len(seen.evicted), seen.removed) == ("succeeded", 1, {"web": 1})
    assert world.zones(web) == {"a": 1, "b": 1, "c": 1}
    assert job.steps.get().message.endswith("from a to c, as predicted.")
    assert Change.objects.get(action="evict").before["node"] == "a1"


def test_m2_6_6_0_with_room_for_one_evicts_one_and_says_why(world, rebalance):
    [web] = arrange(world, little_room_in_c(), app(world, "web", ["a1", "b1"] * 6))
    with Witness(world) as seen:
        job = rebalance()
    assert (job.state, seen.removed, reasons(job)) == ("succeeded", {"web": 1}, {"web": "no-room"})
    assert sorted(world.zones(web).values()) == [1, 5, 6]
    assert "cpu" in job.message


def test_m3_the_last_room_is_counted_once(world, rebalance):
    arrange(world, little_room_in_c(), app(world, "api", "a1 a1 b1"), app(world, "web", "a1 a1 b1"))
    with Witness(world) as seen:
        job = rebalance()
    assert (seen.removed, reasons(job)["web"], seen.ready("api", "web")[-1]) == ({"api": 1}, "no-room", 6)


def test_m4_a_zone_rule_and_a_host_rule_are_judged_together(world, rebalance):
    rules = [manifests.spread("web"), manifests.spread("web", labels.HOSTNAME)]
    arrange(world, nodes(per_zone=2), app(world, "web", "a1 a1 a2 b1 b2 c1", rules=rules))
    with Witness(world) as seen:
        rebalance()
    assert seen.removed == {"web": 1}
    assert len({pod.node for pod in seen.states[-1].values()}) == 6


def test_m4_a_soft_rule_moves_pods_unless_a_preference_pulls_them_back(world, rebalance):
    pulled = app(world, "pulled", "a1 a1 a1 b1 c1", hard=False, affinity=preferring("a"))
    _, free = arrange(world, nodes(), pulled, app(world, "free", "a1 a1 b1", hard=False))
    with Witness(world) as seen:
        job = rebalance()
    assert (seen.removed, reasons(job)["pulled"]) == ({"free": 1}, "would-not-help")
    assert world.zones(free) == {"a": 1, "b": 1, "c": 1}


def test_m5_pods_held_by_zonal_volumes_stay(world, rebalance):
    for number, zone in enumerate("aab"):
        claim = manifests.claim(world.ns, f"data-db-{number}", "disk", volumeName=f"pv{number}")
        world.sandbox.create(manifests.volume(f"pv{number}", zone, "disk"), claim)
    arrange(world, nodes(), app(world, "db", "a1 a1 b1", stateful=True, storage="disk"))
    with Witness(world) as seen:
        job = rebalance()
    assert (seen.removed, reasons(job)) == ({}, {"db": "volume-pinned"})


def set_ready(world, pod, ready):
    status = {"conditions": [{"type": "Ready", "status": str(ready)}]}
    world.api.patch("Pod", world.ns, f"{pod['metadata']['name']}/status", {"status": status})


def test_m6_nothing_moves_while_it_cannot_help_and_moves_resume_afterwards(world, rebalance):
    [web] = arrange(world, nodes(), app(world, "web", SKEWED))
    sandbox, pod = world.sandbox, world.sandbox.pods(world.ns)[0]
    with Witness(world) as seen:
        sandbox.cordon(["c1"])
        assert reasons(rebalance()) == {"web": "no-room"}
        sandbox.cordon(["c1"], False)
        sandbox.kill(["c1"])
        assert reasons(rebalance()) == {"web": "no-room"}
        sandbox.revive(["c1"])
        set_ready(world, pod, False)
        assert reasons(rebalance()) == {"web": "not-ready"}
    assert seen.removed == {}
    set_ready(world, pod, True)
    world.settle(web)
    assert (rebalance().result["moved"], world.zones(web)) == (2, EVEN)


def test_m6_nothing_moves_during_a_rollout(world, rebalance):
    strategy = {"strategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}}
    [web] = arrange(world, nodes(), app(world, "web", SKEWED, spec=strategy))
    gate = Gate(world)
    world.sandbox.restart(web.kind, web.namespace, web.name)
    gate.waiting()
    with Witness(world) as seen:
        job = rebalance()
    assert (seen.removed, reasons(job)) == ({}, {"web": "rolling-out"})


def test_m7_a_budget_of_one_is_followed_to_the_end_even_when_shared(world, rebalance):
    web, api = arrange(world, nodes(), app(world, "web", SKEWED), app(world, "api", SKEWED))
    add_budget(world, "both", "", {"matchExpressions": [{"key": "app", "operator": "Exists"}]}, maxUnavailable=1)
    with Witness(world) as seen:
        job = rebalance()
    assert (job.state, len(seen.evicted), min(seen.ready("web", "api"))) == ("succeeded", 4, 11)
    assert world.zones(web) == world.zones(api) == EVEN


@pytest.mark.parametrize("status", [403, 429])
def test_m8_each_refusal_has_its_own_reason_and_nothing_is_deleted(world, rebalance, status):
    arrange(world, nodes(), *(app(world, name, "a1 a1 b1") for name in ("blocked", "doubled", "denied")))
    add_budget(world, "none", "blocked", maxUnavailable=0)
    add_budget(world, "one", "doubled", maxUnavailable=1)
    add_budget(world, "two", "doubled", maxUnavailable=1)
    with denying_webhook(world, status), Witness(world) as seen:
        job = rebalance()
    assert reasons(job) == {"blocked": "budget-blocks", "doubled": "budget-overlap", "denied": "denied"}
    assert "not during the sale" in str(job.result)
    assert (job.state, seen.removed, job.steps.count()) == ("succeeded", {}, 0)


def test_m9_a_replacement_that_lands_elsewhere_stops_the_workload_and_is_remembered(world, rebalance, monkeypatch):
    [web] = arrange(world, nodes(), app(world, "web", SKEWED, hard=False))
    evict = write.evict

    def lose_zone_c_first(*arguments, **options):
        with world.sandbox.scheduler_held():
            world.sandbox.cordon(["c1"])
        return evict(*arguments, **options)

    with monkeypatch.context() as patched, Witness(world) as seen:
        patched.setattr(write, "evict", lose_zone_c_first)
        job = rebalance()
    assert (job.state, seen.removed, reasons(job)) == ("failed", {"web": 1}, {"web": "landed-elsewhere"})
    world.sandbox.cordon(["c1"], False)
    world.settle(web)
    again = rebalance()
    assert (again.result["moved"], reasons(again)) == (0, {"web": "backing-off"})
    Backoff.objects.update(until=timezone.now())
    assert (rebalance().state, world.zones(web), Backoff.objects.count()) == ("succeeded", EVEN, 0)


def test_m9_a_replacement_that_never_gets_ready_stops_the_whole_run(world, rebalance, monkeypatch):
    monkeypatch.setattr(rebalancing, "MOST_IN_FLIGHT", 1)
    web, _ = arrange(world, nodes(), app(world, "web", SKEWED), app(world, "worker", SKEWED))
    Gate(world)
    with Witness(world) as seen:
        running = rebalance.in_background(rebalance.job())
        wait_for(lambda: Step.objects.filter(data__has_key="landed_node").exists(), "the replacement to be bound")
        monkeypatch.setattr(moving, "time", SimpleNamespace(time=lambda: time.time() + 601, monotonic=time.monotonic))
        job = running.result(120)
    assert (job.state, seen.removed) == ("failed", {"web": 1})
    assert reasons(job) == {"web": "never-ready", "worker": "stopped"}
    first = Backoff.objects.get().until
    plans.back_off("test", web, "Again.")
    assert timedelta(minutes=15) <= Backoff.objects.get().until - first < timedelta(minutes=20)


def test_m9_a_replacement_that_finds_no_node_stops_the_whole_run(world, rebalance, monkeypatch, settings):
    settings.ROLLBACK_SECONDS = 0.2
    cluster = [*nodes("ab"), manifests.node("c1", "c", cpu="200m")]
    arrange(world, cluster, *(app(world, name, "a1 a1 b1") for name in ("api", "web")))
    evict = write.evict

    def take_the_room_first(*arguments, **options):
        world.api.create(manifests.pod(world.ns, "rival", cpu="200m", nodeSelector={labels.ZONE: "c"}))
        wait_for(lambda: "nodeName" in world.api.get("Pod", world.ns, "rival")["spec"], "the rival to be bound")
        return evict(*arguments, **options)

    monkeypatch.setattr(write, "evict", take_the_room_first)
    job = rebalance()
    assert (job.state, reasons(job)) == ("failed", {"api": "replacement-pending", "web": "stopped"})
