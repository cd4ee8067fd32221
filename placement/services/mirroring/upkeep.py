"""What polls put right in a cluster: pods' zones and deletion costs, and counts that a crashed surge left raised."""

import logging

from placement.engine.cluster.snapshot import Snapshot
from placement.engine.constraints import zone_info
from placement.engine.rebalance import ranking
from placement.kube import write
from placement.models import Cluster, Lock
from placement.services.base.errors import ClusterDown, ClusterError
from placement.services.mirroring import surge
from placement.services.mirroring.connections import connected

logger = logging.getLogger(__name__)


def maintain(cluster: Cluster, snapshot: Snapshot) -> None:
    for pod, zone in zone_info.missing_annotations(snapshot):
        try:
            with connected(cluster) as connection:
                write.annotate_pod(connection, pod, zone)
        except ClusterError as error:
            logger.warning("Could not tell %s/%s in %s its zone: %s", pod.namespace, pod.name, cluster.name, error)
            if isinstance(error, ClusterDown):
                return
    for workload in snapshot.deployments.values():
        try:
            if (
                surge.is_raised(workload)
                and not Lock.objects.filter(cluster=cluster.name, **workload.key._asdict()).exists()
            ):
                surge.restore(cluster, workload.key, "zonewise")
            for pod, annotations in ranking.changes(snapshot, workload):
                with connected(cluster) as connection:
                    write.annotate_pod(connection, pod, annotations)
        except ClusterError as error:
            logger.warning("Could not maintain %s in %s: %s", workload.key, cluster.name, error)
            if isinstance(error, ClusterDown):
                return
