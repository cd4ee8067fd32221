"""The new node that a replacement which fits nowhere would wait for, or why a move cannot count on one."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from msgspec.structs import replace

from placement.engine.cluster import labels, pools, wording
from placement.engine.cluster.objects import Pod
from placement.engine.cluster.pools import NewNodes
from placement.engine.cluster.rules import Spread
from placement.engine.rebalance.guards import Obstacle, ObstacleCode
from placement.engine.scheduler import growth, no_growth, offers
from placement.engine.scheduler.escapes import EscapeCode, escape_reasons
from placement.engine.scheduler.fit import feasible_nodes, fit
from placement.engine.scheduler.state import ClusterState

# Among an obstacle's `causes`, beside the scheduler's own.
GROWTH_IN_DOUBT = "growth-in-doubt"
WOULD_PREEMPT = "would-preempt"
GROWS_IN_DRAINED_ZONE = "grows-in-drained-zone"


class Prospect(NamedTuple):
    # The replacement, bound to the likeliest new node.
    successor: Pod
    needed: NewNodes
    # One new node for each pool and zone in which the scheduler would accept it. The autoscaler picks among them.
    possible: list[str]


def fits_standing_room(state: ClusterState, pod: Pod) -> bool:
    return bool(feasible_nodes(state, pod) & ~state.index.new)


def offered_zones(state: ClusterState, pod: Pod) -> set[str]:
    """Returns the zones in which some pool has a sort of node for the pod."""
    if not state.grows:
        return set()
    catalogue = offers.of(state)
    return {offer.zone for offer in catalogue.suiting(pod)} - catalogue.lost_zones


def prospect(state: ClusterState, pod: Pod) -> Prospect | Obstacle:
    """For a pod that fits no standing node. An obstacle's message continues the account of why it does not."""
    for escape in escape_reasons(state, pod, fit(state, pod)):
        if escape.code == EscapeCode.PREEMPTION:
            message = "It could preempt pods of lower priority before any new node came, and no move may cause that."
            return Obstacle(ObstacleCode.NO_ROOM, message, {"causes": [WOULD_PREEMPT]})
    placed = growth.foresee(state, pod)
    if doubt := placed.doubt if placed else no_growth.doubt(state, pod):
        message = (
            f"{doubt[0].upper()}{doubt[1:]}. No move is made on that chance: "
            "`zonewise pool list` shows what is known of each pool."
        )
        return Obstacle(ObstacleCode.NO_ROOM, message, {"causes": [GROWTH_IN_DOUBT]})
    if placed is None:
        reasons = no_growth.reasons(state, pod)
        fields = {"no_growth": [{"code": str(reason.code), **reason.fields} for reason in reasons]}
        why = no_growth.sentence(state, pod).removeprefix(". ") or "No pool has a node that would take it"
        return Obstacle(ObstacleCode.NO_ROOM, f"{why}.", fields)
    (needed,) = growth.needed_by(state, [placed.pod])
    return Prospect(placed.pod, needed, [placed.pod.node, *_other_nodes(state, pod, pools.offer_of(placed.pod.node))])


def _other_nodes(state: ClusterState, pod: Pod, likeliest: pools.Offer) -> list[str]:
    catalogue = offers.of(state)
    tried = {(likeliest.pool, likeliest.zone)}
    names = []
    for offer in catalogue.suiting(pod):
        is_closed = offer.pool in catalogue.stopped or offer.zone in catalogue.lost_zones
        if (offer.pool, offer.zone) in tried or is_closed:
            continue
        if growth.exceeded_limit(state, catalogue.pools[offer.pool], offer):
            continue
        tried.add((offer.pool, offer.zone))
        # Growth numbers its nodes from 1, so this name is free.
        name = offer.node_name(0)
        with state.trial():
            state.add_node(name)
            if feasible_nodes(state, pod) >> state.index.position[name] & 1:
                names.append(name)
    return names


def in_vain(node: str, drained_zone: str) -> Obstacle:
    """The obstacle of a move whose new node may come where it does no good."""
    offer = pools.offer_of(node)
    fields: dict[str, Any] = {"pool": offer.pool, "zones": [offer.zone]}
    message = f"Pool {offer.pool} could add its node in {wording.zone_name(offer.zone)}"
    if drained_zone and offer.zone == drained_zone:
        fields["causes"] = [GROWS_IN_DRAINED_ZONE]
        return Obstacle(ObstacleCode.WOULD_NOT_HELP, f"{message}, the zone that is being drained.", fields)
    return Obstacle(ObstacleCode.WOULD_NOT_HELP, f"{message}, which would not help.", fields)


def with_hard_rule(state: ClusterState, pod: Pod, rules: Iterable[Spread]) -> Obstacle | None:
    """Offers to make a soft zone rule hard, if the replacement would then get a new node. Or says why not."""
    soft = [rule for rule in rules if not rule.hard and rule.key in labels.ZONE_KEYS]
    if not soft:
        return None
    kept = [rule for rule in pod.spec.rules.spread if rule not in soft]
    hardened = replace(pod.spec.rules, spread=(*kept, *(replace(rule, hard=True) for rule in soft)))
    strict = replace(pod, spec=replace(pod.spec, rules=hardened))
    found = None if fits_standing_room(state, strict) else prospect(state, strict)
    if found is None:
        return None
    if isinstance(found, Obstacle):
        return Obstacle(found.code, f"A hard rule would not do either. {found.message}", found.fields)
    message = (
        "An autoscaler adds no node for a soft rule. With the hard rule (spread=hard), "
        f"a replacement would get {pools.describe([found.needed])}."
    )
    return Obstacle(ObstacleCode.WOULD_NOT_HELP, message, {"constraints": "spread=hard"})
