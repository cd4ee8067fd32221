"""Works out what upkeep a snapshot calls for, and whose it is. Nothing here writes to a cluster."""

from collections import defaultdict
from dataclasses import dataclass, field

from placement.engine.cluster import labels
from placement.engine.cluster.objects import Key, Pod, Workload
from placement.engine.cluster.snapshot import Snapshot
from placement.engine.constraints import zone_info
from placement.engine.findings import of_marks
from placement.engine.findings.subject import Finding
from placement.engine.rebalance import ranking
from placement.models import Job, Lock
from placement.services.base import installation
from placement.services.mirroring import surge

PodAnnotations = tuple[Pod, dict[str, str | None]]


@dataclass
class Chores:
    """What one workload needs."""

    zones: list[PodAnnotations] = field(default_factory=list)
    costs: list[PodAnnotations] = field(default_factory=list)
    ends_surge: bool = False


def _is_within(key: Key, scope: Key) -> bool:
    return all(wanted in ("", part) for wanted, part in zip(scope, key, strict=True))


def _is_kept_elsewhere(workload: Workload | None) -> bool:
    return workload is not None and installation.is_another(workload.annotations.get(labels.KEPT_BY))


def due(cluster: str, snapshot: Snapshot, job: Job | None = None) -> dict[Key, Chores]:
    """Returns this installation's chores in the cluster or, given the job that will do them, in that job's subject."""
    found = _of_any_installation(cluster, snapshot, job.key if job else Key("", "", ""))
    if not found:
        return {}
    holders = {lock.key: lock.job_id for lock in Lock.objects.filter(cluster=cluster)}
    own = {}
    for key, chores in sorted(found.items()):
        is_held_by_job = job is not None and holders.get(key) == job.pk
        if _is_kept_elsewhere(snapshot.workloads.get(key)):
            # A job that has restarted pods does not leave them waiting for an installation that may be gone.
            chores = Chores(zones=chores.zones if is_held_by_job else [], ends_surge=chores.ends_surge)
        if key in holders and not is_held_by_job:
            # The holder may be about to choose a pod by its cost, and puts the costs right when it ends.
            chores = Chores(zones=chores.zones)
        if chores != Chores():
            own[key] = chores
    return own


def _of_any_installation(cluster: str, snapshot: Snapshot, scope: Key) -> dict[Key, Chores]:
    found: defaultdict[Key, Chores] = defaultdict(Chores)
    for pod, annotations in zone_info.missing_annotations(snapshot):
        key = snapshot.top_owner(pod)
        if _is_within(key, scope):
            found[key].zones.append((pod, annotations))
    for workload in snapshot.deployments.values():
        key = workload.key
        if any(scope) and not _is_within(key, scope):
            continue
        if surge.is_raised(workload) and surge.is_left_over(cluster, workload):
            found[key].ends_surge = True
        if costs := list(ranking.changes(snapshot, workload)):
            found[key].costs = costs
    return found


def foreign_marks(cluster: str, snapshot: Snapshot, workload: Workload) -> list[Finding]:
    """Returns a finding for each thing that the workload waits for, and that this installation will not do."""
    findings = []
    if surge.is_raised(workload) and not surge.is_ours(cluster, workload):
        findings.append(of_marks.foreign_surge(workload))
    if labels.KEPT_BY in workload.annotations:
        waiting = sum(zone_info.waits_for_zone(pod) for pod in snapshot.pods_of(workload.key))
        if waiting and _is_kept_elsewhere(workload):
            findings.append(of_marks.waiting_for_another(workload, waiting))
    return findings
