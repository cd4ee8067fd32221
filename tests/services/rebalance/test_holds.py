"""A schedule acts only while its author may, and says why it does nothing."""

from contextlib import closing
from datetime import timedelta
from importlib import import_module
from pathlib import Path

import pytest
from django.apps import apps
from django.utils import timezone

from dashboard.api.schedules import ScheduleSerializer
from placement import migrations
from placement.models import DefaultPolicy, Notification, Plan, Role, Schedule
from placement.services.accounts import people
from placement.services.base import access, authors
from placement.services.fleet import batches, defaults
from placement.services.mirroring import clusters, sync
from placement.services.monitoring import tallies
from placement.services.rebalance import plans, schedules
from tests.services.rebalance.scene import Gate, app, arrange, nodes
from tests.services.rebalance.test_schedules import ANY_AGE, fire
from tests.support.inboxes import Webhook


@pytest.fixture
def web(world):
    return arrange(world, nodes(), app(world, "web", "a1 a1 a1"))[0]


@pytest.fixture
def ada(admin, cluster):
    return people.add(admin, "ada", Role.OPERATOR)


def nightly(actor, **settings):
    usual = {"name": "nightly", "cron": "0 3 * * *", "mode": "automatic", "guards": ANY_AGE}
    return schedules.save(actor, Schedule(), **usual | settings)


def codes(schedule):
    """Why the last run did nothing, and why the next will, as the API tells it."""
    shown = ScheduleSerializer(Schedule.objects.get(pk=schedule.pk)).data
    return [shown[field] and shown[field]["code"] for field in ("last_run_reason", "next_run_reason")]


def test_a_schedule_pauses_while_its_author_has_no_access(world, rebalance, admin, admin_client, ada, web):
    schedule, gate = nightly(access.actor_for(ada)), Gate(world)
    running = rebalance.in_background(fire(schedule))
    gate.waiting()
    people.set_enabled(admin, ada, False)
    gate.open()
    assert (running.result(120).result["moved"], codes(schedule)) == (1, ["author-disabled"] * 2)
    page = admin_client.get("/clusters/test/schedules/").text
    assert ("by ada" in page, "its author, ada, is disabled" in page) == (True, True)

    people.set_enabled(admin, ada, True)
    assert codes(schedule) == ["author-disabled", None]
    people.grant(admin, ada, Role.VIEWER)
    people.grant(admin, ada, Role.OPERATOR, "test", world.ns)
    assert (rebalance.finish(fire(schedule)).steps.count(), codes(schedule)) == (0, ["author-not-operator"] * 2)
    people.remove(admin, ada)
    namesake = people.add(admin, "ada", Role.OPERATOR)
    assert (rebalance.finish(fire(schedule)).steps.count(), codes(schedule)) == (0, ["author-removed"] * 2)

    schedules.save(access.actor_for(namesake), schedule)
    assert (rebalance.finish(fire(schedule)).result["moved"], codes(schedule)) == (1, [None, None])


def test_an_enforced_default_pauses_until_it_is_taken_over(world, admin, admin_client, cluster, ada):
    world.nodes("a", 1)
    world.deploy("web", 2)
    sync.fresh(cluster)
    default = defaults.save(
        access.actor_for(ada), DefaultPolicy(), name="fleet", constraints="spread=soft", mode="enforce"
    )
    people.set_enabled(admin, ada, False)
    assert batches.enforce_due(cluster.name) is None
    assert "its author, ada, is disabled" in admin_client.get(f"/clusters/test/policies/{default.pk}/").text
    defaults.save(admin, default)
    assert (DefaultPolicy.objects.get().author, batches.enforce_due(cluster.name).action) == ("tester", "bulk-apply")


def test_stored_schedules_get_their_authors_from_the_audit_log(admin, ada):
    bob = people.add(admin, "bob", Role.OPERATOR)
    schedules.save(access.actor_for(ada), nightly(access.actor_for(bob), name="handed over"), cron="0 4 * * *")
    nightly(access.actor_for(bob), name="orphan")
    nightly(access.trusted("root (command line)"), name="command")
    for user in (ada, bob):
        nightly(access.actor_for(user), name="twins")
    people.remove(admin, bob)
    people.add(admin, "bob", Role.OPERATOR)
    Schedule.objects.update(author="", author_user_id=None)
    [file] = Path(migrations.__file__).parent.glob("*_authors_from_audit_log.py")
    import_module(f"placement.migrations.{file.stem}").name_authors(apps, None)
    assert [(row.name, row.author, bool(authors.lapse(row))) for row in Schedule.objects.all()] == [
        ("command", "root (command line)", False),
        ("handed over", "ada", False),
        ("orphan", "bob", True),
        ("twins", "", False),
        ("twins", "", False),
    ]
    assert Schedule.objects.get(name="handed over").author_user_id == ada.pk


def test_a_schedule_says_why_it_does_nothing(world, rebalance, admin, cluster, web):
    schedule = nightly(admin, guards={})
    assert "1 workload held back (1 too-young). web: Pod" in rebalance.finish(fire(schedule)).message
    assert codes(schedule) == ["held-back", None]
    clusters.configure(admin, cluster, paused=True)
    assert codes(schedule) == ["held-back", "cluster-paused"]
    clusters.configure(admin, cluster, paused=False)
    world.sandbox.cordon(["c1"])
    rebalance.finish(fire(schedule))
    assert codes(schedule) == ["zone-unhealthy"] * 2
    schedules.save(admin, schedule, windows=[f"{timezone.now() + timedelta(days=3):%a} 00:00-24:00"])
    rebalance.finish(fire(schedule))
    assert codes(schedule)[0] == "window-closed"


def test_approval_is_asked_for_once_for_the_same_moves(rebalance, admin, admin_client, settings, web):
    def run():
        job = rebalance.finish(fire(schedule))
        tallies.count_ended_jobs()
        return job.result["plan"]

    schedule = nightly(admin, mode="approve")
    with closing(Webhook()) as receiver:
        settings.NOTIFY_URLS, settings.PUBLIC_URL = receiver.url, "https://zonewise.example.com"
        first, second = run(), run()
        assert f"https://zonewise.example.com/plans/{first}/" in Notification.objects.get().body
        assert f'/plans/{second}/">Plan {second}</a> has taken' in admin_client.get(f"/plans/{first}/").text
        assert f'/plans/{second}/">Review' in admin_client.get("/clusters/test/schedules/").text
        schedules.save(admin, schedule, guards={"max_per_run": 1})
        third = run()
    assert (Notification.objects.count(), codes(schedule)) == (2, ["awaiting-approval", None])
    Plan.objects.update(at=timezone.now() - timedelta(days=2))
    assert codes(schedule) == ["plan-expired", None]
    Plan.objects.update(at=timezone.now())
    plans.start(admin, Plan.objects.get(pk=third))
    assert codes(schedule) == [None, None]
