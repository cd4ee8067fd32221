"""Replays a recording through the product's reader and model, and compares the answers."""

from dataclasses import dataclass, field

import msgspec
from msgspec.structs import replace

from placement.engine.cluster.snapshot import Snapshot
from placement.engine.scheduler import score
from placement.engine.scheduler.fit import fit, unknowns
from placement.engine.scheduler.state import ClusterState
from placement.kube import read
from placement.kube.resources import PODS, RESOURCES


@dataclass
class Landings:
    """Pods that the scheduler was free to place on any of several nodes."""

    cases: int = 0
    hits: int = 0
    # Cases in which the model named fewer nodes than were feasible, and so could have missed.
    narrowed: int = 0

    def add(self, landed, top, feasible):
        self.cases += 1
        self.hits += landed in top
        self.narrowed += len(top) < len(feasible)


@dataclass
class Comparison:
    cases: int = 0
    unschedulable: int = 0
    forced: int = 0
    node_verdicts: int = 0
    disagreements: list[str] = field(default_factory=list)
    misses: list[str] = field(default_factory=list)
    landings: Landings = field(default_factory=Landings)
    soft_landings: Landings = field(default_factory=Landings)

    def add(self, recording, distort=lambda document: document):
        """`distort` changes the JSON on its way to the model."""
        state = ClusterState(snapshot_of(recording, distort))
        for case in recording.cases:
            pod = decoded_pod(distort(case.pod))
            self._compare(state, pod, case, f"seed {recording.seed}, {pod.name}")
            if case.landed:
                state.add(replace(pod, node=case.landed))

    def _compare(self, state, pod, case, title):
        nodes = fit(state, pod).feasible
        feasible = state.index.names(nodes)
        self.cases += 1
        self.unschedulable += not case.landed
        self.forced += bool(case.forced and case.landed)
        self.node_verdicts += len(state.index.nodes)
        outcome_agrees = case.landed in feasible if case.landed else not feasible
        # The cases hold nothing that the model may decline to judge.
        if feasible != case.passed or not outcome_agrees or unknowns(state, pod):
            outcome = f"chose {case.landed}" if case.landed else "left it Pending"
            self.disagreements.append(f"{title}: we say {feasible}; the scheduler passed {case.passed} and {outcome}")
        elif len(feasible) > 1 and not case.forced:
            top = state.index.names(score.top_nodes(state, pod, nodes))
            self.landings.add(case.landed, top, feasible)
            if _has_soft_rule(pod.spec.rules):
                self.soft_landings.add(case.landed, top, feasible)
            if case.landed not in top:
                self.misses.append(f"{title}: we favour {top}; the scheduler chose {case.landed}")


def snapshot_of(recording, distort):
    connection = _RecordedConnection(recording.lists, distort)
    listed = [each for each in RESOURCES if each.path() in recording.lists]
    kinds = {each.field: read.list_objects(connection, each).objects for each in listed}
    return Snapshot(minor_version=recording.minor_version).with_objects(kinds)


def decoded_pod(document):
    return PODS.convert(PODS.object_decoder.decode(msgspec.json.encode(document)))


def _has_soft_rule(rules):
    return (
        rules.preferred_nodes
        or any(not rule.hard for rule in rules.spread)
        or any(term.weight for term in rules.pod_terms)
    )


@dataclass
class _RecordedConnection:
    lists: dict
    distort: object

    def stream(self, path, query, accept):
        yield msgspec.json.encode(self.distort(self.lists[path]))
