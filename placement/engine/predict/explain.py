"""Says, zone by zone, why a pod cannot be placed, and what the smallest way out is."""

from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from placement.engine.cluster import labels, wording
from placement.engine.cluster.objects import Node, Pod, Workload
from placement.engine.cluster.rules import Spread, Value
from placement.engine.constraints import present
from placement.engine.scheduler import spread
from placement.engine.scheduler.fit import Cause, Fit, Rejection, escapes, fit, unknowns
from placement.engine.scheduler.nodeset import members, union
from placement.engine.scheduler.state import ClusterState


class Fix(Value, frozen=True, omit_defaults=False):
    """A way out. With a constraint line it is an edit. With neither that nor `rebalance`, it is done by hand."""

    description: str
    constraints: str = ""
    manifest: str = ""
    rebalance: bool = False


class ZoneAccount(Value, frozen=True, omit_defaults=False):
    zone: str
    nodes: int
    feasible: int
    reasons: list[str]
    arithmetic: list[str]


class PendingPod(Value, frozen=True, omit_defaults=False):
    pods: list[str]
    summary: str
    zones: list[ZoneAccount]
    fixes: list[Fix]
    unknown: list[str]
    scheduler_message: str


def _reasons(result: Fit, nodes: int) -> Iterator[tuple[int, Rejection]]:
    """Each node is put down to its most lasting obstacle."""
    for rejection in result.rejections:
        if hit := rejection.nodes & nodes:
            nodes &= ~hit
            yield hit.bit_count(), rejection


def _never_meant_for_it(rejection: Rejection) -> bool:
    """Nodes of another pool say nothing about why the pod's own nodes turn it away."""
    dedicated = rejection.cause is Cause.TAINT and not rejection.subject.startswith("node.kubernetes.io/")
    return dedicated or rejection.cause is Cause.NODE_AFFINITY


def summary(state: ClusterState, result: Fit) -> str:
    """One sentence, in which zones with the same obstacles stand together."""
    zones_by_reason: dict[str, list[str]] = {}
    for zone, nodes in state.index.zones.items():
        reasons = [rejection for _, rejection in _reasons(result, nodes)]
        telling = [each for each in reasons if not _never_meant_for_it(each)] or reasons
        reason = ", or ".join(each.explanation for each in telling)
        if reason and not nodes & (~state.index.unready | result.feasible):
            reason = "its nodes are down"
        zones_by_reason.setdefault(reason or "fits", []).append(wording.zone_name(zone))
    parts = [f"{wording.listed(zones)}: {reason}" for reason, zones in zones_by_reason.items()]
    return "; ".join(parts) or "the cluster has no nodes"


def _arithmetic(state: ClusterState, pod: Pod, zone: str) -> Iterator[str]:
    nodes = state.index.zones[zone]
    for rule in spread.rules_of(state, pod):
        if rule.hard and rule.key in labels.ZONE_KEYS:
            tally = spread.count(state, pod, rule)
            if zone in tally.domains:
                here, itself = tally.occupied.get(zone, 0), int(tally.counts_itself)
                skew = here + itself - tally.minimum
                lowest = "lowest" if tally.minimum == tally.lowest else f"(under minDomains {rule.min_domains})"
                sign = ">" if skew > rule.max_skew else "≤"
                yield f"{here} here + {itself} new - {tally.minimum} {lowest} = {skew} {sign} maxSkew {rule.max_skew}"
    if usable := nodes & state.index.open_to(pod.spec):
        for resource, amount in pod.spec.requests:
            most = int(state.free(resource)[state.index.flags(usable)].max())
            if most < amount:
                needs, free = wording.amount(resource, amount), wording.amount(resource, max(most, 0))
                yield f"needs {needs} {resource}; the emptiest node has {free} free"


def why_pending(state: ClusterState, workload: Workload, pods: list[Pod]) -> PendingPod:
    """For pods that the scheduler cannot tell apart."""
    pod = pods[0]
    result = fit(state, pod)
    unknown = unknowns(state, pod)
    accounts = [
        ZoneAccount(
            zone=zone,
            nodes=nodes.bit_count(),
            feasible=(nodes & result.feasible).bit_count(),
            reasons=[f"{wording.plural(count, 'node')}: {each.explanation}" for count, each in _reasons(result, nodes)],
            arithmetic=list(_arithmetic(state, pod, zone)),
        )
        for zone, nodes in state.index.zones.items()
    ]
    if not result.feasible:
        sentence = f"No node can take it. {summary(state, result)}."
        unknown += escapes(state, pod, result)
    elif unknown or pod.unschedulable:
        sentence = "Unknown: no filter that Zonewise models keeps it from running."
    else:
        sentence = f"It fits on {wording.plural(result.feasible.bit_count(), 'node')} and is waiting for the scheduler."
    fixes = [] if result.feasible else smallest_changes(state, workload, pod, result)
    return PendingPod([each.name for each in pods], sentence, accounts, fixes, unknown, pod.unschedulable)


def smallest_changes(state: ClusterState, workload: Workload, pod: Pod, result: Fit) -> list[Fix]:
    """Single changes, each checked to let the pod run, from the one that gives up least."""
    relaxed = [
        fix if workload.editable else replace(fix, constraints="")
        for fix, changed in _relaxations(state, workload, pod)
        if fit(state, changed).feasible
    ]
    on_nodes = list(_node_changes(state, pod, result))
    keeps_protection = [fix for fix in relaxed[:1] if "nodeTaintsPolicy" in fix.description]
    return (keeps_protection + on_nodes[:2] + relaxed[len(keeps_protection) :])[:4] or _several_changes(state, result)


def _relaxations(state: ClusterState, workload: Workload, pod: Pod) -> Iterator[tuple[Fix, Pod]]:
    rules = pod.spec.rules
    zone_rule = present.zone_rule(state, workload, rules)

    def with_rules(**changes: object) -> Pod:
        return replace(pod, spec=replace(pod.spec, rules=replace(rules, **changes)))

    def with_rule(old: Spread, **changes: object) -> Pod:
        return with_rules(spread=tuple(replace(each, **changes) if each is old else each for each in rules.spread))

    for rule in (each for each in rules.spread if each.hard):
        is_zone, is_host = rule is zone_rule, rule.key == labels.HOSTNAME
        mode, skew = ("spread={}", "max-skew={}") if is_zone else ("hosts={}", "host-skew={}") if is_host else ("", "")
        tally = spread.count(state, pod, rule)
        if not rule.honor_taints:
            description = f"Stop counting tainted and cordoned nodes on {rule.key} (nodeTaintsPolicy: Honor)"
            yield Fix(description, mode.format("hard")), with_rule(rule, honor_taints=True)
        if is_zone and not state.index.carrying(rule.key):
            label = state.snapshot.zone_label
            yield (
                Fix(f"Spread on {label}, which nodes have", f"topology-key={label}"),
                with_rule(rule, key=label),
            )
        if 0 < (domains := len(tally.domains)) < rule.min_domains:
            fix = Fix(f"Lower minDomains to {domains}", f"min-domains={domains}" if is_zone else "")
            yield fix, with_rule(rule, min_domains=domains)
        for needed in sorted({pods + 1 - tally.minimum for pods in tally.occupied.values()}):
            if needed > rule.max_skew and fit(state, with_rule(rule, max_skew=needed)).feasible:
                yield (
                    Fix(f"Raise maxSkew on {rule.key} to {needed}", skew.format(needed)),
                    with_rule(rule, max_skew=needed),
                )
                break
        yield Fix(f"Make the rule on {rule.key} soft", mode.format("soft")), with_rule(rule, hard=False)
    if present.policy_of(state, workload, pod).zones:
        terms = [tuple(each for each in term if each.key not in labels.ZONE_KEYS) for term in rules.node_terms or ()]
        selector = tuple(each for each in rules.node_selector if each.key not in labels.ZONE_KEYS)
        anywhere = with_rules(node_selector=selector, node_terms=tuple(terms) if terms and all(terms) else None)
        yield Fix("Allow every zone", "zones=all"), anywhere


def _node_changes(state: ClusterState, pod: Pod, result: Fit) -> Iterator[Fix]:
    """For each obstacle that is some node's only one, what would remove it there."""
    index = state.index

    def obstacle(rejection: Rejection) -> Cause:
        return Cause.CORDON if rejection.subject == labels.UNSCHEDULABLE_TAINT else rejection.cause

    def only(*causes: Cause) -> int:
        return index.all & ~union(each.nodes for each in result.rejections if obstacle(each) not in causes)

    if nodes := only(Cause.CORDON):
        yield Fix(f"Uncordon node {index.names(nodes)[0]}")
    if nodes := only(Cause.RESOURCES):
        free = {resource: (amount, state.free(resource)) for resource, amount in (*pod.spec.requests, ("pods", 1))}

        def shortfall(position: int) -> dict[str, int]:
            gaps = {resource: amount - int(left[position]) for resource, (amount, left) in free.items()}
            return {resource: gap for resource, gap in gaps.items() if gap > 0}

        lacking_share = np.sum([(amount - left).clip(0) / max(amount, 1) for amount, left in free.values()], axis=0)
        best = int(np.where(index.flags(nodes), lacking_share, np.inf).argmin())
        gaps = " and ".join(f"{wording.amount(each, gap)} {each}" for each, gap in shortfall(best).items())
        node = index.nodes[best]
        yield Fix(f"Free {gaps} on node {node.name}, or add a node in {wording.zone_name(node.zone)}")
    if nodes := only(Cause.TAINT):
        barring = [each for each in index.untolerated(pod.spec) if each.effect != "PreferNoSchedule"]
        passing = (labels.UNREACHABLE_TAINT, labels.NOT_READY_TAINT)

        def lasting_taints(node: Node) -> list[str]:
            return [str(each) for each in node.taints if each in barring and (node.ready or each.key not in passing)]

        # A node that is merely down comes before one that was set aside for other pods.
        node = min(
            (index.nodes[each] for each in members(nodes)), key=lambda each: (len(lasting_taints(each)), not each.ready)
        )
        taints = wording.listed(lasting_taints(node))
        if node.ready:
            yield Fix(f"Remove or tolerate {taints} on node {node.name}")
        else:
            yield Fix(f"Bring node {node.name} back" + (f", and remove or tolerate {taints} on it" if taints else ""))
    if nodes := only(Cause.ANTI_AFFINITY, Cause.REPELLED, Cause.HOST_PORT):
        if any(not term.weight for term in present.self_repelling_terms(pod, labels.ZONE_KEYS)):
            line = "spread=hard zone-anti-affinity=remove max-unavailable=1"
            yield Fix("Replace the zone anti-affinity, which allows one pod a zone, with a spread rule", line)
        else:
            yield from _several_changes(state, result, among=nodes)


def _several_changes(state: ClusterState, result: Fit, among: int = -1) -> list[Fix]:
    """The node with the fewest obstacles, when no single change is enough."""

    def obstacles(position: int) -> list[str]:
        return [each.explanation for each in result.rejections if each.nodes >> position & 1]

    best = min(members(state.index.all & among), key=lambda position: len(obstacles(position)), default=None)
    if best is None:
        return [Fix("Add a node")]
    return [Fix(f"Clear the way to node {state.index.nodes[best].name}: {'; '.join(obstacles(best))}")]
