"""One odd workload must not cost a whole cluster its analysis."""

import dataclasses
import random
from itertools import pairwise

import pytest

from placement.engine.cluster import labels
from placement.engine.cluster.rules import Spread
from placement.engine.constraints.policy import PolicyError
from placement.engine.findings.assess import assess
from placement.engine.findings.subject import CODES
from placement.engine.objectives import outlook
from placement.engine.objectives.judge import Judge
from placement.engine.predict import drill
from placement.engine.rebalance.guards import Guards
from placement.engine.rebalance.plan import plan
from placement.engine.scheduler.state import ClusterState
from placement.kube.resources import WITHOUT
from placement.sandbox import manifests as m
from tests.support.judging import for_namespace
from tests.support.snapshots import NS, judged, running, state_of, workload_in

KEYS = [labels.ZONE, labels.ZONE, labels.HOSTNAME, labels.LEGACY_ZONE, "zone", "rack"]
LINES = ["zones=a,b", "spread=soft hosts=hard", "zones=d spread=hard min-domains=2", "expose-zone=on max-unavailable=1"]


def odd_node(chance, name):
    extra = chance.choice([{}, {"rack": name}, {labels.LEGACY_ZONE: "a"}])
    taints = chance.choice([[], [], [{"key": "t", "effect": "NoSchedule"}]])
    node = m.node(
        name, chance.choice([name[0]] * 4 + [None, "0"]), cpu=chance.choice("0124"), extra_labels=extra, taints=taints
    )
    node["spec"]["unschedulable"] = chance.random() < 0.15
    node["status"] = chance.choice([node["status"]] * 6 + [{}])
    return node


def odd_workload(chance, name):
    def rule(key):
        more = chance.choice(
            [{}, {"minDomains": 4}, {"labelSelector": None}, {"labelSelector": {}}, {"nodeTaintsPolicy": "Honor"}]
        )
        return m.spread(chance.choice([name, name, "web"]), key, hard=chance.random() < 0.6, **more)

    pod = {
        "rules": [rule(key) for key in sorted(set(chance.sample(KEYS, chance.randint(0, 2))))],
        "affinity": chance.choice([{}, m.in_zones("a"), m.apart(name), m.apart(name, "rack")]),
        "cpu": chance.choice(["0", "500m", "1"]),
    }
    replicas = chance.randint(0, 5)
    if chance.random() < 0.6:
        spec = chance.choice([{}, {"paused": True}, {"strategy": {"type": "Recreate"}}])
        manifest = m.deployment(NS, name, replicas, spec=spec, **pod)
    else:
        spec = chance.choice([{}, {"updateStrategy": {"type": "OnDelete"}}, {"ordinals": {"start": 3}}])
        manifest = m.stateful_set(NS, name, replicas, storage=chance.choice([None, "zonal"]), spec=spec, **pod)
    manifest["status"] = {"availableReplicas": replicas}
    places = chance.choices(["a1", "a1", "a2", "b1", "c1", "gone", "-"], k=chance.choice([replicas, replicas, 0, 3]))
    objects = running(manifest, " ".join(places))
    # Any object but the first workload itself may be absent, as in a partial import or between two lists.
    return [each for each in objects if (name == "web" and each is manifest) or chance.random() < 0.92]


def odd_cluster(chance):
    nodes = [odd_node(chance, name) for name in ("a1", "a2", "b1", "c1") if chance.random() < 0.8]
    others = [m.budget(NS, "b", "web", maxUnavailable="50%"), m.autoscaler(NS, "db", 7), m.storage_class("zonal")]
    return state_of(
        *nodes,
        *odd_workload(chance, "web"),
        *odd_workload(chance, "db"),
        *chance.sample(others, chance.randint(0, 3)),
        can_grow=chance.random() < 0.3,
        declared_zones=("d",),
        default_spread=chance.choice([None, None, (), (Spread(labels.ZONE),)]),
        missing=frozenset(chance.sample(sorted(WITHOUT), chance.choice([0, 0, 2]))),
    )


@pytest.mark.parametrize("batch", range(4))
def test_every_question_has_an_answer_and_leaves_the_state_as_it_was(batch):
    for seed in range(batch * 100, batch * 100 + 100):
        chance = random.Random(seed)
        state = odd_cluster(chance)
        workloads = state.snapshot.workloads.values()
        first = [assess(state, each) for each in workloads]
        assert {finding.code for each in first for finding in each.findings} <= set(CODES), seed
        for loss in drill.drill(state, ["a1", "a2"]).workloads:
            assert loss.rescheduled + loss.pending <= loss.lost, seed
        for zone in ("", "a"):
            moves = plan(state, workloads, Guards(), now=0, drained_zone=zone).moves
            assert not zone or not any(zone in move.to_zones for move in moves), seed
        web_pods = state.snapshot.pods_of(workload_in(state).key)
        try:
            assert judged(state, chance.choice(LINES)).rollout.before == state.snapshot.distribution(web_pods), seed
        except PolicyError as error:
            assert "max-unavailable" in str(error), seed
        assert [assess(state, each) for each in workloads] == first, seed


# Each line asks for all that the one before it does.
EVER_STRICTER = [
    ["keep=0 recover=no", "keep=1 recover=no", "keep=majority recover=no", "keep=100% recover=no"],
    ["keep=0 recover=no", "keep=0 recover=eventually", "keep=0 recover=1h", "keep=0 recover=1m"],
    ["keep=1 recover=1h", "keep=1 recover=1h needs=deployment/db,statefulset/db"],
]


def test_the_judge_is_steady_agrees_with_the_drill_and_passes_no_more_when_asked_for_more():
    results = set()
    for seed in range(150):
        state = odd_cluster(random.Random(seed))
        drills = {scenario.zone: outlook.drilled(state, scenario) for scenario in outlook.scenarios(state)}
        comebacks = {zone: outlook.comebacks(drilled) for zone, drilled in drills.items()}
        assert Judge(odd_cluster(random.Random(seed))).all() == Judge(state, comebacks).all(), seed
        by_line = {}
        for line in {line for lines in EVER_STRICTER for line in lines}:
            asked = ClusterState(dataclasses.replace(state.snapshot, objectives=for_namespace(line)))
            by_line[line] = Judge(asked, comebacks).all()
        assert "Zonewise failed" not in repr((drills, by_line)), seed
        for key, in_time in by_line["keep=0 recover=1h"].items():
            for zone in in_time.zones:
                results.add(zone.result)
                loss = next((loss for loss in drills[zone.zone].workloads if loss.key == key), None)
                assert zone.lost == (loss.lost if loss else 0), seed
                assert not (loss and loss.goes_dark and zone.left), seed
                assert zone.result != "pass" or not loss or loss.rescheduled == loss.lost, seed
            for lines in EVER_STRICTER:
                for milder, stricter in pairwise(lines):
                    assert by_line[stricter][key].result != "pass" or by_line[milder][key].result == "pass", seed
    assert results == {"pass", "fail", "unknown"}
