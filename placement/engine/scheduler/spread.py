"""Counts pods per domain the way the scheduler's PodTopologySpread plugin does."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from placement.engine.cluster import kinds, labels, selectors
from placement.engine.cluster.objects import Pod
from placement.engine.cluster.rules import Spread
from placement.engine.cluster.selectors import Selector, matches
from placement.engine.scheduler.nodeset import NodeSet
from placement.engine.scheduler.state import ClusterState, PodsByNode

_BUILT_IN_RULES = (Spread(labels.HOSTNAME, 3, hard=False), Spread(labels.ZONE, 5, hard=False))
_COUNTED = attrgetter("counted")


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


class Scope(NamedTuple):
    """What a rule counts for one pod, wherever the other pods are."""

    rule: Spread
    eligible: NodeSet
    # None counts no pod.
    selector: Selector | None
    counts_itself: bool
    # By position, the domain in which a pod on that node is counted, if any.
    domain_of: list[str | None]


def for_siblings(state: ClusterState, pod: Pod, rules: tuple[Spread, ...]) -> tuple[Spread, ...]:
    """Gives default rules a selector for the pods of the same ReplicaSet or StatefulSet, as they have none.

    Returns no rules for a pod that the scheduler's defaults do not cover.
    """
    if pod.controller is None or not kinds.of(pod.controller.kind).gets_default_spread:
        return ()
    question = pod.namespace, pod.controller, tuple(pod.labels.items()), rules
    known: tuple[Spread, ...] | None = state.spread_answers.get(question)
    if known is None:
        known = state.spread_answers[question] = _with_own_selector(state, pod, rules)
    return known


def _with_own_selector(state: ClusterState, pod: Pod, rules: tuple[Spread, ...]) -> tuple[Spread, ...]:
    owner = state.snapshot.top_owner(pod)
    # Not from `snapshot.workloads`, which a drill's copy of the snapshot would have to work out from all its pods.
    workload = state.snapshot.objects(kinds.of(owner.kind).mirrored_as).get((owner.namespace, owner.name))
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


def _scope(state: ClusterState, pod: Pod, rule: Spread, *, for_score: bool = False) -> Scope:
    selector = rule.selector_for(pod.labels)
    # The score counts the pods of a host whether or not that host is eligible.
    eligible = state.index.all if for_score and rule.key == labels.HOSTNAME else eligible_nodes(state, pod, rule)
    domain_of = state.index.domain_names(rule.key, eligible)
    # An empty selector matches the pod itself, yet the scheduler counts nothing with it.
    return Scope(rule, eligible, selector or None, matches(selector, pod.labels), domain_of)


def _template_of(pod: Pod) -> Hashable:
    """Everything about a pod that its scopes depend on, so that replicas can share them."""
    return pod.namespace, pod.controller, pod.spec, *pod.labels.items()


def hard_scopes(state: ClusterState, pod: Pod) -> list[Scope]:
    """Returns the scope of each rule that can keep the pod off a node."""
    hard = [rule for rule in rules_of(state, pod) if rule.hard]
    if not hard:
        return []
    question = "hard", _template_of(pod)
    known: list[Scope] | None = state.spread_answers.get(question)
    if known is None:
        known = state.spread_answers[question] = [_scope(state, pod, rule) for rule in hard]
    return known


def soft_scopes(state: ClusterState, pod: Pod) -> tuple[list[Scope], NodeSet]:
    """Returns the scope of each rule that the pod is scored by, and the nodes that they score. Any other scores 0."""
    question = "soft", _template_of(pod)
    known: tuple[list[Scope], NodeSet] | None = state.spread_answers.get(question)
    if known is None:
        known = state.spread_answers[question] = _soft_scopes(state, pod)
    return known


def _soft_scopes(state: ClusterState, pod: Pod) -> tuple[list[Scope], NodeSet]:
    rules = rules_of(state, pod)
    scored = state.index.all
    for rule in rules:
        if not rule.hard:
            scored &= state.index.carrying(rule.key)
    # The built-in rules also score a node that lacks one of their keys.
    if not rules and state.snapshot.default_spread is None:
        rules = for_siblings(state, pod, _BUILT_IN_RULES)
    return [_scope(state, pod, rule, for_score=True) for rule in rules if not rule.hard], scored


def pods_by_domain(domain_of: list[str | None], counts: Iterable[PodsByNode]) -> dict[str, int]:
    """Adds up the pods by the domain of their node. A domain with none has no entry."""
    found: dict[str, int] = {}
    for pods_by_node in counts:
        for position, pods in pods_by_node.items():
            if (domain := domain_of[position]) is not None:
                found[domain] = found.get(domain, 0) + pods
    return found


def occupied(state: ClusterState, namespace: str, scope: Scope) -> dict[str, int]:
    """Returns the number of pods that the scope counts in each domain that has any."""
    return pods_by_domain(scope.domain_of, map(_COUNTED, state.groups(namespace, scope.selector)))


def count(state: ClusterState, pod: Pod, rule: Spread) -> Count:
    """Counts the pods that the rule selects in each domain, as the scheduler would when placing this pod."""
    return count_within(state, pod.namespace, _scope(state, pod, rule))


def count_within(state: ClusterState, namespace: str, scope: Scope) -> Count:
    domains = state.index.domains_within(scope.rule.key, scope.eligible)
    return Count(scope.rule, scope.eligible, domains, occupied(state, namespace, scope), scope.counts_itself)


def is_effective(state: ClusterState, pod: Pod, rule: Spread) -> bool:
    """Whether the rule has domains to spread over and counts the pod that carries it."""
    selector = rule.selector_for(pod.labels)
    return bool(selector) and matches(selector, pod.labels) and bool(state.index.carrying(rule.key))
