"""Holds the judgement from before each recorded outage against what the cluster then did."""

import dataclasses
import json
import math
from collections import Counter
from itertools import permutations

from placement.engine.cluster.declared import DeclaredObjective, NodeController, Scope
from placement.engine.cluster.snapshot import Snapshot
from placement.engine.objectives import outlook
from placement.engine.objectives.judge import Judge
from placement.engine.scheduler.state import ClusterState
from placement.kube import saved
from tests.outages.scenes import AMPLE_SECONDS, Demand

# Besides its own objective, every workload is held to these: all pods back unaided, and all back in the end.
UNAIDED, IN_THE_END = "unaided", "in the end"
_PROBES = {
    UNAIDED: (f"keep=0 recover={AMPLE_SECONDS}s", Demand(0, AMPLE_SECONDS)),
    IN_THE_END: ("keep=0 recover=eventually", Demand(0, "eventually")),
}
OWN = "own"
# Two workloads are expected in an order only if this much lies between their predicted times.
_CLEAR_GAP_SECONDS = 5


def snapshot_of(recording):
    times = recording.times
    flags = NodeController(times.grace_seconds, times.heartbeat_seconds, times.eviction_rate)
    found = saved.read(json.dumps(recording.objects).encode()).objects
    return Snapshot(minor_version=recording.minor_version, node_controller=flags).with_objects(found)


class Prediction:
    """What the engine says of the scene's outage, by workload name."""

    def __init__(self, recording):
        snapshot, scene = snapshot_of(recording), recording.scene
        scenario = outlook.Scenario(scene.zone("a"), frozenset(scene.dying))
        drilled = outlook.drilled(ClusterState(snapshot), scenario)
        self.losses = {loss.name: loss for loss in drilled.workloads}

        def judged(objectives):
            state = ClusterState(dataclasses.replace(snapshot, objectives=objectives))
            judge = Judge(state, {scenario.zone: outlook.comebacks(drilled)}, scenarios=[scenario])
            return {key.name: judgement for key, judgement in judge.all().items()}

        self.judgements = {OWN: judged(())}
        for probe, (line, _) in _PROBES.items():
            self.judgements[probe] = judged(tuple(DeclaredObjective(Scope(*key), line) for key in snapshot.workloads))


def _wanted(recording, name):
    return recording.scene.workloads[name]["spec"]["replicas"]


def _left_and_wanted(recording, name):
    """In pods, or for a group in whole members."""
    if members := recording.scene.demands[name].members:
        return sum(recording.seen[member].left >= _wanted(recording, member) for member in members), len(members)
    return recording.seen[name].left, _wanted(recording, name)


def breach(recording, name, demand):
    """Says how the cluster broke the objective, or returns a blank if it held."""
    seen = recording.seen[name]
    left, wanted = _left_and_wanted(recording, name)
    if demand.keep == "majority":
        is_kept = 2 * left > wanted
    elif isinstance(demand.keep, str):
        is_kept = 100 * left >= int(demand.keep.removesuffix("%")) * wanted
    else:
        is_kept = left >= demand.keep
    if not is_kept:
        return "too few left"
    if demand.recover == "eventually" and seen.ready_in_the_end < _wanted(recording, name):
        return "never back"
    if isinstance(demand.recover, int):
        if seen.ready_unaided < _wanted(recording, name):
            return "not back unaided"
        if max(seen.returns, default=0) > demand.recover:
            return "late"
    for needed in demand.needs:
        demanded = recording.scene.demands[needed]
        if not any(recording.seen[member].left for member in demanded.members or [needed]):
            return "what it needs is down"
        if broken := breach(recording, needed, demanded):
            return broken
    return ""


@dataclasses.dataclass
class Comparison:
    scenes: int = 0
    repeats: int = 0
    # By objective (OWN or a probe), the engine's result, and whether the objective really held.
    results: Counter = dataclasses.field(default_factory=Counter)
    # Why an objective that held was failed, and why one was unknown.
    false_fails: Counter = dataclasses.field(default_factory=Counter)
    unknowns: Counter = dataclasses.field(default_factory=Counter)
    # By probe, the workloads that lost pods and got back "as many" as predicted, "more" or "fewer".
    counts: Counter = dataclasses.field(default_factory=Counter)
    ordered_pairs: int = 0
    # Seconds by which a workload's last pod came after its predicted bound. Below zero is within it.
    lateness: list = dataclasses.field(default_factory=list)
    # For each scene, how many monitor periods after the grace period its last dead node was marked.
    periods_to_notice: list = dataclasses.field(default_factory=list)

    false_passes: list = dataclasses.field(default_factory=list)
    wrong_counts: list = dataclasses.field(default_factory=list)
    too_early: list = dataclasses.field(default_factory=list)
    # A stalled machine can cause these two, unlike those above.
    late_passes: list = dataclasses.field(default_factory=list)
    out_of_order: list = dataclasses.field(default_factory=list)

    @property
    def disagreements(self):
        return [*self.false_passes, *self.wrong_counts, *self.too_early]

    def add(self, recording):
        self.scenes += 1
        self.repeats += recording.repeats
        times = recording.times
        self.periods_to_notice.append((recording.noticed_seconds - times.grace_seconds) / times.heartbeat_seconds)
        prediction = Prediction(recording)
        for name, demand in recording.scene.demands.items():
            self._compare_result(recording, name, OWN, demand, prediction)
            for probe, (_, demanded) in _PROBES.items():
                self._compare_result(recording, name, probe, demanded, prediction)
            self._compare_counts(recording, name, prediction)
        self._compare_times(recording, prediction)
        return self

    def _compare_result(self, recording, name, objective, demand, prediction):
        judgement = prediction.judgements[objective][name]
        broken = breach(recording, name, demand)
        self.results[objective, judgement.result.value, not broken] += 1
        if judgement.result == "pass" and broken:
            faults = self.late_passes if broken == "late" else self.false_passes
            faults.append(f"{recording.scene.name}/{name} passes {judgement.objective}: {broken}")
        elif judgement.result == "fail" and not broken and objective == OWN:
            self.false_fails[", ".join(judgement.causes)] += 1
        elif judgement.result == "unknown" and objective == OWN:
            self.unknowns[judgement.reasons[0].message.partition(", ")[2]] += 1

    def _compare_counts(self, recording, name, prediction):
        seen, where = recording.seen[name], f"{recording.scene.name}/{name}"
        (zone,) = prediction.judgements[OWN][name].zones
        left, _ = _left_and_wanted(recording, name)
        if (zone.left, zone.lost) != (left, seen.lost):
            self.wrong_counts.append(f"{where} has {left} left and {seen.lost} lost, not {zone.left} and {zone.lost}")
        if not seen.lost:
            return
        loss = prediction.losses[name]
        unaided = 0 if loss.comeback.waits_for_deletion else loss.rescheduled
        in_the_end = loss.rescheduled + loss.pending - loss.pending_if_nodes_deleted
        for probe, predicted, ready in (
            (UNAIDED, unaided, seen.ready_unaided),
            (IN_THE_END, in_the_end, seen.ready_in_the_end),
        ):
            back = ready - seen.left
            self.counts[probe, "as many" if back == predicted else "more" if back > predicted else "fewer"] += 1
            # A drill gives the count for one order of the pods. It must say so where another order gives fewer.
            judgement = prediction.judgements[probe][name]
            if back < predicted and judgement.result == "pass":
                self.wrong_counts.append(f"{where} gets {back} back {probe}, not {predicted}")

    def _compare_times(self, recording, prediction):
        scene, returned = recording.scene.name, {}
        # A pod that was Pending before may start as soon as the zone is seen to be down.
        returns = {name: seen.returns[-seen.lost :] for name, seen in recording.seen.items()}
        for name, seen in recording.seen.items():
            if seen.lost and seen.returns and prediction.judgements[UNAIDED][name].result == "pass":
                comeback = returned[name] = prediction.losses[name].comeback
                self.lateness.append(seen.returns[-1] - comeback.last_seconds)
                if math.ceil(returns[name][0] + recording.stagger_seconds) < comeback.first_seconds:
                    self.too_early.append(f"{scene}/{name} is back after {returns[name][0]:.1f} s, before its time")
        for earlier, later in permutations(returned, 2):
            if returned[earlier].last_seconds + _CLEAR_GAP_SECONDS <= returned[later].first_seconds:
                self.ordered_pairs += 1
                if returns[earlier][-1] > returns[later][0]:
                    self.out_of_order.append(f"{scene}/{earlier} is back after {later}")
