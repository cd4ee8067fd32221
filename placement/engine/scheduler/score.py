"""The scheduler's scores: which of the feasible nodes it will choose.

Only the score for resources differs from node to node. Every other one sorts the nodes into a few tiers, which are
worked out as sets of nodes, at a cost that hardly grows with the cluster.
"""

import math
from collections.abc import Iterator
from functools import lru_cache, partial
from typing import NamedTuple, TypeVar

import numpy as np
from msgspec.structs import replace

from placement.engine.cluster import labels
from placement.engine.cluster.objects import Pod
from placement.engine.cluster.profiles import Profile
from placement.engine.cluster.rules import PodTerm
from placement.engine.scheduler import spread
from placement.engine.scheduler.fit import feasible_nodes
from placement.engine.scheduler.nodeset import NodeIndex, NodeSet, Numbers, SmallNumbers, from_flags
from placement.engine.scheduler.state import ClusterState, PodsByNode

# From this release, a pod that requests nothing is not scored for balance.
_BEST_EFFORT_UNBALANCED_FROM = 33
_MOST_FOR_RESOURCES = 201
_SPREAD_WEIGHT = 2

Points = TypeVar("Points", int, float)
# Nodes by their points. No node is in two sets.
Tiers = dict[Points, NodeSet]


class _Leader(NamedTuple):
    """A tier in which some node may be among the best."""

    points: int
    nodes: NodeSet
    # Its best node's total and position. Of equal nodes, that is the first.
    highest: int
    position: int


def scores(state: ClusterState, pod: Pod, feasible: NodeSet) -> tuple[Numbers, Numbers]:
    """Returns the positions of the feasible nodes, and their total scores up to a constant."""
    total = _resource_points(state, pod).astype(np.int64)
    for points, nodes in _tiers(state, pod, feasible).items():
        total[state.index.flags(nodes)] += points
    at = state.index.flags(feasible).nonzero()[0]
    return at, total[at]


def are_guessed(state: ClusterState, pod: Pod) -> bool:
    """Whether the pod's scheduler weighs its scores in a way that is not published."""
    return state.snapshot.profile_of(pod) is Profile.OPTIMIZE_UTILIZATION


def top_nodes(state: ClusterState, pod: Pod, feasible: NodeSet, margin: int = 0) -> NodeSet:
    """Returns the nodes among which the scheduler picks at random, and those within `margin` points of them.

    A margin asks for every node that may win. Where the scores are a guess, that is any.
    """
    if feasible.bit_count() <= 1 or (margin and are_guessed(state, pod)):
        return feasible
    for_resources = _resource_points(state, pod)
    leaders = _leaders(state, for_resources, feasible, _tiers(state, pod, feasible), margin)
    enough = max(leader.highest for leader in leaders) - margin
    top = 0
    for leader in leaders:
        if leader.highest >= enough:
            top |= leader.nodes & from_flags(for_resources >= max(enough - leader.points, 0))
    return top


def place(state: ClusterState, pod: Pod, *, last_of_ties: bool = False) -> Pod | None:
    """Binds the pod to a best node of those that exist, as the scheduler might. Returns it bound, or None."""
    feasible = feasible_nodes(state, pod) & ~state.index.new
    if not feasible:
        return None
    if last_of_ties or feasible.bit_count() == 1:
        position = top_nodes(state, pod, feasible).bit_length() - 1
    else:
        leaders = _leaders(state, _resource_points(state, pod), feasible, _tiers(state, pod, feasible))
        _, position = min([(-leader.highest, leader.position) for leader in leaders])
    bound = replace(pod, node=state.index.nodes[position].name, phase="Running", ready=True)
    state.add(bound)
    return bound


def _leaders(
    state: ClusterState, for_resources: SmallNumbers, feasible: NodeSet, tiers: Tiers[int], margin: int = 0
) -> list[_Leader]:
    """Finds the best node of each tier, from the top down, until the rest cannot come within `margin` of the best."""
    leaders = []
    enough = -math.inf
    most_for_resources = state.index.highest(for_resources, feasible)[0] if len(tiers) > 2 else _MOST_FOR_RESOURCES
    for points in sorted(tiers, reverse=True):
        if points + most_for_resources < enough:
            break
        most, position = state.index.highest(for_resources, tiers[points])
        leaders.append(_Leader(points, tiers[points], points + most, position))
        enough = max(enough, points + most - margin)
    return leaders


def _resource_points(state: ClusterState, pod: Pod) -> SmallNumbers:
    """Returns, for every node, the sum of the scores for room and for balanced allocation, plus 1.

    The 1 changes no choice, and gives `NodeIndex.highest` the positive numbers that it needs.
    """
    packs = state.snapshot.profile_of(pod) is Profile.OPTIMIZE_UTILIZATION
    question = pod.spec.requests, pod.spec.scored_requests, packs
    return state.by_load(question, partial(_resource_points_at, state, *question))


@lru_cache(maxsize=1024)
def _as_column(requests: tuple[tuple[str, int], ...], scored_requests: tuple[int, int]) -> tuple[Numbers, bool]:
    """Returns a pod's amounts in the order of `load.SCORED_ROWS`, and whether it requests neither CPU nor memory."""
    stated = dict(requests)
    amounts = (*scored_requests, stated.get("cpu", 0), stated.get("memory", 0))
    return np.array(amounts, dtype=np.int64).reshape(-1, 1), "cpu" not in stated and "memory" not in stated


def _resource_points_at(
    state: ClusterState,
    requests: tuple[tuple[str, int], ...],
    scored_requests: tuple[int, int],
    packs: bool,
    at: Numbers | slice,
) -> SmallNumbers:
    amounts, best_effort = _as_column(requests, scored_requests)
    capacity, used = state.load.scored_capacity, state.load.scored_use
    if not isinstance(at, slice):
        capacity, used = capacity.take(at, 1), used.take(at, 1)
    used = np.minimum(used + amounts, capacity)
    # MostAllocated scores the share that is used, and LeastAllocated the share that is free.
    percentages = (used if packs else capacity - used) * 100 // capacity
    points: Numbers = 1 + (percentages[0] + percentages[1]) // 2
    if not best_effort or (state.snapshot.minor_version or 99) < _BEST_EFFORT_UNBALANCED_FROM:
        used_fractions = used / capacity
        points += ((1.0 - np.abs(used_fractions[2] - used_fractions[3]) * 0.5) * 100.0).astype(np.int64)
    return points.astype(np.uint8)


def _tiers(state: ClusterState, pod: Pod, feasible: NodeSet) -> Tiers[int]:
    """Sorts the feasible nodes by the weighted sum of all scores but that for resources."""
    tiers = _spread(state, pod, feasible) or {0: feasible}
    for weight, plugin in ((-3, _taints), (2, _node_affinity), (2, _pod_affinity)):
        # A plugin that has nothing to say about the pod returns no tiers.
        if of_plugin := plugin(state, pod, feasible):
            tiers = _added(tiers, of_plugin, weight)
    return tiers


def _added(tiers: Tiers[Points], more: Tiers[Points], weight: int = 1) -> Tiers[Points]:
    """Returns the nodes that are in both, by their points in `tiers` plus `weight` times those in `more`."""
    sums: Tiers[Points] = {}
    for points, nodes in tiers.items():
        for more_points, more_nodes in more.items():
            if in_both := nodes & more_nodes:
                total = points + weight * more_points
                sums[total] = sums.get(total, 0) | in_both
    return sums


def _scaled_to_100(raw: Tiers[int], lowest: int) -> Tiers[int]:
    span = max(max(raw) - lowest, 1)
    tiers: Tiers[int] = {}
    for points, nodes in raw.items():
        scaled = (points - lowest) * 100 // span
        tiers[scaled] = tiers.get(scaled, 0) | nodes
    return tiers


def _share_of_highest(feasible: NodeSet, weighted: list[tuple[int, NodeSet]]) -> Tiers[int]:
    """Adds up the weights of the sets that each node is in, and scales the highest sum to 100."""
    raw = {0: feasible}
    for weight, nodes in weighted:
        raw = _added(raw, {0: ~nodes, 1: nodes}, weight)
    return _scaled_to_100(raw, lowest=0)


def _taints(state: ClusterState, pod: Pod, feasible: NodeSet) -> Tiers[int] | None:
    discouraged = state.index.discouraged(pod.spec)
    return _share_of_highest(feasible, [(1, nodes) for nodes in discouraged]) if discouraged else None


def _node_affinity(state: ClusterState, pod: Pod, feasible: NodeSet) -> Tiers[int] | None:
    preferred = pod.spec.rules.preferred_nodes
    if not preferred:
        return None
    return _share_of_highest(feasible, [(weight, state.index.matching_terms([term])) for weight, term in preferred])


def _by_pods_in_domain(index: NodeIndex, key: str, occupied: dict[str, int]) -> Tiers[int]:
    """Sorts the nodes that have the label by how many pods are in their domain."""
    domains = index.domains(key)
    tiers = {0: index.carrying(key)}
    for domain, pods in occupied.items():
        tiers[0] ^= domains[domain]
        tiers[pods] = tiers.get(pods, 0) | domains[domain]
    return tiers


def _scoring_terms(state: ClusterState, pod: Pod) -> Iterator[tuple[PodTerm, list[PodsByNode]]]:
    """Yields each term that draws the pod or pushes it away, with the pods that it does so to or from."""
    for term in pod.spec.rules.pod_terms:
        if term.weight:
            yield term, [group.present for group in state.groups_for_term(term, pod.namespace)]
    # A running pod's required affinity attracts with weight 1; its required anti-affinity is a filter.
    for holders in state.holders_matching(pod):
        if holders.term.weight or not holders.term.anti:
            yield holders.term, [holders.present]


def _pod_affinity(state: ClusterState, pod: Pod, feasible: NodeSet) -> Tiers[int] | None:
    index = state.index
    raw = {0: feasible}
    for term, counts in _scoring_terms(state, pod):
        weight = -term.weight if term.anti else (term.weight or 1)
        occupied = spread.pods_by_domain(index.domain_names(term.key, index.all), counts)
        by_pods = _by_pods_in_domain(index, term.key, occupied)
        by_pods[0] |= ~index.carrying(term.key)
        raw = _added(raw, by_pods, weight)
    return _scaled_to_100(raw, lowest=min(raw)) if len(raw) > 1 else None


def _spread(state: ClusterState, pod: Pod, feasible: NodeSet) -> Tiers[int] | None:
    """Sorts the nodes by the score for soft spread rules, with its weight."""
    scopes, scored = spread.soft_scopes(state, pod)
    scored &= feasible
    if not scopes or not scored:
        return None
    costs = _spread_costs(state, pod, scopes[0], scored)
    for scope in scopes[1:]:
        costs = _added(costs, _spread_costs(state, pod, scope, scored))
    # The lowest cost gets 100.
    highest, lowest = int(max(costs) + 0.5), int(min(costs) + 0.5)
    tiers = {0: feasible & ~scored} if scored != feasible else {}
    for cost, nodes in costs.items():
        points = _SPREAD_WEIGHT * (100 * (highest + lowest - int(cost + 0.5)) // highest if highest else 100)
        tiers[points] = tiers.get(points, 0) | nodes
    return tiers


def _spread_costs(state: ClusterState, pod: Pod, scope: spread.Scope, scored: NodeSet) -> Tiers[float]:
    """Sorts the scored nodes by one soft rule's cost: the pods in their domain, weighted by the number of domains."""
    index, rule = state.index, scope.rule
    unlabelled = scored ^ (scored & index.carrying(rule.key))
    if rule.key == labels.HOSTNAME:
        domains = scored.bit_count()
    else:
        # The nodes without the label form one more domain.
        domains = len([domain for domain in index.domains(rule.key).values() if domain & scored]) + bool(unlabelled)
    weight = math.log(domains + 2)
    costs = {0.0: unlabelled} if unlabelled else {}
    for pods, nodes in _by_pods_in_domain(index, rule.key, spread.occupied(state, pod.namespace, scope)).items():
        if scored_nodes := nodes & scored:
            cost = pods * weight + (rule.max_skew - 1)
            costs[cost] = costs.get(cost, 0) | scored_nodes
    return costs
