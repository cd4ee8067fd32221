"""The edits that may mend a workload, and the trial of each, rollout included."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

from msgspec.structs import replace

from placement.engine.cluster import labels, pools, replicas, wording
from placement.engine.cluster.objects import Workload
from placement.engine.cluster.snapshot import Restatement
from placement.engine.constraints import from_pods, line, present
from placement.engine.constraints.policy import Policy, PolicyError
from placement.engine.findings.subject import FindingCode
from placement.engine.fixes import dipping, rebuilding
from placement.engine.fixes.looks import Look, Ranks
from placement.engine.fixes.remedies import Action, Step
from placement.engine.predict import bad_luck, borrowing, explain, trying
from placement.engine.predict.harm import Problem, ProblemCode
from placement.engine.predict.stranding import Failure
from placement.engine.scheduler.state import ClusterState

# Findings that more even zones, or looser rules, may mend although they name no line themselves.
OF_UNEVEN_ZONES = {
    *(FindingCode.SINGLE_ZONE, FindingCode.NO_SPREAD, FindingCode.SKEW_EXCEEDED),
    *(FindingCode.OBJECTIVE_MISSED, FindingCode.DEPENDENCY_FRAGILE, FindingCode.TRAFFIC_OVERLOAD),
}
_OF_STRICT_RULES = {
    *(FindingCode.RESTART_PENDING, FindingCode.RECOVERY_BLOCKED, FindingCode.OBJECTIVE_MISSED),
    *(FindingCode.TEMPLATE_SINGLE_ZONE, FindingCode.DEAD_DOMAIN, FindingCode.MIN_DOMAINS_UNREACHABLE),
    *(FindingCode.SINGLE_ZONE, FindingCode.ROLLOUT_DEADLOCK),
}
# Only these can be the fault of a rule's being hard.
_OF_HARD_RULES = {
    *(FindingCode.RESTART_PENDING, FindingCode.RECOVERY_BLOCKED, FindingCode.ROLLOUT_DEADLOCK),
    *(FindingCode.DEAD_DOMAIN, FindingCode.MIN_DOMAINS_UNREACHABLE),
}
MENDED_BY_EDITS = {
    *OF_UNEVEN_ZONES,
    *_OF_STRICT_RULES,
    *(FindingCode.SELECTOR_MISMATCH, FindingCode.SELECTOR_SHARED, FindingCode.TOPOLOGY_KEY_MISSING),
    *(FindingCode.ROLLOUT_SKEW, FindingCode.NO_HOST_SPREAD),
}
_MOST_LOOSENINGS_AT_ONCE = 3
# With one of these, the preview does not refuse, yet cannot vouch for what follows.
_UNPROVEN = (ProblemCode.UNKNOWN, ProblemCode.NEEDS_NODES, ProblemCode.SINGLE_NODE_VOLUME, ProblemCode.SCORES_GUESSED)


class Edited(NamedTuple):
    step: Step
    change: Restatement
    # Why the workload is down for a time, if it is.
    downtime: str
    # Where room is short, the other numbers of pods by zone with which the rollout can end.
    other_ends: list[Restatement]


def template_holder(state: ClusterState, workload: Workload) -> Workload | None:
    """Returns the workload that an edit for this one is made on, or None if no template is known."""
    snapshot = state.snapshot
    holder = snapshot.workloads.get(snapshot.template_holder(workload.key))
    holder = holder and from_pods.with_template(snapshot, holder)
    return holder if holder and holder.editable else None


def candidates(state: ClusterState, holder: Workload, look: Look, targets: Ranks) -> Iterator[Policy]:
    """Yields policies from the least that could do, to those that give up the most protection.

    Each is one edit, so that several findings cost one restart.
    """
    assert holder.template is not None
    if FindingCode.ROLLOUT_DEADLOCK in targets or FindingCode.RESTART_PENDING in targets:
        yield _stop_a_pod_first(state, holder)
    repairs = _repairs(state, holder, look, targets)
    yield repairs
    now = present.policy_of(state, holder, holder.template)
    if holder.key in state.snapshot.groups and (zone := rebuilding.zone_of_its_own(state, holder)):
        yield repairs.overlaid(Policy(zones=(zone,), spread="off"))
    may_spread = holder.replicas > 1 and holder.key not in state.snapshot.groups
    if may_spread and not OF_UNEVEN_ZONES.isdisjoint(targets):
        repairs = repairs.overlaid(Policy(spread="hard", max_skew=1 if (now.max_skew or 1) > 1 else None))
        yield repairs
        if state.grows and len(state.index.zones) == 1 < len(state.snapshot.zones):
            # The scheduler counts no zone that has no node, so only this keeps a pod waiting for one there.
            yield repairs.overlaid(Policy(min_domains=2))
    elif now.spread == "hard":
        # Stating the mode again writes the rule in its sound form.
        repairs = repairs.overlaid(Policy(spread="hard"))
        yield repairs
    # Any edit restarts the pods, which evens them out. That is no reason to give up a hard rule.
    may_soften = not _OF_HARD_RULES.isdisjoint(targets) or look.judgement_has(Failure.BLOCKED_BY_RULE)
    loosenings = [] if _OF_STRICT_RULES.isdisjoint(targets) else list(_loosenings(state, holder, now, may_soften))
    loosened = [repairs]
    for count in range(1, _MOST_LOOSENINGS_AT_ONCE + 1):
        for chosen in combinations(loosenings, count):
            policy = repairs
            for loosening in chosen:
                policy = policy.overlaid(loosening)
            loosened.append(policy)
    yield from loosened[1:]
    if may_soften if now.spread == "hard" else repairs.spread == "hard":
        for policy in (repairs, *loosened[1:][-1:]):
            yield policy.overlaid(Policy(spread="soft", min_domains=0 if now.min_domains else None))
    if may_spread and now.spread == "soft" and repairs != Policy():
        # Under a soft rule, a restart may leave the pods wherever there was room for the surge.
        yield repairs.overlaid(Policy(spread="hard"))
    if repairs != Policy():
        # Pods that come to run may take the room that the next rollout needs for its surge.
        yield repairs.overlaid(Policy(max_unavailable=1))


def variants(state: ClusterState, holder: Workload, look: Look, policy: Policy) -> list[Policy]:
    """Returns the policy with and without a missing host rule, the likelier first.

    A restart that stacks pods on a node would otherwise call for a second one.
    """
    restarts_nothing = policy == Policy(max_unavailable=policy.max_unavailable)
    if FindingCode.NO_HOST_SPREAD not in look.ranks or policy.hosts or restarts_nothing:
        return [policy]
    with_host_rule = policy.overlaid(Policy(hosts="soft"))
    open_nodes = state.index.open_to(replicas.specimen(state.snapshot, holder).spec)
    zones = len(state.index.zones_within(open_nodes))
    can_stack = min(holder.replicas, open_nodes.bit_count()) > zones
    return [with_host_rule, policy] if can_stack else [policy, with_host_rule]


def _stop_a_pod_first(state: ClusterState, workload: Workload) -> Policy:
    return Policy(max_unavailable=explain.unavailable_to_stop_a_pod(state, workload))


def _repairs(state: ClusterState, holder: Workload, look: Look, targets: Ranks) -> Policy:
    """Joins what the findings themselves ask for, where that gives up no protection."""
    assert holder.template is not None
    rules = holder.template.spec.rules
    zone_rule = present.zone_rule(state, holder, rules)
    policy = Policy()
    for finding in look.assessment.findings:
        if finding.code not in targets:
            continue
        key, hard = finding.fields.get("topology_key"), finding.fields.get("hard")
        if finding.code == FindingCode.NO_HOST_SPREAD:
            policy = policy.overlaid(Policy(hosts="soft"))
        elif finding.code == FindingCode.TOPOLOGY_KEY_MISSING and zone_rule and key == zone_rule.key:
            policy = policy.overlaid(Policy(topology_key=state.snapshot.zone_label))
        elif finding.code == FindingCode.MIN_DOMAINS_UNREACHABLE:
            policy = policy.overlaid(Policy(min_domains=0))
        elif key == labels.HOSTNAME and finding.code != FindingCode.SKEW_EXCEEDED:
            policy = policy.overlaid(Policy(hosts="hard" if hard else "soft"))
        elif zone_rule and key == zone_rule.key and finding.code != FindingCode.SKEW_EXCEEDED:
            policy = policy.overlaid(Policy(spread="hard" if hard else "soft"))
    return policy


def _loosenings(state: ClusterState, holder: Workload, now: Policy, may_soften: bool) -> Iterator[Policy]:
    assert holder.template is not None
    if now.min_domains:
        yield Policy(min_domains=0)
    if explain.allows_one_pod_a_zone(holder.template):
        yield Policy(spread="hard", zone_anti_affinity="remove")
    if now.hosts == "hard" and may_soften:
        yield Policy(hosts="soft")
    if now.zones and not set(now.zones).issuperset(state.snapshot.zones) and holder.key not in state.snapshot.groups:
        # A lone pod needs no rule, and stating the zones would give it one.
        yield Policy(zones=(), spread="off" if holder.replicas == 1 and now.spread == "off" else None)


def tried(
    state: ClusterState, workload: Workload, holder: Workload, look: Look, policy: Policy
) -> Edited | Problem | None:
    """Returns the edit as it turns out, or what speaks against it, or None if it changes nothing."""
    outcome = _tried_as_it_is(state, workload, holder, look, policy)
    hangs = isinstance(outcome, Problem) and outcome.code == ProblemCode.ROLLOUT_DEADLOCK
    if hangs and policy.max_unavailable is None:
        retried = _tried_as_it_is(state, workload, holder, look, policy.overlaid(_stop_a_pod_first(state, workload)))
        return retried if isinstance(retried, Edited) else outcome
    return outcome


def _tried_as_it_is(
    state: ClusterState, workload: Workload, holder: Workload, look: Look, policy: Policy
) -> Edited | Problem | None:
    # Neither an operator's resource nor a StatefulSet has a pace that would help.
    if policy == Policy() or (policy.max_unavailable and (holder.owner or holder.traits.has_ordinals)):
        return None
    try:
        edited, judgement, ending = trying.try_edit(state, holder, policy, ways_out=False)
    except PolicyError:
        return None
    if edited.placement == holder.placement:
        return None
    against = [refusal for refusal in judgement.refusals if refusal.code != ProblemCode.OPERATOR_OWNED]
    # A rollout may count on the new nodes that it names. One that is in doubt makes the rollout unknown.
    counted_on = ProblemCode.NEEDS_NODES if judgement.rollout.new_nodes else None
    against += [warning for warning in judgement.warnings if warning.code in _UNPROVEN and warning.code != counted_on]
    preempts = [warning for warning in judgement.warnings if warning.code == ProblemCode.PREEMPTS]
    against += [warning for warning in preempts if not warning.fields["only_placeholders"]]
    if against:
        return against[0]
    pairs = borrowing.rollouts_started(state.snapshot, holder, edited)
    if len(pairs) > 1:
        return Problem(ProblemCode.UNKNOWN, "Several workloads run this template, so edit it by hand.")
    rollout = judgement.rollout
    assert ending is not None
    other_ends = []
    seen = [rollout.after]
    for unlucky in bad_luck.endings(state, *pairs[0], rollout):
        if unlucky.prediction.after not in seen:
            seen.append(unlucky.prediction.after)
            other_ends.append(trying.rolled_out(state, *pairs[0], unlucky))
    constraints = line.format_line(policy)
    effect = f"restarts {wording.plural(rollout.restarted, 'pod')}" if rollout.restarted else "restarts no pod"
    if policy.spread == "soft" and _has_hard_zone_rule(state, holder):
        effect += " and makes its hard zone rule a preference"
    if rollout.new_nodes:
        effect += f", and needs {pools.describe(rollout.new_nodes)}"
    may_dip = any(dipping.during_rollout(look, pairs[0][1], replace(rollout, after=after)) for after in seen)
    if may_dip:
        effect += " (until that is done, losing a zone could leave fewer pods than its objective keeps)"
    step = Step(
        action=Action.EDIT,
        description=f"Apply {constraints}, which {effect}",
        after=rollout.after,
        certain=rollout.certain and not other_ends,
        constraints=constraints,
        placement_before=holder.placement,
        restarts=rollout.restarted,
        may_dip=may_dip,
        new_nodes=rollout.new_nodes,
    )
    downtime = next((warning.message for warning in judgement.warnings if warning.code == ProblemCode.DOWNTIME), "")
    return Edited(step, trying.rolled_out(state, *pairs[0], ending), downtime, other_ends)


def _has_hard_zone_rule(state: ClusterState, holder: Workload) -> bool:
    return holder.template is not None and present.policy_of(state, holder, holder.template).spread == "hard"


def why_not_now(state: ClusterState, workload: Workload) -> str:
    """Says why the model's rollout would prove nothing today: it takes every new pod to start and turn ready."""
    snapshot = state.snapshot
    pods = snapshot.pods_of(workload.key)
    waits_for_a_node = any(pod.unschedulable and not pod.node for pod in pods)
    if workload.annotations.get(labels.OPT_OUT) == "true":
        return f"It is annotated {labels.OPT_OUT}, so it is neither moved nor restarted."
    if replicas.is_rolling(snapshot, workload) and not waits_for_a_node:
        return "A rollout is running. Ask again when it has finished."
    for pod in pods:
        if pod.node in snapshot.unready_nodes and workload.traits.has_ordinals:
            return f"Pod {pod.name} is on a node that is down. Bring {pod.node} back, or delete the Node."
        if pod.node and not pod.ready and pod.node not in snapshot.unready_nodes:
            return f"Pod {pod.name} has a node and is not ready, which no placement mends. See its events and logs."
    if len(pods) < workload.replicas and not waits_for_a_node:
        return f"Only {len(pods)} of its {workload.replicas} pods exist. See its events, and any Terminating pods."
    return ""
