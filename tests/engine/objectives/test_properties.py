"""What must hold of the judgement on any cluster, tried on seeded ones in which the displaced pods compete for room."""

import random

import pytest

from placement.engine.cluster import labels, replicas
from placement.engine.objectives import outlook
from placement.engine.objectives.judge import Judge
from placement.engine.predict.stage import Stage
from placement.engine.scheduler import score
from placement.sandbox import manifests as m
from tests.support.judging import requiring
from tests.support.snapshots import deployment, state_of, stateful_set

SEEDS = range(40)
NODES = ["a1", "a2", "b1", "b2", "c1"]
LINES = ["keep=0 recover=eventually", "keep=0 recover=10m", "keep=majority recover=eventually"]


def drawn_workload(chance, name, placed, cpu):
    rules = chance.choice(
        [
            {},
            {},
            {"rules": [m.spread(name, max_skew=2)]},
            {"rules": [m.sound_spread(name)]},
            {"affinity": m.apart(name, labels.HOSTNAME)},
        ]
    )
    if chance.random() < 0.25:
        objects = stateful_set(" ".join(placed), name, cpu=cpu, storage=chance.choice([None, "zonal"]), **rules)
    else:
        objects = deployment(" ".join(placed), name, cpu=cpu, **rules)
    return requiring(chance.choice(LINES), objects)


def tight_cluster(seed, more_millicores=0):
    """The same seed gives the same pods, and each node has what they take, a little to spare, and `more_millicores`."""
    chance = random.Random(seed)
    objects, room = [m.storage_class("zonal")], {node: chance.choice([300, 1000, 2000]) for node in NODES}
    for number in range(chance.randint(3, 5)):
        placed, millicores = chance.sample(NODES, chance.randint(1, 3)), chance.choice([300, 500, 1000])
        objects += drawn_workload(chance, f"app{number}", placed, f"{millicores}m")
        for node in placed:
            room[node] += millicores
    return objects + [m.node(node, node[0], cpu=f"{room[node] + more_millicores}m") for node in NODES]


def judged(objects):
    return Judge(state_of(*objects)).all()


def zone_results(judgements):
    return {(key.name, zone.zone): zone for key, found in judgements.items() for zone in found.zones}


@pytest.fixture(scope="module")
def as_drawn():
    return {seed: judged(tight_cluster(seed)) for seed in SEEDS}


def test_the_order_of_the_objects_changes_nothing(as_drawn):
    for seed, judgements in as_drawn.items():
        objects = tight_cluster(seed)
        random.Random(seed).shuffle(objects)
        assert judged(objects) == judgements, seed


@pytest.mark.parametrize("more_millicores", [1000, 100_000])
def test_more_room_takes_no_pass_away_and_enough_leaves_nobody_short_of_it(as_drawn, more_millicores):
    mended = 0
    for seed, judgements in as_drawn.items():
        roomier = zone_results(judged(tight_cluster(seed, more_millicores)))
        for where, before in zone_results(judgements).items():
            after = roomier[where]
            assert before.result != "pass" or after.result == "pass", (seed, where)
            mended += before.result == "fail" and after.result == "pass"
            if more_millicores == 100_000:
                # Every cause is told at once, so mending one uncovers no other.
                assert set(after.causes) == set(before.causes) - {"no-room"}, (seed, where)
    assert mended >= 20, "Too few of the clusters are short of room to show anything."


def test_what_one_workload_asks_for_changes_nothing_for_the_others(as_drawn):
    for seed, judgements in as_drawn.items():
        objects = tight_cluster(seed)
        requiring("keep=0 recover=no", objects[1:])
        changed = {key.name for key, found in judged(objects).items() if found != judgements[key]}
        assert changed == {"app0"}, seed


def stranded_in_a_random_order(state, displaced, chance):
    """Returns the workloads that have a pod left over. It shares only the scheduler's model with the drill."""
    queue = chance.sample(displaced, len(displaced))
    with state.trial():
        while True:
            refused = [pair for pair in queue if not score.place(state, pair[1], last_of_ties=chance.random() < 0.5)]
            if len(refused) == len(queue):
                return {key for key, _ in refused}
            queue = refused


def test_no_order_of_the_displaced_pods_strands_a_workload_that_passes():
    checked = 0
    # In the last three, room that is spare in the drill's first order is taken in another.
    for seed in (*range(12), 55, 102, 147):
        state, chance = state_of(*tight_cluster(seed)), random.Random(seed)
        snapshot, results = state.snapshot, zone_results(Judge(state).all())
        for scenario in outlook.scenarios(state):
            displaced, promised = [], set()
            for key, workload in snapshot.workloads.items():
                lost = [pod for pod in snapshot.pods_of(key) if pod.node in scenario.nodes]
                displaced += [(key, replicas.replacement(snapshot, workload, pod)) for pod in lost]
                result = results[key.name, scenario.zone]
                if lost and result.result == "pass" and not result.needs_node_deletion:
                    promised.add(key)
            after = Stage(snapshot, scenario.nodes).with_dead_nodes()
            for _ in range(20 if promised else 0):
                assert not promised & stranded_in_a_random_order(after, displaced, chance), (seed, scenario.zone)
            checked += len(promised)
    assert checked >= 30
