"""The mirror of each cluster, which is disposable, and the records that outlive it.

It may use the engine.
"""

from placement.models.access import Grant, Identity, Role, SignInAttempt, Token
from placement.models.alerts import Alert, AlertCursor, CountedJob, Notification, Tally
from placement.models.clusters import Cluster, Installation, Region, Zone
from placement.models.evidence import Observation, ResultSpan
from placement.models.fixing import FixPlan
from placement.models.fleet import Batch, DefaultPolicy
from placement.models.forecasts import Forecast, Outage, OutageComparison
from placement.models.jobs import Job, Lock, Step
from placement.models.mirror import (
    Autoscaler,
    BatchJob,
    Budget,
    Claim,
    Finding,
    Namespace,
    Node,
    OtherObject,
    Pod,
    ReplicaSet,
    ServiceTraffic,
    StorageClass,
    UnreadableObject,
    Volume,
    Workload,
)
from placement.models.objectives import Exemption, Objective
from placement.models.rebalancing import Backoff, Plan, Schedule
from placement.models.records import AppliedPolicy, Change, Mute, Preview, Sample
from placement.models.submissions import Submission

__all__ = [
    "Alert",
    "AlertCursor",
    "AppliedPolicy",
    "Autoscaler",
    "Backoff",
    "Batch",
    "BatchJob",
    "Budget",
    "Change",
    "Claim",
    "Cluster",
    "CountedJob",
    "DefaultPolicy",
    "Exemption",
    "Finding",
    "FixPlan",
    "Forecast",
    "Grant",
    "Identity",
    "Installation",
    "Job",
    "Lock",
    "Mute",
    "Namespace",
    "Node",
    "Notification",
    "Objective",
    "Observation",
    "OtherObject",
    "Outage",
    "OutageComparison",
    "Plan",
    "Pod",
    "Preview",
    "Region",
    "ReplicaSet",
    "ResultSpan",
    "Role",
    "Sample",
    "Schedule",
    "ServiceTraffic",
    "SignInAttempt",
    "Step",
    "StorageClass",
    "Submission",
    "Tally",
    "Token",
    "UnreadableObject",
    "Volume",
    "Workload",
    "Zone",
]  # fmt: skip
