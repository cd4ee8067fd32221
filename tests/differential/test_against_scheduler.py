from dataclasses import replace

import pytest

from placement.engine.scheduler import fit
from tests.differential.blind_spots import BLIND_SPOTS
from tests.differential.comparison import Comparison
from tests.differential.recording import FORCED_A_CLUSTER, record

CASES = 800

# One worker records the cases for all of these tests.
pytestmark = pytest.mark.xdist_group("differential")


@pytest.fixture(scope="module")
def recordings():
    return list(record(CASES))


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
@pytest.mark.parametrize("cause", [cause for cause in fit.FILTERS if cause is not fit.Cause.UNREADABLE_POD])
def test_a_broken_filter_is_caught(recordings, monkeypatch, cause):
    monkeypatch.setitem(fit.FILTERS, cause, lambda state, pod: iter(()))
    assert disagrees(recordings)


@pytest.mark.parametrize("feature", BLIND_SPOTS)
def test_an_overlooked_feature_is_caught(recordings, feature):
    assert disagrees(recordings, distort=BLIND_SPOTS[feature])
