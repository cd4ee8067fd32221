"""What unreadable nodes, pods and namespaces leave open about where another pod can go.

The model places nothing on an unreadable node, nor on one that runs an unreadable pod, so a node that it finds has
room for certain. The phrases here name no pod, because it may be in a namespace that the reader may not see.
"""

from collections.abc import Iterator

from placement.engine.cluster import labels
from placement.engine.cluster.objects import Pod, UnreadableObject
from placement.engine.cluster.rules import PodTerm, Spread
from placement.engine.cluster.selectors import Selector, matches
from placement.engine.scheduler import spread
from placement.engine.scheduler.state import ClusterState, UncountedPod


def doubt_about_rules(state: ClusterState, pod: Pod) -> str:
    """Says why the filters may be wrong about the pod even on nodes that can be read, or returns a blank."""
    if not state.snapshot.unreadable:
        return ""
    for rule in spread.rules_of(state, pod):
        if rule.hard and (doubt := doubt_about_count(state, pod, rule)):
            return doubt
    return next(_affinity_doubts(state, pod), "")


def doubt_about_count(state: ClusterState, pod: Pod, rule: Spread) -> str:
    """Says why the rule may count other domains or pods than the model does, or returns a blank."""
    if not state.snapshot.unreadable:
        return ""
    for node in _unreadable_nodes(state):
        if rule.honor_affinity and not _may_allow(pod, node):
            continue
        if node.labels is None or (
            rule.key in node.labels and node.labels[rule.key] not in state.index.domains(rule.key)
        ):
            return str(node)
    selector = rule.selector_for(pod.labels)
    for other in state.uncounted_pods:
        if other.namespace == pod.namespace and _may_select(selector, other):
            return f"its spread rule may count {other.description}"
    return ""


def possible_room(state: ClusterState, pod: Pod) -> str:
    """Names a node that the model passes over although the scheduler may choose it, or returns a blank."""
    if not state.snapshot.unreadable:
        return ""
    for node in _unreadable_nodes(state):
        if _may_allow(pod, node):
            return str(node)
    if partly_known := state.with_unreadable_pods & state.index.open_to(pod.spec):
        return f"node {state.index.names(partly_known)[0]} runs a pod that cannot be read, so its room is unknown"
    return ""


def _unreadable_nodes(state: ClusterState) -> list[UnreadableObject]:
    return [node for _, node in sorted(state.snapshot.unreadable_of("nodes").items())]


def _may_allow(pod: Pod, node: UnreadableObject) -> bool:
    if node.labels is None:
        return True
    rules = pod.spec.rules
    node_labels = node.labels | {labels.NODE_NAME: node.name}
    meets_a_term = rules.node_terms is None or any(matches(term, node_labels) for term in rules.node_terms)
    return meets_a_term and matches(rules.node_selector, node_labels)


def _may_select(selector: Selector | None, other: UncountedPod) -> bool:
    return selector is not None and (other.labels is None or matches(selector, other.labels))


def _may_cover(term: PodTerm, holder_namespace: str, namespace: str) -> bool:
    return not term.scopes(holder_namespace).isdisjoint((namespace, None))


def _affinity_doubts(state: ClusterState, pod: Pod) -> Iterator[str]:
    required = [term for term in pod.spec.rules.pod_terms if not term.weight]
    for other in state.uncounted_pods:
        if not other.node_known:
            yield "a pod that cannot be read may take up room on any node"
        if any(
            _may_cover(term, pod.namespace, other.namespace) and _may_select(term.selector, other) for term in required
        ):
            yield f"its pod affinity may select {other.description}"
        if _may_repel(other, pod):
            yield f"it may be kept away by {other.description}"
    namespaces = state.snapshot.unreadable_of("namespaces")
    if namespaces and any(term.namespace_selector for term in required):
        yield "its pod affinity selects namespaces, and one of them cannot be read"
    if ("", pod.namespace) in namespaces and state.repels_by_namespace_labels:
        yield str(namespaces["", pod.namespace])


def _may_repel(other: UncountedPod, pod: Pod) -> bool:
    if other.terms is None:
        return True
    repelling = [term for term in other.terms if term.anti and not term.weight]
    return any(
        _may_cover(term, other.namespace, pod.namespace) and matches(term.selector, pod.labels) for term in repelling
    )
