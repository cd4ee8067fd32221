"""Holds a workload, once its steps are taken, against what its fix promised."""

from placement.engine.cluster import wording
from placement.engine.cluster.snapshot import Snapshot
from placement.engine.fixes.remedies import Remedy
from placement.engine.objectives.judgement import Result
from placement.models import Finding, Job, Workload


def unkept_promises(cluster: str, remedy: Remedy) -> list[Finding]:
    """Returns the stored findings that were to go, or to become mere information."""
    of_workload = Finding.objects.filter(
        workload__cluster=cluster, **{f"workload__{part}": value for part, value in remedy.key._asdict().items()}
    )
    return [
        finding
        for finding in of_workload
        if finding.code in remedy.clears or (finding.code in remedy.eases and finding.severity != "info")
    ]


def is_settling(snapshot: Snapshot, remedy: Remedy) -> bool:
    """Whether its old pods are still on their way out. They hold room, and repel other pods, until they are gone."""
    for pod in snapshot.pods.values():
        is_leaving = pod.terminating and not pod.finished and pod.node not in snapshot.unready_nodes
        if is_leaving and snapshot.top_owner(pod) == remedy.key:
            return True
    return False


def not_passing(cluster: str) -> list[int]:
    """Returns the ids of the workloads whose objective is not met now, so that no fix is blamed for them."""
    return list(
        Workload.objects.filter(cluster=cluster, result__in=(Result.FAIL, Result.UNKNOWN)).values_list("pk", flat=True)
    )


def broken_objectives(job: Job, excused: list[int]) -> str:
    """Names the workloads that have come to fail, but for those in a rollout of their own. Blank if there is none."""
    failing = Workload.objects.filter(cluster=job.cluster, result=Result.FAIL, rolling=False).only(
        "namespace", "kind", "name"
    )
    known = set(excused)
    broken = [row for row in failing if row.pk not in known]
    # Whoever may see the job need not be allowed to see other namespaces.
    names = [
        str(row.key) if job.namespace in ("", row.namespace) else "a workload in another namespace" for row in broken
    ]
    return wording.listed(dict.fromkeys(names), 3)
