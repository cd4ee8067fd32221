"""Runs every check on a workload and draws the three verdicts."""

from collections.abc import Callable, Iterator
from typing import Literal

from msgspec.structs import replace

from placement.engine.cluster import labels, replicas, wording
from placement.engine.cluster.objects import Pod, Workload
from placement.engine.cluster.rules import Value
from placement.engine.constraints import line, present
from placement.engine.findings import of_objective, of_restarts, of_rules, of_traffic, of_zones
from placement.engine.findings.subject import SEVERITIES, Finding, FindingCode, Subject
from placement.engine.objectives.judge import Judge
from placement.engine.objectives.judgement import Judgement, Result
from placement.engine.predict import explain
from placement.engine.predict.explain import PendingPod
from placement.engine.scheduler import score, unseen
from placement.engine.scheduler.fit import fit, unknowns
from placement.engine.scheduler.state import ClusterState

Answer = Literal["yes", "no", "unknown", "not-applicable"]
Check = Callable[[Subject], Iterator[Finding]]

_ALWAYS: tuple[Check, ...] = (of_rules.ineffective_rules, of_restarts.unplaceable_restarts)
_WITH_PODS: tuple[Check, ...] = (of_restarts.deadlocked_rollout, of_zones.blocking_budgets, of_traffic.zone_routing)
_WHEN_REPLICATED: tuple[Check, ...] = (
    of_zones.single_zone,
    of_zones.missing_zone_rule,
    of_rules.exceeded_skew,
    of_rules.shared_selectors,
    of_rules.unreachable_domains,
    of_rules.rollout_skew,
    of_rules.missing_host_rule,
    of_zones.pinned_volumes,
    of_zones.immediate_binding,
)
# These say that a pod would find no node, which cannot be said of a pod that the model does not fully cover.
_NEED_THE_FULL_MODEL = (FindingCode.RESTART_PENDING, FindingCode.ROLLOUT_DEADLOCK)
_MOST_PENDING_GROUPS = 20
_ANSWERS: dict[Result, Answer] = {
    Result.PASS: "yes",
    Result.FAIL: "no",
    Result.UNKNOWN: "unknown",
    Result.EXEMPT: "not-applicable",
}


class Verdict(Value, frozen=True, omit_defaults=False):
    answer: Answer
    reason: str


class Verdicts(Value, frozen=True, omit_defaults=False):
    rule_met: Verdict
    survives_zone_loss: Verdict
    reschedulable: Verdict


class Assessment(Value, frozen=True, omit_defaults=False):
    """How one workload is placed, and what is wrong with that."""

    zones: dict[str, int]
    pending: int
    # Of the zone rule, if there is one that works.
    skew: int | None
    constraints: str
    rolling: bool
    verdicts: Verdicts
    findings: list[Finding]
    pending_pods: list[PendingPod]
    # Under a soft zone rule, the zones in which one more pod would land; several mean a toss-up.
    next_zones: list[str]
    # Why it could not be judged at all, if an unreadable object or a fault of our own is the reason.
    unknown_cause: str = ""


def assess(state: ClusterState, workload: Workload, judge: Judge | None = None) -> Assessment:
    """Describes where the workload's pods are, and what is wrong with that.

    To assess many workloads, give all of them one `judge`, so that each zone is drilled once.
    """
    return with_judgement(
        assess_placement(state, workload), (judge or Judge(state)).of(workload.key), workload.namespace
    )


def with_judgement(assessment: Assessment, judgement: Judgement | None, namespace: str) -> Assessment:
    """Adds what follows from the workload's objective: its findings, and the verdict on the loss of a zone."""
    if judgement is None or assessment.unknown_cause:
        return assessment
    # Whoever may see the workload reads these sentences, so they name no workload of another namespace.
    judgement = judgement.within([namespace])
    reason = judgement.summary
    if judgement.exemption:
        reason = f"It is exempt: {judgement.exemption.reason}"
    elif judgement.needed and judgement.notes:
        reason += f" {' '.join(judgement.notes)}"
    return replace(
        assessment,
        verdicts=replace(assessment.verdicts, survives_zone_loss=Verdict(_ANSWERS[judgement.result], reason)),
        findings=ordered([*assessment.findings, *of_objective.findings(judgement)]),
    )


def assess_placement(state: ClusterState, workload: Workload) -> Assessment:
    """The part of an assessment that needs no objective. Its verdict on the loss of a zone is yet to be drawn."""
    snapshot = state.snapshot
    pods = snapshot.pods_of(workload.key)
    waiting = [pod for pod in pods if not pod.node]
    unjudged = Assessment(
        zones=snapshot.distribution(pods),
        pending=len(waiting),
        skew=None,
        constraints=_constraints(state, workload, workload.template) if workload.template else "",
        rolling=False,
        verdicts=_same_verdicts("not-applicable", f"A {workload.kind}'s pods are not spread or moved."),
        findings=[],
        pending_pods=_explain_pending(state, workload, waiting),
        next_zones=[],
    )
    if not workload.traits.keeps_replicas_running:
        return unjudged
    if cause := snapshot.doubts.get(workload.key):
        return _unknown(unjudged, cause)
    if unread := sorted(snapshot.missing & {"nodes", "pods"}):
        reason = f"The cluster's {' and '.join(unread)} were not read."
        return replace(unjudged, verdicts=_same_verdicts("unknown", reason))
    if not workload.replicas:
        return replace(unjudged, verdicts=_same_verdicts("not-applicable", "It is scaled to zero."))
    if not pods and not workload.editable:
        return replace(
            unjudged, verdicts=_same_verdicts("unknown", "It has no pod, and its pod template is elsewhere.")
        )
    return _judged(Subject(state, workload), unjudged)


def failed(state: ClusterState, workload: Workload, error: Exception) -> Assessment:
    """Stands in for an assessment that raised the error."""
    pods = state.snapshot.pods_of(workload.key)
    counted = Assessment(
        zones=state.snapshot.distribution(pods),
        pending=sum(not pod.node for pod in pods),
        skew=None,
        constraints="",
        rolling=False,
        verdicts=_same_verdicts("unknown", ""),
        findings=[],
        pending_pods=[],
        next_zones=[],
    )
    return _unknown(counted, f"Zonewise failed to assess it ({wording.failure(error)})")


def _unknown(assessment: Assessment, cause: str) -> Assessment:
    return replace(assessment, verdicts=_same_verdicts("unknown", f"{cause}."), unknown_cause=f"{cause}.")


def _judged(subject: Subject, unjudged: Assessment) -> Assessment:
    state, workload = subject.state, subject.workload
    unknown = _unknowns(subject)
    findings = [_with_live_keys(subject, finding) for finding in _run_checks(subject)]
    room = unseen.possible_room(state, subject.pod)
    if room and any(finding.code in _NEED_THE_FULL_MODEL for finding in findings):
        unknown.append(room)
    if unknown:
        findings = [finding for finding in findings if finding.code not in _NEED_THE_FULL_MODEL]
    if not workload.editable:
        findings = [_without_edits(finding) for finding in findings]
    zone_count = subject.zone_count
    softly_spread = zone_count is not None and not zone_count.rule.hard
    next_pod_is_predictable = not (unknown or room or workload.claim_templates)
    return replace(
        unjudged,
        skew=subject.skew(zone_count) if zone_count else None,
        constraints=unjudged.constraints or _constraints(state, workload, subject.pod),
        rolling=subject.rolling,
        verdicts=Verdicts(
            rule_met=_rule_met(subject),
            survives_zone_loss=Verdict("unknown", "It has not been held against its objective."),
            reschedulable=_reschedulable(findings, unknown),
        ),
        findings=ordered(findings),
        next_zones=next_zones(state, subject.pod) if softly_spread and next_pod_is_predictable else [],
    )


def _run_checks(subject: Subject) -> list[Finding]:
    checks = list(_ALWAYS)
    if subject.bound:
        checks += _WITH_PODS
    if subject.replicated:
        checks += _WHEN_REPLICATED
    findings: list[Finding] = []
    for check in checks:
        findings += check(subject)
    return findings


def _with_live_keys(subject: Subject, finding: Finding) -> Finding:
    fixes = (explain.with_live_key(subject.state, subject.zone_rule, fix) for fix in finding.fixes)
    return replace(finding, fixes=tuple(fixes))


def _without_edits(finding: Finding) -> Finding:
    """Takes the constraint lines out of the fixes, for a workload that Zonewise cannot patch."""
    return replace(finding, fixes=tuple(replace(fix, constraints="") for fix in finding.fixes))


def _same_verdicts(answer: Answer, reason: str) -> Verdicts:
    verdict = Verdict(answer, reason)
    return Verdicts(rule_met=verdict, survives_zone_loss=verdict, reschedulable=verdict)


def _constraints(state: ClusterState, workload: Workload, pod: Pod) -> str:
    return line.format_line(present.policy_of(state, workload, pod))


def ordered(findings: list[Finding]) -> list[Finding]:
    """Returns the findings with the most severe first."""
    return sorted(findings, key=lambda finding: SEVERITIES.index(finding.severity))


def _unknowns(subject: Subject) -> list[str]:
    """Lists what the model cannot judge about the workload's pods, each thing once."""
    with_claims = [replicas.unbound(pod) for pod in subject.pods if pod.claims]
    reasons = replicas.unlike_pods(subject.state.snapshot, subject.workload)
    for pod in with_claims or [subject.pod]:
        reasons += unknowns(subject.state, pod)
    return list(dict.fromkeys(reasons))


def _explain_pending(state: ClusterState, workload: Workload, waiting: list[Pod]) -> list[PendingPod]:
    """Explains the Pending pods, once for each group that the scheduler cannot tell apart."""
    alike: dict[object, list[Pod]] = {}
    for pod in waiting:
        alike.setdefault((pod.spec, pod.claims, replicas.revision_of(workload, pod)), []).append(pod)
    groups = list(alike.values())[:_MOST_PENDING_GROUPS]
    return [explain.why_pending(state, workload, pods) for pods in groups]


def next_zones(state: ClusterState, pod: Pod) -> list[str]:
    """Returns the zones of the nodes that the scheduler would score highest for this pod."""
    with state.scoring():
        best_nodes = score.top_nodes(state, pod, fit(state, pod).feasible)
        return state.index.zones_within(best_nodes)


def _rule_met(subject: Subject) -> Verdict:
    """Judges whether the pods are on nodes that they may use, and within every spread rule but a soft host rule."""
    if outside := _pods_outside_allowed_nodes(subject):
        return Verdict("no", f"{wording.plural(len(outside), 'pod')} outside the allowed nodes.")
    rules = [rule for rule in subject.rules.spread if rule.hard or rule.key != labels.HOSTNAME]
    if not rules:
        return Verdict("not-applicable", "It has no spread rule.")
    counts = {count.rule: count for count in subject.counts}
    for rule in rules:
        if doubt := unseen.doubt_about_count(subject.state, subject.pod, rule):
            return Verdict("unknown", f"Unknown, because {doubt}.")
        if rule not in counts:
            return Verdict("no", f"The rule on {rule.key} has no effect.")
        skew = subject.skew(counts[rule])
        if skew > rule.max_skew:
            return Verdict("no", f"Skew is {skew} on {rule.key}, over maxSkew {rule.max_skew}.")
    first = rules[0]
    return Verdict("yes", f"Skew is {subject.skew(counts[first])}, within maxSkew {first.max_skew}.")


def _pods_outside_allowed_nodes(subject: Subject) -> list[Pod]:
    index = subject.state.index
    barred = index.all & ~index.allowed(subject.pod.spec)
    if not barred:
        return []
    return [pod for pod in subject.bound if index.named([pod.node]) & barred]


def _reschedulable(findings: list[Finding], unknown: list[str]) -> Verdict:
    if unknown:
        return Verdict("unknown", f"Unknown, because {unknown[0]}.")
    if any(finding.code == FindingCode.RESTART_PENDING for finding in findings):
        return Verdict("no", "A pod would find no node.")
    return Verdict("yes", "Any one pod would find a node again.")
