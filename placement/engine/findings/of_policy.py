"""Holds a workload against the policy that it is meant to have."""

from collections.abc import Sequence

from placement.engine.constraints import line
from placement.engine.findings.subject import Finding
from placement.engine.predict.explain import Fix

_CONSEQUENCES = {
    "matchLabelKeys": "rolling updates can end skewed",
    "nodeTaintsPolicy": "cordoned and dead zones keep counting",
    "minDomains": "fewer zones than asked for are accepted",
}


def unsupported_field(name: str) -> str:
    return f"The API server drops {name}" + (f", so {_CONSEQUENCES[name]}." if name in _CONSEQUENCES else ".")


def differences(present: str, meant: str) -> str:
    """Between two constraint lines; empty when there are none."""
    now = line.split(present)
    return "; ".join(
        f"{key} is {now.get(key, 'unset')}, not {value}"
        for key, value in line.split(meant).items()
        if now.get(key) != value
    )


def drift(found: str, meant: str, blame: str, *, enforced: bool) -> Finding:
    giving_up = " Enforcement has given up on this workload, so as not to fight over it." if enforced else ""
    message = f"The placement is not what the policy says: {found}. {blame}{giving_up}"
    return Finding("policy-drift", "warning", message, (Fix("Preview the policy again", meant),))


def awaited(found: str, meant: str) -> Finding:
    message = f"The policy is delivered through Git, and the cluster has not caught up: {found}."
    return Finding("policy-drift", "info", message, (Fix("Get the patch for Git", meant),))


def dropped(fields: Sequence[str]) -> Finding:
    message = " ".join(map(unsupported_field, fields))
    return Finding("unsupported-field", "warning", message, (Fix("Upgrade Kubernetes, then apply the policy again"),))
