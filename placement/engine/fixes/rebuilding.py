"""Works out which disks would have to be made anew, and where. Only the application can copy their data."""

from collections import Counter
from typing import NamedTuple

from msgspec.structs import replace

from placement.engine.cluster import replicas
from placement.engine.cluster.objects import Pod, Workload
from placement.engine.cluster.snapshot import Restatement
from placement.engine.objectives import coming
from placement.engine.scheduler import volumes
from placement.engine.scheduler.fit import Cause, fit
from placement.engine.scheduler.nodeset import union
from placement.engine.scheduler.state import ClusterState


class Rebuild(NamedTuple):
    claim: str
    pod: str
    zone: str
    # Whether no node of that zone has room for the pod today.
    needs_room: bool


def of(state: ClusterState, workload: Workload) -> tuple[list[Rebuild], Restatement]:
    """Returns the fewest rebuilds that even the zones out or, in a group, that give a member a zone of its own."""
    pods = {pod.name: pod for pod in state.snapshot.pods_of(workload.key)}
    in_group = workload.key in state.snapshot.groups
    own_zone = zone_of_its_own(state, workload) if in_group else None
    rebuilds = []
    with state.trial():
        while (own_zone or not in_group) and (found := _next(state, list(pods.values()), own_zone)):
            rebuild, successor = found
            rebuilds.append(rebuild)
            pods[successor.name] = successor
    return rebuilds, Restatement(workload, list(pods.values()))


def zone_of_its_own(state: ClusterState, member: Workload) -> str | None:
    """Returns a zone that no other member uses, if the member strays, or shares a zone with one before it by name."""
    snapshot = state.snapshot
    own = snapshot.distribution(snapshot.pods_of(member.key))
    taken: set[str] = set()
    must_yield = len(own) > 1
    for sibling in snapshot.siblings(member.key):
        zones = snapshot.distribution(snapshot.pods_of(sibling.key))
        taken.update(zones)
        must_yield |= sibling.name < member.name and len(zones) == 1 and not own.keys().isdisjoint(zones)
    free = [zone for zone in coming.real_zones(state, state.index.all & ~state.index.unready) if zone not in taken]
    return max(free, key=lambda zone: own.get(zone, 0), default=None) if must_yield else None


def _next(state: ClusterState, pods: list[Pod], only_zone: str | None) -> tuple[Rebuild, Pod] | None:
    """Places one more pod, without its disk, in `only_zone` or else in a zone that has at least two fewer."""
    snapshot = state.snapshot
    counts = Counter(snapshot.distribution(pods))
    zones = sorted(coming.real_zones(state, state.index.all & ~state.index.unready), key=lambda zone: counts[zone])
    for pod in sorted(pods, key=lambda pod: (counts[snapshot.zone_of.get(pod.node, "")], pod.name), reverse=True):
        pin = volumes.pinned_zone(state, pod) if pod.node else None
        if pin is None or pin[1] == only_zone:
            continue
        claim, present_zone = pin
        state.remove(pod)
        diskless = replace(replicas.unbound(pod), claims=())
        for zone in [only_zone] if only_zone else [zone for zone in zones if counts[zone] + 1 < counts[present_zone]]:
            if found := _node_in(state, diskless, zone, is_repinned=only_zone is not None):
                successor = replace(diskless, node=found[0], phase="Running", ready=True)
                state.add(successor)
                return Rebuild(claim, pod.name, zone, needs_room=found[1]), successor
        state.add(pod)
    return None


def _node_in(state: ClusterState, pod: Pod, zone: str, *, is_repinned: bool) -> tuple[str, bool] | None:
    """Returns a node of the zone that would take the pod, and whether room has to be made on it first."""
    rejections = [
        found for found in fit(state, pod).rejections if not (is_repinned and found.cause is Cause.NODE_AFFINITY)
    ]
    full = union(rejection.nodes for rejection in rejections if rejection.cause is Cause.RESOURCES)
    barred = union(rejection.nodes for rejection in rejections if rejection.cause is not Cause.RESOURCES)
    nodes = state.index.zones[zone] & ~barred
    return (state.index.names(nodes & ~full or nodes)[0], not nodes & ~full) if nodes else None
