"""Judges an edit before it is made: what it does, whether it must be refused, and the ways out."""

import dataclasses
from collections.abc import Iterator
from enum import StrEnum

from msgspec.structs import replace

from placement.engine.cluster import labels, replicas, wording
from placement.engine.cluster.kinds import ROLLOUT, STATEFUL_SET
from placement.engine.cluster.objects import Node, Workload
from placement.engine.cluster.reasons import Reason
from placement.engine.cluster.rules import Value
from placement.engine.cluster.snapshot import by_name
from placement.engine.constraints import fields, line, ownership, present
from placement.engine.constraints.edit import edit
from placement.engine.constraints.policy import Policy, PolicyError
from placement.engine.predict import explain, rollout
from placement.engine.predict.explain import Fix
from placement.engine.predict.rollout import RolloutPrediction
from placement.engine.scheduler.fit import fit
from placement.engine.scheduler.nodeset import members
from placement.engine.scheduler.state import ClusterState

_MOST_NEW_NODES_OF_A_KIND = 50
# Trying a way out costs a whole simulation, which large workloads cannot afford many times over.
_PODS_TO_SPEND_ON_WAYS_OUT = 1500


class ProblemCode(StrEnum):
    """What a preview refuses or warns of. Previews store these, and the API shows them."""

    UNKNOWN_ZONE = "unknown-zone"
    UNKNOWN_REGION = "unknown-region"
    TOPOLOGY_KEY_MISSING = "topology-key-missing"
    OPERATOR_OWNED = "operator-owned"
    GROUP_DISRUPTED = "group-disrupted"
    ROLLOUT_DEADLOCK = "rollout-deadlock"
    STRANDS_PODS = "strands-pods"
    NEEDS_NODES = "needs-nodes"
    STILL_PENDING = "still-pending"
    UNKNOWN = "unknown"
    MANAGED = "managed"
    FIELD_CONFLICT = "field-conflict"
    STARTS_CANARY = "starts-canary"
    HELD_BACK = "held-back"
    DOWNTIME = "downtime"
    SINGLE_NODE_VOLUME = "single-node-volume"
    ROLLING = "rolling"
    UNSUPPORTED_FIELD = "unsupported-field"
    NOTICE = "notice"


class Problem(Reason, frozen=True):
    """Its code is a ProblemCode."""


class Judgement(Value, frozen=True, omit_defaults=False):
    rollout: RolloutPrediction
    refusals: list[Problem]
    warnings: list[Problem]
    ways_out: list[Fix]


def unknown_names(state: ClusterState, workload: Workload, policy: Policy) -> list[Problem]:
    """Zones, regions and labels in the policy that the cluster does not have."""
    assert workload.template is not None
    index, snapshot = state.index, state.snapshot
    now = present.policy_of(state, workload, workload.template)
    regions = sorted({node.region for node in index.nodes} - {""})
    problems = []
    for noun, names, known, kept in (
        ("zone", (*(policy.zones or ()), *(policy.prefer_zones or ())), snapshot.zones, now.zones),
        ("region", policy.regions or (), regions, now.regions),
    ):
        for name in dict.fromkeys(names):
            if name not in known and name not in (kept or ()):
                choices = f"The {noun}s are {wording.listed(known, 12)}." if known else f"No node has a {noun} label."
                message = f"There is no {noun} {name}.{wording.did_you_mean(name, known)} {choices}"
                problems.append(Problem(f"unknown-{noun}", message))
    keys = [
        policy.topology_key,
        *(term.topology_key for term in (policy.pod_tags, policy.anti_pod_tags) if term),
    ]
    keys += [tag.key for tag in policy.node_tags or () if tag.operator == "In"]
    for key in dict.fromkeys(keys):
        if key and not index.carrying(key):
            meant = labels.HOSTNAME if key.endswith(("/node", "/host")) else wording.nearest(key, index.label_keys)
            suggestion = f" Did you mean {meant}?" if meant else ""
            problems.append(Problem("topology-key-missing", f"No node has the label {key}.{suggestion}"))
    return problems


def judge(state: ClusterState, workload: Workload, edited: Workload, policy: Policy | None) -> Judgement:
    """`policy` is None for an undo, which has no policy to check or to adjust."""
    outcome = rollout.simulate(state, workload, edited)
    refusals = unknown_names(state, workload, policy) if policy else []
    refusals += _out_of_turn(state, workload, edited)
    warnings = [*_owners(workload, edited), *_side_effects(state, workload, edited)]
    harm = _harm(state, workload, edited, outcome)
    ways_out: list[Fix] = []
    if harm and state.snapshot.can_grow and not _harm(_grown(state, workload, edited), workload, edited):
        warnings.append(Problem("needs-nodes", f"{harm.message} New nodes would solve it, and this cluster can grow."))
    elif harm:
        ways_out = list(_ways_out(state, workload, policy)) if policy and not refusals else []
        refusals.append(harm)
    elif outcome.stranded:
        message = f"{wording.plural(outcome.stranded, 'pod')} will still be Pending. {outcome.cause}."
        warnings.append(Problem("still-pending", message))
    warnings += [Problem("unknown", f"The prediction may be wrong: {each}.") for each in outcome.unknown]
    return Judgement(outcome, refusals, warnings, ways_out)


def _out_of_turn(state: ClusterState, workload: Workload, edited: Workload) -> Iterator[Problem]:
    if workload.owner and edited.placement != workload.placement:
        owner = f"{workload.owner.kind} {workload.owner.name}"
        yield Problem(
            "operator-owned", f"{owner} owns this workload and would undo the patch. Set the placement there."
        )
    if fields.restarts_pods(workload.placement, edited.placement) and (
        down := replicas.disrupted_sibling(state.snapshot, workload)
    ):
        yield Problem(
            "group-disrupted",
            f"{down} is in the same group and is not fully available. A group is disrupted one zone at a time.",
        )


def _owners(workload: Workload, edited: Workload) -> Iterator[Problem]:
    if edited.placement == workload.placement:
        return
    if tools := [str(each) for each in ownership.managers(workload) if each.tool != ownership.OPERATOR]:
        yield Problem(
            "managed",
            f"It is managed by {' and '.join(tools)}, which may revert a patch. "
            "Deliver the change through Git instead.",
        )
    for conflict in ownership.conflicts(workload, edited):
        yield Problem("field-conflict", conflict)
    if workload.kind == ROLLOUT and fields.restarts_pods(workload.placement, edited.placement):
        yield Problem(
            "starts-canary",
            "This starts a canary or blue-green update, at Argo Rollouts' own pace. "
            "Zonewise neither follows it nor rolls it back.",
        )


def _unheld(workload: Workload) -> Workload:
    kind = "RollingUpdate" if workload.strategy.type == "OnDelete" else workload.strategy.type
    return replace(workload, strategy=replace(workload.strategy, type=kind, paused=False, partition=0))


def _harm(
    state: ClusterState, workload: Workload, edited: Workload, outcome: RolloutPrediction | None = None
) -> Problem | None:
    same_strategy = workload.placement.get(fields.MAX_UNAVAILABLE) == edited.placement.get(fields.MAX_UNAVAILABLE)
    if same_strategy and not fields.restarts_pods(workload.placement, edited.placement):
        return None
    # Pods that a pause, a partition or OnDelete holds back get the new rules later, with nobody watching.
    eventual = _unheld(edited)
    if outcome is None or eventual != edited:
        outcome = rollout.simulate(state, workload, eventual)
    when = "" if eventual == edited else "Once every pod gets the new rules: "
    pending = sum(not pod.node for pod in state.snapshot.pods_of(workload.key))
    stranded = wording.plural(outcome.stranded, "pod")
    if outcome.stuck and not fields.restarts_pods(workload.placement, edited.placement) and outcome.stranded <= pending:
        return None
    if outcome.stuck:
        left = wording.plural(outcome.stuck, "old pod")
        return Problem(
            "rollout-deadlock",
            f"{when}The rollout would hang with {stranded} Pending and {left} left. {outcome.cause}.",
        )
    if outcome.stranded > pending:
        return Problem("strands-pods", f"{when}{stranded} would stay Pending. {outcome.cause}.")
    if not edited.replicas:
        pod = replicas.new_pod(state.snapshot, workload, edited=edited)
        if not state.index.open_to(pod.spec):
            cause = explain.summary(state, fit(state, pod))
            return Problem("strands-pods", f"When it is scaled up, no pod could be placed. {cause}.")
    return None


def _side_effects(state: ClusterState, workload: Workload, edited: Workload) -> Iterator[Problem]:
    if not fields.restarts_pods(workload.placement, edited.placement) or not workload.replicas:
        return
    strategy = edited.strategy
    if strategy.paused:
        yield Problem("held-back", "The Deployment is paused: no pod changes until it is resumed.")
    elif strategy.type == "OnDelete":
        yield Problem("held-back", "The update strategy is OnDelete: a pod gets the new rules only when it is deleted.")
    elif strategy.partition:
        yield Problem("held-back", f"Partition {strategy.partition} keeps the old rules on the pods below it.")
    elif strategy.type == "Recreate":
        yield Problem("downtime", "The strategy is Recreate: every pod stops before a new one starts.")
    elif workload.replicas == 1 and (workload.kind == STATEFUL_SET or rollout.surge_and_unavailable(edited)[1]):
        yield Problem("downtime", "The only pod stops before its replacement is ready.")
    assert workload.template is not None
    for name in workload.template.claims if strategy.type != "Recreate" else ():
        claim = state.snapshot.claims.get((workload.namespace, name))
        if claim and claim.single_node:
            yield Problem(
                "single-node-volume",
                f"Claim {name} is ReadWriteOnce. A new pod on another node cannot start while an old one holds it.",
            )
    if replicas.is_rolling(state.snapshot, workload):
        yield Problem("rolling", "A rollout is already under way; this change starts another on top of it.")


def _grown(state: ClusterState, workload: Workload, edited: Workload) -> ClusterState:
    """The cluster with as many empty copies of each kind of node as the workload could use."""
    snapshot, index = state.snapshot, state.index
    spec = replicas.new_pod(snapshot, workload, edited=edited).spec
    usable = index.all & ~index.unready & ~index.cordoned & ~index.barred_by_taints(spec)
    empty_zones = [zone for zone in snapshot.declared_zones if zone not in index.zones]
    selecting = {each.key for term in (spec.rules.node_selector, *(spec.rules.node_terms or ())) for each in term}
    kinds: dict[object, Node] = {}
    for node in (index.nodes[position] for position in members(usable)):
        for zone in (node.zone, *empty_zones):
            zoned = node.labels | {key: zone for key in labels.ZONE_KEYS if key in node.labels}
            selected = tuple(zoned.get(key) for key in sorted(selecting - {labels.HOSTNAME}))
            size = tuple(node.allocatable.get(resource, 0) >= amount for resource, amount in spec.requests)
            kinds.setdefault((zone, selected, size), replace(node, labels=zoned))
    copies = [
        replace(node, name=name, labels=node.labels | {labels.HOSTNAME: name})
        for number, node in enumerate(kinds.values())
        for name in (f"new node {number}.{copy}" for copy in range(min(edited.replicas + 1, _MOST_NEW_NODES_OF_A_KIND)))
    ]
    return ClusterState(dataclasses.replace(snapshot, nodes={**snapshot.nodes, **by_name(copies)}))


def _ways_out(state: ClusterState, workload: Workload, policy: Policy) -> Iterator[Fix]:
    """Nearby policies that a simulation shows to be harmless."""
    assert workload.template is not None
    snapshot = state.snapshot
    wanted = present.policy_of(state, workload, workload.template).overlaid(policy)
    domains = len(wanted.zones or snapshot.zones)
    occupied = {zone for zone in snapshot.distribution(snapshot.pods_of(workload.key)) if zone}
    candidates = [("Let the rollout stop one old pod first", Policy(max_unavailable=1))]
    if any(not term.weight for term in present.self_repelling_terms(workload.template, labels.ZONE_KEYS)):
        swap = Policy(zone_anti_affinity="remove", max_unavailable=1, spread=policy.spread or "hard")
        candidates.append(("Replace the zone anti-affinity with the spread rule", swap))
    if (wanted.min_domains or 0) > domains:
        candidates.append((f"Lower min-domains to {domains}", Policy(min_domains=domains)))
    if wanted.zones and (needed := sorted(occupied - set(wanted.zones))):
        widened = Policy(zones=tuple(sorted({*wanted.zones, *needed})))
        candidates.append((f"Also allow {wording.listed(needed)}", widened))
    if wanted.hosts == "hard":
        candidates.append(("Make the host rule soft", Policy(hosts="soft")))
    skews = range((wanted.max_skew or 1) + 1, min(workload.replicas, (wanted.max_skew or 1) + 6) + 1)
    candidates += [(f"Raise max-skew to {skew}", Policy(max_skew=skew)) for skew in skews]
    soft = ("Make the zone rule soft", Policy(spread="soft", min_domains=0 if wanted.min_domains else None))
    affordable = max(_PODS_TO_SPEND_ON_WAYS_OUT // max(workload.replicas, 1), 1)
    skew_found = False
    for description, change in [*candidates[:affordable], soft]:
        if change.max_skew and skew_found:
            continue
        adjusted = policy.overlaid(change)
        try:
            edited = fields.with_placement(workload, edit(state, workload, adjusted).placement)
        except PolicyError:
            continue
        if adjusted != policy and not _harm(state, workload, edited):
            skew_found = skew_found or bool(change.max_skew)
            yield Fix(description, line.format_line(adjusted))
