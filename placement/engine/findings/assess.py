"""Runs every check on a workload and draws the three verdicts."""

from collections.abc import Callable, Iterator
from typing import Literal

from msgspec.structs import replace

from placement.engine.cluster import labels, replicas, wording
from placement.engine.cluster.kinds import BATCH_KINDS, UNREPLACED_KINDS
from placement.engine.cluster.objects import Pod, Workload
from placement.engine.cluster.rules import Value
from placement.engine.cluster.snapshot import is_real_zone
from placement.engine.constraints import line, present
from placement.engine.findings import of_restarts, of_rules, of_zones
from placement.engine.findings.subject import SEVERITIES, Finding, Subject
from placement.engine.predict import explain
from placement.engine.predict.explain import PendingPod
from placement.engine.scheduler import score
from placement.engine.scheduler.fit import fit, unknowns
from placement.engine.scheduler.state import ClusterState

Answer = Literal["yes", "no", "unknown", "not-applicable"]
Check = Callable[[Subject], Iterator[Finding]]

_ALWAYS: tuple[Check, ...] = (of_rules.ineffective_rules, of_restarts.unplaceable_restarts)
_WITH_PODS: tuple[Check, ...] = (of_restarts.deadlocked_rollout, of_zones.blocking_budgets)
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
_MOST_PENDING_KINDS = 20


class Verdict(Value, frozen=True, omit_defaults=False):
    answer: Answer
    reason: str


class Verdicts(Value, frozen=True, omit_defaults=False):
    rule_met: Verdict
    survives_zone_loss: Verdict
    reschedulable: Verdict


class Assessment(Value, frozen=True, omit_defaults=False):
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


def _same_verdicts(answer: Answer, reason: str) -> Verdicts:
    return Verdicts(*[Verdict(answer, reason)] * 3)


def assess(state: ClusterState, workload: Workload) -> Assessment:
    snapshot = state.snapshot
    pods = snapshot.pods_of(workload.key)
    waiting = [pod for pod in pods if not pod.node]
    unjudged = Assessment(
        zones=snapshot.distribution(pods),
        pending=len(waiting),
        skew=None,
        constraints=line.format_line(present.policy_of(state, workload, workload.template))
        if workload.template
        else "",
        rolling=False,
        verdicts=_same_verdicts("not-applicable", f"A {workload.kind}'s pods are not spread or moved."),
        findings=[],
        pending_pods=_pending(state, workload, waiting),
        next_zones=[],
    )
    if workload.kind in (*UNREPLACED_KINDS, *BATCH_KINDS):
        return unjudged
    if absent := sorted(snapshot.missing & {"nodes", "pods"}):
        return replace(
            unjudged,
            verdicts=_same_verdicts("unknown", f"The cluster's {' and '.join(absent)} were not read."),
        )
    if not workload.replicas:
        return replace(unjudged, verdicts=_same_verdicts("not-applicable", "It is scaled to zero."))
    subject = Subject(state, workload)
    unknown = _unknowns(subject)
    checks = (
        *_ALWAYS,
        *(_WITH_PODS if subject.bound else ()),
        *(_WHEN_REPLICATED if subject.replicated else ()),
    )
    findings = [finding for check in checks for finding in check(subject)]
    if unknown:
        findings = [each for each in findings if each.code not in ("restart-pending", "rollout-deadlock")]
    if not workload.editable:
        findings = [replace(each, fixes=tuple(replace(fix, constraints="") for fix in each.fixes)) for each in findings]
    zone_count = next((tally for tally in subject.counts if tally.rule is subject.zone_rule), None)
    softly_spread = zone_count is not None and not zone_count.rule.hard
    return replace(
        unjudged,
        skew=subject.skew(zone_count) if zone_count else None,
        constraints=unjudged.constraints or line.format_line(present.policy_of(state, workload, subject.pod)),
        rolling=subject.rolling,
        verdicts=Verdicts(_rule_met(subject), _survives(subject), _reschedulable(findings, unknown)),
        findings=ordered(findings),
        next_zones=next_zones(state, subject.pod)
        if softly_spread and not (unknown or workload.claim_templates)
        else [],
    )


def ordered(findings: list[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: SEVERITIES.index(finding.severity))


def _unknowns(subject: Subject) -> list[str]:
    with_volumes = [replicas.unbound(pod) for pod in subject.pods if pod.claims]
    return list(dict.fromkeys(each for pod in with_volumes or [subject.pod] for each in unknowns(subject.state, pod)))


def _pending(state: ClusterState, workload: Workload, waiting: list[Pod]) -> list[PendingPod]:
    alike: dict[object, list[Pod]] = {}
    for pod in waiting:
        alike.setdefault((pod.spec, pod.claims, pod.labels.get(labels.TEMPLATE_HASH)), []).append(pod)
    return [explain.why_pending(state, workload, pods) for pods in list(alike.values())[:_MOST_PENDING_KINDS]]


def next_zones(state: ClusterState, pod: Pod) -> list[str]:
    with state.scoring():
        return state.index.zones_within(score.top_nodes(state, pod, fit(state, pod).feasible))


def _rule_met(subject: Subject) -> Verdict:
    rules = [rule for rule in subject.rules.spread if rule.hard or rule.key != labels.HOSTNAME]
    index = subject.state.index
    barred = index.all & ~index.allowed(subject.pod.spec)
    if barred and (outside := [pod for pod in subject.bound if index.named([pod.node]) & barred]):
        return Verdict("no", f"{wording.plural(len(outside), 'pod')} outside the allowed nodes.")
    if not rules:
        return Verdict("not-applicable", "It has no spread rule.")
    counts = {tally.rule: tally for tally in subject.counts}
    for rule in rules:
        if rule not in counts:
            return Verdict("no", f"The rule on {rule.key} has no effect.")
        if (skew := subject.skew(counts[rule])) > rule.max_skew:
            return Verdict("no", f"Skew is {skew} on {rule.key}, over maxSkew {rule.max_skew}.")
    return Verdict("yes", f"Skew is {subject.skew(counts[rules[0]])}, within maxSkew {rules[0].max_skew}.")


def _survives(subject: Subject) -> Verdict:
    ready = subject.state.snapshot.distribution(pod for pod in subject.together if pod.ready)
    real = {zone: pods for zone, pods in ready.items() if is_real_zone(zone)}
    if len(real) > 1:
        worst = max(real, key=real.__getitem__)
        return Verdict(
            "yes",
            f"Losing zone {worst} leaves {sum(real.values()) - real[worst]} of {sum(ready.values())} ready pods.",
        )
    if not ready:
        return Verdict("no", "No pod is ready.")
    if real != ready:
        return Verdict("unknown", "Some pods are on nodes in no availability zone, which may fail with any zone.")
    return Verdict("no", f"Every ready pod is in zone {next(iter(real))}.")


def _reschedulable(findings: list[Finding], unknown: list[str]) -> Verdict:
    if unknown:
        return Verdict("unknown", f"Unknown, because {unknown[0]}.")
    if any(finding.code == "restart-pending" for finding in findings):
        return Verdict("no", "A pod would find no node.")
    return Verdict("yes", "Any one pod would find a node again.")
