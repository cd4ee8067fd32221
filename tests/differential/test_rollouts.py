import dataclasses

import pytest
from msgspec.structs import replace

from placement.engine.predict import rollout
from tests.differential.rollouts.comparison import Comparison
from tests.differential.rollouts.recording import record
from tests.support.world import World

# The last two hang only for want of a node to surge onto, which few cases do.
SEEDS = [*range(38), 241, 317]
CASES = len(SEEDS)

# One worker records the cases for all of these tests.
pytestmark = pytest.mark.xdist_group("rollouts")


@pytest.fixture(scope="module")
def recordings(sandbox):
    world = World(sandbox)
    try:
        return list(record(world, SEEDS))
    finally:
        world.clear()


def compare(recordings):
    result = Comparison()
    for recording in recordings:
        result.add(recording)
    return result


def test_the_simulation_and_the_controllers_agree(recordings, capsys):
    result = compare(recordings)
    assert result.disagreements == []
    # Refusing everything would agree too.
    assert len(result.pessimistic) <= CASES / 10, result.pessimistic
    with capsys.disabled():
        print(f"\nPredicted to hang, but completed: {len(result.pessimistic)} of {CASES} rollouts")


def test_rollouts_of_both_kinds_complete_and_hang(recordings):
    result = compare(recordings)
    assert result.endings.total() == CASES
    for kind in ("Deployment", "StatefulSet"):
        assert min(result.endings[kind, "completed"], result.endings[kind, "hung"]) >= 2, result.endings
    assert min(result.certain, result.held_back) >= 5


def with_strategy(**changes):
    def distort(recording):
        edited = replace(recording.edited, strategy=replace(recording.edited.strategy, **changes))
        return dataclasses.replace(recording, edited=edited)

    return distort


def with_boundless_nodes(recording):
    nodes = {
        name: replace(node, allocatable=node.allocatable | {"cpu": 10**9})
        for name, node in recording.snapshot.nodes.items()
    }
    return dataclasses.replace(recording, snapshot=dataclasses.replace(recording.snapshot, nodes=nodes))


@pytest.mark.parametrize(
    ("distort", "code"),
    [
        pytest.param(with_strategy(max_unavailable="100%"), "false-completes", id="maxUnavailable"),
        pytest.param(with_strategy(partition=0), "wrong-restarts", id="partition"),
        pytest.param(with_strategy(paused=False), "wrong-restarts", id="pause"),
        pytest.param(with_boundless_nodes, "false-completes", id="room"),
        pytest.param(with_boundless_nodes, "not-refused", id="room, in refusals"),
    ],
)
def test_a_simulation_that_overlooks_something_is_caught(recordings, distort, code):
    assert code in dict(compare(map(distort, recordings)).disagreements)


def test_a_simulation_that_moves_no_pod_is_caught(recordings, monkeypatch):
    simulate = rollout.simulate

    def leave_pods_where_they_are(*arguments):
        prediction = simulate(*arguments)
        return replace(prediction, after=prediction.before)

    monkeypatch.setattr(rollout, "simulate", leave_pods_where_they_are)
    assert "wrong-zones" in dict(compare(recordings).disagreements)
