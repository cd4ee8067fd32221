"""Finds workloads and reports on them, from the mirror."""

from typing import Any

from django.db.models import QuerySet

from placement.engine import wording
from placement.engine.objects import Key
from placement.engine.objects import Workload as WorkloadValue
from placement.engine.snapshot import Snapshot
from placement.models import Cluster, Finding, Namespace, Role, Workload, Zone
from placement.services.access import Actor
from placement.services.database import consistent_read
from placement.services.errors import NotFound


def in_snapshot(snapshot: Snapshot, key: Key) -> WorkloadValue:
    """Kinds that we know only from owner references may be typed in any case."""
    if key in snapshot.workloads:
        return snapshot.workloads[key]
    nearby = [each for each in snapshot.workloads if each.namespace == key.namespace]
    for each in nearby:
        if each.name == key.name and key.kind.lower() in (each.kind.lower(), f"{each.kind.lower()}s"):
            return snapshot.workloads[each]
    hint = wording.did_you_mean(
        f"{key.kind.lower()}/{key.name}", (f"{each.kind.lower()}/{each.name}" for each in nearby)
    )
    raise NotFound(f"There is no {key.kind.lower()}/{key.name} in namespace {key.namespace}.{hint}")


def check_namespace(actor: Actor, cluster: Cluster, namespace: str) -> None:
    """An empty answer for a mistyped namespace would pass for a healthy one."""
    if namespace:
        actor.require(Role.VIEWER, cluster.name, namespace)
        known = set(
            actor.visible(Workload).filter(cluster=cluster).order_by().values_list("namespace", flat=True).distinct()
        )
        if namespace not in known and not Namespace.objects.filter(cluster=cluster, name=namespace).exists():
            raise NotFound(
                f"There is no namespace {namespace} in {cluster.name}.{wording.did_you_mean(namespace, known)}"
            )


def report(workloads: QuerySet[Workload]) -> list[dict[str, Any]]:
    """Every zone of the cluster is in `zones`, also with 0 pods; nodes without a zone count under ""."""
    with consistent_read():
        zones: dict[str, dict[str, int]] = {}
        for cluster, zone in Zone.objects.exclude(name="").values_list("cluster_id", "name"):
            zones.setdefault(cluster, {})[zone] = 0
        findings: dict[int, list[Finding]] = {}
        for finding in Finding.objects.filter(workload__in=workloads.order_by().values("pk")):
            findings.setdefault(finding.workload_id, []).append(finding)
        return [
            {
                "cluster": row.cluster_id,
                "kind": row.kind,
                "namespace": row.namespace,
                "name": row.name,
                "replicas": row.replicas,
                "zones": zones.get(row.cluster_id, {}) | row.zones,
                "pending": row.pending,
                "health": row.get_health_display(),
                "constraints": row.constraints,
                "managers": row.managers,
                "group": row.group,
                "default": row.standing,
                "verdicts": row.verdicts,
                "findings": [_described(each) for each in findings.get(row.pk, []) if not each.muted_reason],
                "muted": [
                    _described(each) | {"reason": each.muted_reason}
                    for each in findings.get(row.pk, [])
                    if each.muted_reason
                ],
                "pending_pods": row.pending_pods,
            }
            for row in workloads.defer("value")
        ]


def _described(finding: Finding) -> dict[str, Any]:
    return {
        "code": finding.code,
        "severity": finding.severity,
        "message": finding.message,
        "fixes": finding.fixes,
    }
