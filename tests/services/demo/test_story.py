"""Where the story stands for a reader who strays from it, and when an outage departs from its prediction."""

import pytest
from msgspec.structs import replace

from placement.models import Job
from placement.sandbox import manifests as m
from placement.services.demo import faults
from placement.services.demo.kills import Kill
from placement.services.demo.story import Story
from tests.support.imports import WEB, imported
from tests.support.snapshots import deployment, nodes

pytestmark = pytest.mark.django_db
UNSAFE, SAFE = "b1 b2", "a1 b1 c1"
NODES_OF_B = {"b1", "b2"}


@pytest.fixture
def judged(admin):
    """Returns the judgements of a cluster with the pods of `web` on these nodes."""

    def judge(placed, objective="keep=1", **more):
        web = deployment(placed, **more)
        web[0]["metadata"]["annotations"] = {"zonewise.io/objective": objective}
        imported(admin, *nodes(), *web)
        return faults.stored_judgements("saved")

    return judge


def kill_of(judgements, **state):
    kill = Kill("saved", "b", NODES_OF_B, judgements)
    vars(kill).update(state)
    return kill


def story_of(judgements, *kills, verified=None, fix_job=None):
    return Story("saved", judgements, verified, kills, [], fix_job)


def progress(story):
    return " ".join(step.progress for step in story.steps)


def test_it_begins_with_verifying_and_then_kills_the_worst_zone(judged):
    unsafe = judged(UNSAFE)
    assert progress(story_of(unsafe)) == "now later later later later"
    story = story_of(unsafe, verified=faults.find("saved", unsafe))
    assert (progress(story), story.zone_to_kill) == ("done now later later later", "b")


def test_whoever_fixes_first_skips_to_the_last_kill(judged):
    verified = faults.find("saved", judged(UNSAFE))
    story = story_of(judged(SAFE), verified=verified)
    assert (progress(story), story.zone_to_kill) == ("done skipped skipped done now", "b")


def test_a_zone_that_is_revived_too_soon_has_to_be_killed_again(judged):
    unsafe = judged(UNSAFE)
    kill = kill_of(unsafe)
    assert progress(story_of(unsafe, kill)) == "skipped now later later later"
    kill.look(dead_nodes=set())
    assert (kill.is_over, kill.came_to_rest) == (True, False)
    assert progress(story_of(unsafe, kill)) == "skipped now later later later"


def test_a_second_dead_zone_ends_the_watch(judged):
    unsafe = judged(UNSAFE)
    kill = kill_of(unsafe)
    kill.look(dead_nodes={*NODES_OF_B, "c1", "c2"})
    assert progress(story_of(unsafe, kill)) == "skipped skipped now later later"


@pytest.mark.parametrize(("placed", "state"), [(SAFE, "running"), (UNSAFE, "failed"), (UNSAFE, "succeeded")])
def test_the_fix_is_not_done_until_its_job_has_ended_and_the_cluster_is_safe(judged, placed, state):
    kill = kill_of(judged(UNSAFE), came_to_rest=True, is_over=True)
    story = story_of(judged(placed), kill, verified=[], fix_job=Job(state=state))
    assert progress(story) == "done done done now later"


@pytest.mark.parametrize(
    ("objective", "readings", "has_held"),
    [
        ("keep=2", [(2, 10)], True),
        ("keep=2", [(1, 10), (3, 20)], False),
        ("recover=10m", [(2, 10), (3, 20)], True),
        ("recover=10m", [(2, 10)], False),
        ("recover=10m", [(2, 601), (3, 602)], False),
    ],
)
def test_it_ends_only_if_every_objective_was_seen_to_hold(judged, objective, readings, has_held):
    safe = judged(SAFE, objective)
    kill = kill_of(safe, came_to_rest=True)
    for ready, seconds in readings:
        kill.fates[0].note(replace(safe[WEB], ready=ready), seconds)
    story = story_of(safe, kill)
    assert (story.present is None, not kill.surprises, not story.fates_after_fix) == (has_held,) * 3


def test_the_fix_takes_in_warnings_only_if_an_objective_needs_that(judged):
    assert story_of(judged(UNSAFE)).severity_to_fix == "critical"
    blocked = judged(SAFE, "recover=10m", rules=[m.spread("web")])
    assert [fault.kind for fault in faults.find("saved", blocked)] == [faults.Kind.BLOCKING_RULE]
    assert story_of(blocked).severity_to_fix == "warning"
