"""Says, zone by zone, why a pod cannot be placed, and what the smallest way out is."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from placement.engine.cluster import labels, pools, wording
from placement.engine.cluster.objects import Node, Pod, Workload
from placement.engine.cluster.rules import Spread, Value
from placement.engine.cluster.selectors import Selector
from placement.engine.constraints import line, present
from placement.engine.scheduler import attachments, growth, no_growth, placing, preemption, spread, volumes
from placement.engine.scheduler.escapes import escapes
from placement.engine.scheduler.fit import Cause, Fit, Rejection, fit, unknowns
from placement.engine.scheduler.nodeset import NodeSet, members, union
from placement.engine.scheduler.state import ClusterState

_WITHOUT_ANTI_AFFINITY = "spread=hard zone-anti-affinity=remove"
# For a Deployment that has all its pods. `spread_instead_of_anti_affinity` gives the line for any workload.
SPREAD_INSTEAD_OF_ANTI_AFFINITY = f"{_WITHOUT_ANTI_AFFINITY} max-unavailable=1"
_MOST_FIXES = 4
_MOST_NODE_CHANGES = 2
# Kubernetes takes these off a node by itself when the node comes back.
_TAINTS_OF_A_DOWN_NODE = (labels.UNREACHABLE_TAINT, labels.NOT_READY_TAINT)


class Fix(Value, frozen=True, omit_defaults=False):
    """One way to solve a problem: an edit if it has `constraints`, else a rebalance, or else work to do by hand."""

    description: str
    constraints: str = ""
    manifest: str = ""
    rebalance: bool = False
    # Whether it only points to `fix`, which searches the steps on request.
    search: bool = False
    # Whether its whole rollout has been played on the model. A poll tries nothing, so what it stores is only a hint.
    tried: bool = False


class ZoneAccount(Value, frozen=True, omit_defaults=False):
    """What one zone's nodes have against a Pending pod."""

    zone: str
    nodes: int
    feasible: int
    reasons: list[str]
    arithmetic: list[str]


class PendingPod(Value, frozen=True, omit_defaults=False):
    """Why some pods that are alike are Pending, and what would let them run."""

    pods: list[str]
    summary: str
    zones: list[ZoneAccount]
    fixes: list[Fix]
    unknown: list[str]
    scheduler_message: str


class _Relaxation(NamedTuple):
    """A change to a pod's rules, and the pod as it would be afterwards."""

    fix: Fix
    pod: Pod
    # Whether the pods stay as well spread as before, so that the change gives nothing up.
    keeps_protection: bool = False


def allows_one_pod_a_zone(pod: Pod) -> bool:
    """Whether a required anti-affinity keeps the pod out of every zone that holds one of its own kind."""
    return any(not term.weight for term in present.self_repelling_terms(pod, labels.ZONE_KEYS))


def unavailable_to_stop_a_pod(state: ClusterState, workload: Workload) -> int:
    """Returns the least maxUnavailable with which a rollout stops a running pod before a new one is ready.

    Pods that are Pending, or lost with their nodes, use the allowance up first.
    """
    snapshot = state.snapshot
    running = sum(pod.ready and pod.node not in snapshot.unready_nodes for pod in snapshot.pods_of(workload.key))
    return min(max(workload.replicas - running, 0) + 1, max(workload.replicas, 1))


def spread_instead_of_anti_affinity(state: ClusterState, workload: Workload, description: str) -> Fix:
    """The old pods keep the new ones out of their zones too, so the rollout has to stop a running one first."""
    if not workload.editable:
        return Fix(description)
    if workload.traits.has_ordinals:
        # It replaces no running pod while one is Pending.
        return Fix(f"{description}, and then delete the running pods one at a time, as they keep new ones out")
    if workload.strategy.type != "RollingUpdate":
        return Fix(description, _WITHOUT_ANTI_AFFINITY)
    unavailable = unavailable_to_stop_a_pod(state, workload)
    if unavailable >= workload.replicas:
        description += ", which takes it down until a new pod is ready"
    return Fix(description, f"{_WITHOUT_ANTI_AFFINITY} max-unavailable={unavailable}")


def with_live_key(state: ClusterState, zone_rule: Spread | None, fix: Fix) -> Fix:
    """Has a line that rewrites the zone rule also replace its key, if no node has that. An edit would keep it."""
    label = state.snapshot.zone_label
    if not fix.constraints or zone_rule is None or state.index.carrying(zone_rule.key):
        return fix
    policy = line.parse(fix.constraints)
    if policy.topology_key or not policy.concerns_zone_rule or not state.index.carrying(label):
        return fix
    return replace(fix, constraints=f"{fix.constraints} topology-key={label}")


def mode_line(rule: Spread, zone_rule: Spread | None, *, hard: bool) -> str:
    """Returns the constraint line that makes the rule hard or soft, or a blank if no line reaches this rule."""
    mode = "hard" if hard else "soft"
    if rule is zone_rule:
        return f"spread={mode}"
    return f"hosts={mode}" if rule.key == labels.HOSTNAME else ""


def _skew_line(rule: Spread, zone_rule: Spread | None, max_skew: int) -> str:
    if rule is zone_rule:
        return f"max-skew={max_skew}"
    return f"host-skew={max_skew}" if rule.key == labels.HOSTNAME else ""


def _obstacles(result: Fit, nodes: NodeSet) -> Iterator[tuple[int, Rejection]]:
    """Yields each rejection with how many of these nodes it explains. A node counts under its most lasting one."""
    unexplained = nodes
    for rejection in result.rejections:
        if explained := rejection.nodes & unexplained:
            unexplained &= ~explained
            yield explained.bit_count(), rejection


def _is_of_another_pool(rejection: Rejection) -> bool:
    """Whether the nodes were never meant for the pod, and so say nothing about why its own nodes turn it away."""
    dedicated = rejection.cause is Cause.TAINT and not rejection.subject.startswith("node.kubernetes.io/")
    return dedicated or rejection.cause is Cause.NODE_AFFINITY


def summary(state: ClusterState, result: Fit) -> str:
    """Says in one sentence what each zone has against the pod. Zones with the same obstacles stand together."""
    if "nodes" in state.snapshot.missing:
        return "the cluster's nodes were not read"
    zones_by_reason: dict[str, list[str]] = {}
    for zone, nodes in state.index.zones.items():
        zones_by_reason.setdefault(_zone_reason(state, result, nodes), []).append(wording.zone_name(zone))
    parts = [f"{wording.listed(zones)}: {reason}" for reason, zones in zones_by_reason.items()]
    return "; ".join(parts) or "the cluster has no nodes"


def _zone_reason(state: ClusterState, result: Fit, nodes: NodeSet) -> str:
    rejections = [rejection for _, rejection in _obstacles(result, nodes)]
    if not rejections:
        return "fits"
    ready_or_feasible = nodes & (~state.index.unready | result.feasible)
    if not ready_or_feasible:
        return "its nodes are down"
    of_own_pool = [rejection for rejection in rejections if not _is_of_another_pool(rejection)]
    return ", or ".join(rejection.explanation for rejection in of_own_pool or rejections)


def prospect(state: ClusterState, pods: list[Pod]) -> str:
    """Continues a summary with whom pods that fit nowhere would preempt, and with their new nodes or why none come."""
    if not state.grows and not preemption.choose(state, pods[0]):
        return no_growth.sentence(state, pods[-1])
    with state.trial():
        placed = [found for pod in pods if (found := placing.place(state, pod))]
        refusal = no_growth.sentence(state, pods[-1]) if len(placed) < len(pods) else ""
    on_new_nodes = [found for found in placed if pools.is_new(found.pod.node)]

    def for_whom(some: int) -> str:
        return f", for {some} of the {len(pods)} pods" if some < len(pods) else ""

    sentences = ""
    if preempting := [found for found in placed if found.preemption]:
        sentences += f". {_evictions(state, preempting)}{for_whom(len(placed) - len(on_new_nodes))}"
    if on_new_nodes:
        needed = pools.describe(growth.needed_by(state, [found.pod for found in on_new_nodes]))
        verb = "may" if any(found.doubt for found in on_new_nodes) else "should"
        sentences += f". The autoscaler {verb} add {needed}{for_whom(len(on_new_nodes))}"
    return sentences + refusal


def _evictions(state: ClusterState, preempting: list[placing.Placement]) -> str:
    """Names no workload of another namespace, which whoever reads this may have no access to."""
    nodes = wording.listed(dict.fromkeys(found.pod.node for found in preempting), 3)
    victims = [victim for found in preempting for victim in found.victims]
    if not victims:
        return f"Pods of lower priority are stopping on {nodes}, which makes room"
    namespace = preempting[0].pod.namespace
    whose = Counter(
        f"of {state.snapshot.top_owner(victim)}" if victim.namespace == namespace else "in other namespaces"
        for victim in victims
    )
    counted = wording.listed(f"{wording.plural(count, 'pod')} {owner}" for owner, count in whose.items())
    return f"The scheduler should preempt {counted} on {nodes}"


def why_pending(state: ClusterState, workload: Workload, pods: list[Pod]) -> PendingPod:
    """Explains why these pods have no node. They must be so alike that the scheduler cannot tell them apart."""
    specimen = pods[0]
    result = fit(state, specimen)
    unknown = unknowns(state, specimen)
    accounts = [_zone_account(state, specimen, result, zone) for zone in state.index.zones]
    fixes = []
    if "nodes" in state.snapshot.missing:
        sentence = "Unknown: the cluster's nodes were not read."
    elif not result.feasible:
        sentence = f"No node can take it. {summary(state, result)}{prospect(state, pods)}."
        unknown += escapes(state, specimen, result)
        fixes = smallest_changes(state, workload, specimen, result)
    elif unknown or specimen.unschedulable:
        sentence = "Unknown: no filter that Zonewise models keeps it from running."
        if attachments.limits_are_unread(state.snapshot) and any(attachments.volumes_of(state.snapshot, specimen)):
            unknown.append("the CSINodes were not read, so the nodes may be at their limit of volumes")
    else:
        sentence = f"It fits on {wording.plural(result.feasible.bit_count(), 'node')} and is waiting for the scheduler."
    return PendingPod(
        pods=[pod.name for pod in pods],
        summary=sentence,
        zones=accounts,
        fixes=fixes,
        unknown=unknown,
        scheduler_message=specimen.unschedulable,
    )


def _zone_account(state: ClusterState, pod: Pod, result: Fit, zone: str) -> ZoneAccount:
    nodes = state.index.zones[zone]
    obstacles = _obstacles(result, nodes)
    return ZoneAccount(
        zone=zone,
        nodes=nodes.bit_count(),
        feasible=(nodes & result.feasible).bit_count(),
        reasons=[f"{wording.plural(count, 'node')}: {rejection.explanation}" for count, rejection in obstacles],
        arithmetic=[*_skew_arithmetic(state, pod, zone), *_room_arithmetic(state, pod, nodes)],
    )


def _skew_arithmetic(state: ClusterState, pod: Pod, zone: str) -> Iterator[str]:
    """Writes out the sum that the scheduler does for each hard zone rule, were the pod to land in this zone."""
    for rule in spread.rules_of(state, pod):
        if not rule.hard or rule.key not in labels.ZONE_KEYS:
            continue
        count = spread.count(state, pod, rule)
        if zone not in count.domains:
            continue
        here = count.occupied.get(zone, 0)
        itself = int(count.counts_itself)
        skew = here + itself - count.minimum
        lowest = "lowest" if count.minimum == count.lowest else f"(under minDomains {rule.min_domains})"
        sign = ">" if skew > rule.max_skew else "≤"
        yield f"{here} here + {itself} new - {count.minimum} {lowest} = {skew} {sign} maxSkew {rule.max_skew}"


def _room_arithmetic(state: ClusterState, pod: Pod, nodes: NodeSet) -> Iterator[str]:
    """Names each resource of which none of these nodes, among those open to the pod, has enough."""
    usable = nodes & state.index.open_to(pod.spec)
    if not usable:
        return
    for resource, amount in pod.spec.requests:
        most_free = int(state.free(resource)[state.index.flags(usable)].max())
        if most_free < amount:
            needs = wording.amount(resource, amount)
            free = wording.amount(resource, max(most_free, 0))
            yield f"needs {needs} {resource}; the emptiest node has {free} free"


def smallest_changes(state: ClusterState, workload: Workload, pod: Pod, result: Fit) -> list[Fix]:
    """Returns single changes that would each let the pod run, starting with the one that gives up least."""
    working = [relaxed for relaxed in _relaxations(state, workload, pod) if fit(state, relaxed.pod).feasible]
    rule_changes = [relaxed.fix for relaxed in working]
    if not workload.editable:
        rule_changes = [replace(fix, constraints="") for fix in rule_changes]
    node_changes = list(_node_changes(state, workload, pod, result))[:_MOST_NODE_CHANGES]
    if working and working[0].keeps_protection:
        fixes = [rule_changes[0], *node_changes, *rule_changes[1:]]
    else:
        fixes = [*node_changes, *rule_changes]
    return fixes[:_MOST_FIXES] or [_clear_one_node(state, result, state.index.all)]


def _relaxations(state: ClusterState, workload: Workload, pod: Pod) -> Iterator[_Relaxation]:
    """Yields the ways to loosen the pod's rules, whether or not they help."""
    zone_rule = present.zone_rule(state, workload, pod.spec.rules)
    for rule in pod.spec.rules.spread:
        if rule.hard:
            yield from _relaxations_of_rule(state, pod, rule, zone_rule)
    if present.policy_of(state, workload, pod).zones:
        yield _Relaxation(Fix("Allow every zone", "zones=all"), _allowed_in_every_zone(pod))


def _relaxations_of_rule(
    state: ClusterState, pod: Pod, rule: Spread, zone_rule: Spread | None
) -> Iterator[_Relaxation]:
    count = spread.count(state, pod, rule)
    if not rule.honor_taints:
        description = f"Stop counting tainted and cordoned nodes on {rule.key} (nodeTaintsPolicy: Honor)"
        fix = Fix(description, mode_line(rule, zone_rule, hard=True))
        yield _Relaxation(fix, _with_changed_rule(pod, rule, honor_taints=True), keeps_protection=True)
    label = state.snapshot.zone_label
    if rule is zone_rule and not state.index.carrying(rule.key) and state.index.carrying(label):
        fix = Fix(f"Spread on {label}, which nodes have", f"topology-key={label}")
        yield _Relaxation(fix, _with_changed_rule(pod, rule, key=label))
        fix = Fix(f"Spread on {label} where there is room", f"spread=soft topology-key={label}")
        yield _Relaxation(fix, _with_changed_rule(pod, rule, key=label, hard=False))
        return
    domains = len(count.domains)
    if 0 < domains < rule.min_domains:
        fix = Fix(f"Lower minDomains to {domains}", f"min-domains={domains}" if rule is zone_rule else "")
        yield _Relaxation(fix, _with_changed_rule(pod, rule, min_domains=domains))
    # Of the skews that one more pod would cause in some domain, only the lowest that opens a node is offered.
    for skew in sorted({pods + 1 - count.minimum for pods in count.occupied.values()}):
        if skew <= rule.max_skew:
            continue
        relaxed = _with_changed_rule(pod, rule, max_skew=skew)
        if fit(state, relaxed).feasible:
            yield _Relaxation(Fix(f"Raise maxSkew on {rule.key} to {skew}", _skew_line(rule, zone_rule, skew)), relaxed)
            break
    fix = Fix(f"Make the rule on {rule.key} soft", mode_line(rule, zone_rule, hard=False))
    yield _Relaxation(fix, _with_changed_rule(pod, rule, hard=False))


def _with_rules(pod: Pod, **changes: object) -> Pod:
    return replace(pod, spec=replace(pod.spec, rules=replace(pod.spec.rules, **changes)))


def _with_changed_rule(pod: Pod, old: Spread, **changes: object) -> Pod:
    new = replace(old, **changes)
    return _with_rules(pod, spread=tuple(new if rule is old else rule for rule in pod.spec.rules.spread))


def _allowed_in_every_zone(pod: Pod) -> Pod:
    def without_zones(selector: Selector) -> Selector:
        return tuple(requirement for requirement in selector if requirement.key not in labels.ZONE_KEYS)

    rules = pod.spec.rules
    terms = tuple(without_zones(term) for term in rules.node_terms or ())
    # A node needs to match only one term, so a term that asked for nothing but a zone now lets every node in.
    still_selective = bool(terms) and all(terms)
    return _with_rules(
        pod, node_selector=without_zones(rules.node_selector), node_terms=terms if still_selective else None
    )


def _node_changes(state: ClusterState, workload: Workload, pod: Pod, result: Fit) -> Iterator[Fix]:
    """Yields, for each obstacle that is some node's only one, what would remove it there."""
    if nodes := _barred_only_by(state, result, Cause.CORDON):
        yield Fix(f"Uncordon node {state.index.names(nodes)[0]}")
    if nodes := _barred_only_by(state, result, Cause.RESOURCES):
        yield _make_room(state, pod, nodes)
    if nodes := _barred_only_by(state, result, Cause.ATTACH_LIMIT):
        node = state.index.nodes[next(members(nodes))]
        yield Fix(f"Move a pod with a volume off node {node.name}, or add a node in {wording.zone_name(node.zone)}")
    if nodes := _barred_only_by(state, result, Cause.TAINT):
        yield _lift_taints(state, pod, nodes)
    if volumes.has_one_out_of_reach(state, pod):
        yield Fix("Add a node where its volume is, or replace the claim and let the application copy the data")
    if nodes := _barred_only_by(state, result, Cause.ANTI_AFFINITY, Cause.REPELLED, Cause.HOST_PORT):
        if allows_one_pod_a_zone(pod):
            description = "Replace the zone anti-affinity, which allows one pod a zone, with a spread rule"
            yield spread_instead_of_anti_affinity(state, workload, description)
        else:
            yield _clear_one_node(state, result, nodes)


def _barred_only_by(state: ClusterState, result: Fit, *causes: Cause) -> NodeSet:
    """Returns the nodes that have nothing against the pod apart from these causes."""

    def cause_of(rejection: Rejection) -> Cause:
        # A cordoned node also carries a taint, which goes when it is uncordoned.
        return Cause.CORDON if rejection.subject == labels.UNSCHEDULABLE_TAINT else rejection.cause

    barred_otherwise = union(rejection.nodes for rejection in result.rejections if cause_of(rejection) not in causes)
    return state.index.all & ~barred_otherwise


def _make_room(state: ClusterState, pod: Pod, nodes: NodeSet) -> Fix:
    """Says what to free on the one of these nodes that lacks the smallest share of the pod's requests."""
    requests = dict((*pod.spec.requests, ("pods", 1)))
    lacking = {resource: (amount - state.free(resource)).clip(0) for resource, amount in requests.items()}
    lacking_share = np.sum([lacking[resource] / max(amount, 1) for resource, amount in requests.items()], axis=0)
    position = int(np.where(state.index.flags(nodes), lacking_share, np.inf).argmin())
    gaps = []
    for resource, by_node in lacking.items():
        if gap := int(by_node[position]):
            gaps.append(f"{wording.amount(resource, gap)} {resource}")
    node = state.index.nodes[position]
    return Fix(f"Free {' and '.join(gaps)} on node {node.name}, or add a node in {wording.zone_name(node.zone)}")


def _lift_taints(state: ClusterState, pod: Pod, nodes: NodeSet) -> Fix:
    """Says how to open the one of these tainted nodes that takes the least work."""
    index = state.index
    barring = [taint for taint in index.untolerated(pod.spec) if taint.effect != "PreferNoSchedule"]

    def lasting_taints(node: Node) -> list[str]:
        passing = () if node.ready else _TAINTS_OF_A_DOWN_NODE
        return [str(taint) for taint in node.taints if taint in barring and taint.key not in passing]

    def effort(node: Node) -> tuple[int, bool]:
        # A node that is merely down comes before one that was set aside for other pods.
        return len(lasting_taints(node)), not node.ready

    node = min((index.nodes[position] for position in members(nodes)), key=effort)
    taints = wording.listed(lasting_taints(node))
    if node.ready:
        return Fix(f"Remove or tolerate {taints} on node {node.name}")
    if taints:
        return Fix(f"Bring node {node.name} back, and remove or tolerate {taints} on it")
    return Fix(f"Bring node {node.name} back")


def _clear_one_node(state: ClusterState, result: Fit, nodes: NodeSet) -> Fix:
    """Lists all that bars the pod from the one of these nodes with the fewest obstacles."""

    def obstacles(position: int) -> list[str]:
        return [rejection.explanation for rejection in result.rejections if rejection.nodes >> position & 1]

    if not nodes:
        return Fix("Add a node")
    best = min(members(nodes), key=lambda position: len(obstacles(position)))
    return Fix(f"Clear the way to node {state.index.nodes[best].name}: {'; '.join(obstacles(best))}")
