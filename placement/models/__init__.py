"""The mirror of each cluster, which is disposable, and the records that outlive it."""

from placement.models.access import Grant, Role, Token
from placement.models.clusters import Cluster, Region, Zone
from placement.models.fleet import Batch, DefaultPolicy
from placement.models.forecasts import Forecast, Outage
from placement.models.jobs import Job, Lock, Step
from placement.models.mirror import (
    Autoscaler,
    BatchJob,
    Budget,
    Claim,
    Finding,
    Namespace,
    Node,
    Pod,
    ReplicaSet,
    StorageClass,
    Volume,
    Workload,
)
from placement.models.rebalancing import Backoff, Plan, Schedule
from placement.models.records import AppliedPolicy, Change, Mute, Preview, Sample

__all__ = [
    "AppliedPolicy", "Autoscaler", "Backoff", "Batch", "BatchJob", "Budget", "Change", "Claim", "Cluster",
    "DefaultPolicy", "Finding", "Forecast", "Grant", "Job", "Lock", "Mute", "Namespace", "Node", "Outage", "Plan",
    "Pod", "Preview", "Region", "ReplicaSet", "Role", "Sample", "Schedule", "Step", "StorageClass", "Token", "Volume",
    "Workload", "Zone",
]  # fmt: skip
