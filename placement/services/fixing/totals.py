"""What a plan of fixes comes to, for its headline."""

from collections.abc import Sequence
from dataclasses import dataclass

from placement.engine.cluster import wording
from placement.engine.fixes.remedies import Remedy


@dataclass
class Totals:
    # Workloads with steps, with a change to deliver, and with findings that the steps leave.
    to_fix: int = 0
    to_deliver: int = 0
    with_remains: int = 0
    # Pods.
    moves: int = 0
    restarts: int = 0
    # Steps that wait for an autoscaler.
    needing_nodes: int = 0

    @classmethod
    def of(cls, remedies: Sequence[Remedy]) -> "Totals":
        totals = cls()
        for remedy in remedies:
            totals.to_fix += bool(remedy.steps)
            totals.to_deliver += remedy.delivery is not None
            totals.with_remains += bool(remedy.remains)
            totals.moves += sum(len(step.moves) for step in remedy.steps)
            totals.restarts += sum(step.restarts for step in remedy.steps)
            totals.needing_nodes += sum(bool(step.new_nodes) for step in remedy.steps)
        return totals

    def __str__(self) -> str:
        if self == Totals():
            return "Nothing to fix."
        sentences = ["No step for Zonewise to take."]
        if self.to_fix:
            moves, restarts = wording.plural(self.moves, "move"), wording.plural(self.restarts, "restart")
            sentences = [f"{wording.plural(self.to_fix, 'workload')} to fix, with {moves} and {restarts} of pods."]
        if self.needing_nodes:
            sentences.append(f"New nodes are needed for {wording.plural(self.needing_nodes, 'step')}.")
        if self.to_deliver:
            sentences.append(f"{wording.plural(self.to_deliver, 'change')} to deliver.")
        if self.with_remains:
            sentences.append(f"Findings remain on {wording.plural(self.with_remains, 'workload')}.")
        return " ".join(sentences)
