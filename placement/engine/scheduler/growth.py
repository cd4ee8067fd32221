"""Gives a pod that fits nowhere a new node, if the cluster's autoscaler would."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from placement.engine.cluster import labels, pools
from placement.engine.cluster.objects import Pod
from placement.engine.cluster.pools import NODES, Autoscaler, Offer, Pool
from placement.engine.scheduler import karpenter, offers, spread
from placement.engine.scheduler.fit import feasible_nodes, fit
from placement.engine.scheduler.nodeset import NodeSet, members, union
from placement.engine.scheduler.offers import Catalogue
from placement.engine.scheduler.state import ClusterState

# Cluster Autoscaler's default: it adds no node for a pod of a lower priority.
_EXPENDABLE_BELOW = -10


class Placed(NamedTuple):
    pod: Pod
    # Why its new node may not come after all.
    doubt: str = ""


def foresee(state: ClusterState, pod: Pod) -> Placed | None:
    """Returns what `on_new_node` would, and leaves the state as it was."""
    with state.trial():
        return on_new_node(state, pod)


def on_new_node(state: ClusterState, pod: Pod) -> Placed | None:
    """Binds the pod to a node that is on its way for other pods, or else to one more.

    Room on a new node counts only for a pod that could have had the node for itself. Karpenter sizes a node to the pods
    that it means to put there, so any other would run only by luck.
    """
    if not state.grows:
        return None
    catalogue = offers.of(state)
    wanted = _wanted(state, catalogue, pod)
    if not wanted:
        return None
    arriving = feasible_nodes(state, pod, among=state.index.new)
    for offer, doubt in wanted.items() if arriving else ():
        if with_room := arriving & state.index.new_of.get(offer, 0):
            return Placed(
                _bind(state, pod, state.index.nodes[next(members(with_room))].name),
                doubt or _near_limit(state, catalogue.pools[offer.pool]),
            )
    for offer, doubt in wanted.items():
        pool = catalogue.pools[offer.pool]
        if exceeded_limit(state, pool, offer):
            continue
        name = next(name for name in map(offer.node_name, _numbers(state, offer)) if name not in state.index.position)
        mark = state.mark()
        state.add_node(name)
        if feasible_nodes(state, pod) >> state.index.position[name] & 1:
            return Placed(_bind(state, pod, name), doubt or _near_limit(state, pool))
        state.take_back(mark)
    return None


def _numbers(state: ClusterState, offer: Offer) -> range:
    return range(state.index.new_of.get(offer, 0).bit_count() + 1, len(state.index.nodes) + 3)


def _bind(state: ClusterState, pod: Pod, node: str) -> Pod:
    bound = replace(pod, node=node, phase="Running", ready=True)
    state.add(bound)
    return bound


def is_passed_over(pool: Pool, pod: Pod) -> bool:
    return pool.autoscaler is Autoscaler.CLUSTER_AUTOSCALER and pod.spec.priority < _EXPENDABLE_BELOW


def _wanted(state: ClusterState, catalogue: Catalogue, pod: Pod) -> dict[Offer, str]:
    """Returns the offers that the autoscaler would take for the pod, the likeliest first, each with any doubt."""
    suiting = catalogue.by_pool_and_zone(pod)
    if suiting.keys() <= catalogue.stopped.keys():
        return {}
    closed = catalogue.lost_zones | barred_zones(state, pod)
    crowding, index = _crowding(state, pod), state.index
    ranked = []
    for name, in_zones in suiting.items():
        pool = catalogue.pools[name]
        if name in catalogue.stopped or is_passed_over(pool, pod):
            continue
        zones = frozenset(in_zones)
        if pool.autoscaler is Autoscaler.KARPENTER:
            zones = karpenter.aim(state, catalogue, pool, pod, zones).zones
        doubt = _doubt(state, catalogue, pool, pod, zones - closed)
        for zone in zones - closed:
            rank = bool(doubt), -pool.weight, crowding.get(zone, 0)
            new_in_zone = (index.new & index.zones.get(zone, 0)).bit_count()
            ranked += [(rank, offer.size, new_in_zone, offer, doubt) for offer in in_zones[zone]]
    return {offer: doubt for _, _, _, offer, doubt in sorted(ranked)}


def barred_zones(state: ClusterState, pod: Pod) -> set[str]:
    """Returns the zones that the pod's rules on zones shut to any node. This only spares trying a node there."""
    if not pod.spec.rules.pod_terms and not spread.hard_scopes(state, pod) and not any(state.holders_matching(pod)):
        return set()
    barred = union(rejection.nodes for rejection in fit(state, pod).rejections if rejection.subject in labels.ZONE_KEYS)
    return {zone for zone, nodes in state.index.zones.items() if not nodes & ~barred}


def _crowding(state: ClusterState, pod: Pod) -> dict[str, int]:
    for rule in pod.spec.rules.spread:
        if rule.key in labels.ZONE_KEYS:
            return spread.count(state, pod, rule).occupied
    return {}


def _doubt(state: ClusterState, catalogue: Catalogue, pool: Pool, pod: Pod, zones: frozenset[str]) -> str:
    cause = pool.doubt
    if not cause and pool.cloud_picks_zone and set(pool.zones) - catalogue.lost_zones - zones:
        cause = "it is one group for several zones, and the cloud may pick one that the pod cannot use"
    if not cause and not pod.spec.rules.spread and spread.hard_scopes(state, pod):
        cause = "the autoscaler does not know the scheduler's default constraints"
    if not cause and (zone := karpenter.lost_zone_asked(catalogue, pool, [pod])):
        cause = _asks_lost_zone(zone)
    return may_add(pool, cause) if cause else ""


def _asks_lost_zone(zone: str) -> str:
    return (
        f"Karpenter may first launch one in zone {zone}, and waits for it unless the cloud refuses. Take {zone} out of "
        "the NodePools during the outage, or keep room standing"
    )


def lost_zones_asked(state: ClusterState, waiting: Collection[Pod]) -> dict[str, str]:
    """Returns, by pool, a lost zone in which Karpenter may launch a node while all these pods wait for one."""
    if not state.grows or not waiting:
        return {}
    catalogue = offers.of(state)
    asked = {name: karpenter.lost_zone_asked(catalogue, pool, waiting) for name, pool in catalogue.pools.items()}
    return {name: zone for name, zone in asked.items() if zone and name not in catalogue.stopped}


def doubts_among(state: ClusterState, asked: dict[str, str], placed: Iterable[Pod]) -> list[str]:
    """Returns why these pods' new nodes may not come, given `lost_zones_asked`.

    Karpenter plans any pod that fits onto a node that it has launched for another, even one that will never join.
    """
    found = []
    for pod in placed if asked else ():
        if pools.is_new(pod.node):
            catalogue = offers.of(state)
            own = catalogue.pools[pools.offer_of(pod.node).pool]
            shares_node = [offer.zone for offer in catalogue.suiting(pod) if asked.get(offer.pool) == offer.zone]
            # A node that never joins counts toward the limits all the same.
            shares_limit = [asked[own.name]] if own.limits and own.name in asked else []
            if own.autoscaler is Autoscaler.KARPENTER:
                found += [may_add(own, _asks_lost_zone(zone)) for zone in (*shares_node, *shares_limit)]
    return list(dict.fromkeys(found))


def may_add(pool: Pool, cause: str) -> str:
    return f"pool {pool.name} may add a node for it, but {cause}"


def _taken(state: ClusterState, pool: Pool) -> Counter[str]:
    """Returns what the state's new nodes take of the pool's limits."""
    taken: Counter[str] = Counter()
    for offer, nodes in _new_in(state, pool):
        for resource in pool.limits:
            taken[resource] += nodes.bit_count() * pool.sizes[offer.size].counted.get(resource, 0)
    return taken


def _new_in(state: ClusterState, pool: Pool) -> Iterator[tuple[Offer, NodeSet]]:
    return ((offer, nodes) for offer, nodes in state.index.new_of.items() if offer.pool == pool.name)


def exceeded_limit(state: ClusterState, pool: Pool, offer: Offer) -> str:
    """Returns the resource whose limit one more such node would exceed, or a blank."""
    taken = _taken(state, pool)
    for resource, limit in pool.limits.items():
        more = pool.sizes[offer.size].counted.get(resource, 0)
        if pool.used.get(resource, 0) + taken[resource] + more > limit:
            return resource
    return ""


def _near_limit(state: ClusterState, pool: Pool) -> str:
    """Karpenter sizes a node to the pods that wait together, which can take twice what they need, or a node each."""
    if pool.autoscaler is not Autoscaler.KARPENTER or not pool.limits:
        return ""
    free = state.free("pods")
    pods = sum(
        pool.sizes[offer.size].room["pods"] - int(free[position])
        for offer, nodes in _new_in(state, pool)
        for position in members(nodes)
    )
    for resource, taken in _taken(state, pool).items() if pods > 1 else ():
        if pool.used.get(resource, 0) + (pods if resource == NODES else 2 * taken) > pool.limits[resource]:
            return may_add(pool, f"it is so near its limit on {resource} that the instance types decide")
    return ""


def needed_by(state: ClusterState, placed: list[Pod]) -> tuple[pools.NewNodes, ...]:
    return pools.needed_by(state.snapshot.growing_pools, placed) if state.snapshot.growing_pools else ()
