"""Finds workloads and reports on them, from the mirror."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from django.db.models import QuerySet

from placement.engine.cluster import wording
from placement.engine.cluster.objects import Key
from placement.engine.cluster.objects import Workload as WorkloadValue
from placement.engine.cluster.snapshot import Snapshot
from placement.engine.constraints import from_pods
from placement.models import Cluster, Finding, Namespace, Role, Workload, Zone
from placement.services.base import database
from placement.services.base.access import Actor
from placement.services.base.errors import NotFound, Refused

_REPORTED = (
    *("id", "cluster_id", "kind", "namespace", "name", "replicas", "zones", "pending", "health", "constraints"),
    *("managers", "group", "standing", "verdicts", "pending_pods", "unknown_cause", "replicas_known", "result", "down"),
)


def in_snapshot(snapshot: Snapshot, key: Key) -> WorkloadValue:
    """The workload with this key, whose kind may be typed in any case or in the plural. Raises NotFound."""
    if key in snapshot.workloads:
        return snapshot.workloads[key]
    nearby = [other for other in snapshot.workloads if other.namespace == key.namespace]
    for other in nearby:
        if other.name == key.name and key.kind.lower() in (other.kind.lower(), f"{other.kind.lower()}s"):
            return snapshot.workloads[other]
    typed = f"{key.kind.lower()}/{key.name}"
    hint = wording.did_you_mean(typed, (f"{other.kind.lower()}/{other.name}" for other in nearby))
    raise NotFound(f"There is no {typed} in namespace {key.namespace}.{hint}")


def editable_in(snapshot: Snapshot, key: Key) -> WorkloadValue:
    """Like `in_snapshot`, but raises Refused, with the reason, for a workload that has no template to edit.

    For a workload that runs another's template, it returns that other one.
    """
    workload = in_snapshot(snapshot, key)
    if workload.template_from:
        holder = snapshot.template_holder(workload.key)
        if holder not in snapshot.workloads:
            raise Refused(f"{workload.key} takes its template from Deployment {holder.name}, which was not found.")
        workload = snapshot.workloads[holder]
    if workload.editable:
        return workload
    manifests = workload.traits.mirrored_as
    if unreadable := snapshot.unreadable_of(manifests).get((workload.namespace, workload.name)):
        raise Refused(f"{unreadable}. Mend that first.")
    if manifests in snapshot.missing:
        raise Refused(f"This {workload.kind} cannot be edited here, because {workload.kind}s were not read.")
    raise Refused(f"This {workload.kind} cannot be edited here. Change the placement where its pod template is.")


def previewable_in(snapshot: Snapshot, key: Key) -> WorkloadValue:
    """Like `editable_in`, but also returns a workload whose pods a known operator creates, with one as its template."""
    workload = from_pods.with_template(snapshot, in_snapshot(snapshot, key))
    return workload if workload.editable else editable_in(snapshot, key)


def check_namespace(actor: Actor, cluster: Cluster, namespace: str) -> None:
    """Raises NotFound for a mistyped namespace, whose empty answer would pass for a healthy one."""
    if namespace:
        actor.require(Role.VIEWER, cluster.name, namespace)
        known = set(
            actor.visible(Workload).filter(cluster=cluster).order_by().values_list("namespace", flat=True).distinct()
        )
        if namespace not in known and not Namespace.objects.filter(cluster=cluster, name=namespace).exists():
            raise NotFound(
                f"There is no namespace {namespace} in {cluster.name}.{wording.did_you_mean(namespace, known)}",
                "namespace",
            )


def check_namespaces(actor: Actor, cluster: Cluster, namespaces: Iterable[str]) -> None:
    for namespace in namespaces:
        check_namespace(actor, cluster, namespace)


def report(workloads: QuerySet[Workload]) -> list[dict[str, Any]]:
    """A row for each workload. Its `zones` has every zone of the cluster, and "" for nodes that have none."""
    with database.consistent_read():
        zones: dict[str, dict[str, int]] = {}
        for cluster, zone in Zone.objects.exclude(name="").values_list("cluster_id", "name"):
            zones.setdefault(cluster, {})[zone] = 0
        findings: dict[int, list[dict[str, Any]]] = defaultdict(list)
        muted: dict[int, list[dict[str, Any]]] = defaultdict(list)
        found = Finding.objects.filter(workload__in=workloads.order_by().values("pk"))
        for finding in database.values(found, "workload_id", "muted_reason", "code", "severity", "message", "fixes"):
            workload_id = finding.pop("workload_id")
            if reason := finding.pop("muted_reason"):
                muted[workload_id].append(finding | {"reason": reason})
            else:
                findings[workload_id].append(finding)
        healths = dict(Workload.Health.choices)
        return [
            {
                "cluster": row["cluster_id"],
                "kind": row["kind"],
                "namespace": row["namespace"],
                "name": row["name"],
                "replicas": row["replicas"],
                "replicas_known": row["replicas_known"],
                "zones": zones.get(row["cluster_id"], {}) | row["zones"],
                "pending": row["pending"],
                "health": healths[row["health"]],
                "result": row["result"] or None,
                "down": row["down"],
                "constraints": row["constraints"],
                "managers": row["managers"],
                "group": row["group"],
                "default": row["standing"],
                "verdicts": row["verdicts"],
                "unknown_cause": row["unknown_cause"],
                "findings": findings[row["id"]],
                "muted": muted[row["id"]],
                "pending_pods": row["pending_pods"],
            }
            for row in database.values(workloads, *_REPORTED)
        ]
