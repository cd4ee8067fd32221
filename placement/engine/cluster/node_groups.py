"""Sorts a cluster's worker nodes into the groups that their labels show."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

from placement.engine.cluster import labels, pools
from placement.engine.cluster.objects import Node

# The group of the nodes that no label puts in one.
OTHER_NODES = "other-nodes"
_CONTROL_PLANE = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")
# A MachineDeployment names each MachineSet after itself, with a suffix from Kubernetes' alphabet for random names.
_MACHINE_SET_SUFFIX = re.compile(r"-[bcdfghjklmnpqrstvwxz2456789]{5,16}$")
_LONGEST_NAME = 63


class Grouping(NamedTuple):
    """How one cloud or installer marks the nodes of a group."""

    label: str
    kind: str
    # Whether the cloud keeps a group of machines for each zone, which the autoscaler can then choose between.
    group_per_zone: bool = False

    @property
    def source(self) -> str:
        """Where a person finds the group's name on a node."""
        if self.label == labels.CLUSTER_API_GROUP:
            return f"the annotation {labels.CLUSTER_API_OWNER_NAME}"
        return f"the label {self.label}"


KARPENTER = Grouping("karpenter.sh/nodepool", "Karpenter NodePool", group_per_zone=True)
# A node that has several of these labels belongs to the first.
GROUPINGS = (
    KARPENTER,
    Grouping("eks.amazonaws.com/nodegroup", "EKS node group"),
    Grouping("alpha.eksctl.io/nodegroup-name", "eksctl node group"),
    Grouping("cloud.google.com/gke-nodepool", "GKE node pool", group_per_zone=True),
    Grouping("kubernetes.azure.com/agentpool", "AKS node pool"),
    Grouping("kops.k8s.io/instancegroup", "kOps instance group"),
    Grouping(labels.CLUSTER_API_GROUP, "Cluster API machine group"),
)
UNLABELLED = Grouping("", "nodes in no group", group_per_zone=True)
# For a pool that has no node, and that only an admin has told of.
ONLY_STATED = Grouping("", "stated pool")


class NodeGroup(NamedTuple):
    name: str
    grouping: Grouping
    nodes: list[Node]


def cluster_api_group(owner_kind: str, owner_name: str) -> str:
    """Returns the MachineDeployment or MachinePool that a node's owner stands for, or a blank."""
    if owner_kind == "MachineSet":
        return _MACHINE_SET_SUFFIX.sub("", owner_name)[:_LONGEST_NAME]
    return owner_name[:_LONGEST_NAME] if owner_kind == "MachinePool" else ""


def workers(nodes: Iterable[Node]) -> list[Node]:
    """Returns the nodes that exist and are not of the control plane, by name."""
    found = [node for node in nodes if not pools.is_new(node.name) and node.labels.keys().isdisjoint(_CONTROL_PLANE)]
    return sorted(found, key=lambda node: node.name)


def of(nodes: Iterable[Node], node_pools: Collection[str]) -> dict[str, NodeGroup]:
    """Returns the groups by name, with one for each of Karpenter's `node_pools`, even if it has no node."""
    members: dict[tuple[Grouping, str], list[Node]] = defaultdict(list, {(KARPENTER, name): [] for name in node_pools})
    for node in nodes:
        grouping = next((grouping for grouping in GROUPINGS if node.labels.get(grouping.label)), UNLABELLED)
        members[grouping, node.labels.get(grouping.label) or OTHER_NODES].append(node)
    precedence = (*GROUPINGS, UNLABELLED)
    groups: dict[str, NodeGroup] = {}
    for grouping, labelled in sorted(members, key=lambda key: (precedence.index(key[0]), key[1])):
        name = labelled
        # Karpenter and a cloud may each have a pool of one name, such as "default".
        while name in groups:
            name += "-group"
        groups[name] = NodeGroup(name, grouping, members[grouping, labelled])
    return groups
