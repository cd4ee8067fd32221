"""What the evidence says. Its JSON is these values, whose names and codes are public."""

from datetime import datetime
from enum import StrEnum

import msgspec


class _Part(msgspec.Struct, frozen=True, kw_only=True):
    pass


class GapCause(StrEnum):
    BEFORE_RECORDS = "before-records"
    POLL_FAILED = "poll-failed"
    NO_POLL = "no-poll"
    CLUSTER_REMOVED = "cluster-removed"


class Gap(_Part, frozen=True):
    """A time with no data."""

    since: datetime
    until: datetime
    seconds: float
    cause: GapCause
    message: str


class AuditRow(_Part, frozen=True):
    """A row of the audit log."""

    id: int
    at: datetime
    actor: str
    action: str
    summary: str
    job: int | None


class EndedBy(StrEnum):
    JOB = "job"
    OBJECTIVE = "objective"
    EXEMPTION = "exemption"
    SETTINGS = "settings"
    DELETION = "deletion"
    NO_OBJECTIVE = "no-objective"
    CLUSTER = "cluster"
    UNKNOWN = "unknown"


class Ending(_Part, frozen=True):
    code: EndedBy
    message: str
    changes: list[AuditRow] = []


class Lapse(_Part, frozen=True):
    """From when an objective was found failing until it was met, excused or gone."""

    objective: str
    began_at: datetime
    # It was already under way when the period began, or when data began or came back.
    may_have_begun_earlier: bool
    # None if it had not ended by the end of the period.
    ended_at: datetime | None
    seconds: float
    # The part of `seconds` in which it was seen to fail. The rest was unknown or had no data.
    failing_seconds: float
    causes: list[str]
    messages: list[str]
    # The other members of its group, and the workloads at the root of a dependency.
    depends_on: list[str]
    ended_by: Ending | None


class Direction(StrEnum):
    # In at least one respect, even if it is stronger in another.
    WEAKER = "weaker"
    STRONGER = "stronger"
    # It asks for the same of as many pods as are wanted now.
    EQUAL = "equal"
    # One of the two lines cannot be read.
    UNKNOWN = "unknown"


class Revision(_Part, frozen=True):
    """A change of the objective that a workload is held to."""

    at: datetime
    before: str
    source_before: str
    wanted_before: int
    after: str
    source: str
    wanted: int
    direction: Direction
    changes: list[AuditRow]


class Seconds(_Part, frozen=True):
    """The time for which the objective applied, or may have. The parts add up to `total`."""

    total: float
    met: float
    failed: float
    unknown: float
    exempt: float
    no_data: float


class ObjectiveRecord(_Part, frozen=True):
    namespace: str
    kind: str
    name: str
    # The last in the period.
    objective: str
    source: str
    # At the end of the period. None if there was no data then, or no such objective any more.
    result: str | None
    # When the workload was deleted or ceased to have an objective.
    ended_at: datetime | None
    seconds: Seconds
    # From 0 to 1, rounded down: of `seconds.total`, and of the part of it with data. None if there is no such time.
    met_share: float | None
    met_share_of_observed: float | None
    weakened: bool
    revisions: list[Revision]
    lapses: list[Lapse]
    # Why its result was unknown, whenever it was.
    doubts: list[str]


class ExemptionRecord(_Part, frozen=True):
    scope: str
    reason: str
    author: str
    # The end that it was given.
    until: datetime
    applied_from: datetime
    # None if it still applied at the end of the period.
    applied_until: datetime | None
    workloads: list[str]
    # Those of them that would have failed without it.
    failing: list[str]


class ComparedWorkload(_Part, frozen=True):
    namespace: str
    kind: str
    name: str
    lost: int
    # Replicas with no living node.
    predicted: int
    actual: int
    outcome: str
    set_aside: str | None


class OutageRecord(_Part, frozen=True):
    zone: str
    began_at: datetime
    ended_at: datetime | None
    whole_zone: bool
    retired: bool
    predicted: int
    actual: int
    as_predicted: int
    workloads: list[ComparedWorkload]


class Summary(_Part, frozen=True):
    """All but the last two count objectives."""

    objectives: int
    # Met at every moment with data, of which there was at least one.
    always_met: int
    lapsed: int
    sometimes_unknown: int
    sometimes_exempt: int
    weakened: int
    # Of the period, rounded down. None for an import.
    observed_share: float | None
    no_data_seconds: float


class Evidence(_Part, frozen=True):
    cluster: str
    # An import is one moment: `since` and `until` are when it was imported, and nothing has a share.
    imported: bool
    # Empty for the whole cluster.
    namespaces: list[str]
    since: datetime
    until: datetime
    made_at: datetime
    made_by: str
    # A digest of the code that judges.
    zonewise_build: str
    # The longest in the period. A lapse between two polls is not seen.
    poll_seconds: int | None
    summary: Summary
    objectives: list[ObjectiveRecord]
    exemptions: list[ExemptionRecord]
    # The audit log's rows about objectives and exemptions.
    decisions: list[AuditRow]
    outages: list[OutageRecord]
    gaps: list[Gap]
