"""Whether an outage takes the node autoscaler itself, which then adds no node until it runs again."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from placement.engine.cluster.objects import Key
from placement.engine.cluster.pools import Autoscaler
from placement.engine.predict.providers import is_serving
from placement.engine.scheduler.state import ClusterState

_NAME_LABELS = ("app.kubernetes.io/name", "app", "k8s-app")
_USUAL_NAMES = {
    Autoscaler.KARPENTER: ("karpenter",),
    Autoscaler.CLUSTER_AUTOSCALER: (
        "cluster-autoscaler",
        "aws-cluster-autoscaler",
        "azure-cluster-autoscaler",
        "clusterapi-cluster-autoscaler",
    ),
}


class Halt(NamedTuple):
    # Blank if every autoscaler goes on.
    reason: str = ""
    # False if another autoscaler goes on, so that some nodes may come all the same.
    certain: bool = False


def halt(before: ClusterState, dying: Collection[str], is_back_unaided: Callable[[Key], bool]) -> Halt:
    """An autoscaler with no pod in the cluster is taken to be run by the cloud, and to outlast the zone."""
    snapshot = before.snapshot
    in_use = {pool.autoscaler for pool in snapshot.growing_pools}
    halted = set()
    for deployment in snapshot.deployments.values():
        names = {deployment.labels.get(label) for label in _NAME_LABELS}
        for autoscaler in in_use:
            if names.isdisjoint(_USUAL_NAMES[autoscaler]):
                continue
            is_left = any(
                is_serving(snapshot, pod) and pod.node not in dying for pod in snapshot.pods_of(deployment.key)
            )
            if not is_left and not is_back_unaided(deployment.key):
                halted.add(autoscaler)
    if not halted:
        return Halt()
    return Halt("the node autoscaler has no pod left, and is not sure of room for another", halted == in_use)
