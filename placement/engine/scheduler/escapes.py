"""How a pod that fits nowhere might still get to run: by preempting others, or on a node that is yet to be added."""

from enum import StrEnum

import numpy as np

from placement.engine.cluster.objects import Pod
from placement.engine.cluster.reasons import Reason
from placement.engine.scheduler import growth, no_growth, spread, unseen
from placement.engine.scheduler.fit import Cause, Fit, Rejection, fit
from placement.engine.scheduler.nodeset import NodeSet, Numbers, from_flags, members, union
from placement.engine.scheduler.state import ClusterState, PodGroup


class EscapeCode(StrEnum):
    PREEMPTION = "preemption"
    NODE_AUTOSCALER = "node-autoscaler"
    UNKNOWN_ROOM = "unknown-room"


def escape_reasons(state: ClusterState, pod: Pod, result: Fit) -> list[Reason]:
    """Returns the ways, not modelled, in which a pod that fits nowhere might still run. Each code is an EscapeCode."""
    reasons = []
    if _could_preempt(state, pod, result):
        message = "it may preempt pods of lower priority, which is not modelled"
        reasons.append(Reason(EscapeCode.PREEMPTION, message, {"priority": pod.spec.priority}))
    if room := unseen.possible_room(state, pod):
        reasons.append(Reason(EscapeCode.UNKNOWN_ROOM, room))
    on_new_node = growth.foresee(state, pod)
    if doubt := on_new_node.doubt if on_new_node else no_growth.doubt(state, pod):
        reasons.append(Reason(EscapeCode.NODE_AUTOSCALER, doubt))
    return reasons


def escapes(state: ClusterState, pod: Pod, result: Fit) -> list[str]:
    """Returns the messages of `escape_reasons`."""
    return [reason.message for reason in escape_reasons(state, pod, result)]


def _could_preempt(state: ClusterState, pod: Pod, result: Fit) -> bool:
    """Whether some node would take the pod once its own pods of lower priority were gone."""
    if not pod.spec.preempts or pod.spec.priority <= state.lowest_priority:
        return False
    # Emptying a node is too dear to try on each, so those where it cannot help are ruled out first.
    candidates = state.index.open_to(pod.spec)
    for rejection in result.rejections:
        if rejection.nodes & candidates:
            candidates &= ~rejection.nodes | _may_be_lifted_on(state, pod, rejection)
    return any(_fits_after_preempting(state, pod, position) for position in members(candidates))


def _fits_after_preempting(state: ClusterState, pod: Pod, position: int) -> bool:
    victims = state.pods_below(pod.spec.priority, position)
    if not victims:
        return False
    with state.trial():
        for victim in victims:
            state.remove(victim)
        return bool(fit(state, pod).feasible >> position & 1)


def _may_be_lifted_on(state: ClusterState, pod: Pod, rejection: Rejection) -> NodeSet:
    """Returns the nodes on which pods of lower priority may be all that stands behind this rejection."""
    groups: list[PodGroup] = []
    match rejection.cause:
        case Cause.RESOURCES:
            return _with_room_after_preempting(state, pod, rejection.subject)
        case Cause.HOST_PORT:
            return rejection.nodes
        case Cause.VOLUME:
            return _holding_its_exclusive_claims(state, pod)
        case Cause.REPELLED:
            return union(_nodes_at(holders.present) for holders in state.holders_matching(pod))
        case Cause.ANTI_AFFINITY:
            for term in pod.spec.rules.pod_terms:
                groups += state.groups_for_term(term, pod.namespace)
        case Cause.SPREAD:
            for rule in spread.rules_of(state, pod):
                groups += state.groups(pod.namespace, rule.selector_for(pod.labels))
    return union(_nodes_at(group.present) for group in groups if group.example.spec.priority < pod.spec.priority)


def _nodes_at(pods_by_node: dict[int, int]) -> NodeSet:
    return union(1 << position for position in pods_by_node)


def _request(pod: Pod, resource: str) -> int:
    return 1 if resource == "pods" else dict(pod.spec.requests).get(resource, 0)


def _with_room_after_preempting(state: ClusterState, pod: Pod, resource: str) -> NodeSet:
    priority = pod.spec.priority

    def held_by_victims(nodes: Numbers | slice) -> Numbers:
        amounts = []
        for position in np.arange(len(state.index.nodes))[nodes].tolist():
            amounts.append(sum(_request(victim, resource) for victim in state.pods_below(priority, position)))
        return np.array(amounts, dtype=np.int64)

    freed = state.by_load(("held below", priority, resource), held_by_victims)
    return from_flags(state.free(resource) + freed >= _request(pod, resource))


def _holding_its_exclusive_claims(state: ClusterState, pod: Pod) -> NodeSet:
    """Returns the nodes on which a pod of lower priority uses one of this pod's ReadWriteOncePod claims."""
    taken = set()
    for name in pod.claims:
        claim = state.snapshot.claims.get((pod.namespace, name))
        if claim and claim.single_pod and state.claim_users[pod.namespace, name]:
            taken.add(name)
    if not taken:
        return 0
    nodes = 0
    for position in members(state.index.all):
        if any(taken.intersection(victim.claims) for victim in state.pods_below(pod.spec.priority, position)):
            nodes |= 1 << position
    return nodes
