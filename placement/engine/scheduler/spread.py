"""Counts pods per domain the way the scheduler's PodTopologySpread plugin does."""

from dataclasses import dataclass

from msgspec.structs import replace

from placement.engine.cluster import kinds, selectors
from placement.engine.cluster.objects import Pod
from placement.engine.cluster.rules import Spread
from placement.engine.cluster.selectors import matches
from placement.engine.scheduler.nodeset import NodeSet
from placement.engine.scheduler.state import ClusterState


@dataclass(slots=True)
class Count:
    """One rule's arithmetic, as seen by one pod."""

    rule: Spread
    eligible: NodeSet
    domains: tuple[str, ...]
    # Only domains that hold a counted pod: a host rule has a thousand that hold none.
    occupied: dict[str, int]
    counts_itself: bool

    @property
    def lowest(self) -> int:
        return 0 if len(self.occupied) < len(self.domains) else min(self.occupied.values(), default=0)

    @property
    def minimum(self) -> int:
        """The count that the filter measures skew from, which is 0 while there are fewer domains than minDomains."""
        return 0 if len(self.domains) < self.rule.min_domains else self.lowest

    @property
    def skew(self) -> int:
        return max(self.occupied.values(), default=0) - self.minimum

    @property
    def full_domains(self) -> list[str]:
        """Domains in which one more such pod would exceed maxSkew."""
        most = self.minimum + self.rule.max_skew - self.counts_itself
        return [domain for domain, pods in self.occupied.items() if pods > most]

    def per_domain(self) -> dict[str, int]:
        return dict.fromkeys(self.domains, 0) | self.occupied


def for_siblings(state: ClusterState, pod: Pod, rules: tuple[Spread, ...]) -> tuple[Spread, ...]:
    """Gives default rules a selector for the pods of the same ReplicaSet or StatefulSet, as they have none.

    Returns no rules for a pod that the scheduler's defaults do not cover.
    """
    if pod.controller is None or not kinds.of(pod.controller.kind).gets_default_spread:
        return ()
    question = pod.namespace, pod.controller, tuple(pod.labels.items()), rules
    if (known := state.sibling_rules.get(question)) is None:
        known = state.sibling_rules[question] = _with_own_selector(state, pod, rules)
    return known


def _with_own_selector(state: ClusterState, pod: Pod, rules: tuple[Spread, ...]) -> tuple[Spread, ...]:
    workload = state.snapshot.workloads.get(state.snapshot.top_owner(pod))
    if workload and workload.selector:
        own_pods = selectors.from_manifest(workload.selector)
    else:
        own_pods = selectors.equal_to(pod.labels)
    same_revision = selectors.narrowed(own_pods, kinds.HASH_LABELS.values(), pod.labels)
    return tuple(replace(rule, selector=same_revision) for rule in rules)


def rules_of(state: ClusterState, pod: Pod) -> tuple[Spread, ...]:
    """Returns the pod's own spread rules, or else those that the scheduler is configured with."""
    configured = state.snapshot.default_spread
    return pod.spec.rules.spread or (for_siblings(state, pod, configured) if configured else ())


def eligible_nodes(state: ClusterState, pod: Pod, rule: Spread) -> NodeSet:
    """Returns the nodes whose domains and pods the rule counts."""
    index = state.index
    nodes = index.carrying(rule.key)
    for other in rules_of(state, pod):
        if other.hard == rule.hard:
            nodes &= index.carrying(other.key)
    if rule.honor_affinity:
        nodes &= index.allowed(pod.spec)
    if rule.honor_taints:
        nodes &= ~index.barred_by_taints(pod.spec)
    return nodes


def count(state: ClusterState, pod: Pod, rule: Spread) -> Count:
    """Counts the pods that the rule selects in each domain, as the scheduler would when placing this pod."""
    eligible = eligible_nodes(state, pod, rule)
    selector = rule.selector_for(pod.labels)
    domain_of = state.index.domain_names(rule.key, eligible)
    occupied: dict[str, int] = {}
    # An empty selector matches the pod itself, yet the scheduler counts nothing with it.
    for group in state.groups(pod.namespace, selector or None):
        for position, pods in group.counted.items():
            if (domain := domain_of[position]) is not None:
                occupied[domain] = occupied.get(domain, 0) + pods
    domains = state.index.domains_within(rule.key, eligible)
    return Count(rule, eligible, domains, occupied, counts_itself=matches(selector, pod.labels))


def is_effective(state: ClusterState, pod: Pod, rule: Spread) -> bool:
    """Whether the rule has domains to spread over and counts the pod that carries it."""
    selector = rule.selector_for(pod.labels)
    return bool(selector) and matches(selector, pod.labels) and bool(state.index.carrying(rule.key))
