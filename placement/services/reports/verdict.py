"""Draws the verdict on a cluster from its workloads' results. The pages, the API and `verify` all show this one."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from placement.engine.cluster import wording
from placement.engine.objectives.judgement import Judgement, Result
from placement.engine.predict.stranding import Failure
from placement.models import Cluster
from placement.services.mirroring import missing

Answer = Literal["safe", "degraded", "unsafe", "down", "unknown"]
# A workload that fails for none of these keeps the pods that it asks for, and only misses its recovery.
OUTAGE_CAUSES = frozenset({Failure.ALREADY_DOWN, Failure.TOO_FEW_LEFT, Failure.DEPENDENCY})


@dataclass
class Counts:
    """Workloads by result. Each member of a group counts."""

    failing: int = 0
    unknown: int = 0
    exempt: int = 0
    passing: int = 0
    # Of those that fail: how many have no ready pod now, and whether any fails for one of OUTAGE_CAUSES.
    down: int = 0
    has_outage: bool = False

    @classmethod
    def of(cls, judgements: Collection[Judgement]) -> "Counts":
        results = [judgement.result for judgement in judgements]
        failing = [judgement for judgement in judgements if judgement.result is Result.FAIL]
        return cls(
            failing=len(failing),
            unknown=results.count(Result.UNKNOWN),
            exempt=results.count(Result.EXEMPT),
            passing=results.count(Result.PASS),
            down=sum(judgement.down for judgement in failing),
            has_outage=any(not OUTAGE_CAUSES.isdisjoint(judgement.causes) for judgement in failing),
        )

    @property
    def total(self) -> int:
        return self.failing + self.unknown + self.exempt + self.passing


class Verdict(NamedTuple):
    answer: Answer
    headline: str
    detail: str

    def __str__(self) -> str:
        return f"{self.headline}: {self.detail}"


def down_zones(cluster: Cluster) -> list[str]:
    """The zones that are failing now or, for an import, were when it was saved."""
    return [zone.name for zone in cluster.zones.all() if zone.name and zone.failing]


def unknown(detail: str) -> Verdict:
    return Verdict("unknown", "Unknown", detail)


def of(cluster: Cluster, counts: Counts, zones_down: Sequence[str], unreadable: int, *, stale: bool) -> Verdict:
    """`unreadable` is the number of objects that cannot be read, any of which may be a workload that fails."""
    if cluster.synced_at is None:
        return unknown("the cluster has not been read yet.")
    if absent := missing.essentials(cluster):
        return unknown(f"the file has no {absent}.")
    if zones_down:
        return Verdict("down", _zones_failing(zones_down, cluster), _results(counts))
    if counts.failing and counts.has_outage:
        return Verdict("unsafe", "Not safe if a zone goes", _results(counts))
    if counts.failing:
        return Verdict("degraded", "Degraded if a zone goes", _results(counts, " for recovery"))
    if counts.unknown:
        return unknown(f"{wording.plural(counts.unknown, 'workload')} could not be judged.")
    if unreadable:
        return unknown(f"every known workload is safe, but {wording.plural(unreadable, 'object')} cannot be read.")
    if stale:
        return unknown("the data is stale. When last seen, the cluster was safe.")
    return Verdict("safe", "Safe if a zone goes", _results(counts))


def _zones_failing(zones: Sequence[str], cluster: Cluster) -> str:
    is_one = len(zones) == 1
    named = f"{'Zone' if is_one else 'Zones'} {wording.listed(zones)}"
    if cluster.imported:
        return f"{named} {'was' if is_one else 'were'} failing when this was saved"
    return f"{named} {'is' if is_one else 'are'} failing"


def _results(counts: Counts, objective_for: str = "") -> str:
    if not counts.total:
        return "no workload has an objective."
    of_all = f"of {wording.plural(counts.total, 'workload')}"
    if counts.failing:
        miss = "misses its" if counts.failing == 1 else "miss their"
        clauses = [f"{counts.failing} {of_all} {miss} objective{objective_for}"]
    elif counts.passing == counts.total:
        clauses = ["every workload meets its objective"]
    else:
        clauses = [f"{counts.passing} {of_all} {'meets its' if counts.passing == 1 else 'meet their'} objective"]
    if counts.down:
        clauses.append(f"{counts.down} {'is' if counts.down == 1 else 'are'} down")
    if counts.unknown:
        clauses.append(f"{counts.unknown} could not be judged")
    if counts.exempt:
        clauses.append(f"{counts.exempt} {'is' if counts.exempt == 1 else 'are'} exempt")
    *first, last = clauses
    return f"{', '.join(first)}, and {last}." if first else f"{last}."
