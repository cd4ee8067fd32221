"""Keeps, for people to check, what is known of a pool and what is only assumed."""

from dataclasses import dataclass, field

from placement.engine.cluster import wording
from placement.engine.cluster.declared import StatedPool
from placement.engine.cluster.node_groups import NodeGroup

ASSUMED_ARRIVAL_SECONDS = 180


@dataclass
class Sources:
    """Sentences. What an admin has stated counts as read."""

    read: list[str] = field(default_factory=list)
    assumed: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, group: NodeGroup) -> "Sources":
        """Begins with the group's nodes."""
        if not group.nodes:
            return cls()
        known_by = f", by {group.grouping.source}" if group.grouping.label else ""
        nodes = wording.plural(len(group.nodes), "node")
        return cls([f"Its {nodes}{known_by}: sizes, labels, taints and DaemonSets."])

    def arrival_seconds(self, stated: StatedPool | None) -> int:
        """Returns how long a new node takes, and notes where that comes from."""
        if stated and stated.arrival_seconds is not None:
            self.read.append(f"A node arrives in {wording.duration(stated.arrival_seconds)}, as stated.")
            return stated.arrival_seconds
        self.assumed.append(f"A node arrives in {wording.duration(ASSUMED_ARRIVAL_SECONDS)}.")
        return ASSUMED_ARRIVAL_SECONDS
