"""The extra replica of a surge move. The original count lives on the workload, so that any process can restore it."""

from contextlib import suppress

from placement.engine.cluster import labels
from placement.engine.cluster.objects import Key, Workload
from placement.engine.cluster.rules import Document
from placement.kube import errors, read, write
from placement.models import Cluster
from placement.services.base import audit
from placement.services.base.errors import ClusterDown
from placement.services.mirroring.connections import connected

_ATTEMPTS = 10


def is_raised(workload: Workload) -> bool:
    return labels.SURGE in workload.annotations


def add_replica(cluster: Cluster, workload: Workload) -> bool:
    """Raises the replica count by one. Returns False if the workload has changed since the move was planned."""
    body = {
        "metadata": {"annotations": {labels.SURGE: str(workload.replicas)}},
        "spec": {"replicas": workload.replicas + 1},
    }
    with connected(cluster) as connection, suppress(errors.Conflict, errors.NotFound):
        live = read.get_workload(connection, workload.key)
        if (live.workload.uid, live.workload.generation) == (workload.uid, workload.generation):
            write.patch_workload(connection, live, body)
            return True
    return False


def restore(cluster: Cluster, key: Key, actor: str = "") -> None:
    """Puts the count back, unless someone else has changed it since. Given an actor, it writes an audit row."""
    with connected(cluster) as connection, suppress(errors.NotFound):
        for _ in range(_ATTEMPTS):
            live = read.get_workload(connection, key)
            original = live.workload.annotations.get(labels.SURGE)
            if original is None:
                return
            body: Document = {"metadata": {"annotations": {labels.SURGE: None}}}
            # The numbers can agree by chance: `kubectl rollout undo` brings old annotations back from a ReplicaSet.
            untouched = original == str(live.workload.replicas - 1) and write.last_set_replicas(connection, key)
            if untouched:
                body["spec"] = {"replicas": int(original)}
            with suppress(errors.Conflict):
                write.patch_workload(connection, live, body)
                if actor and untouched:
                    counts = {
                        "before": {"replicas": live.workload.replicas},
                        "after": {"replicas": int(original)},
                    }
                    audit.record(actor, "restore-replicas", cluster.name, key, "Ended an interrupted surge.", **counts)
                return
        raise ClusterDown(f"{key} changes too often for its replica count to be restored.")
