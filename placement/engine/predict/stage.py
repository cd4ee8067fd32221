"""The cluster as an outage leaves it, before any replacement is placed."""

import dataclasses
from functools import cached_property

from msgspec.structs import replace

from placement.engine.cluster import labels
from placement.engine.cluster.objects import Node, Pod, Taint
from placement.engine.cluster.snapshot import Snapshot, by_name
from placement.engine.predict import timing
from placement.engine.scheduler.state import ClusterState

# Kubernetes puts this on a node as soon as it stops answering.
_BARS_NEW_PODS = Taint(labels.UNREACHABLE_TAINT, "NoSchedule")


class Stage:
    """Builds the states in which a drill places its pods. Whoever drills the same nodes often can keep them instead."""

    def __init__(self, snapshot: Snapshot, dying: frozenset[str]) -> None:
        self.snapshot = snapshot
        self.dying = dying

    @cached_property
    def paces(self) -> dict[str, timing.Pace]:
        return timing.paces(self.snapshot, self.dying)

    def with_dead_nodes(self) -> ClusterState:
        return ClusterState(self._after_outage(keep_nodes=True))

    def without_dead_nodes(self, placed: list[Pod]) -> ClusterState:
        """The state once the dead Nodes have been deleted, with the replacements that had been placed by then."""
        snapshot = self._after_outage(keep_nodes=False).with_nodes_of(placed)
        return ClusterState(dataclasses.replace(snapshot, pods={**snapshot.pods, **by_name(placed)}))

    def _after_outage(self, *, keep_nodes: bool) -> Snapshot:
        nodes = {}
        for name, node in self.snapshot.nodes.items():
            if node.name not in self.dying:
                nodes[name] = node
            elif keep_nodes:
                nodes[name] = dead(node)
        pods = {name: pod for name, pod in self.snapshot.pods.items() if pod.node not in self.dying}
        pools = tuple(pool if keep_nodes else pool.without(self.dying) for pool in self.snapshot.growing_pools)
        surviving_zones = {node.zone for node in nodes.values() if node.name not in self.dying}
        lost_zones = frozenset(self.snapshot.zone_of.values()) - surviving_zones
        return dataclasses.replace(self.snapshot, nodes=nodes, pods=pods, found_pools=pools, lost_zones=lost_zones)


def dead(node: Node) -> Node:
    taints = dict.fromkeys((*node.taints, _BARS_NEW_PODS, timing.EVICTS_PODS))
    return replace(node, ready=False, taints=tuple(taints))
