"""How a workload stands at one moment of the search, and whether that is better or worse than at another."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from placement.engine.findings.assess import Assessment
from placement.engine.findings.subject import OF_TRAFFIC, SEVERITIES, Finding, FindingCode, Severity
from placement.engine.objectives.judgement import Judgement, Result
from placement.engine.predict.stranding import Failure

_INFO = SEVERITIES.index("info")

# The rank in SEVERITIES of each code's worst finding.
Ranks = Mapping[str, int]


def ranks_of(findings: Iterable[tuple[str, Severity]]) -> dict[str, int]:
    ranks: dict[str, int] = {}
    for code, severity in findings:
        ranks[code] = min(SEVERITIES.index(severity), ranks.get(code, _INFO))
    return ranks


class Look(NamedTuple):
    assessment: Assessment
    judgement: Judgement | None

    @property
    def ranks(self) -> Ranks:
        return ranks_of((finding.code, finding.severity) for finding in self.assessment.findings)

    @property
    def result(self) -> str:
        return self.judgement.result if self.judgement else ""

    def judgement_has(self, cause: Failure) -> bool:
        return self.judgement is not None and cause in self.judgement.causes

    def finding(self, code: str) -> Finding:
        """The worst finding of this code."""
        return next(finding for finding in self.assessment.findings if finding.code == code)

    def targets(self, least: Severity, muted: Iterable[str]) -> dict[str, int]:
        """The findings that are worth a fix. A Pending pod and a failing objective each have one."""
        most = SEVERITIES.index(least)
        return {code: rank for code, rank in self.ranks.items() if rank <= most and code not in muted}


def progress(targets: Ranks, after: Ranks) -> tuple[list[str], list[str]]:
    """Returns the targets that have gone, and those that have become mere information."""
    clears = [code for code in targets if code not in after]
    eases = [code for code, rank in targets.items() if rank < _INFO == after.get(code)]
    return clears, eases


def _stacks_no_more(before: Look, after: Look) -> bool:
    """Pods that reach a new zone can leave a node there unused, which makes a warning of what was no better before."""
    code, measure = FindingCode.NO_HOST_SPREAD, "most_pods_on_a_node"
    return code in before.ranks and after.finding(code).fields[measure] <= before.finding(code).fields[measure]


def risen(before: Look, after: Look) -> list[int]:
    """Returns the rank of each finding that was at most information, and is now more."""
    old_ranks = before.ranks
    return [rank for code, rank in after.ranks.items() if rank < _INFO == old_ranks.get(code, _INFO)]


def harm(before: Look, after: Look) -> str:
    """Names something that has got worse for the workload, whatever else has got better, or returns a blank."""
    if after.assessment.pending > before.assessment.pending:
        return "a Pending pod"
    old_ranks = before.ranks
    for code, rank in after.ranks.items():
        # A missed objective can come to light when a dependency is mended. Its causes are compared below.
        if code == FindingCode.OBJECTIVE_MISSED or (
            code == FindingCode.NO_HOST_SPREAD and _stacks_no_more(before, after)
        ):
            continue
        # Five pods in one zone share their load better than 2/2/1 do, which is no reason to leave them there.
        if code in OF_TRAFFIC and before.result == Result.FAIL != after.result:
            continue
        if rank < old_ranks.get(code, _INFO):
            return f"the finding {code}"
    old, new = before.judgement, after.judgement
    if old is None or new is None:
        return ""
    # Of a workload that was down, whatever is found once it runs is no worse.
    if not old.down and (causes := [cause for cause in new.causes if cause not in old.causes]):
        return f"the failure {causes[0]}"
    if Failure.TOO_FEW_LEFT in new.causes and (new.left or 0) < (old.left or 0):
        return "fewer pods to keep"
    return "an unknown result" if (old.unexempted, new.unexempted) == (Result.PASS, Result.UNKNOWN) else ""
