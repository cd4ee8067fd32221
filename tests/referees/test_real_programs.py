"""Runs a few cases that are not among the recorded ones, for each program whose path is set."""

import pytest

from tests.referees import recording
from tests.referees.comparison import Comparison
from tests.referees.programs import PROGRAMS

SEEDS = range(1000, 1006)

pytestmark = pytest.mark.real_parts


@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_no_pod_is_falsely_said_to_run(program):
    if unset := program.unset():
        pytest.skip(f"{' and '.join(unset)} must be set")
    result = Comparison.of(recording.record(program, SEEDS))
    assert (result.faults, result.events.total()) == ([], len(SEEDS))
    assert result.verdicts
