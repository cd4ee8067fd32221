"""Tells a node that has failed from one that is booting or being removed, which takes more than one look at it."""

from collections.abc import Collection
from functools import cached_property

from placement import models
from placement.engine.cluster import kinds, labels
from placement.engine.cluster.objects import Node
from placement.engine.cluster.snapshot import Snapshot
from placement.models import Cluster


class NodeLife:
    """What the mirror remembers of each node, held against a new snapshot."""

    def __init__(self, cluster: Cluster, before: Snapshot, after: Snapshot) -> None:
        self._can_grow = cluster.can_grow
        # An import is one moment. It has nothing to do with the file that it replaces.
        self._before = Snapshot() if cluster.imported else before
        self._after = after
        stored = models.Node.objects.filter(cluster=cluster).order_by().values_list("name", flat=True)
        self._were_booting = set(stored.filter(booting=True))
        self._were_leaving = set(stored.filter(leaving=True))

    def is_booting(self, node: Node) -> bool:
        """Whether the node has never been Ready."""
        if node.ready:
            return False
        if not self._is_known(node):
            return node.looks_new
        if node.name not in self._were_booting:
            return False
        # It may have come up and failed while nobody polled, and then it was given pods.
        return node.looks_new or not _busy(self._after, {node.name})

    def is_leaving(self, node: Node) -> bool:
        """Whether the node was being removed on purpose when it was last Ready.

        What is done to a node after it has failed does not count, as people and autoscalers drain dead nodes too.
        """
        if not node.ready:
            return self._is_known(node) and node.name in self._were_leaving
        if any(taint.key in labels.REMOVAL_TAINTS for taint in node.taints):
            return True
        return node.name in self._drained

    def zones_that_lost_nodes(self) -> set[str]:
        """Returns the zones of the nodes that have vanished with no sign that anybody meant them to."""
        unexplained = {}
        for node in self._before.nodes.values():
            if ("", node.name) in self._after.unreadable_of("nodes"):
                continue
            successor = self._after.nodes.get(("", node.name))
            vanished = successor is None or (successor.uid != node.uid and not successor.ready)
            if vanished and not self._was_expected_to_go(node):
                unexplained[node.name] = node
        # A node autoscaler removes idle nodes, often within one poll.
        autoscaled = {node.name for node in unexplained.values() if node.ready and self._is_autoscaled(node)}
        scaled_down = autoscaled - _busy(self._before, autoscaled)
        return {node.zone for node in unexplained.values() if node.name not in scaled_down}

    def _is_autoscaled(self, node: Node) -> bool:
        return self._can_grow or any(node.name in pool.members for pool in self._before.growing_pools)

    def _was_expected_to_go(self, node: Node) -> bool:
        return node.name in self._were_booting or node.name in self._were_leaving or (node.ready and node.cordoned)

    def _is_known(self, node: Node) -> bool:
        """Whether the last poll saw this very node. Some clouds give a replacement the name of the old one."""
        earlier = self._before.nodes.get(("", node.name))
        return earlier is not None and earlier.uid == node.uid

    @cached_property
    def _drained(self) -> set[str]:
        cordoned = {node.name for node in self._after.nodes.values() if node.cordoned}
        return cordoned - _busy(self._after, cordoned)


def _busy(snapshot: Snapshot, nodes: Collection[str]) -> set[str]:
    """Returns those of the nodes that run a pod which a drain would move."""
    busy: set[str] = set()
    if not nodes:
        return busy
    for pod in snapshot.pods.values():
        if pod.node not in nodes or pod.node in busy or not pod.active:
            continue
        if kinds.of(snapshot.top_owner(pod).kind).is_replaced:
            busy.add(pod.node)
    return busy
