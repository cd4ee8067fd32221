"""What the judgement of a workload says. Pages, the API and the evidence all show these values."""

from collections.abc import Collection
from enum import StrEnum
from typing import Literal

from msgspec.structs import replace

from placement.engine.cluster import secrecy
from placement.engine.cluster.declared import Exemption
from placement.engine.cluster.objects import Key
from placement.engine.cluster.pools import NewNodes
from placement.engine.cluster.reasons import Reason
from placement.engine.cluster.rules import Value
from placement.engine.objectives.choosing import Source
from placement.engine.predict.stranding import Failure

# The code of a reason for an unknown result. Every other reason's code is a Failure.
UNKNOWN = "unknown"


def what_is_lost(zone: str | None) -> str:
    """A drill of anything but one whole zone has a blank for its zone."""
    return f"zone {zone}" if zone else "these nodes"


class Result(StrEnum):
    """From the worst to the best. The values are public."""

    FAIL = "fail"
    UNKNOWN = "unknown"
    EXEMPT = "exempt"
    PASS = "pass"


class Risk(StrEnum):
    """What does not fail the objective today. Each is also a finding of that code."""

    RECOVERY_BLOCKED = "recovery-blocked"
    TEMPLATE_SINGLE_ZONE = "template-single-zone"
    AUTOSCALER_FLOOR = "autoscaler-floor"
    DEPENDENCY_FRAGILE = "dependency-fragile"


class ZoneResult(Value, frozen=True, omit_defaults=False):
    """How the objective fares when one zone is lost."""

    zone: str
    result: Result
    # Ready pods at the moment of the loss, or for a group whole members.
    left: int
    # The workload's own pods in the zone.
    lost: int
    causes: tuple[Failure, ...] = ()
    # Until the last lost pod is ready again. None if none is lost, not all come back unaided, or it is not known.
    back_after_seconds: int | None = None
    # Whether they come back, but only once someone deletes the dead Nodes.
    needs_node_deletion: bool = False
    # Whether they are sure to only if an autoscaler adds nodes, and the nodes that they got in the drill.
    needs_new_nodes: bool = False
    new_nodes: tuple[NewNodes, ...] = ()
    # Why a pod that finds no room gets no new node.
    no_growth: Reason | None = None


class Judgement(Value, frozen=True, omit_defaults=False):
    objective: str
    source: Source
    # Why this objective applies.
    why: str
    result: Result
    # The result, were it not exempt.
    unexempted: Result
    # What `left`, `needed`, `ready` and `wanted` count.
    unit: Literal["pods", "members"]
    ready: int
    wanted: int
    # These are None if the objective or the zones are unknown.
    needed: int | None = None
    worst_zone: str | None = None
    left: int | None = None
    # The longest over all zones. None if in some zone its pods do not all come back unaided.
    back_after_seconds: int | None = None
    needs_node_deletion: bool = False
    # Every cause, in any zone.
    causes: tuple[Failure, ...] = ()
    # A sentence for each cause, and for each thing that is unknown. `fields` holds the zones that it concerns.
    reasons: tuple[Reason, ...] = ()
    # Their codes are those of Risk.
    risks: tuple[Reason, ...] = ()
    notes: tuple[str, ...] = ()
    zones: tuple[ZoneResult, ...] = ()
    # Whether it has no ready pod now.
    down: bool = False
    group: str = ""
    # The workloads whose loss is the first cause of its `dependency`.
    roots: tuple[Key, ...] = ()
    exemption: Exemption | None = None
    # Whether after the loss of some zone its pods are sure to come back only if an autoscaler adds nodes.
    needs_new_nodes: bool = False

    @property
    def summary(self) -> str:
        """One or more sentences on the result, whatever it is."""
        if self.reasons:
            return " ".join(reason.message for reason in self.reasons)
        if self.needed:
            left = f"{self.left} of {self.wanted} {self.unit}"
            return f"Losing {what_is_lost(self.worst_zone)} leaves {left}, and it needs {self.needed}."
        return self.notes[0] if self.notes else "Its objective asks for nothing that the loss of a zone takes."

    @property
    def fails_only_by_dependency(self) -> bool:
        return self.causes == (Failure.DEPENDENCY,)

    def within(self, namespaces: Collection[str]) -> "Judgement":
        """The judgement for someone who may know only the workloads of these namespaces."""
        if not self.reasons and not self.roots:
            return self
        reasons = [replace(told, message=secrecy.within(told.message, namespaces)) for told in self.reasons]
        roots = [root for root in self.roots if root.namespace in namespaces]
        return replace(self, reasons=tuple(reasons), roots=tuple(roots))
