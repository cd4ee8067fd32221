"""Where a pod that fits nowhere makes room for itself, and whom it evicts, as kube-scheduler 1.34 decides it."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from placement.engine.cluster.objects import Budget, Pod
from placement.engine.cluster.selectors import matches
from placement.engine.scheduler import budgets, spread
from placement.engine.scheduler.fit import Cause, Rejection, feasible_nodes, fit
from placement.engine.scheduler.nodeset import NodeSet, from_flags, members, union
from placement.engine.scheduler.state import ClusterState, PodGroup, TermHolders
from placement.engine.scheduler.tenants import amounts_of

# By convention, a pod of a negative priority is there only to hold room for others.
PLACEHOLDERS_BELOW = 0
# The scheduler stops looking once it has this many nodes to choose from, or a tenth of all if that is more.
_SAMPLE = 100
_SAMPLED_SHARE = 0.1
# It starts at a random node, so among more its choice cannot be foreseen, and these few of the likeliest will do.
_LIKELIEST = 3
# The scheduler adds this to each victim's priority, so that one more victim never lowers their sum.
_PRIORITY_OFFSET = 2**31


class Cost(NamedTuple):
    """What the scheduler compares nodes by, in this order. The lowest wins."""

    broken_budgets: int
    highest_priority: int
    sum_of_priorities: int
    victims: int
    # Of the most important victim. Negative, because the one that has run for the shortest time is the least loss.
    start: float


class Preemption(NamedTuple):
    cost: Cost
    position: int
    # The most important first.
    victims: tuple[Pod, ...]
    # The highest priority that a victim may have if the scheduler's sample, or a budget's state, is another.
    ceiling: int = 0

    @property
    def running_victims(self) -> list[Pod]:
        """The victims that were not stopping anyway."""
        return [victim for victim in self.victims if not victim.terminating]


def choose(state: ClusterState, pod: Pod) -> Preemption | None:
    """Returns what the scheduler would do for a pod that fits nowhere, or None if evicting others does not help."""
    return next(iter(choices(state, pod)), None)


def choices(state: ClusterState, pod: Pod) -> list[Preemption]:
    """Returns the equally good ways among which the scheduler picks at random. The state is left as it was."""
    if not pod.spec.preempts or pod.spec.priority <= state.lowest_priority:
        return []
    index = state.index
    tiers = _by_priority_that_must_go(state, pod, index.open_to(pod.spec) & ~index.new)
    if not tiers:
        return []
    hopeful, beyond_room = _hopeful_nodes(state, pod, union(tiers.values()))
    tiers = {priority: nodes & hopeful for priority, nodes in tiers.items() if nodes & hopeful}
    is_sampled = hopeful.bit_count() > _SAMPLE
    found: list[Preemption] = []
    for priority, nodes in tiers.items():
        if found and min(found).cost[:2] < (0, priority):
            break
        within_budgets = 0
        for position in _nearest_to_room_first(state, pod, nodes) if is_sampled else members(nodes):
            if preemption := _on_node(state, pod, position, room_alone=not beyond_room >> position & 1):
                found.append(preemption)
                within_budgets += not preemption.cost.broken_budgets
            if is_sampled and (within_budgets == _LIKELIEST or len(found) >= _SAMPLE):
                break
    if not found:
        return []
    lowest = min(found).cost
    sampled = _surely_in_sample(tiers) if is_sampled else lowest.highest_priority
    best = [preemption for preemption in sorted(found) if preemption.cost == lowest]
    return [preemption._replace(ceiling=_ceiling(state, pod, preemption, sampled)) for preemption in best]


def _by_priority_that_must_go(state: ClusterState, pod: Pod, nodes: NodeSet) -> dict[int, NodeSet]:
    """Sorts the nodes by the lowest priority up to which pods must go to leave room, and omits those that lack it."""
    tenants = state.tenants
    lacking = {resource: amount - state.free(resource) for resource, amount in amounts_of(pod)}
    tiers = {}
    for priority in tenants.priorities_below(pod.spec.priority):
        with_room = nodes
        for resource, amounts in lacking.items():
            amounts -= tenants.held_at(priority, resource)
            with_room &= from_flags(amounts <= 0)
        if with_room:
            tiers[priority] = with_room
            nodes &= ~with_room
    return tiers


def _hopeful_nodes(state: ClusterState, pod: Pod, nodes: NodeSet) -> tuple[NodeSet, NodeSet]:
    """Returns those of the nodes on which evictions may help, and those on which more than room has a say."""
    # A victim may be the very pod that its affinity needs.
    beyond_room = nodes if any(not term.anti and not term.weight for term in pod.spec.rules.pod_terms) else 0
    # Or one of its volumes may be attached only thanks to a victim, on a node that is over its limit.
    beyond_room |= nodes if pod.claims and state.attach_limits else 0
    for rejection in fit(state, pod).rejections:
        if rejection.cause is not Cause.RESOURCES and rejection.nodes & nodes:
            nodes &= ~rejection.nodes | _may_be_lifted_on(state, pod, rejection)
            beyond_room |= rejection.nodes
    return nodes, beyond_room


def _may_be_lifted_on(state: ClusterState, pod: Pod, rejection: Rejection) -> NodeSet:
    """Returns the nodes on which pods of lower priority may be all that stands behind this rejection."""
    in_the_way: list[PodGroup | TermHolders] = []
    match rejection.cause:
        case Cause.HOST_PORT | Cause.ATTACH_LIMIT:
            return rejection.nodes
        case Cause.VOLUME:
            return _holding_its_exclusive_claims(state, pod)
        case Cause.REPELLED:
            in_the_way += state.holders_matching(pod)
        case Cause.ANTI_AFFINITY:
            for term in pod.spec.rules.pod_terms:
                in_the_way += state.groups_for_term(term, pod.namespace)
        case Cause.SPREAD:
            for rule in spread.rules_of(state, pod):
                in_the_way += state.groups(pod.namespace, rule.selector_for(pod.labels))
    lower = [pods for pods in in_the_way if pods.lowest_priority < pod.spec.priority]
    return union(1 << position for pods in lower for position in pods.present)


def _holding_its_exclusive_claims(state: ClusterState, pod: Pod) -> NodeSet:
    """Returns the nodes on which a pod of lower priority uses one of this pod's ReadWriteOncePod claims."""
    taken = set()
    for name in pod.claims:
        claim = state.snapshot.claims.get((pod.namespace, name))
        if claim and claim.single_pod and state.claim_users[pod.namespace, name]:
            taken.add(name)
    nodes = 0
    for position in members(state.index.all if taken else 0):
        if any(taken.intersection(other.claims) for other in state.tenants.pods_below(pod.spec.priority, position)):
            nodes |= 1 << position
    return nodes


def _nearest_to_room_first(state: ClusterState, pod: Pod, nodes: NodeSet) -> Iterator[int]:
    """The node that lacks the smallest share of the pod's requests is likely to need the fewest victims."""
    at = state.index.flags(nodes).nonzero()[0]
    lacking = np.max([1 - state.free(resource)[at] / amount for resource, amount in amounts_of(pod)], axis=0)
    return map(int, at[lacking.argsort(kind="stable")])


def _surely_in_sample(tiers: dict[int, NodeSet]) -> int:
    """Returns the lowest priority whose nodes, with those below, are too many for a random sample to miss."""
    enough = _SAMPLED_SHARE * sum(nodes.bit_count() for nodes in tiers.values())
    for priority, nodes in tiers.items():
        enough -= nodes.bit_count()
        if enough <= 0:
            return priority
    return max(tiers)


def _ceiling(state: ClusterState, pod: Pod, preemption: Preemption, sampled: int) -> int:
    # To spare a budget, the scheduler would rather evict any other pod, and what a budget allows changes by the second.
    if any(_budgets_of(state, victim) for victim in preemption.victims):
        return pod.spec.priority - 1
    return max(preemption.cost.highest_priority, sampled)


def _on_node(state: ClusterState, pod: Pod, position: int, *, room_alone: bool) -> Preemption | None:
    """Takes every pod of lower priority off the node, and gives back as many as can stay, in the order of reprieve."""
    answers = state.tenants.answers[position]
    priority = pod.spec.priority
    if priority not in answers:
        lower = sorted(state.tenants.pods_below(priority, position), key=_importance)
        covered = [(number, budgets) for number, other in enumerate(lower) if (budgets := _budgets_of(state, other))]
        answers[priority] = lower, covered
    lower, covered = answers[priority]
    protected = _protected(state, covered)
    question = priority, pod.spec.requests, protected
    if room_alone and question in answers:
        known: Preemption | None = answers[question]
        return known
    order = [*protected, *(number for number in range(len(lower)) if number not in protected)]
    evicted = (_for_room if room_alone else _for_every_filter)(state, pod, position, lower, order)
    victims = tuple(lower[number] for number in sorted(evicted))
    found = Preemption(_cost(victims, len(set(protected) & set(evicted))), position, victims) if victims else None
    if room_alone:
        answers[question] = found
    return found


def _start(pod: Pod) -> float:
    """The scheduler takes a pod that has not started for one that starts now."""
    return pod.started or math.inf


def _importance(pod: Pod) -> tuple[int, float, str, str]:
    return -pod.spec.priority, _start(pod), pod.namespace, pod.name


def _cost(victims: tuple[Pod, ...], broken_budgets: int) -> Cost:
    total = sum(victim.spec.priority + _PRIORITY_OFFSET for victim in victims)
    return Cost(broken_budgets, victims[0].spec.priority, total, len(victims), -_start(victims[0]))


def _for_room(state: ClusterState, pod: Pod, position: int, lower: list[Pod], order: list[int]) -> list[int]:
    """Returns which of the lower pods must go, by arithmetic alone. The node must have room without them all."""
    load = state.load
    spare = {
        resource: load.allocatable(resource).item(position) - load.used[resource].item(position) - amount
        for resource, amount in amounts_of(pod)
    }
    held = [[(resource, amount) for resource, amount in amounts_of(other) if resource in spare] for other in lower]
    for amounts in held:
        for resource, amount in amounts:
            spare[resource] += amount
    evicted = []
    for number in order:
        if any(amount > spare[resource] for resource, amount in held[number]):
            evicted.append(number)
            continue
        for resource, amount in held[number]:
            spare[resource] -= amount
    return evicted


def _for_every_filter(state: ClusterState, pod: Pod, position: int, lower: list[Pod], order: list[int]) -> list[int]:
    """Returns which of the lower pods must go, or none if the node turns the pod away even without them all."""
    evicted: list[int] = []
    with state.trial():
        for other in lower:
            state.remove(other)
        if not feasible_nodes(state, pod) >> position & 1:
            return []
        for number in order:
            state.add(lower[number])
            if not feasible_nodes(state, pod) >> position & 1:
                state.remove(lower[number])
                evicted.append(number)
    return evicted


def _budgets_of(state: ClusterState, pod: Pod) -> list[Budget]:
    """To the scheduler, unlike the Eviction API, an empty selector covers no pod, and no budget one without labels."""
    if not state.snapshot.budgets or not pod.labels:
        return []
    return [budget for budget in state.budgets_of(pod) if budget.selector]


def _protected(state: ClusterState, covered: list[tuple[int, list[Budget]]]) -> tuple[int, ...]:
    """Returns the pods whose eviction would break a budget, were all those before them evicted too."""
    if not covered:
        return ()
    spent: Counter[tuple[str, str]] = Counter()
    protected = {}
    for number, covering in covered:
        for budget in covering:
            spent[budget.namespace, budget.name] += 1
            if spent[budget.namespace, budget.name] > _disruptions_allowed(state, budget):
                protected[number] = True
    return tuple(protected)


def _disruptions_allowed(state: ClusterState, budget: Budget) -> int:
    answers = state.tenants.answers_in[budget.namespace]
    if budget.name not in answers:
        status = budgets.status(state, budget)
        healthy = sum(sum(group.counted.values()) for group in state.groups(budget.namespace, budget.selector))
        healthy -= sum(matches(budget.selector, pod.labels) for pod in state.tenants.unready[budget.namespace])
        answers[budget.name] = 0 if status.sets_no_limit else max(healthy - status.required, 0)
    allowed: int = answers[budget.name]
    return allowed
