"""Deletion costs that make a ReplicaSet, which knows nothing of zones, shrink evenly."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from placement.engine.cluster import labels
from placement.engine.cluster.objects import Pod, Workload
from placement.engine.cluster.snapshot import Snapshot
from placement.engine.predict.rollout import deletion_cost

# The n-th pod of each zone costs this minus n. Being positive, the costs let a pod that is not yet ranked go
# first, which returns the workload to the even state that it had before.
TOP_COST = 100_000
SHED_FIRST = -(2**31)


def has_foreign_cost(pod: Pod) -> bool:
    """Whether the pod has a deletion cost that Zonewise did not set."""
    cost = pod.annotations.get(labels.DELETION_COST)
    return cost is not None and cost != pod.annotations.get(labels.OWN_DELETION_COST)


def cost_annotations(cost: int | None) -> dict[str, str | None]:
    """Returns the annotations that set a cost, or remove it. Our copy is how we tell it from another tool's."""
    return dict.fromkeys((labels.DELETION_COST, labels.OWN_DELETION_COST), None if cost is None else str(cost))


def changes(snapshot: Snapshot, workload: Workload) -> Iterator[tuple[Pod, dict[str, str | None]]]:
    """Yields each pod whose cost annotations are not right, with the annotations to write."""
    pods = snapshot.pods_of(workload.key)
    # A surge is not over when its count is restored: the ReplicaSet has yet to read which pod to shed.
    shedding = len(pods) > workload.replicas and any(deletion_cost(pod) == SHED_FIRST for pod in pods)
    if labels.SURGE in workload.annotations or shedding:
        return
    wanted = _costs(snapshot, pods) if workload.placement.get(labels.SCALE_DOWN) == "even" else {}
    for pod in pods:
        if has_foreign_cost(pod):
            if labels.OWN_DELETION_COST in pod.annotations:
                yield pod, {labels.OWN_DELETION_COST: None}
        elif wanted or labels.OWN_DELETION_COST in pod.annotations:
            annotations = cost_annotations(wanted.get(pod.name))
            if any(pod.annotations.get(name) != value for name, value in annotations.items()):
                yield pod, annotations


def _costs(snapshot: Snapshot, pods: list[Pod]) -> dict[str, int]:
    """Returns the cost that each bound pod should have, by pod name."""
    by_zone = defaultdict(list)
    for pod in pods:
        if pod.node:
            by_zone[pod.controller, snapshot.zone_of.get(pod.node)].append(pod)
    costs: dict[str, int] = {}
    for zone_pods in by_zone.values():
        costs |= _costs_in_zone(zone_pods)
    return costs


def _costs_in_zone(pods: list[Pod]) -> dict[str, int]:
    """Lets a pod keep a cost that is still valid, and gives out the rest so that pods that share a node go first."""
    own = [pod for pod in pods if not has_foreign_cost(pod)]
    own.sort(key=lambda pod: (-deletion_cost(pod), pod.created, pod.name))
    # Pods that another tool prices above ours outlast them, and so stand first in their zone.
    first = sum(has_foreign_cost(pod) and deletion_cost(pod) > TOP_COST for pod in pods)
    free = {TOP_COST - rank for rank in range(first, first + len(own))}
    costs: dict[str, int] = {}
    on_node: Counter[str] = Counter()
    ahead_on_node: dict[str, int] = {}
    for pod in own:
        cost = deletion_cost(pod)
        if cost in free:
            costs[pod.name] = cost
            free.remove(cost)
        else:
            ahead_on_node[pod.name] = on_node[pod.node]
        on_node[pod.node] += 1
    unranked = sorted(ahead_on_node, key=lambda name: ahead_on_node[name])
    costs.update(zip(unranked, sorted(free, reverse=True), strict=True))
    return costs
