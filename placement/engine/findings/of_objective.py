"""Turns a workload's judgement into its findings and its verdict on the loss of a zone."""

from collections.abc import Iterator

from placement.engine.findings.subject import Finding, FindingCode, Severity
from placement.engine.objectives.judgement import Judgement, Result, Risk
from placement.engine.predict.explain import Fix
from placement.engine.predict.stranding import Failure

_OUTAGES = {Failure.ALREADY_DOWN, Failure.TOO_FEW_LEFT}
_SEARCH = Fix("Let Zonewise try the edits and moves that could mend this: zonewise fix", search=True)


def findings(judgement: Judgement) -> Iterator[Finding]:
    # The workload at the root of a dependency is blamed once, and not again in each of its dependants.
    if judgement.result is Result.FAIL and not judgement.fails_only_by_dependency:
        yield Finding(
            code=FindingCode.OBJECTIVE_MISSED,
            severity="warning" if _OUTAGES.isdisjoint(judgement.causes) else "critical",
            message=f"It misses {judgement.objective}. {judgement.summary}",
            fixes=(_SEARCH,),
            fields={"causes": judgement.causes, "zone": judgement.worst_zone},
        )
    for risk in judgement.risks:
        # An exemption excuses the workload itself, and not what it does to others.
        if risk.code == Risk.DEPENDENCY_FRAGILE:
            yield Finding(FindingCode(risk.code), "critical", risk.message, (_SEARCH,), risk.fields)
        elif judgement.exemption is None:
            # Whoever allows one pod a zone has chosen to do without a replacement.
            severity: Severity = "info" if risk.fields.get("one_pod_a_zone") else "warning"
            yield Finding(FindingCode(risk.code), severity, risk.message, (_SEARCH,), risk.fields)
