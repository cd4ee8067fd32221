from dataclasses import replace

import pytest

from placement.engine.cluster import profiles
from placement.engine.scheduler import fit, preemption
from tests.differential.blind_spots import BLIND_SPOTS, CROWDED_BLIND_SPOTS
from tests.differential.comparison import Comparison
from tests.differential.crowded import comparison as crowded_comparison
from tests.differential.crowded import recording as crowded_recording
from tests.differential.crowded.cluster import FORCED
from tests.differential.recording import FORCED_A_CLUSTER, PACKING_SCHEDULER, record, stage

CASES = 800
CROWDED_CASES = 180

# One worker records the cases for all of these tests.
pytestmark = pytest.mark.xdist_group("differential")


@pytest.fixture(scope="module")
def staged():
    with stage() as found:
        yield found


@pytest.fixture(scope="module")
def recordings(staged):
    return list(record(*staged, CASES))


@pytest.fixture(scope="module")
def crowded(staged):
    return list(crowded_recording.record(*staged, CROWDED_CASES))


@pytest.fixture(scope="module")
def result(recordings):
    comparison = Comparison()
    for recording in recordings:
        comparison.add(recording)
    return comparison


def disagrees(recordings, **options):
    """Looks only at the cases that are the same in every run."""
    comparison = Comparison()
    for recording in recordings:
        comparison.add(replace(recording, cases=recording.cases[:FORCED_A_CLUSTER]), **options)
        if comparison.disagreements:
            return True
    return False


def test_the_model_and_the_scheduler_accept_the_same_nodes(result):
    assert result.cases == CASES
    assert result.disagreements == []


def test_a_good_share_of_the_cases_stays_pending_and_a_good_share_lands(result):
    assert 0.25 < result.unschedulable / result.cases < 0.65
    assert result.forced > CASES / 20


def test_pods_with_soft_rules_land_where_the_scores_say(result):
    landings = result.soft_landings
    assert landings.narrowed > CASES / 20
    assert landings.hits >= 0.95 * landings.cases, result.misses


# The scheduler can read every pod, so it is no referee for that filter. `test_doubts.py` holds it.
# Only the crowded clusters have attach limits.
@pytest.mark.parametrize("cause", sorted(fit.FILTERS.keys() - {fit.Cause.UNREADABLE_POD, fit.Cause.ATTACH_LIMIT}))
def test_a_broken_filter_is_caught(recordings, monkeypatch, cause):
    monkeypatch.setitem(fit.FILTERS, cause, lambda state, pod: iter(()))
    assert disagrees(recordings)


@pytest.mark.parametrize("feature", BLIND_SPOTS)
def test_an_overlooked_feature_is_caught(recordings, feature):
    assert disagrees(recordings, distort=BLIND_SPOTS[feature])


def compared(crowded, cases=None, **options):
    comparison = crowded_comparison.Comparison()
    for recording in crowded:
        comparison.add(replace(recording, cases=recording.cases[:cases]), **options)
    return comparison


def test_on_crowded_nodes_the_model_and_the_scheduler_preempt_the_same_pods(crowded):
    result = compared(crowded)
    assert (result.cases, result.disagreements) == (CROWDED_CASES, [])
    assert min(result.seen.values()) >= 5, result.seen


def test_pods_of_the_packing_profile_land_where_its_scores_say(crowded, monkeypatch):
    result = compared(crowded)
    assert result.packed.narrowed > CROWDED_CASES / 10
    assert result.misses == []
    monkeypatch.setitem(profiles.BUILT_IN, PACKING_SCHEDULER, profiles.Profile.DEFAULT)
    # With few feasible nodes, the two profiles often agree.
    assert len(compared(crowded).misses) > result.packed.cases / 4


@pytest.mark.parametrize("feature", CROWDED_BLIND_SPOTS)
def test_a_feature_that_is_overlooked_on_crowded_nodes_is_caught(crowded, feature):
    assert compared(crowded, FORCED, distort=CROWDED_BLIND_SPOTS[feature]).disagreements


@pytest.mark.parametrize("criterion", ["broken_budgets", "sum_of_priorities", "start"])
def test_a_wrong_order_among_nodes_is_caught(crowded, monkeypatch, criterion):
    right = preemption._cost

    def reversed_in_one(*victims):
        cost = right(*victims)
        return cost._replace(**{criterion: -getattr(cost, criterion)})

    monkeypatch.setattr(preemption, "_cost", reversed_in_one)
    assert compared(crowded, FORCED).disagreements
