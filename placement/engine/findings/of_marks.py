"""Findings about marks that another installation of Zonewise has left on a workload, and that this one leaves alone."""

from placement.engine.cluster import labels, wording
from placement.engine.cluster.objects import Workload
from placement.engine.findings.subject import Finding, FindingCode
from placement.engine.predict.explain import Fix


def _kubectl(verb: str, workload: Workload, arguments: str) -> str:
    return f"kubectl {verb} -n {workload.namespace} {workload.kind.lower()}/{workload.name} {arguments}"


def foreign_surge(workload: Workload) -> Finding:
    commands = [_kubectl("annotate", workload, f"{labels.SURGE}- {labels.SURGED_BY}-")]
    original = workload.replicas - 1
    if workload.annotations[labels.SURGE] == str(original):
        commands.append(_kubectl("scale", workload, f"--replicas={original}"))
    return Finding(
        code=FindingCode.FOREIGN_MARK,
        severity="info",
        message=(
            "It carries the mark of a surge move that this installation of Zonewise has no record of. "
            "The installation that began the move ends it, and until then no pod is moved."
        ),
        fixes=(Fix(f"If that installation is gone, run: {' && '.join(commands)}"),),
        fields={"mark": labels.SURGE},
    )


def waiting_for_another(workload: Workload, waiting: int) -> Finding:
    command = _kubectl("annotate", workload, f"{labels.KEPT_BY}-")
    return Finding(
        code=FindingCode.FOREIGN_MARK,
        severity="warning",
        message=(
            f"{wording.plural(waiting, 'pod')} cannot start before being told the zone. "
            "Another installation of Zonewise applied expose-zone, so this one leaves that to it."
        ),
        fixes=(Fix(f"To let any installation do it, run: {command}"),),
        fields={"mark": labels.KEPT_BY, "waiting": waiting},
    )
