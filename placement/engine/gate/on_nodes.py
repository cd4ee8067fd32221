"""What a change does to the nodes themselves: Karpenter replaces those that have drifted, and DaemonSets take room."""

import dataclasses

from msgspec.structs import replace

from placement.engine.cluster import labels, pools, replicas, selectors
from placement.engine.cluster.node_groups import KARPENTER
from placement.engine.cluster.objects import Node, NodePool, Owner, Pod, Workload
from placement.engine.cluster.selectors import Requirement
from placement.engine.cluster.snapshot import Snapshot, by_name
from placement.engine.scheduler import placing
from placement.engine.scheduler.state import ClusterState


def without_drifted(snapshot: Snapshot, changed_pools: set[str]) -> tuple[Snapshot, list[Pod]]:
    """Takes away the nodes that their NodePool no longer allows, and returns their pods, which stay in the snapshot."""
    node_pools = snapshot.objects(pools.NODE_POOLS)
    gone = set()
    for node in snapshot.nodes.values():
        pool = node.labels.get(KARPENTER.label, "")
        if pool in changed_pools and not _allows(node_pools.get(("", pool)), node):
            gone.add(node.name)
    if not gone:
        return snapshot, []
    nodes = {name: node for name, node in snapshot.nodes.items() if node.name not in gone}
    # The pools take their sizes from the nodes that there were.
    found_pools = tuple(pool.without(gone) for pool in snapshot.growing_pools)
    displaced = [pod for pod in snapshot.pods_by_name if pod.node in gone and pod.active]
    return dataclasses.replace(snapshot, nodes=nodes, found_pools=found_pools), displaced


def _allows(pool: NodePool | None, node: Node) -> bool:
    """A requirement on a label that the node lacks is left out: a trimmed file may have lost it."""
    if pool is None:
        return False
    return selectors.matches(
        tuple(required for required in pool.requirements if required.key in node.labels), node.labels
    )


def with_daemon_set(state: ClusterState, daemon_set: Workload) -> tuple[Snapshot, list[Pod]]:
    """Returns the state's snapshot with its pods, and their victims, which stay in it. `state` stays as it was.

    Its manifest is not mirrored, so a pod that asks for no less than the template is taken to stay as it is.
    """
    assert daemon_set.template is not None
    template = replace(replicas.unbound(daemon_set.template), controller=Owner(daemon_set.kind, daemon_set.name))
    on_node = {pod.node: pod for pod in state.snapshot.pods_of(daemon_set.key)}
    changed: list[Pod] = []
    victims: list[Pod] = []
    with state.trial(), state.standing_room_only():
        for node in state.index.names(state.index.open_to(template.spec) & ~state.index.unready & ~state.index.new):
            old = on_node.get(node)
            if old and all(dict(old.spec.requests).get(name, 0) >= amount for name, amount in template.spec.requests):
                continue
            mark = state.mark()
            if old:
                state.remove(old)
            name = old.name if old else f"{daemon_set.name}:{node}"
            rules = replace(template.spec.rules, node_terms=((Requirement(labels.NODE_NAME, "In", (node,)),),))
            if placed := placing.place(state, replace(template, name=name, spec=replace(template.spec, rules=rules))):
                changed.append(placed.pod)
                victims += placed.victims
            else:
                state.take_back(mark)
    return state.snapshot.with_more({"pods": by_name(changed)} if changed else {}), victims
