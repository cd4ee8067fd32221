"""Names why a cluster fails, from its stored judgements and traffic."""

from dataclasses import dataclass
from enum import StrEnum

from placement.engine.cluster.objects import Key
from placement.engine.objectives import line
from placement.engine.objectives.judgement import Judgement, Result
from placement.engine.predict.stranding import Failure
from placement.engine.traffic.answer import Traffic
from placement.models import ServiceTraffic, Workload


class Kind(StrEnum):
    """In the order in which the story tells them."""

    QUORUM = "A quorum"
    WEBHOOK = "A webhook"
    BLOCKING_RULE = "A rule that blocks recovery"
    OVERLOADED_SERVICE = "An overloaded Service"
    OTHER = "Another cause"


@dataclass(frozen=True)
class Fault:
    kind: Kind
    key: Key
    judgement: Judgement
    # The workloads that fall with it.
    dependants: dict[Key, Judgement]
    overloaded: Traffic | None


def stored_judgements(cluster: str) -> dict[Key, Judgement]:
    judgements = {}
    for workload in Workload.objects.filter(cluster=cluster).defer("value").order_by("namespace", "name"):
        if judgement := workload.judged:
            judgements[workload.key] = judgement
    return judgements


def is_safe(judgements: dict[Key, Judgement]) -> bool:
    return all(judgement.result in (Result.PASS, Result.EXEMPT) for judgement in judgements.values())


def find(cluster: str, judgements: dict[Key, Judgement]) -> list[Fault]:
    """Returns a fault for each workload that fails. One that only falls with another is told with that one."""
    failing = {key: judgement for key, judgement in judgements.items() if judgement.result is Result.FAIL}
    overloads = _overloads(cluster)
    faults = []
    for key, judgement in judgements.items():
        dependants = {other: judged for other, judged in failing.items() if key in judged.roots and other != key}
        if dependants or (key in failing and not judgement.fails_only_by_dependency):
            kind = _kind(judgement, dependants, is_overloaded=key in overloads)
            faults.append(Fault(kind, key, judgement, dependants, overloads.get(key)))
    return sorted(faults, key=lambda fault: list(Kind).index(fault.kind))


def _overloads(cluster: str) -> dict[Key, Traffic]:
    overloads: dict[Key, Traffic] = {}
    for service in ServiceTraffic.objects.filter(cluster=cluster, needs_attention=True):
        if service.traffic.is_overloaded:
            overloads |= dict.fromkeys(service.traffic.workloads, service.traffic)
    return overloads


def _kind(judgement: Judgement, dependants: dict[Key, Judgement], *, is_overloaded: bool) -> Kind:
    # The demo has no cluster DNS, so a dependency that no objective names is a webhook.
    if any(not line.parse(dependant.objective).needs for dependant in dependants.values()):
        return Kind.WEBHOOK
    if Failure.TOO_FEW_LEFT in judgement.causes and line.parse(judgement.objective).keep == line.MAJORITY:
        return Kind.QUORUM
    if Failure.BLOCKED_BY_RULE in judgement.causes:
        return Kind.BLOCKING_RULE
    return Kind.OVERLOADED_SERVICE if is_overloaded else Kind.OTHER
