"""An assessment that a review lets stand is the one that would be made anew."""

import dataclasses
import os
from collections import Counter

from placement.engine.cluster.difference import Difference
from placement.engine.cluster.snapshot import KINDS, Snapshot
from placement.engine.findings.assess import assess_placement
from placement.engine.findings.basis import RecordingState, Review
from placement.engine.scheduler.state import ClusterState
from tests.support.drifting import history
from tests.support.snapshots import deployment, nodes, state_of, workload_in

SEEDS = int(os.environ.get("DRIFT_SEEDS", "25"))


def listed_backwards(snapshot):
    return dataclasses.replace(snapshot, **{kind: dict(reversed(getattr(snapshot, kind).items())) for kind in KINDS})


def test_what_holds_equals_a_new_assessment():
    outcomes = Counter()
    for seed in range(SEEDS):
        before, kept = Snapshot(), {}
        for step, after in enumerate(history(seed, 25)):
            state, anew = RecordingState(after), ClusterState(listed_backwards(after))
            review = Review(Difference(before, after), state)
            before, known, kept = after, kept, {}
            for key, workload in after.workloads.items():
                holds = key in known and review.holds(workload, known[key][1])
                kept[key] = known[key] if holds else state.assess(workload)
                assert kept[key][0] == assess_placement(anew, workload), (seed, step, key)
                outcomes["held" if holds else "same" if key in known and known[key][0] == kept[key][0] else "new"] += 1
    assert outcomes["held"] > 0.3 * outcomes.total()
    assert outcomes["new"] > 0.1 * outcomes.total()


def test_another_workload_s_host_port_takes_the_last_free_node():
    port = [{"name": "app", "ports": [{"containerPort": 80, "hostPort": 80}]}]
    web = [*nodes("a"), *deployment("a1", containers=port)]
    before, after = state_of(*web), state_of(*web, *deployment("a2", name="other", containers=port))
    workload = workload_in(before)
    assessment, basis = RecordingState(before.snapshot).assess(workload)
    assert assessment != assess_placement(after, workload)
    assert not Review(Difference(before.snapshot, after.snapshot), after).holds(workload, basis)
