"""Whether the workload's pods could be placed again: one by one, and in a rollout."""

from collections.abc import Iterator

from msgspec.structs import replace

from placement.engine.cluster import labels, replicas, wording
from placement.engine.cluster.kinds import Update
from placement.engine.cluster.objects import Pod
from placement.engine.findings.subject import Finding, FindingCode, Subject
from placement.engine.predict import explain, rollout
from placement.engine.predict.explain import Fix
from placement.engine.scheduler import growth, no_growth, spread
from placement.engine.scheduler.escapes import escapes
from placement.engine.scheduler.fit import Fit, fit
from placement.engine.scheduler.nodeset import NodeSet
from placement.engine.scheduler.state import ClusterState


def unplaceable_restarts(subject: Subject) -> Iterator[Finding]:
    """Finds the pods that have no node now, or else those that would find none after a restart."""
    finding = _unplaceable_now(subject) or _unplaceable_after_restart(subject)
    if finding:
        yield finding


def _unplaceable_now(subject: Subject) -> Finding | None:
    state = subject.state
    waiting = [pod for pod in subject.pods if not pod.node and pod.unschedulable]
    if not waiting:
        return None
    result = fit(state, waiting[0])
    if result.feasible:
        return None
    return Finding(
        code=FindingCode.RESTART_PENDING,
        severity="critical",
        message=f"{wording.plural(len(waiting), 'pod')} cannot be placed now. "
        f"{explain.summary(state, result)}{explain.prospect(state, waiting)}.",
        fixes=tuple(explain.smallest_changes(state, subject.workload, waiting[0], result)),
        fields={"pending": len(waiting)},
    )


def _unplaceable_after_restart(subject: Subject) -> Finding | None:
    """Stops each pod in turn and looks for a node for its successor. The first that finds none is explained."""
    state = subject.state
    placeable_classes: set[object] = set()
    stranded: list[str] = []
    cause = ""
    fixes: list[Fix] = []
    for pod in subject.bound:
        restart_class = _restart_class(state, pod)
        if restart_class in placeable_classes:
            continue
        successor = replicas.replacement(state.snapshot, subject.workload, pod)
        with state.trial():
            state.remove(pod)
            result = fit(state, successor)
            # Only a node that this very pod did not free is open to the others of its class as well.
            if open_to_class := result.feasible & ~_nodes_freed_by(state, pod):
                state.settle_for_any(successor, open_to_class)
                placeable_classes.add(restart_class)
            elif not result.feasible and not _is_sure_of_a_new_node(state, successor):
                if not stranded:
                    cause = _cause(state, successor, result, escapes(state, successor, result))
                    fixes = explain.smallest_changes(state, subject.workload, successor, result)
                stranded.append(pod.name)
    if not stranded:
        return None
    return Finding(
        code=FindingCode.RESTART_PENDING,
        severity="warning",
        message=f"{len(stranded)} of {len(subject.bound)} pods could not be placed again after a restart "
        f"({wording.listed(stranded, 3)}). {cause}",
        fixes=tuple(fixes),
        fields={"stranded": len(stranded), "pods": len(subject.bound)},
    )


def _restart_class(state: ClusterState, pod: Pod) -> object:
    """Returns a value that is equal for pods that free the same spread counts when they stop, if not the same node.

    A pod with claims or a required affinity is in a class of its own.
    """
    if pod.claims or any(not term.weight and not term.anti for term in pod.spec.rules.pod_terms):
        return pod.name
    node = state.snapshot.nodes.get(("", pod.node))
    domains = None
    if node:
        domains = tuple(node.labels.get(rule.key) for rule in spread.rules_of(state, pod) if rule.hard)
    return pod.controller, pod.labels.get(labels.REVISION_HASH), domains


def _nodes_freed_by(state: ClusterState, pod: Pod) -> NodeSet:
    """Returns the pod's node, and those that its required anti-affinity keeps other pods from."""
    index = state.index
    freed = index.named([pod.node])
    if not freed:
        return freed
    for term in pod.spec.rules.pod_terms:
        if term.anti and not term.weight:
            freed |= index.sharing_domain(term.key, [index.position[pod.node]])
    return freed


def _is_sure_of_a_new_node(state: ClusterState, pod: Pod) -> bool:
    placed = growth.foresee(state, pod)
    return placed is not None and not placed.doubt


def _cause(state: ClusterState, pod: Pod, result: Fit, caveats: list[str]) -> str:
    """Says why no node takes a pod, and then how it might be placed all the same."""
    no_new_node = "" if caveats else no_growth.sentence(state, pod)
    return f"{explain.summary(state, result)}{no_new_node}." + "".join(f" But {caveat}." for caveat in caveats)


def deadlocked_rollout(subject: Subject) -> Iterator[Finding]:
    """Finds that the next rollout would hang, because it needs an extra pod for which there is no node."""
    state, workload = subject.state, subject.workload
    if not _must_surge_first(subject):
        return
    surge_pod = replicas.new_pod(state.snapshot, workload, edited=replace(workload, template_digest="next"))
    result = fit(state, surge_pod)
    if result.feasible:
        state.settle_for_any(surge_pod, result.feasible)
        return
    if _is_sure_of_a_new_node(state, surge_pod):
        return
    unavailable = explain.unavailable_to_stop_a_pod(state, workload)
    fixes = [Fix("Let a rollout stop one old pod first", f"max-unavailable={unavailable}")]
    if explain.allows_one_pod_a_zone(subject.pod):
        description = "Also replace the zone anti-affinity with a spread rule"
        fixes.append(explain.spread_instead_of_anti_affinity(state, workload, description))
        caveats = []
    else:
        caveats = escapes(state, surge_pod, result)
    yield Finding(
        code=FindingCode.ROLLOUT_DEADLOCK,
        severity="info" if caveats else "warning",
        message=f"A rollout must start an extra pod before it stops one of the {workload.replicas} (maxUnavailable "
        f"{workload.strategy.max_unavailable} allows none), and no node could take it. "
        f"{_cause(state, surge_pod, result, caveats)}",
        fixes=tuple(fixes),
        fields={"replicas": workload.replicas, "max_unavailable": workload.strategy.max_unavailable},
    )


def _must_surge_first(subject: Subject) -> bool:
    """Whether all replicas have a node, and a rolling update may stop none of them before it starts another."""
    workload = subject.workload
    rolls = workload.traits.update is Update.BY_REPLICA_SETS and workload.strategy.type == "RollingUpdate"
    if not rolls or not workload.editable or len(subject.bound) < workload.replicas:
        return False
    _, unavailable = rollout.surge_and_unavailable(workload)
    return not unavailable
