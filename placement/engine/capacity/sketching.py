"""Places each loss's pods just once, which takes a fraction of a drill: for the headroom, and for a first estimate."""

from collections import Counter
from functools import cache
from typing import NamedTuple

from msgspec.structs import replace

from placement.engine.capacity import packing
from placement.engine.capacity.checking import dying_in
from placement.engine.capacity.packing import Shortfall
from placement.engine.capacity.sorts import Counts, Sorts
from placement.engine.cluster.objects import Key, Pod, PodSpec
from placement.engine.cluster.pools import NewNodes
from placement.engine.objectives.outlook import Scenario
from placement.engine.predict import autoscaler_pods, drill, orders, refusals
from placement.engine.predict.recovery import recover
from placement.engine.predict.stage import Stage
from placement.engine.scheduler import growth
from placement.engine.scheduler.state import ClusterState

# Each round finds the few pods that the last one's nodes left out. The drills find any that are left after these.
_MOST_ROUNDS = 2


class Sketch(NamedTuple):
    """One loss on the present nodes, while the dead Nodes stay."""

    scenario: Scenario
    # The replacements, and the pods that were Pending before.
    pods: dict[Key, list[Pod]]
    short: Shortfall
    autoscalers_add: tuple[NewNodes, ...]


def of(sorts: Sorts, before: ClusterState, scenario: Scenario) -> Sketch:
    snapshot = before.snapshot
    after = Stage(snapshot, scenario.nodes).with_dead_nodes()
    displaced = drill.displaced(snapshot, scenario.nodes)
    refused = refusals.of(before, after, scenario.nodes, displaced).for_good
    pods = {key: replacements for key, replacements in displaced.items() if key not in refused}
    for pod in snapshot.unplaced_pods:
        pods.setdefault(snapshot.top_owner(pod), []).append(pod)
    with after.standing_room_only():
        recoveries = recover(after, pods, explained=False)
    new_nodes: tuple[NewNodes, ...] = ()
    halt = autoscaler_pods.halt(before, scenario.nodes, lambda key: key in recoveries and bool(recoveries[key].placed))
    if after.grows and not halt.certain:
        with after.trial():
            stranded = {key: each.stranded for key, each in recoveries.items() if each.stranded}
            grown = recover(after, stranded, explained=False)
            new_nodes = growth.needed_by(after, [pod for recovery in grown.values() for pod in recovery.placed])
    return Sketch(scenario, pods, packing.shortfall(sorts, scenario.zone, after, recoveries), new_nodes)


def estimate(sorts: Sorts, sketches: list[Sketch]) -> Counts:
    """Returns about as many nodes as the drills will ask for."""
    counts = packing.nodes_for(sorts, [sketch.short for sketch in sketches])
    for _ in range(_MOST_ROUNDS if counts else 0):
        state = ClusterState(sorts.standing(counts))
        more = packing.nodes_for(sorts, [_at_worst(sorts, state, sketch) for sketch in sketches])
        if not more:
            break
        counts += more
    return Counter(counts)


def _at_worst(sorts: Sorts, before: ClusterState, sketch: Sketch) -> Shortfall:
    """With the dead Nodes deleted, so that no rule holds a pod back, and with small pods first to use up the gaps."""
    state = Stage(before.snapshot, dying_in(before, sketch.scenario)).without_dead_nodes([])

    @cache
    def patient(spec: PodSpec) -> PodSpec:
        return replace(spec, preempts=False)

    pods = {key: [replace(pod, spec=patient(pod.spec)) for pod in own] for key, own in sketch.pods.items() if own}
    by_size = sorted(pods, key=lambda key: pods[key][0].spec.scored_requests)
    smallest_first = orders.of_workloads({key: rank for rank, key in enumerate(by_size)}, pods)
    recoveries = recover(state, pods, smallest_first, explained=False)
    return packing.shortfall(sorts, sketch.scenario.zone, state, recoveries)
