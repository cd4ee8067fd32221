"""Holds a workload against the policy that Zonewise last applied to it."""

from collections.abc import Iterator, Sequence

from placement.engine import line
from placement.engine.explain import Fix
from placement.engine.findings.subject import Finding

_CONSEQUENCES = {
    "matchLabelKeys": "rolling updates can end skewed",
    "nodeTaintsPolicy": "cordoned and dead zones keep counting",
    "minDomains": "fewer zones than asked for are accepted",
}


def unsupported_field(name: str) -> str:
    return f"The API server drops {name}" + (f", so {_CONSEQUENCES[name]}." if name in _CONSEQUENCES else ".")


def against_policy(present: str, applied: str, dropped: Sequence[str]) -> Iterator[Finding]:
    """`present` and `applied` are constraint lines."""
    now = line.split(present)
    differences = [
        f"{key} is {now.get(key, 'unset')}, not {value}"
        for key, value in line.split(applied).items()
        if now.get(key) != value
    ]
    if differences:
        message = f"The placement was changed after Zonewise applied it: {'; '.join(differences)}."
        yield Finding("policy-drift", "warning", message, (Fix("Apply the policy again", applied),))
    elif dropped:
        message = " ".join(map(unsupported_field, dropped))
        yield Finding(
            "unsupported-field", "warning", message, (Fix("Upgrade Kubernetes, then apply the policy again"),)
        )
