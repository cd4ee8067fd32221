"""Remembers the policy that a change left a workload with, so that drift from it can be found."""

from placement.engine import line, present
from placement.engine.objects import Workload
from placement.engine.state import ClusterState
from placement.models import AppliedPolicy


def applied_line(cluster: str, workload: Workload) -> str:
    policy = AppliedPolicy.objects.filter(cluster=cluster, **workload.key._asdict()).first()
    return policy.constraints if policy else ""


def resulting_line(state: ClusterState, workload: Workload, *stated: str) -> str:
    """The workload's policy now. Its update strategy is part of that only if one of the lines stated it."""
    assert workload.template is not None
    entries = line.to_entries(present.policy_of(state, workload, workload.template))
    if not any("max-unavailable" in line.split(each) for each in stated):
        entries.pop("max-unavailable", None)
    return line.format_line(line.from_entries(entries))


def remember(cluster: str, workload: Workload, constraints: str, dropped: list[str] | None = None) -> None:
    identity = {"cluster": cluster, **workload.key._asdict()}
    if not constraints:
        AppliedPolicy.objects.filter(**identity).delete()
        return
    facts = {
        "constraints": constraints,
        "dropped_fields": dropped or [],
        "workload_uid": workload.uid,
        "generation": workload.generation,
    }
    AppliedPolicy.objects.update_or_create(defaults=facts, **identity)
