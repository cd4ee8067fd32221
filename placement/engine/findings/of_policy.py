"""Holds a workload against the policy that it is meant to have."""

from collections.abc import Sequence

from placement.engine.findings.subject import Finding, FindingCode
from placement.engine.predict.explain import Fix

_CONSEQUENCES = {
    "matchLabelKeys": "rolling updates can end skewed",
    "nodeTaintsPolicy": "cordoned and dead zones keep counting",
    "minDomains": "fewer zones than asked for are accepted",
}


def unsupported_field(name: str) -> str:
    """Says that the API server drops this field of a spread rule, and what follows from that."""
    if name in _CONSEQUENCES:
        return f"The API server drops {name}, so {_CONSEQUENCES[name]}."
    return f"The API server drops {name}."


def drift(found: str, meant: str, blame: str, *, enforced: bool) -> Finding:
    """Reports that the placement was changed after the policy was applied. `found` comes from `departures`."""
    message = f"The placement is not what the policy says: {found}. {blame}"
    if enforced:
        message += " Enforcement has given up on this workload, so as not to fight over it."
    return Finding(
        code=FindingCode.POLICY_DRIFT,
        severity="warning",
        message=message,
        fixes=(Fix("Preview the policy again", meant),),
        fields={"policy": meant, "enforced": enforced},
    )


def awaited(found: str, meant: str) -> Finding:
    """Reports that a policy which is delivered through Git has not reached the cluster yet."""
    return Finding(
        code=FindingCode.POLICY_DRIFT,
        severity="info",
        message=f"The policy is delivered through Git, and the cluster has not caught up: {found}.",
        fixes=(Fix("Get the patch for Git", meant),),
        fields={"policy": meant, "awaited": True},
    )


def dropped(fields: Sequence[str]) -> Finding:
    """Reports the fields that the API server dropped when the policy was applied."""
    return Finding(
        code=FindingCode.UNSUPPORTED_FIELD,
        severity="warning",
        message=" ".join(unsupported_field(name) for name in fields),
        fixes=(Fix("Upgrade Kubernetes, then apply the policy again"),),
        fields={"dropped": list(fields)},
    )
