"""How a workload stands at one moment of the search, and whether that is better or worse than at another."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from placement.engine.findings.assess import Assessment
from placement.engine.findings.subject import SEVERITIES, Finding, FindingCode, Severity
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


def harm(before: Look, after: Look) -> str:
    """Names something that has got worse for the workload, whatever else has got better, or returns a blank."""
    if after.assessment.pending > before.assessment.pending:
        return "a Pending pod"
    old_ranks = before.ranks
    for code, rank in after.ranks.items():
        # This one can come to light when a dependency is mended, which is no harm. Its causes are compared below.
        if rank < old_ranks.get(code, _INFO) and code != FindingCode.OBJECTIVE_MISSED:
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
