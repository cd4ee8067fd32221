"""Jobs: who owns each, and how many lost pods it puts up with."""

from typing import Annotated

from msgspec import Meta

from placement.engine.cluster import kinds, objects
from placement.kube import decode_pods, wire
from placement.kube.mirrored import Resource
from placement.kube.numbering import numbered

_DEFAULT_BACKOFF_LIMIT = 6


@numbered(type=1, status=2)
class ConditionPattern(wire.Wire, frozen=True):
    type: str
    status: str = "True"


@numbered(action=1, on_pod_conditions=3)
class FailureRule(wire.Wire, frozen=True):
    action: str
    on_pod_conditions: list[ConditionPattern] | None = None


@numbered(rules=1)
class FailurePolicy(wire.Wire, frozen=True):
    rules: list[FailureRule] | None = None


@numbered(
    backoff_limit=7, pod_failure_policy=11, backoff_limit_per_index=12, max_failed_indexes=13, pod_replacement_policy=14
)
class JobSpec(wire.Wire, frozen=True):
    backoff_limit: int | None = None
    backoff_limit_per_index: int | None = None
    max_failed_indexes: int | None = None
    pod_failure_policy: FailurePolicy | None = None
    pod_replacement_policy: str = ""


@numbered(failed=6, failed_indexes=10)
class JobStatus(wire.Wire, frozen=True):
    failed: int = 0
    # Numbers and ranges, such as "1,3-5".
    failed_indexes: Annotated[str, Meta(pattern=r"^(\d{1,10}([-,]\d{1,10})*)?$")] = ""


@numbered(spec=2, status=3)
class Job(wire.Object, frozen=True):
    spec: JobSpec = JobSpec()
    status: JobStatus = JobStatus()


def _retries_left(source: Job) -> int | None:
    limit = source.spec.backoff_limit
    if limit is None and source.spec.backoff_limit_per_index is None:
        limit = _DEFAULT_BACKOFF_LIMIT
    return None if limit is None else limit - source.status.failed


def _index_failures_left(source: Job) -> int | None:
    left = source.spec.max_failed_indexes
    if left is None or not source.status.failed_indexes:
        return left
    for indexes in source.status.failed_indexes.split(","):
        first, _, last = indexes.partition("-")
        left -= int(last or first) - int(first) + 1
    return left


def _on_disruption(policy: FailurePolicy) -> str:
    """The action of the first rule that a pod on a dead node matches. Such a pod reports no exit code."""
    for rule in policy.rules or ():
        if ConditionPattern("DisruptionTarget") in (rule.on_pod_conditions or ()):
            return rule.action
    return "Count"


def job(source: Job) -> objects.BatchJob:
    spec = source.spec
    return objects.BatchJob(
        namespace=source.metadata.namespace,
        name=source.metadata.name,
        owner=decode_pods.controller(source.metadata),
        retries_left=_retries_left(source),
        retries_per_index=spec.backoff_limit_per_index,
        index_failures_left=_index_failures_left(source),
        on_disruption=_on_disruption(spec.pod_failure_policy or FailurePolicy()),
        waits_for_pods_to_end=spec.pod_failure_policy is not None or spec.pod_replacement_policy == "Failed",
    )


RESOURCE = Resource(
    field="jobs",
    kind=kinds.JOB,
    api_version="batch/v1",
    plural="jobs",
    wire_type=Job,
    convert=job,
    needed_for="which CronJob a Job belongs to",
)
