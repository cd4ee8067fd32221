"""A zone dies under the real controllers in a few clusters at once, and no judgement that passed proves false."""

import pytest

from placement.engine.predict import contention, stranding, timing
from placement.engine.predict.stranding import Stranding
from tests.outages import scenes
from tests.outages.comparison import OWN, Comparison, Prediction
from tests.outages.recording import outage_times, record_once

# A machine that is too busy for one grace period takes living nodes for dead, and the next is tried.
GRACE_SECONDS = (8, 24, 72)
SEEDS = range(3)

# One worker records the outages for all of these tests.
pytestmark = [pytest.mark.real_parts, pytest.mark.xdist_group("judgements")]


def wanted(grace_seconds):
    return [
        scenes.behind_webhook("self-covering", grace_seconds, covers_itself=True),
        scenes.behind_webhook("coming-back", grace_seconds, covers_itself=False),
        scenes.mostly_dead("mostly-dead"),
        scenes.contested("contested", grace_seconds),
        *(scenes.random_scene(seed, grace_seconds) for seed in SEEDS),
    ]


@pytest.fixture(scope="module")
def recordings():
    for grace_seconds in GRACE_SECONDS:
        # All are run again, because the scene in which evictions stop is given its time by the others.
        recorded = record_once(wanted(grace_seconds), outage_times(grace_seconds))
        if len(recorded) == len(wanted(grace_seconds)):
            return recorded
    pytest.fail(f"The machine is too busy: living nodes were taken for dead after {GRACE_SECONDS[-1]} s.")


def compared(recordings):
    comparison = Comparison()
    for recording in recordings.values():
        comparison.add(recording)
    return comparison


def test_no_pass_is_false_and_no_pod_is_back_before_its_time(recordings):
    comparison = compared(recordings)
    assert comparison.disagreements == []
    assert min(comparison.results[OWN, "pass", True], comparison.results[OWN, "fail", False]) >= 5


def test_a_webhook_that_covers_its_own_pods_lets_nothing_be_replaced(recordings):
    recording = recordings["self-covering"]
    gate, web = recording.seen["gate"], recording.seen["web"]
    assert (gate.refused, gate.ready_in_the_end, web.refused, web.ready_in_the_end) == (True, 0, True, 2)
    judgements = Prediction(recording).judgements[OWN]
    assert [judgements[name].causes for name in ("gate", "web")] == [("dependency",)] * 2
    assert [root.name for root in judgements["web"].roots] == ["gate"]


def test_replacements_wait_for_a_webhook_that_comes_back(recordings):
    recording = recordings["coming-back"]
    gate, web = recording.seen["gate"], recording.seen["web"]
    assert (web.refused, web.ready_unaided) == (True, 3)
    assert gate.returns[0] < web.returns[0]
    prediction = Prediction(recording)
    assert prediction.judgements[OWN]["web"].result == "pass"
    assert prediction.losses["web"].comeback.first_seconds == 2 * recording.times.grace_seconds


def test_the_last_room_goes_to_the_pod_that_is_evicted_first_and_is_promised_to_neither(recordings):
    recording = recordings["contested"]
    assert [recording.seen[name].ready_in_the_end for name in ("first", "second")] == [0, 1]
    assert [found.causes for found in Prediction(recording).judgements[OWN].values()] == [("no-room",)] * 2


def test_evictions_stop_in_a_zone_that_is_mostly_dead(recordings):
    """By the time that this is recorded, the other scenes' pods have sat out their long toleration."""
    recording = recordings["mostly-dead"]
    web = recording.seen["web"]
    assert recording.evicting_nodes < web.lost == 4
    assert (web.ready_unaided, web.ready_in_the_end) == (2 + recording.evicting_nodes, 6)
    judgement = Prediction(recording).judgements[OWN]["web"]
    assert (judgement.causes, judgement.needs_node_deletion) == (("too-slow",), True)


@pytest.mark.parametrize(
    ("module", "name", "stand_in", "noticed_in"),
    [
        (contention, "of", lambda *_: (contention.Contest(), contention.Contest()), "false_passes"),
        (stranding, "of", lambda *_: Stranding(), "false_passes"),
        (timing, "detection_seconds", lambda _: 300, "too_early"),
    ],
    ids=["contention", "rules and disks", "time"],
)
def test_an_engine_that_overlooks_something_is_caught(recordings, monkeypatch, module, name, stand_in, noticed_in):
    monkeypatch.setattr(module, name, stand_in)
    assert getattr(compared(recordings), noticed_in)
