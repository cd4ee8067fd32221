"""How many messages failing objectives bring, poll by poll."""

import pytest

from placement.models import Notification
from placement.sandbox import manifests as m
from placement.services.monitoring import alerts
from tests.support.imports import WEB
from tests.support.snapshots import deployment
from tests.support.timeline import Timeline, held_to


@pytest.fixture
def poll(db, monkeypatch, webhook):
    """Returns the messages that a poll brings."""
    timeline = Timeline(monkeypatch)

    def after(*objects, **later):
        Notification.objects.all().delete()
        timeline.poll(*objects, **later)
        alerts.look_at_findings()
        return list(Notification.objects.order_by("pk"))

    return after


def titles(messages):
    return [message.title for message in messages]


def test_a_first_sync_and_an_upgrade_send_one_message_for_all_that_fails(poll):
    assert poll(*(deployment("a1 a2", name=f"app{number}") for number in range(20))) == []
    (message,) = poll(minutes=15)
    assert (message.title, message.body.count("objective-missed")) == ("prod: 20 workloads miss their objectives", 15)
    assert poll(minutes=15, build="next") == poll(minutes=15, build="next") == []


def test_an_outage_and_its_recovery_that_unfold_over_many_polls_send_one_message_each(poll):
    def apps(failing):
        return [deployment("a1 a2" if number < failing else "a1 b1", name=f"app{number}") for number in range(4)]

    told = [message for failing in (1, 2, 3, 4) for message in poll(*apps(failing), minutes=1)]
    told += poll(minutes=11) + poll(minutes=1) + poll(minutes=1) + poll(minutes=5)
    assert titles(told) == ["prod: 4 workloads miss their objectives"]
    told = [message for failing in (3, 2, 1, 0, 0, 0) for message in poll(*apps(failing), seconds=45)]
    assert titles(told) == ["prod: 4 workloads no longer miss their objectives"]


def test_dependants_are_named_in_the_one_message_about_their_root(poll):
    dependants = [held_to("needs=deployment/db", "a1 b1", name=name) for name in ("api", "web")]
    poll(deployment("a1", name="db"), *dependants)
    (message,) = poll(minutes=15)
    assert message.title == "prod: dependency-fragile in shop/deployment/db"
    assert "Failing with it: shop/deployment/api, shop/deployment/web." in message.body
    poll(deployment("a1 b1", name="db"), *dependants, minutes=1)
    assert titles(poll(minutes=1)) == ["prod: dependency-fragile in shop/deployment/db has cleared"]


def test_an_unknown_result_neither_restarts_nor_ends_a_failure(poll):
    failing, unknown = held_to("keep=3", "a1 b1 c1"), held_to("keep=lots", "a1 b1 c1")
    assert poll(failing) == poll(unknown, minutes=10) == []
    assert titles(poll(failing, minutes=5)) == [f"prod: {WEB} misses its objective"]
    assert poll(unknown, minutes=1) == poll(minutes=60) == poll(held_to("keep=2", "a1 b1 c1"), minutes=1) == []
    (message,) = poll(minutes=1)
    assert "It meets keep=2 recover=no." in message.body


def test_a_rollout_that_fails_by_turns_is_not_told_and_one_that_is_stuck_and_down_is(poll, settings):
    def rolling(placed):
        objects = deployment(placed, rules=[m.spread("web", hard=False)])
        objects[0]["metadata"]["generation"] = 2
        objects[0]["status"] = {"observedGeneration": 1}
        return objects

    settings.NOTIFY_AFTER_SECONDS = 0
    for placed in ("a1 a2", "a1 b1") * 3:
        assert poll(rolling(placed), minutes=4) == []
    told = poll(rolling("- -"), minutes=1) + poll(minutes=9)
    assert "objective" not in "".join(titles(told))
    assert titles(poll(minutes=1)) == [f"prod: {WEB} misses its objective"]
    assert "objective" not in "".join(titles(poll(rolling("a1 b1"), minutes=1) + poll(rolling("a1 a2"), minutes=4)))
