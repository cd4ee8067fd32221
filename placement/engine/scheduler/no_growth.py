"""Says why no pool gives a pod a new node, and where that is not certain."""

from enum import StrEnum

from placement.engine.cluster import labels, wording
from placement.engine.cluster.objects import Pod
from placement.engine.cluster.pools import NODES, Autoscaler, Offer, Pool
from placement.engine.cluster.reasons import Reason
from placement.engine.cluster.selectors import Requirement
from placement.engine.scheduler import growth, karpenter, offers
from placement.engine.scheduler.fit import Cause
from placement.engine.scheduler.offers import Catalogue
from placement.engine.scheduler.state import ClusterState

# Karpenter can give a node any value of such a label that its pool does not rule out.
_WELL_KNOWN = ("karpenter.", "kubernetes.io/arch", "kubernetes.io/os", "node.kubernetes.io/instance-type")


class NoGrowth(StrEnum):
    AT_LIMIT = "pool-at-limit"
    ZONE_NOT_OFFERED = "zone-not-offered"
    WAITS_FOR_ZONE = "autoscaler-waits-for-zone"
    STOPPED = "pool-stopped"
    TOO_SMALL = "nodes-too-small"
    PASSED_OVER = "priority-too-low"


def reasons(state: ClusterState, pod: Pod) -> list[Reason]:
    """Returns a reason for each pool that the pod might have counted on. Each code is a NoGrowth."""
    if not state.grows:
        return []
    catalogue = offers.of(state)
    found = [_reason(state, catalogue, pool, pod) for pool in catalogue.pools.values()]
    return [reason for reason in found if reason]


def sentence(state: ClusterState, pod: Pod) -> str:
    """The reasons as the continuation of an account of the present nodes, without a final stop. Blank for none."""
    found = list(dict.fromkeys(reason.message for reason in reasons(state, pod)))
    return f". No new node: {'; '.join(found[:3])}" if found else ""


def _reason(state: ClusterState, catalogue: Catalogue, pool: Pool, pod: Pod) -> Reason | None:
    def reason(code: NoGrowth, message: str, **fields: object) -> Reason:
        return Reason(code, message, {"pool": pool.name, **fields})

    def of_pool(found: list[Offer]) -> list[Offer]:
        return [offer for offer in found if offer.pool == pool.name]

    suiting = of_pool(catalogue.suiting(pod))
    alive = [zone for zone in pool.zones if zone not in catalogue.lost_zones]
    if not suiting and of_pool(catalogue.barred_only_by(pod, Cause.RESOURCES)):
        return reason(NoGrowth.TOO_SMALL, f"the nodes of pool {pool.name} are too small for it")
    if not suiting and (not pod.claims or not of_pool(catalogue.barred_only_by(pod, Cause.VOLUME))):
        # It was never meant for this pod, unless only its zones rule it out.
        if not _names_only_zones(pod):
            return None
    elif pool.name in catalogue.stopped:
        return reason(NoGrowth.STOPPED, f"pool {pool.name} does not grow ({catalogue.stopped[pool.name]})")
    if suiting and growth.is_passed_over(pool, pod):
        return reason(NoGrowth.PASSED_OVER, "Cluster Autoscaler adds no node for a pod with a priority below -10")
    zones = {offer.zone for offer in suiting} - catalogue.lost_zones - growth.barred_zones(state, pod)
    if zones and pool.autoscaler is Autoscaler.KARPENTER:
        aim = karpenter.aim(state, catalogue, pool, pod, frozenset(offer.zone for offer in suiting))
        if aim.waits_for in catalogue.lost_zones:
            message = (
                f"Karpenter keeps waiting for zone {aim.waits_for}, which its pools still offer and the hard spread "
                f"rule finds emptiest, whatever nodeTaintsPolicy says. Take {aim.waits_for} out of the NodePools "
                "during the outage, or keep room standing"
            )
            return reason(NoGrowth.WAITS_FOR_ZONE, message, zone=aim.waits_for)
        zones &= aim.zones
    for offer in suiting:
        if offer.zone in zones and (resource := growth.exceeded_limit(state, pool, offer)):
            limit = pool.limits[resource]
            amount = (
                wording.plural(limit, "node") if resource == NODES else f"{wording.amount(resource, limit)} {resource}"
            )
            return reason(
                NoGrowth.AT_LIMIT, f"pool {pool.name} is at its limit of {amount}", resource=resource, limit=limit
            )
    # Where every zone that is left is on offer, the cause is in the rules, and the account of the nodes gives it.
    if zones or set(state.index.zones) - catalogue.lost_zones - {labels.NO_ZONE} <= set(alive):
        return None
    offered = wording.listed(map(wording.zone_name, pool.zones))
    return reason(NoGrowth.ZONE_NOT_OFFERED, f"pool {pool.name} offers only {offered}", zones=list(pool.zones))


def _required(pod: Pod) -> list[tuple[Requirement, ...]]:
    rules = pod.spec.rules
    return [(*rules.node_selector, *term) for term in rules.node_terms or [()]]


def _names_only_zones(pod: Pod) -> bool:
    return any(term and all(required.key in labels.ZONE_KEYS for required in term) for term in _required(pod))


def doubt(state: ClusterState, pod: Pod) -> str:
    """Says how a pool might give the pod a node of a sort that the cluster has no sample of, or returns a blank."""
    if not state.grows:
        return ""
    catalogue = offers.of(state)
    for pool in catalogue.pools.values():
        if pool.name in catalogue.stopped or not set(pool.zones) - catalogue.lost_zones:
            continue
        if any(pool.used.get(resource, 0) >= limit for resource, limit in pool.limits.items()):
            continue
        if not pool.sizes:
            return growth.may_add(pool, pool.doubt or "the size of its nodes is unknown")
        if pool.autoscaler is Autoscaler.KARPENTER and _may_have_another_sort(catalogue, pool, pod):
            return growth.may_add(pool, "only of an instance type that it has no node of")
    return ""


def _may_have_another_sort(catalogue: Catalogue, pool: Pool, pod: Pod) -> bool:
    if any(offer.pool == pool.name for offer in catalogue.suiting(pod)):
        return False
    for offer in catalogue.barred_only_by(pod, Cause.RESOURCES, Cause.NODE_AFFINITY):
        if offer.pool == pool.name and offer.zone not in catalogue.lost_zones:
            for term in _required(pod):
                if all(_may_meet(catalogue, pool, offer, required) for required in term):
                    return True
    return False


def _may_meet(catalogue: Catalogue, pool: Pool, offer: Offer, required: Requirement) -> bool:
    if required.accepts(catalogue.label(offer, required.key)):
        return True
    on_key = [own for own in pool.requirements if own.key == required.key]
    if required.key in labels.ZONE_KEYS or not (on_key or required.key.startswith(_WELL_KNOWN)):
        return False
    listed = [value for each in (required, *on_key) if each.operator == "In" for value in each.values]
    return not listed or any(all(each.accepts(value) for each in (required, *on_key)) for value in listed)
