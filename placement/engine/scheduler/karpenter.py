"""Where Karpenter's own simulation differs from the scheduler: it spreads over the zones that its pools offer."""

from collections.abc import Iterable
from typing import NamedTuple

from placement.engine.cluster import labels
from placement.engine.cluster.objects import Pod
from placement.engine.cluster.pools import Autoscaler, Pool
from placement.engine.cluster.rules import Spread
from placement.engine.cluster.selectors import matches
from placement.engine.scheduler import spread
from placement.engine.scheduler.offers import Catalogue
from placement.engine.scheduler.state import ClusterState


class Aim(NamedTuple):
    """The zones in which Karpenter would ask one pool for a pod's node."""

    zones: frozenset[str]
    # The zone that a hard rule has it wait for instead, if any.
    waits_for: str = ""


def aim(state: ClusterState, catalogue: Catalogue, pool: Pool, pod: Pod, suiting: frozenset[str]) -> Aim:
    """`suiting` are the pool's zones that the pod and its volumes allow."""
    zones = suiting
    for rule in pod.spec.rules.spread:
        if not rule.hard or rule.key not in labels.ZONE_KEYS or not zones:
            continue
        count = spread.count(state, pod, rule)
        counted = {zone for zone in (*count.domains, *_offered(catalogue, pod, rule)) if _allows(pod, zone)}
        pods_in = {zone: count.occupied.get(zone, 0) for zone in counted | zones}
        emptiest = min(pods_in, key=lambda zone: (pods_in[zone], zone not in catalogue.lost_zones, zone))
        least = pods_in[emptiest] if len(counted) >= rule.min_domains else 0
        # It asks for the emptiest zone that the pool offers, and for no other if that one cannot give.
        fewest = min(pods_in[zone] for zone in zones)
        within_skew = fewest + count.counts_itself - least <= rule.max_skew
        zones = frozenset(zone for zone in zones if within_skew and pods_in[zone] == fewest)
        if not zones - catalogue.lost_zones:
            return Aim(frozenset(), emptiest if pods_in[emptiest] == least else "")
    return Aim(zones)


def lost_zone_asked(catalogue: Catalogue, pool: Pool, waiting: Iterable[Pod]) -> str:
    """Returns a lost zone in which these pods may have Karpenter launch a node of the pool, or a blank.

    It takes preferences for rules until the cloud refuses, and a lost zone is always the emptiest. Pods that share a
    node also narrow its zones to those that they all allow.
    """
    if pool.autoscaler is not Autoscaler.KARPENTER or catalogue.lost_zones.isdisjoint(pool.zones):
        return ""
    shared = set(pool.zones) - catalogue.lost_zones
    for pod in waiting:
        zones = {offer.zone for offer in catalogue.suiting(pod) if offer.pool == pool.name}
        if lost := zones & catalogue.lost_zones:
            shared &= zones
            if not shared or _is_steered_by_zone(pod, lost):
                return min(lost)
    return ""


def _is_steered_by_zone(pod: Pod, lost: set[str]) -> bool:
    rules = pod.spec.rules
    if any(
        key in labels.ZONE_KEYS for key in (*(rule.key for rule in rules.spread), *(t.key for t in rules.pod_terms))
    ):
        return True
    preferred = [required for _, term in rules.preferred_nodes for required in term]
    preferred += rules.node_terms[0] if rules.node_terms and len(rules.node_terms) > 1 else ()
    return any(required.key in labels.ZONE_KEYS and any(map(required.accepts, lost)) for required in preferred)


def _offered(catalogue: Catalogue, pod: Pod, rule: Spread) -> set[str]:
    """Returns the zones of all its pools, even of those that the pod does not select or that are at their limit."""
    zones: set[str] = set()
    for pool in catalogue.pools.values():
        if pool.autoscaler is Autoscaler.KARPENTER and not pool.stopped:
            taints = pool.sizes[0].taints if pool.sizes and rule.honor_taints else ()
            if all(any(toleration.tolerates(taint) for toleration in pod.spec.tolerations) for taint in taints):
                zones.update(pool.zones)
    return zones


def _allows(pod: Pod, zone: str) -> bool:
    """Whether the pod's node selector and affinity allow the zone, whatever else they ask for."""
    rules, named = pod.spec.rules, dict.fromkeys(labels.ZONE_KEYS, zone)
    for term in rules.node_terms or [()]:
        if matches(tuple(required for required in (*rules.node_selector, *term) if required.key in named), named):
            return True
    return False
