"""The scheduler's default scores: which of the feasible nodes it will choose."""

import math
from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from placement.engine.cluster import labels
from placement.engine.cluster.objects import Pod
from placement.engine.cluster.rules import PodTerm, Spread
from placement.engine.scheduler import spread
from placement.engine.scheduler.fit import fit
from placement.engine.scheduler.nodeset import NodeSet, Numbers, from_flags
from placement.engine.scheduler.state import SCORED_CPU, SCORED_MEMORY, ClusterState, PodsByNode

# From this release, a pod that requests nothing is not scored for balance.
_BEST_EFFORT_UNBALANCED_FROM = 33
_BUILT_IN_RULES = (Spread(labels.HOSTNAME, 3, hard=False), Spread(labels.ZONE, 5, hard=False))


# Throughout, `at` holds the positions of the nodes that are being scored, and each result lines up with it.
def _scores(state: ClusterState, pod: Pod, feasible: NodeSet) -> tuple[Numbers, Numbers]:
    """Returns the positions of the feasible nodes, and their total scores up to a constant."""
    at = state.index.flags(feasible).nonzero()[0]
    question = pod.spec.requests, pod.spec.scored_requests
    total = state.by_load(question, partial(_resources, state, pod))[at]
    for weight, points in (
        (2, _spread(state, pod, feasible, at)),
        (3, _taints(state, pod, at)),
        (2, _node_affinity(state, pod, at)),
        (2, _pod_affinity(state, pod, at)),
    ):
        # A plugin that scores every node alike returns a plain number, most often 0.
        if not isinstance(points, int) or points:
            total += weight * points
    return at, total


def top_nodes(state: ClusterState, pod: Pod, feasible: NodeSet, margin: int = 0) -> NodeSet:
    """Returns the nodes among which the scheduler picks at random, and those within `margin` points of them."""
    if feasible.bit_count() <= 1:
        return feasible
    at, total = _scores(state, pod, feasible)
    flags = np.zeros(len(state.index.nodes), dtype=np.bool_)
    flags[at[total >= total.max() - margin]] = True
    return from_flags(flags)


def place(state: ClusterState, pod: Pod, *, last_of_ties: bool = False) -> Pod | None:
    """Binds the pod to a best node, as the scheduler might. Returns the bound pod, or None if it would stay Pending."""
    feasible = fit(state, pod).feasible
    if not feasible:
        return None
    position = feasible.bit_length() - 1
    if feasible.bit_count() > 1:
        at, total = _scores(state, pod, feasible)
        if last_of_ties:
            at, total = at[::-1], total[::-1]
        position = int(at[total.argmax()])
    bound = replace(pod, node=state.index.nodes[position].name, phase="Running", ready=True)
    state.add(bound)
    return bound


def _resources(state: ClusterState, pod: Pod, at: Numbers | slice) -> Numbers:
    """Returns the sum of the scheduler's LeastAllocated and BalancedAllocation scores."""
    requests = dict(pod.spec.requests)
    free_percentages, used_fractions = [], []
    scored = zip(("cpu", "memory"), (SCORED_CPU, SCORED_MEMORY), pod.spec.scored_requests, strict=True)
    for resource, scored_resource, amount in scored:
        capacity = np.maximum(state.allocatable(resource)[at], 1)
        free_percentages.append(np.maximum(capacity - state.used(scored_resource)[at] - amount, 0) * 100 // capacity)
        used_fractions.append(np.minimum((state.used(resource)[at] + requests.get(resource, 0)) / capacity, 1))
    points: Numbers = (free_percentages[0] + free_percentages[1]) // 2
    best_effort = "cpu" not in requests and "memory" not in requests
    if not best_effort or (state.snapshot.minor_version or 99) < _BEST_EFFORT_UNBALANCED_FROM:
        points += ((1 - np.abs(used_fractions[0] - used_fractions[1]) * 0.5) * 100).astype(np.int64)
    return points


def _share_of_highest(state: ClusterState, at: Numbers, weighted: list[tuple[int, NodeSet]]) -> Numbers | int:
    """Adds up the weights of the sets that each node is in, and scales the highest sum to 100."""
    if not weighted:
        return 0
    raw = np.zeros(len(at), dtype=np.int64)
    for weight, nodes in weighted:
        raw += weight * state.index.flags(nodes)[at]
    return raw * 100 // max(int(raw.max()), 1)


def _taints(state: ClusterState, pod: Pod, at: Numbers) -> Numbers | int:
    untolerated = state.index.untolerated(pod.spec).items()
    avoided = [(1, nodes) for taint, nodes in untolerated if taint.effect == "PreferNoSchedule"]
    return -_share_of_highest(state, at, avoided)


def _node_affinity(state: ClusterState, pod: Pod, at: Numbers) -> Numbers | int:
    preferred = pod.spec.rules.preferred_nodes
    return _share_of_highest(state, at, [(weight, state.index.matching_terms([term])) for weight, term in preferred])


def _per_node(state: ClusterState, key: str, counts: Iterable[PodsByNode], at: Numbers, among: NodeSet) -> Numbers:
    """Returns, for each node at the positions, how many of the counted pods are in its domain.

    Only pods on the nodes `among` count.
    """
    index = state.index
    positions: list[int] = []
    pods: list[int] = []
    for pods_by_node in counts:
        positions += pods_by_node
        pods += pods_by_node.values()
    per_domain = np.zeros(len(index.domains(key)) + 1, dtype=np.int64)
    np.add.at(per_domain, index.domain_numbers(key, among).take(positions), np.array(pods, dtype=np.int64))
    per_domain[0] = 0
    return per_domain.take(index.domain_numbers(key, index.all).take(at))


def _scoring_terms(state: ClusterState, pod: Pod) -> Iterator[tuple[PodTerm, list[PodsByNode]]]:
    """Yields each term that draws the pod or pushes it away, with the pods that it does so to or from."""
    for term in pod.spec.rules.pod_terms:
        if term.weight:
            yield term, [group.present for group in state.groups_for_term(term, pod.namespace)]
    # A running pod's required affinity attracts with weight 1; its required anti-affinity is a filter.
    for holders in state.holders_matching(pod):
        if holders.term.weight or not holders.term.anti:
            yield holders.term, [holders.present]


def _pod_affinity(state: ClusterState, pod: Pod, at: Numbers) -> Numbers | int:
    terms = list(_scoring_terms(state, pod))
    if not terms:
        return 0
    raw = np.zeros(len(at), dtype=np.int64)
    for term, counts in terms:
        weight = -term.weight if term.anti else (term.weight or 1)
        raw += weight * _per_node(state, term.key, counts, at, state.index.all)
    raw -= raw.min()
    return raw * 100 // max(int(raw.max()), 1)


def _spread(state: ClusterState, pod: Pod, feasible: NodeSet, at: Numbers) -> Numbers | int:
    index = state.index
    own_rules = spread.rules_of(state, pod)
    rules = tuple(rule for rule in own_rules if not rule.hard)
    scored = feasible
    if own_rules:
        # A node that lacks one of the keys scores 0. The built-in rules ask for no such thing.
        for rule in rules:
            scored &= index.carrying(rule.key)
    elif state.snapshot.default_spread is None:
        rules = spread.for_siblings(state, pod, _BUILT_IN_RULES)
    if not rules or not scored:
        return 0
    raw = np.zeros(len(at))
    for rule in rules:
        cost = _spread_cost(state, pod, rule, scored, at)
        labelled = index.carrying(rule.key)
        if feasible & ~labelled:
            cost *= index.flags(labelled)[at]
        raw += cost
    rounded = (raw + 0.5).astype(np.int64)
    if scored == feasible:
        return _lowest_first(rounded)
    is_scored = index.flags(scored)[at]
    points = np.zeros(len(at), dtype=np.int64)
    points[is_scored] = _lowest_first(rounded[is_scored])
    return points


def _spread_cost(state: ClusterState, pod: Pod, rule: Spread, scored: NodeSet, at: Numbers) -> NDArray[np.float64]:
    """Returns one soft rule's cost for each node: the pods in its domain, weighted by the number of domains."""
    index = state.index
    if rule.key == labels.HOSTNAME:
        among = index.all
        domains = scored.bit_count()
    else:
        among = spread.eligible_nodes(state, pod, rule)
        domains = sum(1 for domain in index.domains(rule.key).values() if domain & scored)
        if scored & ~index.carrying(rule.key):
            # The nodes without the label form one more domain.
            domains += 1
    groups = state.groups(pod.namespace, rule.selector_for(pod.labels) or None)
    pods = _per_node(state, rule.key, (group.counted for group in groups), at, among)
    return pods * math.log(domains + 2) + (rule.max_skew - 1)


def _lowest_first(costs: Numbers) -> Numbers | int:
    """Turns costs into scores, of which the lowest cost gets 100."""
    highest, lowest = int(costs.max()), int(costs.min())
    return 100 * (highest + lowest - costs) // highest if highest else 100
