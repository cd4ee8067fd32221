"""Kept for programs written against the first release. Zonewise itself asks `safety`."""

from collections import Counter
from dataclasses import dataclass, field

from django.db.models import QuerySet

from placement.engine.objectives.judgement import Result
from placement.models import Workload


@dataclass
class Exposure:
    # Workloads of which a zone's loss leaves nothing, by that zone. A group counts once.
    dark: Counter[str] = field(default_factory=Counter)
    # Of those, how many have several pods, and how many have one.
    replicated: int = 0
    lone: int = 0
    unknown: int = 0
    pending: int = 0


def of(workloads: QuerySet[Workload]) -> Exposure:
    found = Exposure(pending=sum(workloads.values_list("pending", flat=True)))
    judged = {}
    for workload in workloads.defer("value"):
        if judgement := workload.judged:
            judged[(workload.namespace, judgement.group) if judgement.group else workload.key] = judgement
    for judgement in judged.values():
        found.unknown += judgement.unexempted is Result.UNKNOWN
        if judgement.worst_zone and judgement.left == 0 and not judgement.down:
            found.dark[judgement.worst_zone] += 1
            found.replicated += judgement.wanted > 1
            found.lone += judgement.wanted == 1
    return found
