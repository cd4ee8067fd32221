"""Whether the workload's pods could be placed again: one by one, and in a rollout."""

from collections.abc import Iterator

from msgspec.structs import replace

from placement.engine.cluster import labels, replicas, wording
from placement.engine.cluster.kinds import DEPLOYMENT
from placement.engine.cluster.objects import Pod
from placement.engine.constraints import present
from placement.engine.findings.subject import Finding, Subject
from placement.engine.predict import explain, rollout
from placement.engine.predict.explain import Fix
from placement.engine.scheduler import spread
from placement.engine.scheduler.fit import escapes, fit


def _restart_kind(subject: Subject, pod: Pod) -> object:
    """Pods with the same answer here free the same counts when they stop, if not the same node."""
    rules = pod.spec.rules
    if pod.claims or any(not term.weight and not term.anti for term in rules.pod_terms):
        return pod.name
    node = subject.state.snapshot.nodes.get(("", pod.node))
    domains = (
        tuple(node.labels.get(rule.key) for rule in spread.rules_of(subject.state, pod) if rule.hard) if node else None
    )
    return pod.controller, pod.labels.get(labels.REVISION_HASH), domains


def unplaceable_restarts(subject: Subject) -> Iterator[Finding]:
    state, workload = subject.state, subject.workload
    snapshot = state.snapshot
    waiting = [pod for pod in subject.pods if not pod.node and pod.unschedulable]
    if waiting and not (result := fit(state, waiting[0])).feasible:
        yield Finding(
            "restart-pending",
            "critical",
            f"{wording.plural(len(waiting), 'pod')} cannot be placed now. {explain.summary(state, result)}.",
            tuple(explain.smallest_changes(state, workload, waiting[0], result)),
        )
        return
    placeable: set[object] = set()
    stranded: list[str] = []
    finding = None
    for pod in subject.bound:
        kind = _restart_kind(subject, pod)
        if kind in placeable:
            continue
        successor = replicas.replacement(snapshot, workload, pod)
        with state.trial():
            state.remove(pod)
            result = fit(state, successor)
            freed = state.index.named([pod.node])
            for term in (each for each in pod.spec.rules.pod_terms if each.anti and not each.weight):
                freed |= state.index.sharing_domain(term.key, [state.index.position[pod.node]]) if freed else 0
            if result.feasible & ~freed:
                state.settle_for_any(successor, result.feasible & ~freed)
                placeable.add(kind)
            elif not result.feasible:
                stranded.append(pod.name)
                if finding is None:
                    maybe = "".join(f" But {each}." for each in escapes(state, successor, result))
                    fixes = tuple(explain.smallest_changes(state, workload, successor, result))
                    finding = Finding("restart-pending", "warning", f"{explain.summary(state, result)}.{maybe}", fixes)
    if finding:
        start = f"{len(stranded)} of {len(subject.bound)} pods could not be placed again after a restart"
        yield replace(finding, message=f"{start} ({wording.listed(stranded, 3)}). {finding.message}")


def deadlocked_rollout(subject: Subject) -> Iterator[Finding]:
    state, workload = subject.state, subject.workload
    if workload.kind != DEPLOYMENT or not workload.editable or workload.strategy.type != "RollingUpdate":
        return
    if len(subject.bound) < workload.replicas or rollout.surge_and_unavailable(workload)[1]:
        return
    surge_pod = replicas.new_pod(state.snapshot, workload, edited=replace(workload, template_digest="next"))
    result = fit(state, surge_pod)
    if result.feasible:
        state.settle_for_any(surge_pod, result.feasible)
        return
    fixes = [Fix("Let a rollout stop one old pod first", "max-unavailable=1")]
    if any(not term.weight for term in present.self_repelling_terms(subject.pod, labels.ZONE_KEYS)):
        line = "spread=hard zone-anti-affinity=remove max-unavailable=1"
        fixes.append(Fix("Also replace the zone anti-affinity with a spread rule", line))
        maybe = []
    else:
        maybe = escapes(state, surge_pod, result)
    yield Finding(
        "rollout-deadlock",
        "info" if maybe else "warning",
        f"A rollout must start an extra pod before it stops one of the {workload.replicas} (maxUnavailable "
        f"{workload.strategy.max_unavailable} allows none), and no node could take it. "
        f"{explain.summary(state, result)}." + "".join(f" But {each}." for each in maybe),
        tuple(fixes),
    )
