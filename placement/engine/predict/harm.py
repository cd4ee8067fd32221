"""Judges an edit before it is made: what it does, whether it must be refused, and the ways out."""

from collections import Counter
from collections.abc import Iterator, Sequence
from enum import StrEnum
from functools import reduce

from msgspec.structs import replace

from placement.engine.cluster import labels, pools, replicas, wording
from placement.engine.cluster.kinds import Update
from placement.engine.cluster.objects import Workload
from placement.engine.cluster.reasons import Reason
from placement.engine.cluster.rules import Value
from placement.engine.constraints import fields, line, ownership, present
from placement.engine.constraints.edit import edit
from placement.engine.constraints.policy import Policy, PolicyError
from placement.engine.predict import bad_luck, borrowing, explain, rollout
from placement.engine.predict.explain import Fix
from placement.engine.predict.rollout import RolloutPrediction
from placement.engine.scheduler import growth, preemption, score
from placement.engine.scheduler.state import ClusterState

# Trying a way out costs a whole simulation, which large workloads cannot afford many times over.
_PODS_TO_SPEND_ON_WAYS_OUT = 1500
_HIGHER_SKEWS_TO_TRY = 6


class ProblemCode(StrEnum):
    """What a preview refuses or warns of. Previews store these, and the API shows them."""

    UNKNOWN_ZONE = "unknown-zone"
    UNKNOWN_REGION = "unknown-region"
    TOPOLOGY_KEY_MISSING = "topology-key-missing"
    OPERATOR_OWNED = "operator-owned"
    GROUP_DISRUPTED = "group-disrupted"
    ROLLOUT_DEADLOCK = "rollout-deadlock"
    STRANDS_PODS = "strands-pods"
    PODS_REFUSED = "pods-refused"
    ADMISSION_UNCHECKED = "admission-unchecked"
    BREAKS_OBJECTIVE = "breaks-objective"
    NEEDS_NODES = "needs-nodes"
    PREEMPTS = "preempts"
    SCORES_GUESSED = "scores-guessed"
    STILL_PENDING = "still-pending"
    UNKNOWN = "unknown"
    MANAGED = "managed"
    FIELD_CONFLICT = "field-conflict"
    STARTS_CANARY = "starts-canary"
    HELD_BACK = "held-back"
    SINGLE_ZONE = "single-zone"
    DOWNTIME = "downtime"
    SINGLE_NODE_VOLUME = "single-node-volume"
    ROLLING = "rolling"
    WAITS_ITS_TURN = "waits-its-turn"
    ADDED_AT_ADMISSION = "added-at-admission"
    UNSUPPORTED_FIELD = "unsupported-field"
    NOTICE = "notice"


class Problem(Reason, frozen=True):
    """A reason to refuse an edit, or to warn of it. Its code is a ProblemCode."""


class Judgement(Value, frozen=True, omit_defaults=False):
    rollout: RolloutPrediction
    refusals: list[Problem]
    warnings: list[Problem]
    ways_out: list[Fix]


def judge(state: ClusterState, workload: Workload, edited: Workload, policy: Policy | None) -> Judgement:
    """Predicts the rollout from `workload` to `edited`, and lists what speaks against it.

    `policy` is None for an undo, which has no policy to check or to adjust.
    """
    pairs = borrowing.rollouts_started(state.snapshot, workload, edited)
    if len(pairs) == 1:
        return of_rollout(state, *pairs[0], policy, rollout.simulate(state, *pairs[0]))
    judgements = []
    with state.trial():
        for before, after in pairs:
            judgements.append(
                of_rollout(state, before, after, policy, rollout.simulate(state, before, after), seeks_ways_out=False)
            )
            rollout.play_out(state, before, after)
    return reduce(_together, judgements)


def _together(first: Judgement, second: Judgement) -> Judgement:
    """Sums up two rollouts that one edit starts. A way out for one has not been tried on the other, so none is kept."""
    one, other = first.rollout, second.rollout
    prediction = RolloutPrediction(
        before=dict(Counter(one.before) + Counter(other.before)),
        after=dict(Counter(one.after) + Counter(other.after)),
        certain=False,
        restarted=one.restarted + other.restarted,
        stranded=one.stranded + other.stranded,
        stuck=one.stuck + other.stuck,
        cause=one.cause or other.cause,
        unknown=list(dict.fromkeys([*one.unknown, *other.unknown])),
        new_nodes=one.new_nodes + other.new_nodes,
        preempted=one.preempted + other.preempted,
    )
    refusals = first.refusals + [refusal for refusal in second.refusals if refusal not in first.refusals]
    warnings = first.warnings + [warning for warning in second.warnings if warning not in first.warnings]
    return Judgement(rollout=prediction, refusals=refusals, warnings=warnings, ways_out=[])


def of_rollout(
    state: ClusterState,
    workload: Workload,
    edited: Workload,
    policy: Policy | None,
    prediction: RolloutPrediction,
    *,
    seeks_ways_out: bool = True,
) -> Judgement:
    """Judges one rollout that has been predicted already."""
    if "nodes" in state.snapshot.missing:
        cause = "the cluster's nodes were not read"
        refusal = Problem(ProblemCode.UNKNOWN, f"The rollout cannot be predicted: {cause}.", {"unknown": cause})
        return Judgement(rollout=prediction, refusals=[refusal], warnings=[], ways_out=[])
    prediction = bad_luck.at_worst(state, workload, edited, prediction)
    refusals = unknown_names(state, workload, policy) if policy else []
    refusals += _out_of_turn(state, workload, edited)
    warnings = [*_other_managers(workload, edited), *_side_effects(state, workload, edited)]
    harm = _harm(state, workload, edited, prediction)
    ways_out: list[Fix] = []
    if not harm and state.grows:
        warnings += _new_nodes_needed(state, workload, edited, prediction)
    warnings += _preemptions(prediction)
    if harm:
        if seeks_ways_out and policy and all(refusal.code == ProblemCode.OPERATOR_OWNED for refusal in refusals):
            ways_out = list(_ways_out(state, workload, policy))
        refusals.append(harm)
    elif prediction.stranded:
        message = f"{wording.plural(prediction.stranded, 'pod')} will still be Pending. {prediction.cause}."
        warnings.append(Problem(ProblemCode.STILL_PENDING, message, {"stranded": prediction.stranded}))
    elif not edited.replicas and _restarts_pods(workload, edited):
        warnings += _pending_when_scaled_up(state, workload, edited)
    for unknown in prediction.unknown:
        warnings.append(Problem(ProblemCode.UNKNOWN, f"The prediction may be wrong: {unknown}.", {"unknown": unknown}))
    if not harm:
        warnings += _left_in_one_zone(state, workload, edited, prediction)
        warnings += _guessed_scores(state, workload, edited, prediction)
    return Judgement(rollout=prediction, refusals=refusals, warnings=warnings, ways_out=ways_out)


def unknown_names(state: ClusterState, workload: Workload, policy: Policy) -> list[Problem]:
    """Returns a problem for each zone, region and node label that the policy names and the cluster does not have.

    A zone or region to which the workload is already limited may stay.
    """
    assert workload.template is not None
    current = present.policy_of(state, workload, workload.template)
    zones = state.snapshot.zones
    regions = sorted({node.region for node in state.index.nodes} - {""})
    problems = []
    for zone in dict.fromkeys((*(policy.zones or ()), *(policy.prefer_zones or ()))):
        if zone not in zones and zone not in (current.zones or ()):
            problems.append(_no_such_place(ProblemCode.UNKNOWN_ZONE, "zone", zone, zones))
    for region in dict.fromkeys(policy.regions or ()):
        if region not in regions and region not in (current.regions or ()):
            problems.append(_no_such_place(ProblemCode.UNKNOWN_REGION, "region", region, regions))
    for key in _node_labels_needed(policy):
        if not state.index.carrying(key):
            problems.append(_no_such_label(state, key))
    return problems


def _no_such_place(code: ProblemCode, noun: str, name: str, known: Sequence[str]) -> Problem:
    choices = f"The {noun}s are {wording.listed(known, 12)}." if known else f"No node has a {noun} label."
    message = f"There is no {noun} {name}.{wording.did_you_mean(name, known)} {choices}"
    return Problem(code, message, {noun: name, "known": list(known)})


def _node_labels_needed(policy: Policy) -> list[str]:
    keys = [policy.topology_key]
    keys += [term.topology_key for term in (policy.pod_tags, policy.anti_pod_tags) if term]
    keys += [tag.key for tag in policy.node_tags or () if tag.operator == "In"]
    return [key for key in dict.fromkeys(keys) if key]


def _no_such_label(state: ClusterState, key: str) -> Problem:
    meant = labels.HOSTNAME if key.endswith(("/node", "/host")) else wording.nearest(key, state.index.label_keys)
    message = f"No node has the label {key}."
    if meant:
        message += f" Did you mean {meant}?"
    return Problem(ProblemCode.TOPOLOGY_KEY_MISSING, message, {"topology_key": key, "suggestion": meant or None})


def _restarts_pods(workload: Workload, edited: Workload) -> bool:
    return fields.restarts_pods(workload.placement, edited.placement)


def _out_of_turn(state: ClusterState, workload: Workload, edited: Workload) -> Iterator[Problem]:
    """Refuses an edit that cannot be predicted, is an operator's to make, or must wait for the rest of its group."""
    if cause := state.snapshot.doubts.get(workload.key):
        yield Problem(ProblemCode.UNKNOWN, f"The rollout cannot be predicted: {cause}.", {"unknown": cause})
    owner = workload.owner
    if owner and edited.placement != workload.placement:
        yield Problem(
            ProblemCode.OPERATOR_OWNED,
            f"{owner.kind} {owner.name} owns this workload and would undo the patch. Set the placement there.",
            {"owner_kind": owner.kind, "owner_name": owner.name},
        )
    if not _restarts_pods(workload, edited):
        return
    if sibling := replicas.disrupted_sibling(state.snapshot, workload):
        yield Problem(
            ProblemCode.GROUP_DISRUPTED,
            f"{sibling} is in the same group and is not fully available. A group is disrupted one zone at a time.",
            {"sibling": sibling},
        )


def _other_managers(workload: Workload, edited: Workload) -> Iterator[Problem]:
    """Warns of the tools that also manage the workload, and may revert the edit or set its pace."""
    if edited.placement == workload.placement:
        return
    managers = [manager for manager in ownership.managers(workload) if manager.tool != ownership.OPERATOR]
    if managers:
        yield Problem(
            ProblemCode.MANAGED,
            f"It is managed by {' and '.join(map(str, managers))}, which may revert a patch. "
            "Deliver the change through Git instead.",
            {"managers": [{"tool": manager.tool, "name": manager.name} for manager in managers]},
        )
    for conflict in ownership.conflicts(workload, edited):
        appliers = sorted({owner.manager for owner in workload.field_owners if owner.applies})
        yield Problem(ProblemCode.FIELD_CONFLICT, conflict, {"server_side_appliers": appliers})
    if workload.traits.update is Update.BY_CANARY and _restarts_pods(workload, edited):
        borrowed = f"{workload.kind} {workload.name} runs the template of Deployment {workload.template_from}. "
        yield Problem(
            ProblemCode.STARTS_CANARY,
            (borrowed if workload.template_from else "")
            + "This starts a canary or blue-green update, at Argo Rollouts' own pace. "
            "Zonewise neither follows it nor rolls it back.",
            {"kind": workload.kind},
        )


def _harm(
    state: ClusterState, workload: Workload, edited: Workload, prediction: RolloutPrediction | None = None
) -> Problem | None:
    """Returns how the edit would hang the rollout or strand pods, if it would.

    A caller that has already simulated the edit passes its `prediction`, to save doing so again.
    """
    restarts_pods = _restarts_pods(workload, edited)
    same_strategy = workload.placement.get(fields.MAX_UNAVAILABLE) == edited.placement.get(fields.MAX_UNAVAILABLE)
    if same_strategy and not restarts_pods:
        return None
    # Pods that a pause, a partition or OnDelete holds back get the new rules later, with nobody watching.
    eventual = rollout.with_nothing_held_back(edited)
    held_back = eventual != edited
    if prediction is None or held_back:
        prediction = bad_luck.at_worst(state, workload, eventual, rollout.simulate(state, workload, eventual))
    already_pending = sum(not pod.node for pod in state.snapshot.pods_of(workload.key))
    strands_more = prediction.stranded > already_pending
    if prediction.stuck and not restarts_pods and not strands_more:
        # The rollout hangs as it is, and the edit makes that no worse.
        return None
    if prediction.stuck or strands_more:
        return _failed_rollout(prediction, held_back=held_back)
    return None if edited.replicas else _harm_when_scaled_up(state, workload, edited)


def _failed_rollout(prediction: RolloutPrediction, *, held_back: bool) -> Problem:
    when = "Once every pod gets the new rules: " if held_back else ""
    stranded = wording.plural(prediction.stranded, "pod")
    facts = {"stranded": prediction.stranded, "stuck": prediction.stuck, "held_back": held_back}
    if prediction.stuck:
        left = wording.plural(prediction.stuck, "old pod")
        message = f"{when}The rollout would hang with {stranded} Pending and {left} left. {prediction.cause}."
        return Problem(ProblemCode.ROLLOUT_DEADLOCK, message, facts)
    return Problem(ProblemCode.STRANDS_PODS, f"{when}{stranded} would stay Pending. {prediction.cause}.", facts)


def _replicas_when_running(state: ClusterState, workload: Workload) -> int:
    """Returns the workload's replicas or, if it is scaled to zero, its autoscaler's minimum, or one."""
    autoscaler = state.snapshot.autoscaler_of.get(workload.key)
    return workload.replicas or max(autoscaler.min_replicas if autoscaler else 1, 1)


def _scale_up(state: ClusterState, workload: Workload, edited: Workload) -> RolloutPrediction:
    """Predicts how a workload that is scaled to zero, and so has no rollout, would start with the edit."""
    scaled_up = replace(rollout.with_nothing_held_back(edited), replicas=_replicas_when_running(state, edited))
    return rollout.simulate(state, workload, scaled_up)


def _stranded_when_scaled_up(code: ProblemCode, wanted: int, prediction: RolloutPrediction) -> Problem:
    stranded = wording.plural(prediction.stranded, "pod")
    message = f"When it is scaled up to {wanted}, {stranded} would stay Pending. {prediction.cause}."
    return Problem(code, message, {"replicas": 0, "judged_at": wanted, "stranded": prediction.stranded})


def _harm_when_scaled_up(state: ClusterState, workload: Workload, edited: Workload) -> Problem | None:
    """Refuses an edit after which no node is open to the pods, or more of them would be Pending than without it."""
    prediction = _scale_up(state, workload, edited)
    if not prediction.stranded:
        return None
    pod = replicas.new_pod(state.snapshot, workload, edited=edited)
    has_open_nodes = state.index.open_to(pod.spec) or growth.foresee(state, pod)
    if has_open_nodes and prediction.stranded <= _scale_up(state, workload, workload).stranded:
        return None
    return _stranded_when_scaled_up(ProblemCode.STRANDS_PODS, _replicas_when_running(state, edited), prediction)


def _pending_when_scaled_up(state: ClusterState, workload: Workload, edited: Workload) -> Iterator[Problem]:
    prediction = _scale_up(state, workload, edited)
    if prediction.stranded:
        yield _stranded_when_scaled_up(ProblemCode.STILL_PENDING, _replicas_when_running(state, edited), prediction)


def _left_in_one_zone(
    state: ClusterState, workload: Workload, edited: Workload, prediction: RolloutPrediction
) -> Iterator[Problem]:
    """Warns if the edit confines the workload to one zone, or restarts its replicas into one.

    That is no news on a cluster with one zone, nor for a member of a group, which is meant to have one.
    """
    snapshot = state.snapshot
    if not _restarts_pods(workload, edited) or len(snapshot.zones) < 2 or workload.key in snapshot.groups:
        return
    allowed = _allowed_zones(state, workload, edited)
    is_replicated = _replicas_when_running(state, edited) > 1
    if len(allowed) == 1 and (is_replicated or len(_allowed_zones(state, workload, workload)) > 1):
        zone = allowed[0]
        how = "Its pods can now run only"
    elif is_replicated and prediction.restarted and len(prediction.after) == 1:
        (zone,) = prediction.after
        how = "All its pods are likely to run"
    else:
        return
    message = f"{how} in zone {wording.zone_name(zone)}, so losing that zone takes all of them."
    yield Problem(ProblemCode.SINGLE_ZONE, message, {"zone": zone})


def _allowed_zones(state: ClusterState, workload: Workload, edited: Workload) -> list[str]:
    """Returns the zones that have a node open to the edited workload's pods, or that it names and could grow into."""
    assert edited.template is not None
    pod = replicas.new_pod(state.snapshot, workload, edited=edited)
    zones = set(state.index.zones_within(state.index.open_to(pod.spec)))
    named = present.policy_of(state, edited, edited.template).zones or state.snapshot.zones
    zones.update(zone for zone in named if zone in state.snapshot.zones and zone not in state.index.zones)
    return sorted(zones)


def _side_effects(state: ClusterState, workload: Workload, edited: Workload) -> Iterator[Problem]:
    """Warns of what restarting the pods brings with it, wherever they land."""
    if not _restarts_pods(workload, edited) or not workload.replicas:
        return
    if warning := _strategy_warning(workload, edited):
        yield warning
    if edited.strategy.type != "Recreate":
        yield from _single_node_volumes(state, workload)
    if replicas.is_rolling(state.snapshot, workload):
        message = "A rollout is already under way; this change starts another on top of it."
        yield Problem(ProblemCode.ROLLING, message, {"generation": workload.generation})
    if changed := replicas.changed_at_admission(state.snapshot, workload):
        message = (
            f"Its pods differ from their template in their {wording.listed(changed, 6)}, "
            "as when a webhook adds to them. The prediction gives new pods the same."
        )
        yield Problem(ProblemCode.ADDED_AT_ADMISSION, message, {"changed": changed})


def _strategy_warning(workload: Workload, edited: Workload) -> Problem | None:
    """Says so if the update strategy holds pods back, or stops them all at once."""
    strategy = edited.strategy
    if strategy.paused:
        message = "The Deployment is paused: no pod changes until it is resumed."
        return Problem(ProblemCode.HELD_BACK, message, {"paused": True})
    if strategy.type == "OnDelete":
        message = "The update strategy is OnDelete: a pod gets the new rules only when it is deleted."
        return Problem(ProblemCode.HELD_BACK, message, {"strategy": strategy.type})
    if strategy.partition:
        message = f"Partition {strategy.partition} keeps the old rules on the pods below it."
        return Problem(ProblemCode.HELD_BACK, message, {"partition": strategy.partition})
    facts = {"strategy": strategy.type, "replicas": workload.replicas}
    if strategy.type == "Recreate":
        message = "The strategy is Recreate: every pod stops before a new one starts."
        return Problem(ProblemCode.DOWNTIME, message, facts)
    if workload.replicas == 1 and rollout.stops_a_pod_first(edited):
        return Problem(ProblemCode.DOWNTIME, "The only pod stops before its replacement is ready.", facts)
    if workload.traits.has_ordinals and rollout.replaced_at_once(edited) >= workload.replicas:
        return Problem(ProblemCode.DOWNTIME, "maxUnavailable lets every pod stop at once.", facts)
    return None


def _single_node_volumes(state: ClusterState, workload: Workload) -> Iterator[Problem]:
    assert workload.template is not None
    for name in workload.template.claims:
        claim = state.snapshot.claims.get((workload.namespace, name))
        if claim and claim.single_node:
            yield Problem(
                ProblemCode.SINGLE_NODE_VOLUME,
                f"Claim {name} is ReadWriteOnce. A new pod on another node cannot start while an old one holds it.",
                {"claim": name},
            )


def _new_nodes_needed(
    state: ClusterState, workload: Workload, edited: Workload, prediction: RolloutPrediction
) -> Iterator[Problem]:
    """Warns of the nodes that the rollout waits for, and says what would become of it if none came."""
    harm = None
    # Without a pod to place now, the prediction has no new nodes, though a later start or resumption may need some.
    if prediction.new_nodes or not prediction.restarted:
        with state.standing_room_only():
            harm = _harm(state, workload, edited)
    if harm or prediction.new_nodes:
        needed = pools.describe(prediction.new_nodes) if prediction.new_nodes else "new nodes"
        message = f"It needs {needed}." + (f" If none comes: {harm.message}" if harm else "")
        facts = {"harm": harm.code, **harm.fields} if harm else {}
        yield Problem(
            ProblemCode.NEEDS_NODES, message, facts | {"new_nodes": sum(new.nodes for new in prediction.new_nodes)}
        )


def _preemptions(prediction: RolloutPrediction) -> Iterator[Problem]:
    if not prediction.preempted:
        return
    parts = []
    for victims in prediction.preempted:
        whose = f"of {victims.workload}" if victims.workload else "in other namespaces"
        parts.append(f"{wording.plural(victims.pods, 'pod')} {whose} (priority {victims.priority})")
    stranded = sum(victims.stranded for victims in prediction.preempted)
    fate = f"{stranded} of them would not run again" if stranded else "Each would run again elsewhere"
    message = f"The new pods would preempt {wording.listed(parts)}, or others of as low a priority. {fate}."
    facts = {
        "pods": sum(victims.pods for victims in prediction.preempted),
        "stranded": stranded,
        "only_placeholders": all(victims.priority < preemption.PLACEHOLDERS_BELOW for victims in prediction.preempted),
    }
    yield Problem(ProblemCode.PREEMPTS, message, facts)


def _guessed_scores(
    state: ClusterState, workload: Workload, edited: Workload, prediction: RolloutPrediction
) -> Iterator[Problem]:
    present_pods = state.snapshot.pods_of(workload.key)
    if prediction.certain or not prediction.restarted or not score.are_guessed(state, present_pods[0]):
        return
    pod = replicas.new_pod(state.snapshot, workload, edited=edited)
    if not any(rule.hard and rule.key in labels.ZONE_KEYS for rule in pod.spec.rules.spread):
        message = (
            f"The scheduler {pod.spec.scheduler} packs nodes, by weights that GKE does not publish. "
            "No hard rule spreads the new pods, so their zones are a guess."
        )
        yield Problem(ProblemCode.SCORES_GUESSED, message, {"scheduler": pod.spec.scheduler})


def _ways_out(state: ClusterState, workload: Workload, policy: Policy) -> Iterator[Fix]:
    """Yields the policies near this one that a simulation shows to be harmless."""
    skew_found = False
    for description, change in _changes_to_try(state, workload, policy):
        # The skews come in rising order, and the lowest that works is enough.
        if change.max_skew and skew_found:
            continue
        # An operator's resource has no field for the pace of a rollout.
        if workload.owner and change.max_unavailable:
            continue
        adjusted = policy.overlaid(change)
        try:
            edited = fields.with_placement(workload, edit(state, workload, adjusted).placement)
        except PolicyError:
            continue
        if adjusted != policy and not _harm(state, workload, edited):
            if change.max_skew:
                skew_found = True
            yield Fix(description, line.format_line(adjusted), tried=True)


def _changes_to_try(state: ClusterState, workload: Workload, policy: Policy) -> list[tuple[str, Policy]]:
    """Returns described changes to the policy, as many as the workload's size affords. A soft rule is always last."""
    assert workload.template is not None
    snapshot = state.snapshot
    wanted = present.policy_of(state, workload, workload.template).overlaid(policy)
    changes = [("Let the rollout stop one old pod first", Policy(max_unavailable=1))]
    if explain.allows_one_pod_a_zone(workload.template):
        swap = Policy(zone_anti_affinity="remove", max_unavailable=1, spread=policy.spread or "hard")
        changes.append(("Replace the zone anti-affinity with the spread rule", swap))
    domains = len(wanted.zones or snapshot.zones)
    if (wanted.min_domains or 0) > domains:
        changes.append((f"Lower min-domains to {domains}", Policy(min_domains=domains)))
    occupied = {zone for zone in snapshot.distribution(snapshot.pods_of(workload.key)) if zone}
    if wanted.zones and (left_out := sorted(occupied - set(wanted.zones))):
        widened = Policy(zones=tuple(sorted({*wanted.zones, *left_out})))
        changes.append((f"Also allow {wording.listed(left_out)}", widened))
    if wanted.hosts == "hard":
        changes.append(("Make the host rule soft", Policy(hosts="soft")))
    wanted_skew = wanted.max_skew or 1
    highest_skew = min(workload.replicas, wanted_skew + _HIGHER_SKEWS_TO_TRY)
    for skew in range(wanted_skew + 1, highest_skew + 1):
        changes.append((f"Raise max-skew to {skew}", Policy(max_skew=skew)))
    affordable = max(_PODS_TO_SPEND_ON_WAYS_OUT // max(workload.replicas, 1), 1)
    soft = Policy(spread="soft", min_domains=0 if wanted.min_domains else None)
    return [*changes[:affordable], ("Make the zone rule soft", soft)]
