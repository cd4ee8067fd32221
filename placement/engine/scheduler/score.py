"""The scheduler's default scores: which of the feasible nodes it will choose."""

import math
from collections.abc import Iterable
from functools import partial

import numpy as np
from msgspec.structs import replace

from placement.engine.cluster import labels
from placement.engine.cluster.objects import Pod
from placement.engine.cluster.rules import Spread
from placement.engine.scheduler import spread
from placement.engine.scheduler.fit import fit
from placement.engine.scheduler.nodeset import NodeSet, Numbers, from_flags
from placement.engine.scheduler.state import SCORED_CPU, SCORED_MEMORY, ClusterState, PodsByNode

# From this release, a pod that requests nothing is not scored for balance.
_BEST_EFFORT_UNBALANCED_FROM = 33
_BUILT_IN_RULES = (Spread(labels.HOSTNAME, 3, hard=False), Spread(labels.ZONE, 5, hard=False))


def _scores(state: ClusterState, pod: Pod, feasible: NodeSet) -> tuple[Numbers, Numbers]:
    """The feasible nodes' positions and their total scores, up to a constant."""
    at = state.index.flags(feasible).nonzero()[0]
    question = pod.spec.requests, pod.spec.scored_requests
    total = state.by_load(question, partial(_resources, state, pod))[at]
    for weight, points in (
        (2, _spread(state, pod, feasible, at)),
        (3, _taints(state, pod, at)),
        (2, _node_affinity(state, pod, at)),
        (2, _pod_affinity(state, pod, at)),
    ):
        if not isinstance(points, int) or points:
            total += weight * points
    return at, total


def top_nodes(state: ClusterState, pod: Pod, feasible: NodeSet, margin: int = 0) -> NodeSet:
    """The nodes among which the scheduler picks at random, and those within `margin` points of them."""
    if feasible.bit_count() <= 1:
        return feasible
    at, total = _scores(state, pod, feasible)
    flags = np.zeros(len(state.index.nodes), dtype=np.bool_)
    flags[at[total >= total.max() - margin]] = True
    return from_flags(flags)


def place(state: ClusterState, pod: Pod, *, last_of_ties: bool = False) -> Pod | None:
    """Binds the pod to a best node, as the scheduler might. None when it would stay Pending."""
    feasible = fit(state, pod).feasible
    if not feasible:
        return None
    position = feasible.bit_length() - 1
    if feasible.bit_count() > 1:
        at, total = _scores(state, pod, feasible)
        position = int(at[-1 - total[::-1].argmax() if last_of_ties else total.argmax()])
    bound = replace(pod, node=state.index.nodes[position].name, phase="Running", ready=True)
    state.add(bound)
    return bound


def _resources(state: ClusterState, pod: Pod, at: Numbers | slice) -> Numbers:
    """LeastAllocated plus BalancedAllocation."""
    requests = dict(pod.spec.requests)
    shares, fractions = [], []
    scored = zip(("cpu", "memory"), (SCORED_CPU, SCORED_MEMORY), pod.spec.scored_requests, strict=True)
    for resource, scored_resource, amount in scored:
        capacity = np.maximum(state.allocatable(resource)[at], 1)
        shares.append(np.maximum(capacity - state.used(scored_resource)[at] - amount, 0) * 100 // capacity)
        fractions.append(np.minimum((state.used(resource)[at] + requests.get(resource, 0)) / capacity, 1))
    points: Numbers = (shares[0] + shares[1]) // 2
    best_effort = "cpu" not in requests and "memory" not in requests
    if not best_effort or (state.snapshot.minor_version or 99) < _BEST_EFFORT_UNBALANCED_FROM:
        points += ((1 - np.abs(fractions[0] - fractions[1]) * 0.5) * 100).astype(np.int64)
    return points


def _share_of_highest(state: ClusterState, at: Numbers, weighted: list[tuple[int, NodeSet]]) -> Numbers | int:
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


def _per_node(state: ClusterState, key: str, tallies: Iterable[PodsByNode], at: Numbers, among: NodeSet) -> Numbers:
    """For each node at `at`, how many of the tallied pods on the nodes `among` are in its domain."""
    index = state.index
    positions: list[int] = []
    pods: list[int] = []
    for tally in tallies:
        positions += tally
        pods += tally.values()
    per_domain = np.zeros(len(index.domains(key)) + 1, dtype=np.int64)
    np.add.at(per_domain, index.domain_numbers(key, among).take(positions), np.array(pods, dtype=np.int64))
    per_domain[0] = 0
    return per_domain.take(index.domain_numbers(key, index.all).take(at))


def _pod_affinity(state: ClusterState, pod: Pod, at: Numbers) -> Numbers | int:
    pulls = [
        (term, [group.present for group in state.groups_for_term(term, pod.namespace)])
        for term in pod.spec.rules.pod_terms
        if term.weight
    ]
    # A running pod's required affinity attracts with weight 1; its required anti-affinity is a filter.
    holders = state.holders_matching(pod)
    pulls += [(each.term, [each.present]) for each in holders if each.term.weight or not each.term.anti]
    if not pulls:
        return 0
    raw = np.zeros(len(at), dtype=np.int64)
    for term, tallies in pulls:
        weight = -term.weight if term.anti else term.weight or 1
        raw += weight * _per_node(state, term.key, tallies, at, state.index.all)
    raw -= raw.min()
    return raw * 100 // max(int(raw.max()), 1)


def _spread(state: ClusterState, pod: Pod, feasible: NodeSet, at: Numbers) -> Numbers | int:
    index, own_rules = state.index, spread.rules_of(state, pod)
    rules = tuple(rule for rule in own_rules if not rule.hard)
    if not own_rules and state.snapshot.default_spread is None:
        rules = spread.for_siblings(state, pod, _BUILT_IN_RULES)
    scored = feasible
    for rule in rules if own_rules else ():
        scored &= index.carrying(rule.key)
    if not rules or not scored:
        return 0
    raw = np.zeros(len(at))
    for rule in rules:
        if rule.key == labels.HOSTNAME:
            among, domains = index.all, scored.bit_count()
        else:
            among = spread.eligible_nodes(state, pod, rule)
            domains = sum(1 for domain in index.domains(rule.key).values() if domain & scored)
            domains += bool(scored & ~index.carrying(rule.key))
        groups = state.groups(pod.namespace, rule.selector_for(pod.labels) or None)
        pods = _per_node(state, rule.key, (group.counted for group in groups), at, among)
        cost = pods * math.log(domains + 2) + (rule.max_skew - 1)
        raw += cost * index.flags(index.carrying(rule.key))[at] if feasible & ~index.carrying(rule.key) else cost
    rounded = (raw + 0.5).astype(np.int64)
    if scored == feasible:
        return _lowest_first(rounded)
    is_scored = index.flags(scored)[at]
    points = np.zeros(len(at), dtype=np.int64)
    points[is_scored] = _lowest_first(rounded[is_scored])
    return points


def _lowest_first(costs: Numbers) -> Numbers | int:
    highest, lowest = int(costs.max()), int(costs.min())
    return 100 * (highest + lowest - costs) // highest if highest else 100
