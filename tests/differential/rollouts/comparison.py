"""Holds the simulation and the refusals against recorded rollouts."""

from collections import Counter
from dataclasses import dataclass, field

from placement.engine.predict import harm
from placement.engine.scheduler.state import ClusterState

_HARMS = {harm.ProblemCode.ROLLOUT_DEADLOCK, harm.ProblemCode.STRANDS_PODS}


@dataclass
class Comparison:
    # By kind, and by whether the real rollout "completed" or "hung" once nothing held it back.
    endings: Counter = field(default_factory=Counter)
    held_back: int = 0
    certain: int = 0
    # Each is a code and a description.
    disagreements: list[tuple[str, str]] = field(default_factory=list)
    # The simulation takes the worse timing, so it may refuse a rollout that happens to complete.
    pessimistic: list[str] = field(default_factory=list)

    def add(self, recording):
        case, real, eventual = recording.case, recording.ending, recording.eventual
        judgement = harm.judge(ClusterState(recording.snapshot), recording.workload, recording.edited, None)
        predicted = judgement.rollout
        predicted_to_hang = bool(predicted.stranded or predicted.stuck)
        refused = any(problem.code in _HARMS for problem in judgement.refusals)
        self.endings[case.kind, "hung" if eventual.pending else "completed"] += 1
        self.held_back += bool(case.release)
        self.certain += predicted.certain
        faults = {
            "false-completes": real.pending and not predicted_to_hang,
            "not-refused": eventual.pending and not refused,
            "wrong-zones": predicted.certain and predicted.after != real.zones,
            "wrong-restarts": not real.pending and not predicted_to_hang and predicted.restarted != real.restarted,
            # The cases hold nothing that the model may decline to judge.
            "unknown": predicted.unknown,
        }
        description = f"{case}\n  predicted: {predicted}, refused: {refused}\n  real: {real}, in the end: {eventual}"
        self.disagreements += [(code, description) for code, found in faults.items() if found]
        if (refused and not eventual.pending) or (predicted_to_hang and not real.pending):
            self.pessimistic.append(description)
