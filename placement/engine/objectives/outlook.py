"""The losses that an objective is judged against, and what their drills say of each workload's lost pods."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from placement.engine.cluster import labels
from placement.engine.cluster.objects import Key
from placement.engine.predict import drill
from placement.engine.predict.comeback import Comeback
from placement.engine.predict.losses import Drill
from placement.engine.scheduler.nodeset import union
from placement.engine.scheduler.state import ClusterState

Comebacks = Mapping[Key, Comeback]


class Scenario(NamedTuple):
    """Nodes that fail together."""

    zone: str
    nodes: frozenset[str]
    # Nodes in no known zone, which may or may not fail with them.
    unsure: frozenset[str] = frozenset()


def scenarios(state: ClusterState) -> list[Scenario]:
    """Returns one for each availability zone, and one for all AKS fault domains together, named by the first."""
    snapshot, index = state.snapshot, state.index
    in_no_zone = union(nodes for zone, nodes in index.zones.items() if not snapshot.is_real_zone(zone))
    unsure = frozenset(index.names(in_no_zone))
    found = []
    for zone, nodes in index.zones.items():
        if snapshot.is_real_zone(zone):
            found.append(Scenario(zone, frozenset(index.names(nodes)), unsure))
    if snapshot.fault_domains:
        racks = frozenset(index.names(union(index.zones[zone] for zone in snapshot.fault_domains)))
        found.append(Scenario(min(snapshot.fault_domains), racks, unsure - racks))
    return found


def down_zones(state: ClusterState) -> list[str]:
    """Returns the zones in which a third or more of the nodes have failed. A node that is booting has not."""
    found = []
    for zone, nodes in state.index.zones.items():
        if zone != labels.NO_ZONE and nodes & state.index.unready:
            in_zone = [state.snapshot.nodes["", name] for name in state.index.names(nodes)]
            expected = [node for node in in_zone if node.ready or not node.looks_new]
            if expected and 3 * sum(node.ready for node in expected) <= 2 * len(expected):
                found.append(zone)
    return found


def drilled(state: ClusterState, scenario: Scenario, only: Collection[Key] | None = None) -> Drill:
    return drill.drill(state, scenario.nodes, what_ifs=False, node_deletion=True, only=only)


def comebacks(result: Drill) -> Comebacks:
    return {loss.key: loss.comeback for loss in result.workloads}


def of(state: ClusterState, only: Collection[Key] | None = None) -> dict[str, Comebacks]:
    """Drills every scenario. This is nearly all of a judgement's cost."""
    return {scenario.zone: comebacks(drilled(state, scenario, only)) for scenario in scenarios(state)}
