"""Replays a crowded cluster through the product's reader and model, and compares the answers."""

import dataclasses
from collections import Counter

from msgspec.structs import replace

from placement.engine.cluster.snapshot import by_name
from placement.engine.scheduler import preemption, score
from placement.engine.scheduler.fit import Cause, fit, unknowns
from placement.engine.scheduler.state import ClusterState
from tests.differential.comparison import Landings, decoded_pod, snapshot_of
from tests.differential.crowded.cluster import NAMESPACE


@dataclasses.dataclass
class Comparison:
    cases: int = 0
    # How many cases showed each thing.
    seen: Counter = dataclasses.field(default_factory=Counter)
    disagreements: list[str] = dataclasses.field(default_factory=list)
    misses: list[str] = dataclasses.field(default_factory=list)
    packed: Landings = dataclasses.field(default_factory=Landings)

    def add(self, recording, distort=lambda document: document):
        """`distort` changes the JSON on its way to the model."""
        snapshot = snapshot_of(recording, distort)
        pods = dict(snapshot.pods)
        for case in recording.cases:
            budgets = [replace(each, min_available=case.min_available[each.name]) for each in snapshot.budgets.values()]
            state = ClusterState(dataclasses.replace(snapshot, pods=dict(pods), budgets=by_name(budgets)))
            pod = decoded_pod(distort(case.pod))
            self._compare(state, pod, case, f"seed {recording.seed}, {pod.name}")
            for victim in case.victims:
                del pods[NAMESPACE, victim]
            if case.landed:
                pods[NAMESPACE, pod.name] = replace(pod, node=case.landed)
        return self

    def _compare(self, state, pod, case, title):
        result = fit(state, pod)
        feasible = state.index.names(result.feasible)
        ways = [] if feasible else preemption.choices(state, pod)
        ours = [(state.index.nodes[way.position].name, sorted(each.name for each in way.victims)) for way in ways]
        self._count(result, ways, case)
        if feasible != case.passed or unknowns(state, pod):
            self.disagreements.append(f"{title}: we say {feasible}; the scheduler passed {case.passed}")
        elif ours != ([(case.nominated, case.victims)] if case.nominated or case.victims else []):
            self.disagreements.append(f"{title}: we preempt {ours}; the scheduler {case.victims} on {case.nominated!r}")
        elif len(feasible) > 1 and not case.forced:
            top = state.index.names(score.top_nodes(state, pod, result.feasible))
            self.packed.add(case.landed, top, feasible)
            if case.landed not in top:
                self.misses.append(f"{title}: we favour {top}; the scheduler chose {case.landed}")

    def _count(self, result, ways, case):
        self.cases += 1
        self.seen["preempted"] += bool(case.victims)
        self.seen["preempted several"] += len(case.victims) > 1
        self.seen["broke a budget"] += any(way.cost.broken_budgets for way in ways)
        self.seen["stayed Pending"] += not case.landed
        self.seen["met an attach limit"] += any(each.cause is Cause.ATTACH_LIMIT for each in result.rejections)
