"""Draws the verdict on a cluster from its workloads' results. The pages, the API and `verify` all show this one."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from placement.engine.cluster import wording
from placement.engine.objectives.judgement import Judgement, Result
from placement.engine.predict.stranding import Failure
from placement.models import Cluster
from placement.services.mirroring import missing, version

Answer = Literal["safe", "degraded", "unsafe", "down", "unknown"]
# A workload that fails for none of these keeps the pods that it asks for, and only misses its recovery.
OUTAGE_CAUSES = frozenset({Failure.ALREADY_DOWN, Failure.TOO_FEW_LEFT, Failure.DEPENDENCY})
# The filter that lists the workloads whose recovery counts on new nodes.
NEEDS_NODES = "needs-nodes"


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
    # Of all: those whose lost pods are sure to come back only if an autoscaler adds nodes.
    needing_nodes: int = 0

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
            needing_nodes=sum(judgement.needs_new_nodes for judgement in judgements),
        )

    @property
    def total(self) -> int:
        return self.failing + self.unknown + self.exempt + self.passing


class Phrase(NamedTuple):
    text: str
    # If it counts workloads, the filter on the result that lists them: a result, "down" or NEEDS_NODES.
    result: str = ""


class Verdict(NamedTuple):
    answer: Answer
    headline: str
    phrases: tuple[Phrase, ...]

    @property
    def detail(self) -> str:
        return "".join(phrase.text for phrase in self.phrases)

    def __str__(self) -> str:
        return f"{self.headline}: {self.detail}"


def unknown(detail: str) -> Verdict:
    return Verdict("unknown", "Unknown", (Phrase(detail),))


def of(cluster: Cluster, counts: Counts, unreadable: int, *, stale: bool) -> Verdict:
    """`unreadable` is the number of objects that cannot be read, any of which may be a workload that fails."""
    if cluster.synced_at is None:
        return unknown("the cluster has not been read yet.")
    if absent := missing.essentials(cluster):
        return unknown(f"the file has no {absent}.")
    zones = cluster.zones.all()
    if zones_down := [zone.name for zone in zones if zone.name and zone.failing]:
        return Verdict("down", _zones_failing(zones_down, cluster), _sentence(_clauses(counts)))
    if counts.failing and counts.has_outage:
        # Pods that look well spread over such racks fail, which needs a word.
        racks = [zone.name for zone in zones if zone.fault_domain]
        aside = [Phrase(f" {wording.one_place(racks)}")] if racks else []
        return Verdict("unsafe", "Not safe if a zone goes", (*_sentence(_clauses(counts)), *aside))
    if counts.failing:
        return Verdict("degraded", "Degraded if a zone goes", _sentence(_clauses(counts, " for recovery")))
    if counts.unknown:
        unjudged = Phrase(f"{wording.plural(counts.unknown, 'workload')} could not be judged", Result.UNKNOWN)
        return Verdict("unknown", "Unknown", _sentence([unjudged]))
    if unreadable:
        return unknown(f"every known workload is safe, but {wording.plural(unreadable, 'object')} cannot be read.")
    if stale:
        return unknown("the data is stale. When last seen, the cluster was safe.")
    # Rows that an earlier release stored have no result, and would otherwise read as nothing that fails.
    if not counts.total and cluster.mirror_version != version.current():
        return unknown("no worker has judged the workloads since Zonewise was upgraded.")
    return Verdict("safe", "Safe if a zone goes", _sentence(_clauses(counts)))


def _zones_failing(zones: Sequence[str], cluster: Cluster) -> str:
    is_one = len(zones) == 1
    named = f"{'Zone' if is_one else 'Zones'} {wording.listed(zones)}"
    if cluster.imported:
        return f"{named} {'was' if is_one else 'were'} failing when this was saved"
    return f"{named} {'is' if is_one else 'are'} failing"


def _clauses(counts: Counts, objective_for: str = "") -> list[Phrase]:
    of_all = f"of {wording.plural(counts.total, 'workload')}"
    if not counts.total:
        return [Phrase("no workload is held to an objective")]
    if counts.passing == counts.total:
        clauses = [Phrase("every workload meets its objective", Result.PASS)]
    elif counts.failing:
        miss = "misses its" if counts.failing == 1 else "miss their"
        clauses = [Phrase(f"{counts.failing} {of_all} {miss} objective{objective_for}", Result.FAIL)]
    else:
        meet = "meets its" if counts.passing == 1 else "meet their"
        clauses = [Phrase(f"{counts.passing} {of_all} {meet} objective", Result.PASS)]
    if counts.down:
        clauses.append(Phrase(f"{counts.down} {'is' if counts.down == 1 else 'are'} down", "down"))
    if counts.unknown:
        clauses.append(Phrase(f"{counts.unknown} could not be judged", Result.UNKNOWN))
    if counts.exempt:
        clauses.append(Phrase(f"{counts.exempt} {'is' if counts.exempt == 1 else 'are'} exempt", Result.EXEMPT))
    if needing := counts.needing_nodes:
        count = "counts" if needing == 1 else "count"
        clauses.append(Phrase(f"{needing} {count} on new nodes to recover", NEEDS_NODES))
    return clauses


def _sentence(clauses: list[Phrase]) -> tuple[Phrase, ...]:
    phrases = clauses[:1]
    for clause in clauses[1:]:
        phrases += [Phrase(", and " if clause is clauses[-1] else ", "), clause]
    return (*phrases, Phrase("."))
