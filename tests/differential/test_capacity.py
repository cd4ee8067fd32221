"""`capacity` on the real scheduler. `python -m tests.differential.capacity` tries more clusters."""

from tests.differential.capacity import Tally, referee


def test_the_nodes_suffice_and_none_can_go(world):
    tally = Tally()
    # An even cluster, in which no order of the pods is luckier than another.
    referee(world, 4, tally)
    assert (tally.faults, tally.luckier) == ([], 0)
    assert tally.one_fewer > 0
