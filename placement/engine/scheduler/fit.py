"""The scheduler's filters: which nodes can take a pod, and why each other node cannot."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from itertools import zip_longest
from typing import NamedTuple

from placement.engine.cluster import wording
from placement.engine.cluster.objects import Pod
from placement.engine.cluster.reasons import Reason
from placement.engine.scheduler import spread, unseen, volumes
from placement.engine.scheduler.nodeset import NodeSet, union
from placement.engine.scheduler.state import NEGATIVE_SELECTOR_COVERS_ALL_IN, ClusterState, PodGroup, selects_by_absence

# The last release known to count nothing for an empty spread selector.
_EMPTY_SELECTOR_VERIFIED_UNTIL = 34


class Cause(StrEnum):
    NODE_AFFINITY = "node-affinity"
    VOLUME = "volume"
    CORDON = "cordon"
    TAINT = "taint"
    HOST_PORT = "host-port"
    RESOURCES = "resources"
    ATTACH_LIMIT = "attach-limit"
    POD_AFFINITY = "pod-affinity"
    ANTI_AFFINITY = "anti-affinity"
    REPELLED = "repelled"
    SPREAD = "spread"
    UNREADABLE_POD = "unreadable-pod"


# The causes that another node, like those that there are, would do away with.
LACK_OF_ROOM = (Cause.RESOURCES, Cause.ATTACH_LIMIT)


class UnknownCode(StrEnum):
    """Why the model's answer for a pod cannot be trusted."""

    VOLUME = "volume-unknown"
    KIND_NOT_READ = "kind-not-read"
    UNREADABLE = "unreadable"
    OTHER_SCHEDULER = "other-scheduler"
    RESOURCE_CLAIMS = "resource-claims"
    SCHEDULING_GATES = "scheduling-gates"
    NAMESPACE_EXCLUSION = "namespace-exclusion"
    EMPTY_SPREAD_SELECTOR = "empty-spread-selector"
    UNLIKE_PODS = "unlike-pods"


class Rejection(NamedTuple):
    cause: Cause
    nodes: NodeSet
    explanation: str
    # The resource, taint or topology key concerned.
    subject: str = ""


@dataclass(slots=True)
class Fit:
    feasible: NodeSet
    rejections: list[Rejection]


def _node_affinity(state: ClusterState, pod: Pod) -> Iterator[Rejection]:
    outside = state.index.all & ~state.index.allowed(pod.spec)
    yield Rejection(Cause.NODE_AFFINITY, outside, "not allowed by the node selector or node affinity")


def _volumes(state: ClusterState, pod: Pod) -> Iterator[Rejection]:
    for reach in volumes.reaches(state, pod):
        if reach.nodes is not None:
            yield Rejection(Cause.VOLUME, state.index.all & ~reach.nodes, reach.explanation)


def _cordons(state: ClusterState, pod: Pod) -> Iterator[Rejection]:
    yield Rejection(Cause.CORDON, state.index.barred_by_cordon(pod.spec), "cordoned")


def _taints(state: ClusterState, pod: Pod) -> Iterator[Rejection]:
    for taint, nodes in state.index.untolerated(pod.spec).items():
        if taint.effect != "PreferNoSchedule":
            yield Rejection(Cause.TAINT, nodes, f"tainted {taint}", taint.key)


def _host_ports(state: ClusterState, pod: Pod) -> Iterator[Rejection]:
    for port in pod.spec.host_ports:
        yield Rejection(Cause.HOST_PORT, state.port_taken(port), f"host port {port.port} is taken", str(port.port))


def _resources(state: ClusterState, pod: Pod) -> Iterator[Rejection]:
    for resource, amount, lacking in state.without_room(pod):
        if resource == "pods":
            explanation = "at the limit of pods a node"
        else:
            explanation = f"less than {wording.amount(resource, amount)} {resource} free"
        yield Rejection(Cause.RESOURCES, lacking, explanation, resource)


def _attach_limits(state: ClusterState, pod: Pod) -> Iterator[Rejection]:
    if (pod.claims or pod.new_claims) and state.attach_limits:
        for driver, full in state.attachments.full_for([pod], state.attach_limits):
            yield Rejection(Cause.ATTACH_LIMIT, full, f"at the limit of {driver} volumes a node", driver)


def _positions_of(groups: list[PodGroup]) -> set[int]:
    positions: set[int] = set()
    for group in groups:
        positions.update(group.present)
    return positions


def _pod_affinity(state: ClusterState, pod: Pod) -> Iterator[Rejection]:
    terms = [term for term in pod.spec.rules.pod_terms if not term.anti and not term.weight]
    if not terms:
        return

    def matches_all(other: Pod) -> bool:
        return all(state.term_matches(term, pod.namespace, other) for term in terms)

    index = state.index
    partners = [group for group in state.groups_for_term(terms[0], pod.namespace) if matches_all(group.example)]
    positions = _positions_of(partners)
    beside = [index.sharing_domain(term.key, positions) for term in terms]
    # The first of a set of pods that attract each other may go anywhere, or none could ever start.
    first_of_its_kind = not any(beside) and matches_all(pod)
    for term, nodes in zip(terms, beside, strict=True):
        accepted = index.carrying(term.key) if first_of_its_kind else nodes
        explanation = f"no pod that its pod affinity needs shares the {term.key}"
        yield Rejection(Cause.POD_AFFINITY, index.all & ~accepted, explanation, term.key)


def _anti_affinity(state: ClusterState, pod: Pod) -> Iterator[Rejection]:
    for term in pod.spec.rules.pod_terms:
        if term.anti and not term.weight:
            positions = _positions_of(state.groups_for_term(term, pod.namespace))
            explanation = f"a pod that its anti-affinity avoids shares the {term.key}"
            nodes = state.index.sharing_domain(term.key, positions)
            yield Rejection(Cause.ANTI_AFFINITY, nodes, explanation, term.key)


def _repelled(state: ClusterState, pod: Pod) -> Iterator[Rejection]:
    for holders in state.holders_matching(pod):
        term = holders.term
        if term.anti and not term.weight:
            explanation = f"a running pod's anti-affinity keeps it out of the {term.key}"
            nodes = state.index.sharing_domain(term.key, holders.present)
            yield Rejection(Cause.REPELLED, nodes, explanation, term.key)


def _spread(state: ClusterState, pod: Pod) -> Iterator[Rejection]:
    index = state.index
    for scope in spread.hard_scopes(state, pod):
        rule = scope.rule
        if unlabelled := index.all & ~index.carrying(rule.key):
            yield Rejection(Cause.SPREAD, unlabelled, f"no {rule.key} label", rule.key)
        if full_domains := spread.count_within(state, pod.namespace, scope).full_domains:
            full = union(map(index.domains(rule.key).__getitem__, full_domains))
            yield Rejection(Cause.SPREAD, full, f"would exceed maxSkew {rule.max_skew} on {rule.key}", rule.key)


def _unknown_room(state: ClusterState, pod: Pod) -> Iterator[Rejection]:
    if nodes := state.with_unreadable_pods:
        yield Rejection(Cause.UNREADABLE_POD, nodes, "room is unknown, because a pod there cannot be read")


# From the most lasting obstacle to the most passing, which is the order that explanations follow.
FILTERS: dict[Cause, Callable[[ClusterState, Pod], Iterator[Rejection]]] = {
    Cause.NODE_AFFINITY: _node_affinity,
    Cause.VOLUME: _volumes,
    Cause.CORDON: _cordons,
    Cause.TAINT: _taints,
    Cause.HOST_PORT: _host_ports,
    Cause.RESOURCES: _resources,
    Cause.ATTACH_LIMIT: _attach_limits,
    Cause.POD_AFFINITY: _pod_affinity,
    Cause.ANTI_AFFINITY: _anti_affinity,
    Cause.REPELLED: _repelled,
    Cause.SPREAD: _spread,
    Cause.UNREADABLE_POD: _unknown_room,
}


def fit(state: ClusterState, pod: Pod) -> Fit:
    """Runs every filter, and returns the nodes that pass them all along with the reasons against the others."""
    rejections = []
    feasible = state.index.all
    for check in FILTERS.values():
        for rejection in check(state, pod):
            if rejection.nodes:
                rejections.append(rejection)
                feasible &= ~rejection.nodes
    return Fit(feasible, rejections)


# The causes that `feasible_nodes` reads straight from the state, because nearly every pod meets some of them.
_READ_DIRECTLY = (Cause.NODE_AFFINITY, Cause.CORDON, Cause.TAINT, Cause.RESOURCES, Cause.UNREADABLE_POD)
_OTHER_FILTERS = [check for cause, check in FILTERS.items() if cause not in _READ_DIRECTLY]


def feasible_nodes(state: ClusterState, pod: Pod, among: NodeSet | None = None) -> NodeSet:
    """Returns `fit(state, pod).feasible`, or its part `among` some nodes, without the cost of wording the reasons."""
    feasible = state.index.open_to(pod.spec) & ~state.with_unreadable_pods
    if among is not None:
        feasible &= among
    for _, _, lacking in state.without_room(pod) if feasible else ():
        feasible &= ~lacking
    # These count other pods, which costs far more than looking at room.
    for check in _OTHER_FILTERS if feasible else ():
        for rejection in check(state, pod):
            feasible &= ~rejection.nodes
    return feasible


def unknown_reasons(state: ClusterState, pod: Pod) -> list[Reason]:
    """Returns what keeps `fit` from being trusted for this pod. Each code is an UnknownCode."""
    return [*_unknown_volumes(state, pod), *_not_modelled(state, pod), *_version_dependent(state, pod)]


def unknowns(state: ClusterState, pod: Pod) -> list[str]:
    """Returns the messages of `unknown_reasons`."""
    return [reason.message for reason in unknown_reasons(state, pod)]


def _unknown_volumes(state: ClusterState, pod: Pod) -> Iterator[Reason]:
    # The claims that are yet to be created come last, and have no name.
    for reach, claim in zip_longest(volumes.reaches(state, pod), pod.claims):
        if reach.nodes is None:
            yield Reason(UnknownCode.VOLUME, reach.explanation, {"claim": claim})
        elif reach.doubt:
            yield Reason(UnknownCode.VOLUME, reach.doubt, {"claim": claim})


def _not_modelled(state: ClusterState, pod: Pod) -> Iterator[Reason]:
    spec, missing = pod.spec, state.snapshot.missing
    for kind in ("nodes", "pods"):
        if kind in missing:
            yield Reason(UnknownCode.KIND_NOT_READ, f"the cluster's {kind} were not read", {"kind": kind})
    if state.snapshot.profile_of(pod) is None:
        message = f"it is placed by the scheduler {spec.scheduler}, which is not declared equal to a modelled profile"
        yield Reason(UnknownCode.OTHER_SCHEDULER, message, {"scheduler": spec.scheduler})
    if doubt := unseen.doubt_about_rules(state, pod):
        yield Reason(UnknownCode.UNREADABLE, doubt)
    if spec.resource_claims:
        yield Reason(UnknownCode.RESOURCE_CLAIMS, "it has resource claims, which are not modelled")
    if spec.gated:
        message = "it has scheduling gates, and nothing is placed until their owner lifts them"
        yield Reason(UnknownCode.SCHEDULING_GATES, message)
    if "namespaces" in missing and any(term.namespace_selector for term in spec.rules.pod_terms):
        message = "its pod affinity selects namespaces, whose labels were not read"
        yield Reason(UnknownCode.KIND_NOT_READ, message, {"kind": "namespaces"})


def _version_dependent(state: ClusterState, pod: Pod) -> Iterator[Reason]:
    rules, version = pod.spec.rules, state.snapshot.minor_version
    # A cluster of unknown version may be newer than any that the model was checked against.
    exclusion_verified = version and version <= NEGATIVE_SELECTOR_COVERS_ALL_IN
    if not exclusion_verified and any(selects_by_absence(term) for term in rules.pod_terms if not term.weight):
        message = "its pod affinity only excludes namespaces, which Kubernetes versions treat differently"
        yield Reason(UnknownCode.NAMESPACE_EXCLUSION, message, {"minor_version": version})
    empty_selector_verified = version and version <= _EMPTY_SELECTOR_VERIFIED_UNTIL
    if not empty_selector_verified and any(rule.selector_for(pod.labels) == () for rule in rules.spread):
        message = "a spread rule has an empty selector, whose meaning depends on the Kubernetes version"
        yield Reason(UnknownCode.EMPTY_SPREAD_SELECTOR, message, {"minor_version": version})
