"""Reads the policy that a workload has now out of its placement rules."""

from collections.abc import Iterable

from placement.engine.cluster import labels, selectors
from placement.engine.cluster.objects import Pod, Workload
from placement.engine.cluster.rules import PodTerm, Rules, Spread
from placement.engine.cluster.selectors import Selector
from placement.engine.constraints import fields, zone_info
from placement.engine.constraints.policy import HostMode, Policy, SpreadMode
from placement.engine.scheduler.state import ClusterState


def rule_on(rules: Rules, key: str) -> Spread | None:
    """Returns the spread rule on this key. If there is both a hard and a soft one, the hard one decides."""
    return min((rule for rule in rules.spread if rule.key == key), key=lambda rule: not rule.hard, default=None)


def zone_rule(state: ClusterState, workload: Workload, rules: Rules) -> Spread | None:
    """Returns the spread rule that a policy's spread, max-skew and min-domains refer to."""
    # A key that no node has, such as `zone`, was meant as the zone rule, and a fix must replace it.
    misspelt = [rule.key for rule in rules.spread if "zone" in rule.key.lower() and not state.index.carrying(rule.key)]
    chosen = workload.placement.get(labels.TOPOLOGY_KEY, "")
    for key in (chosen, state.snapshot.zone_label, *labels.ZONE_KEYS, *misspelt):
        if rule := rule_on(rules, key):
            return rule
    return None


def repels_itself(term: PodTerm, pod: Pod, keys: Iterable[str]) -> bool:
    """Whether the term is an anti-affinity, on one of these keys, against pods like this one."""
    own_namespace = not term.namespaces or pod.namespace in term.namespaces
    return term.anti and term.key in keys and own_namespace and selectors.matches(term.selector, pod.labels)


def self_repelling_terms(pod: Pod, keys: Iterable[str]) -> list[PodTerm]:
    return [term for term in pod.spec.rules.pod_terms if repels_itself(term, pod, keys)]


def host_mode(pod: Pod) -> HostMode | None:
    """Returns how the pod keeps its replicas on different hosts.

    That is None for a required anti-affinity, which no value of `hosts` writes or removes.
    """
    if rule := rule_on(pod.spec.rules, labels.HOSTNAME):
        return "hard" if rule.hard else "soft"
    terms = self_repelling_terms(pod, [labels.HOSTNAME])
    if any(term.weight for term in terms):
        return "anti-affinity"
    return None if terms else "off"


def _limit(state: ClusterState, terms: Iterable[Selector], keys: tuple[str, ...]) -> tuple[str, ...]:
    """Returns the values of `keys` that the terms admit, or none if some term admits any value."""
    existing: set[str] = set()
    for key in keys:
        existing.update(state.index.domains(key))
    admitted: set[str] = set()
    for term in terms:
        limits = [limit for limit in term if limit.key in keys and limit.operator in ("In", "NotIn")]
        if not limits:
            return ()
        for value in existing.union(*(limit.values for limit in limits)):
            if all(limit.accepts(value) for limit in limits):
                admitted.add(value)
    return tuple(sorted(admitted))


def is_zone_preference(term: Selector) -> bool:
    return len(term) == 1 and term[0].key in labels.ZONE_KEYS and term[0].operator == "In"


def _preferred_zones(rules: Rules) -> tuple[str, ...]:
    zones: set[str] = set()
    for _, term in rules.preferred_nodes:
        if is_zone_preference(term):
            zones.update(term[0].values)
    return tuple(sorted(zones))


def _spread_mode(rule: Spread | None) -> SpreadMode:
    if rule is None:
        return "off"
    return "hard" if rule.hard else "soft"


def policy_of(state: ClusterState, workload: Workload, pod: Pod) -> Policy:
    """Returns the policy that the workload has now. `pod` is its template, or one of its pods if it has none."""
    rules = pod.spec.rules
    terms = [rules.node_selector + term for term in rules.node_terms or () if term] or [rules.node_selector]
    zone = zone_rule(state, workload, rules)
    host = rule_on(rules, labels.HOSTNAME)
    even = workload.placement.get(labels.SCALE_DOWN) == "even"
    image = workload.placement.get(labels.EXPOSE_ZONE)
    return Policy(
        zones=_limit(state, terms, labels.ZONE_KEYS),
        regions=_limit(state, terms, labels.REGION_KEYS) or None,
        prefer_zones=_preferred_zones(rules) or None,
        spread=_spread_mode(zone),
        max_skew=zone.max_skew if zone else None,
        min_domains=zone.min_domains if zone and zone.min_domains > 1 else None,
        topology_key=zone.key if zone and zone.key != state.snapshot.zone_label else None,
        hosts=host_mode(pod),
        host_skew=host.max_skew if host else None,
        max_unavailable=workload.placement.get(fields.MAX_UNAVAILABLE),
        scale_down="even" if even and workload.traits.scales_down_by_cost else None,
        expose_zone="on" if image else None,
        expose_zone_image=image if image != zone_info.DEFAULT_IMAGE else None,
    )
