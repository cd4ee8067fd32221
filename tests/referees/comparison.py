"""Holds what the engine says before each recorded outage or edit against what the real programs then did."""

import json
from collections import Counter
from dataclasses import dataclass, field

from placement.engine.cluster.objects import Key
from placement.engine.predict import drill, harm
from placement.engine.scheduler.state import ClusterState
from placement.kube import read
from tests.referees.cases import LOST_ZONE

RUNS, PENDING, UNKNOWN = "runs", "pending", "unknown"
SAME_ZONES, OTHER_ZONES = "in the predicted zones", "in other zones"
NOT_ADDED, NOT_PREDICTED, NONE = "predicted, but none added", "added, but none predicted", "none predicted or added"


@dataclass
class Comparison:
    # Cases by their event: "outage" or "edit".
    events: Counter = field(default_factory=Counter)
    # Workloads by what the engine said, and by whether all their pods ran in the end.
    verdicts: Counter = field(default_factory=Counter)
    # Those of them that were said to run, in a case that was said to need new nodes.
    said_to_run_after_growth: int = 0
    # Cases by where nodes were added.
    growth: Counter = field(default_factory=Counter)
    # Each is a code and a description. No fault is allowed; a miss errs on the safe side.
    faults: list[tuple[str, str]] = field(default_factory=list)
    misses: list[tuple[str, str]] = field(default_factory=list)

    @classmethod
    def of(cls, recordings):
        result = cls()
        for recording in recordings:
            result.add(recording)
        return result

    def add(self, recording):
        state = ClusterState(recording.snapshot())
        self.events["edit" if recording.line else "outage"] += 1
        new_nodes = self._add_edit(state, recording) if recording.line else self._add_outage(state, recording)
        predicted, added = {new.zone for new in new_nodes}, set(recording.added)
        if predicted and added:
            growth = SAME_ZONES if predicted == added else OTHER_ZONES
        else:
            growth = NOT_ADDED if predicted else NOT_PREDICTED if added else NONE
        self.growth[growth] += 1
        if growth not in (SAME_ZONES, NONE):
            self.misses.append(("zones", f"{recording.name}: {growth}: {new_nodes}, really {recording.added}"))

    def _add_outage(self, state, recording):
        snapshot = state.snapshot
        drilled = drill.drill(state, [name for name, zone in snapshot.zone_of.items() if zone == LOST_ZONE])
        losses = {loss.key: loss for loss in drilled.workloads}
        for name, seen in recording.seen.items():
            loss = losses.get(Key(recording.name, seen.kind, name))
            if (loss.lost if loss else 0) != seen.gone:
                self.faults.append(("wrong-pods", f"{recording.name}/{name}: {loss}, really {seen}"))
            elif loss and loss.lost:
                said = PENDING if loss.pending or loss.comeback.causes else RUNS
                said = UNKNOWN if loss.unknown or loss.comeback.unknown else said
                why = f"{loss.rescheduled} of {loss.lost} placed. {loss.comeback.reason} {loss.unknown}"
                self._judge(recording, name, said, why, drilled.new_nodes)
        return drilled.new_nodes

    def _add_edit(self, state, recording):
        edited = read.live_workload(recording.edited["kind"], json.dumps(recording.edited).encode()).workload
        predicted = harm.judge(state, state.snapshot.workloads[edited.key], edited, None).rollout
        seen = recording.seen[edited.name]
        said = UNKNOWN if predicted.unknown else PENDING if predicted.stranded or predicted.stuck else RUNS
        self._judge(recording, edited.name, said, f"{recording.line}: {predicted}", predicted.new_nodes)
        completed = said == RUNS and not seen.pending
        faults = {
            "wrong-pods": _occupied(predicted.before) != seen.before,
            "wrong-restarts": completed and predicted.restarted != seen.gone,
            "wrong-zones": completed and predicted.certain and _occupied(predicted.after) != seen.after,
        }
        description = f"{recording.name}: {recording.line}: {predicted}, really {seen}"
        self.faults += [(code, description) for code, found in faults.items() if found]
        return predicted.new_nodes

    def _judge(self, recording, name, said, why, new_nodes):
        seen = recording.seen[name]
        ran = not seen.pending and sum(seen.after.values()) == sum(seen.before.values())
        self.verdicts[said, ran] += 1
        self.said_to_run_after_growth += said == RUNS and bool(new_nodes)
        description = f"{recording.name}/{name}: {why}; really {seen}, with {recording.added or 'no node'} added"
        if said == RUNS and not ran:
            self.faults.append(("false-runs", description))
        elif said == UNKNOWN or (said == PENDING and ran):
            self.misses.append((UNKNOWN if said == UNKNOWN else "false-pending", description))

    @property
    def miss_counts(self):
        return dict(sorted(Counter(code for code, _ in self.misses).items()))


def _occupied(zones):
    return {zone: pods for zone, pods in zones.items() if pods}
