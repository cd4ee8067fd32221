"""What jobs and their steps keep in their JSON columns, as typed values.

A job that an earlier release began is resumed by this one. So a field may be added only with a default, and none may
be renamed or change its meaning.
"""

from collections.abc import Mapping
from enum import StrEnum
from typing import Any, Self

import msgspec

from placement.engine.cluster.pools import NewNodes
from placement.engine.cluster.reasons import Reason
from placement.engine.rebalance.plan import Skip
from placement.engine.rebalance.remains import RemainingPod


class JobAction(StrEnum):
    APPLY = "apply"
    UNDO = "undo"
    BULK_APPLY = "bulk-apply"
    REBALANCE = "rebalance"
    DRAIN = "drain"
    RESTORE = "restore"
    FIX = "fix"
    UPKEEP = "upkeep"


class StepAction(StrEnum):
    PATCH = "patch"
    ROLLOUT = "rollout"
    ROLLBACK = "rollback"
    # Parts of a bulk apply or a fix, each of which a job of its own carries out.
    APPLY = "apply"
    REBALANCE = "rebalance"
    VERIFY = "verify"
    MOVE = "move"
    CORDON = "cordon"
    UNCORDON = "uncordon"
    UPKEEP = "upkeep"


class JobData(msgspec.Struct, kw_only=True):
    @classmethod
    def read(cls, stored: Mapping[str, Any]) -> Self:
        return msgspec.convert(stored, cls)

    def stored(self) -> dict[str, Any]:
        """As JSON. A field that is None is left out, so that a query can ask whether a job has it."""
        return {name: value for name, value in msgspec.to_builtins(self).items() if value is not None}


class ApplyArguments(JobData):
    """Of an apply or an undo."""

    preview: int
    # Seconds that a new pod may be unschedulable before the change counts as failed.
    deadline: int | float
    force: bool = False
    rollback: bool = True
    # The bulk apply or the fix that this job is part of.
    parent: int | None = None


class BulkApplyArguments(JobData):
    at_once: int
    # The default policy that the job enforces, if no person started it.
    enforces: int | None = None


class RebalanceArguments(JobData):
    """Of a rebalance or a drain."""

    # Whether a person saw the plan. Then no workload loses more pods than the plan showed.
    reviewed: bool
    schedule: int | None = None


class RestoreArguments(JobData):
    zone: str


class Failure(JobData):
    """The result of a job that an error ended. Any other result can be read as this too."""

    code: str = ""
    may_pass: bool = False


class ApplyResult(JobData):
    zones: dict[str, int]
    pending: int
    predicted: dict[str, int]
    changed: bool
    rolled_back: bool


class BulkApplyResult(JobData):
    batch: int
    applied: int
    not_started: int
    skipped: list[Skip]
    # If it failed: whether every failure was of a kind that may pass.
    may_pass: bool = False


class MovedWorkload(JobData):
    namespace: str
    kind: str
    name: str
    zones: dict[str, int]


class PodFate(StrEnum):
    MOVED = "moved"
    # Evicted, and no replacement was seen to be available where it was predicted.
    UNCONFIRMED = "unconfirmed"
    # The eviction, or a surge's scale-down, may or may not have taken the pod.
    UNKNOWN = "unknown"


class TouchedPod(JobData):
    namespace: str
    kind: str
    name: str
    pod: str
    fate: PodFate
    detail: str


class RebalanceResult(JobData, kw_only=True):
    moved: int
    # Evictions that are known to be made, whatever came of them. A surge makes none.
    evicted: int = 0
    pods: list[TouchedPod] = []
    skipped: list[Skip]
    workloads: list[MovedWorkload]
    # After a drain: how many pods are still in the zone besides DaemonSets', and all of them with their reasons.
    left: int | None = None
    remaining: list[RemainingPod] | None = None
    # Whether a drain left only pods that belong to their nodes.
    emptied: bool | None = None
    # Why the run stopped early, or moved nothing.
    reason: Reason | None = None


class DrainVerdict(JobData):
    """The part of a drain's result that says whether it emptied the zone. An earlier release only counted the pods."""

    left: int = 0
    emptied: bool | None = None


class PlanResult(JobData):
    """Of a job that made a plan and moved nothing."""

    plan: int
    # Why a scheduled run went no further.
    reason: Reason | None = None


class HeldResult(JobData):
    """Of a scheduled run that ended before it made a plan."""

    reason: Reason


class UpkeepResult(JobData):
    kept_up: int
    left: int
    # Whether every workload that failed had failed the time before too, so that this is no news.
    is_repeat: bool = False


class UnansweredCall(JobData):
    """A call to the cluster that is about to be made, or whose answer was never recorded."""

    action: str
    summary: str


class PatchData(JobData):
    change: int
    # Pods that were Pending before the patch, and so are no fault of it.
    tolerated: int


class PendingEviction(JobData):
    uid: str
    name: str
    summary: str


class RolloutData(JobData):
    """Of a rollout or a rollback that is being followed."""

    # By pod UID, when each new pod was first seen unschedulable, in seconds since the epoch.
    waiting_since: dict[str, float] = {}
    # How many Pending pods were evicted so that Kubernetes would try again, and the one being evicted now.
    released: int = 0
    releasing: PendingEviction | None = None
    # Since when the controller has created none of the pods that it wants, and how many new pods it had by then.
    refused_since: float | None = None
    created_when_refused: int | None = None
    # Whether a rollback has brought every pod back.
    whole: bool = False


class ChildJobData(JobData):
    job: int


class FixData(JobData):
    # Among the steps of its workload.
    position: int
    # The job that carries it out, if there was anything to do.
    job: int | None = None
    # In a workload's first step: the ids of the workloads whose objective was not met before it.
    not_passing: list[int] | None = None


class FixResult(JobData):
    fix_plan: int
    fixed: int
    not_started: int
    # The workloads whose edit `undo` takes back.
    edited: list[str]


class CordonData(JobData):
    change: int
    # The nodes that the step has changed, or is about to.
    nodes: list[str] = []


class UpkeepData(JobData):
    """What a job has done for one workload's upkeep."""

    # The audit row of the annotations, and how many pods got each kind.
    change: int | None = None
    told_zone: int = 0
    costs_updated: int = 0
    ended_surge: bool = False
    # How many times in a row the workload's upkeep has been refused, and whether for want of a permission.
    failures: int = 0
    lacks_permission: bool = False


class MovePhase(StrEnum):
    # Recorded before the eviction or the surge, which may or may not have been made.
    INTENDED = "intended"
    REPLACING = "replacing"
    # A surge's replacement is available, and the Deployment is being scaled back.
    SHEDDING = "shedding"


class MoveData(JobData, kw_only=True):
    phase: MovePhase
    # When the phase began, in seconds since the epoch.
    since: float = 0
    surge: bool

    # The pod that is moved, and the prediction.
    pod: str
    uid: str
    from_zone: str
    from_node: str
    to_zones: list[str]
    to_node: str
    rule: str
    # Nodes in `to_zones` on which the replacement would do no good.
    unhelpful: list[str]
    # If the replacement waits for a new node: the one predicted, and the workload's pods by zone before the move.
    new_node: NewNodes | None = None
    zones_before: dict[str, int] | None = None

    # The workload as it was, so that any other change to it is noticed.
    workload_uid: str
    replicas: int
    template: str
    # The UIDs of its pods. One that is not among them is the replacement.
    known: list[str]

    # What came of it.
    replacement: str | None = None
    landed_node: str | None = None
    landed_zone: str | None = None
    # Why a surge has failed, from before its replica is taken back.
    retreat: Reason | None = None
    # Whether a back-off has been made because the move was undone.
    undone: bool | None = None
    # The obstacle's code and fields, if the move did not succeed.
    code: str | None = None
    fields: dict[str, Any] | None = None
