"""The room that is left in each zone that survives an outage."""

from typing import NamedTuple

from placement.engine.cluster.rules import Value
from placement.engine.scheduler.state import ClusterState


class Headroom(Value, frozen=True, omit_defaults=False):
    """A surviving zone's unrequested CPU (millicores) and memory (bytes), once the replacements are placed."""

    zone: str
    nodes: int
    cpu_allocatable: int
    memory_allocatable: int
    cpu_free: int
    memory_free: int
    # With every HorizontalPodAutoscaler at its maximum as well.
    cpu_free_at_max: int
    memory_free_at_max: int


class Room(NamedTuple):
    """The totals of a zone's usable nodes at one moment."""

    nodes: int
    cpu_allocatable: int
    memory_allocatable: int
    cpu_free: int
    memory_free: int


def room_by_zone(state: ClusterState, dying: frozenset[str]) -> dict[str, Room]:
    """Adds up the nodes that exist and can still take pods. A zone with no such node is left out."""
    index = state.index
    usable = ~index.named(dying) & ~index.unready & ~index.cordoned & ~index.new
    room = {}
    for zone, zone_nodes in index.zones.items():
        nodes = zone_nodes & usable
        if not nodes:
            continue
        flags = index.flags(nodes)
        room[zone] = Room(
            nodes=nodes.bit_count(),
            cpu_allocatable=int(state.allocatable("cpu")[flags].sum()),
            memory_allocatable=int(state.allocatable("memory")[flags].sum()),
            cpu_free=int(state.free("cpu")[flags].clip(0).sum()),
            memory_free=int(state.free("memory")[flags].clip(0).sum()),
        )
    return room


def of(zone: str, room: Room, room_at_max: Room) -> Headroom:
    return Headroom(
        zone=zone,
        nodes=room.nodes,
        cpu_allocatable=room.cpu_allocatable,
        memory_allocatable=room.memory_allocatable,
        cpu_free=room.cpu_free,
        memory_free=room.memory_free,
        cpu_free_at_max=room_at_max.cpu_free,
        memory_free_at_max=room_at_max.memory_free,
    )
