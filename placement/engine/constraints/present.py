"""Reads the policy that a workload has now out of its placement rules."""

from collections.abc import Iterable

from placement.engine.cluster import labels, selectors
from placement.engine.cluster.kinds import DEPLOYMENT
from placement.engine.cluster.objects import Pod, Workload
from placement.engine.cluster.rules import PodTerm, Rules, Spread
from placement.engine.cluster.selectors import Selector
from placement.engine.constraints import fields, zone_info
from placement.engine.constraints.policy import HostMode, Policy
from placement.engine.scheduler.state import ClusterState


def rule_on(rules: Rules, key: str) -> Spread | None:
    """Of a hard and a soft rule on one key, the hard one decides."""
    return min((rule for rule in rules.spread if rule.key == key), key=lambda rule: not rule.hard, default=None)


def zone_rule(state: ClusterState, workload: Workload, rules: Rules) -> Spread | None:
    """The rule that the zone keys of a policy edit."""
    # A key that no node has, such as `zone`, was meant as the zone rule, and a fix must replace it.
    misspelt = [each.key for each in rules.spread if "zone" in each.key.lower() and not state.index.carrying(each.key)]
    chosen = workload.placement.get(labels.TOPOLOGY_KEY, "")
    for key in (chosen, state.snapshot.zone_label, *labels.ZONE_KEYS, *misspelt):
        if rule := rule_on(rules, key):
            return rule
    return None


def repels_itself(term: PodTerm, pod: Pod, keys: Iterable[str]) -> bool:
    own_namespace = not term.namespaces or pod.namespace in term.namespaces
    return term.anti and term.key in keys and own_namespace and selectors.matches(term.selector, pod.labels)


def self_repelling_terms(pod: Pod, keys: Iterable[str]) -> list[PodTerm]:
    return [term for term in pod.spec.rules.pod_terms if repels_itself(term, pod, keys)]


def host_mode(pod: Pod) -> HostMode | None:
    """None for a required anti-affinity, which is a host rule that no policy value writes or removes."""
    if rule := rule_on(pod.spec.rules, labels.HOSTNAME):
        return "hard" if rule.hard else "soft"
    terms = self_repelling_terms(pod, [labels.HOSTNAME])
    if any(term.weight for term in terms):
        return "anti-affinity"
    return None if terms else "off"


def _limit(state: ClusterState, terms: Iterable[Selector], keys: tuple[str, ...]) -> tuple[str, ...]:
    """The values of `keys` that the terms admit; empty when some term admits any."""
    existing = {value for key in keys for value in state.index.domains(key)}
    admitted: set[str] = set()
    for term in terms:
        limits = [each for each in term if each.key in keys and each.operator in ("In", "NotIn")]
        if not limits:
            return ()
        candidates = existing.union(*(each.values for each in limits))
        admitted |= {value for value in candidates if all(each.accepts(value) for each in limits)}
    return tuple(sorted(admitted))


def is_zone_preference(term: Selector) -> bool:
    return len(term) == 1 and term[0].key in labels.ZONE_KEYS and term[0].operator == "In"


def policy_of(state: ClusterState, workload: Workload, pod: Pod) -> Policy:
    """`pod` is the workload's template, or one of its pods if we have no template."""
    rules = pod.spec.rules
    terms = [rules.node_selector + term for term in rules.node_terms or () if term] or [rules.node_selector]
    preferred = {zone for _, term in rules.preferred_nodes if is_zone_preference(term) for zone in term[0].values}
    zone, host = zone_rule(state, workload, rules), rule_on(rules, labels.HOSTNAME)
    even = workload.placement.get(labels.SCALE_DOWN) == "even"
    image = workload.placement.get(labels.EXPOSE_ZONE)
    return Policy(
        zones=_limit(state, terms, labels.ZONE_KEYS),
        regions=_limit(state, terms, labels.REGION_KEYS) or None,
        prefer_zones=tuple(sorted(preferred)) or None,
        spread="off" if zone is None else "hard" if zone.hard else "soft",
        max_skew=zone.max_skew if zone else None,
        min_domains=zone.min_domains if zone and zone.min_domains > 1 else None,
        topology_key=zone.key if zone and zone.key != state.snapshot.zone_label else None,
        hosts=host_mode(pod),
        host_skew=host.max_skew if host else None,
        max_unavailable=workload.placement.get(fields.MAX_UNAVAILABLE),
        scale_down="even" if even and workload.kind == DEPLOYMENT else None,
        expose_zone="on" if image else None,
        expose_zone_image=image if image != zone_info.DEFAULT_IMAGE else None,
    )
