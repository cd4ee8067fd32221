from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from threading import Barrier

import pytest
from django.db import connection
from django.utils import timezone

from placement.engine.cluster import labels
from placement.kube import errors, read
from placement.models import Backoff, Cluster, Job, Plan, Schedule
from placement.sandbox import manifests as m
from placement.services.mirroring import clusters
from placement.services.rebalance import plans, schedules
from tests.services.rebalance.scene import Gate, Witness, app, arrange, nodes, reasons
from tests.support.admission import denying_webhook

ANY_AGE = {"min_pod_age_seconds": 0}


@pytest.fixture
def web(world):
    return arrange(world, nodes(), app(world, "web", "a1 a1 a1 b1 b1 b1"))[0]


@pytest.fixture
def save(admin, cluster):
    def saved(schedule=None, **settings):
        new = {} if schedule else {"name": "nightly", "cron": "0 3 * * *", "mode": "automatic", "guards": ANY_AGE}
        return schedules.save(admin, schedule or Schedule(), **new | settings)

    return saved


def fire(schedule):
    schedule.refresh_from_db()
    [job] = schedules.fire_due(schedule.next_run_at)
    return job


def end_jobs():
    Job.objects.update(state="succeeded")


def test_a_run_fires_when_due_and_times_missed_while_down_make_one(save):
    due = save().next_run_at
    assert schedules.fire_due(due - timedelta(seconds=1)) == []
    back = due + timedelta(days=3, hours=1)
    assert len(schedules.fire_due(back)) == 1
    end_jobs()
    assert (schedules.fire_due(back), Schedule.objects.get().next_run_at) == ([], due + timedelta(days=4))


def test_two_beats_that_both_saw_it_due_fire_once(save, monkeypatch):
    due, both_looked, next_runs = save().next_run_at, Barrier(2), schedules.next_runs

    def wait_for_the_other(*arguments):
        both_looked.wait(60)
        return next_runs(*arguments)

    def beat(_):
        try:
            return len(schedules.fire_due(due))
        finally:
            connection.close()

    monkeypatch.setattr(schedules, "next_runs", wait_for_the_other)
    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(beat, range(2))) == [0, 1]


@pytest.mark.parametrize("night", ["2027-03-27T22:00Z", "2027-10-30T22:00Z"], ids=["clocks forward", "clocks back"])
def test_half_past_two_fires_once_in_the_night_that_clocks_change(save, night):
    evening = datetime.fromisoformat(night)
    schedule = save(cron="30 2 * * *", time_zone="Europe/Berlin")
    Schedule.objects.update(next_run_at=schedules.next_runs(schedule, evening)[0])
    for minutes in range(0, 8 * 60, 10):
        schedules.fire_due(evening + timedelta(minutes=minutes))
        end_jobs()
    assert Job.objects.count() == 1


def test_no_run_fires_on_top_of_the_last_or_while_disabled(save):
    schedule = save()
    later = fire(schedule).created_at + timedelta(days=5)
    assert schedules.fire_due(later) == []
    end_jobs()
    save(schedule, enabled=False)
    assert schedules.fire_due(later + timedelta(days=5)) == []


def test_report_only_is_the_default_and_evicts_nothing(world, rebalance, admin, web):
    schedule = schedules.save(admin, Schedule(), name="plain", cron="0 3 * * *", guards=ANY_AGE)
    with Witness(world) as seen:
        job = rebalance.finish(fire(schedule))
    plan = Plan.objects.get(pk=job.result["plan"])
    assert (plan.state, len(plan.moves), seen.removed) == ("reported", 2, {})


def test_by_default_a_schedule_leaves_young_pods(rebalance, save, web):
    rebalance.finish(fire(save(guards={})))
    assert [each["code"] for each in Plan.objects.get().skipped] == ["too-young"]


def test_it_pauses_while_a_zone_is_unhealthy_or_the_cluster_is_paused(world, rebalance, save, admin, cluster):
    arrange(world, nodes("abcd"), app(world, "web", "a1 a1 a1 b1", hard=False))
    schedule = save()
    world.sandbox.cordon(["d1"])
    assert rebalance.finish(fire(schedule)).message == "Paused while zone d is unhealthy."
    assert rebalance(max_per_run=1).result["moved"] == 1
    world.sandbox.cordon(["d1"], False)
    clusters.configure(admin, cluster, paused=True)
    assert "paused for this cluster" in rebalance.finish(fire(schedule)).message
    clusters.configure(admin, cluster, paused=False)
    assert rebalance.finish(fire(schedule)).result["moved"] == 1


def test_it_pauses_while_the_mirror_is_stale_and_no_longer(rebalance, save, web, monkeypatch):
    def unreachable(*_):
        raise errors.Unreachable("No route.")

    schedule = save()
    rebalance.plan()
    with monkeypatch.context() as patched:
        patched.setattr(read, "Reading", unreachable)
        assert rebalance.finish(fire(schedule)).message == "Paused while the mirror is stale. No route."
    assert Cluster.objects.get().stale
    assert rebalance.finish(fire(schedule)).result["moved"] == 2


def test_a_schedule_that_is_deleted_while_its_run_plans_moves_nothing(world, rebalance, save, admin, web, monkeypatch):
    job, make = fire(save()), plans.make

    def delete_and_make(*arguments, **options):
        schedules.delete(admin, Schedule.objects.get())
        return make(*arguments, **options)

    monkeypatch.setattr(plans, "make", delete_and_make)
    with Witness(world) as seen:
        job = rebalance.finish(job)
    assert (job.state, job.message, seen.removed) == ("cancelled", "The schedule was disabled or deleted.", {})


def closed_window():
    return [f"{timezone.now() + timedelta(days=3):%a} 00:00-24:00"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda: {"windows": closed_window()}, "window is closed"),
        (lambda: {"enabled": False}, "disabled"),
        (lambda: {"mode": "approve"}, "no longer automatic"),
    ],
    ids=["the window closes", "disabled", "no longer automatic"],
)
def test_a_running_schedule_starts_no_further_move(world, rebalance, save, web, change, message):
    schedule, gate = save(), Gate(world)
    running = rebalance.in_background(fire(schedule))
    gate.waiting()
    save(schedule, **change())
    gate.open()
    job = running.result(120)
    assert (job.state, job.result["moved"]) == ("cancelled", 1)
    assert message in job.message


def test_a_schedule_backs_off_from_a_webhook_that_denies(world, rebalance, save, web):
    with denying_webhook(world):
        assert reasons(rebalance.finish(fire(save()))) == {"web": "denied"}
    assert Backoff.objects.get().key == web


@pytest.mark.parametrize("stated", ["before the run", "after its plan"])
def test_an_automatic_run_breaks_no_objective(world, rebalance, save, monkeypatch, stated):
    """The pod in c is outside its allowed zones, but in a or b it would be the second of three."""
    [key] = arrange(world, nodes(), app(world, "web", "a1 b1 c1", rules=[], affinity=m.in_zones("a", "b")))
    make = plans.make

    def state_objective():
        annotated = {"metadata": {"annotations": {labels.OBJECTIVE: "keep=majority"}}}
        world.api.patch(key.kind, key.namespace, key.name, annotated)
        world.settle(key)

    def make_and_state(*arguments, **options):
        plan = make(*arguments, **options)
        assert len(plan.moves) == 1
        state_objective()
        return plan

    if stated == "before the run":
        state_objective()
    else:
        monkeypatch.setattr(plans, "make", make_and_state)
    with Witness(world) as seen:
        job = rebalance.finish(fire(save()))
    assert (job.state, seen.removed) == ("succeeded", {})
    assert job.result["reason"]["fields"]["obstacles"] == {"breaks-objective": 1}
