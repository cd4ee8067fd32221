"""Finds spread rules that are broken, exceeded, or protect nothing."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from placement.engine.cluster import kinds, labels, selectors, wording
from placement.engine.cluster.objects import Key, Pod
from placement.engine.cluster.rules import Spread
from placement.engine.constraints import present
from placement.engine.findings.subject import REBALANCE, Finding, FindingCode, Severity, Subject
from placement.engine.predict.explain import Fix, mode_line
from placement.engine.scheduler.spread import Count

# The first minor versions in which these fields are on by default.
_MATCH_LABEL_KEYS_FROM = 27
_TAINTS_POLICY_FROM = 26


def _named(rule: Spread) -> str:
    return f"The {'hard' if rule.hard else 'soft'} rule on {rule.key}"


def _rule_fields(rule: Spread, **measures: Any) -> dict[str, Any]:
    """Returns a finding's fields. A pod has at most one hard and one soft rule on a key, so these identify it."""
    return {"topology_key": rule.key, "hard": rule.hard, **measures}


def _kubernetes_is_older_than(subject: Subject, minor: int) -> bool:
    """Whether the cluster is known to be older than Kubernetes 1.`minor`."""
    return (subject.state.snapshot.minor_version or minor) < minor


def ineffective_rules(subject: Subject) -> Iterator[Finding]:
    """Finds rules on a label that no node has, and rules that do not count the workload's own pods."""
    pod = subject.pod
    for rule in subject.rules.spread:
        # One replica has nothing to spread, but a hard rule on a missing label still keeps it from running.
        key_matters = subject.replicated or (rule.hard and subject.workload.replicas > 0)
        if not subject.state.index.carrying(rule.key) and key_matters:
            yield _missing_topology_key(subject, rule)
        selector = rule.selector_for(pod.labels)
        if subject.replicated and not (selector and selectors.matches(selector, pod.labels)):
            yield _mismatched_selector(subject, rule, selector)


def _missing_topology_key(subject: Subject, rule: Spread) -> Finding:
    index = subject.state.index
    is_zone_rule = rule is subject.zone_rule
    meant = subject.state.snapshot.zone_label if is_zone_rule else wording.nearest(rule.key, index.label_keys)
    effect = "no new pod can be placed" if rule.hard else "the rule does nothing"
    message = f"No node has the label {rule.key}, so {effect}."
    if meant and index.carrying(meant):
        message += f" Nodes have {meant}."
        fix = Fix(f"Spread on {meant}", f"topology-key={meant}" if is_zone_rule else "")
    else:
        fix = Fix(f"Label the nodes with {rule.key}, or remove the rule")
    return Finding(
        code=FindingCode.TOPOLOGY_KEY_MISSING,
        severity="critical" if rule.hard else "warning",
        message=message,
        fixes=(fix,),
        fields=_rule_fields(rule),
    )


def _mismatched_selector(subject: Subject, rule: Spread, selector: selectors.Selector | None) -> Finding:
    fault = f"selects {selectors.describe(selector)}, which matches" if selector else "has no selector, so it counts"
    return Finding(
        code=FindingCode.SELECTOR_MISMATCH,
        severity="warning",
        message=f"The rule on {rule.key} {fault} none of the workload's own {subject.workload.replicas} pods. "
        f"It spreads nothing ({wording.counts(subject.distribution)}).",
        fixes=(subject.rewrite(rule, "Count the workload's own pods"),),
        fields=_rule_fields(rule, replicas=subject.workload.replicas, zones=subject.distribution),
    )


def shared_selectors(subject: Subject) -> Iterator[Finding]:
    """Finds rules that also count the pods of other workloads.

    A canary and its stable twin do that on purpose: they carry the same rule, and serve the same Service.
    """
    state, pod = subject.state, subject.pod
    for count in subject.counts:
        strangers: set[Key] = set()
        possible_twins: set[Key] = set()
        for group in state.groups(pod.namespace, count.rule.selector_for(pod.labels)):
            other = group.example
            owner = state.snapshot.top_owner(other)
            if not group.counted or owner == subject.workload.key:
                continue
            if _in_effect(count.rule, pod) not in [_in_effect(rule, other) for rule in other.spec.rules.spread]:
                strangers.add(owner)
            elif "services" in state.snapshot.missing:
                possible_twins.add(owner)
            elif state.services_of(pod).isdisjoint(state.services_of(other)):
                strangers.add(owner)
        if strangers:
            yield _shared_selector(subject, count, sorted(strangers), "warning")
        elif possible_twins:
            caveat = " They carry the same rule, which is sound if they serve one Service. Services were not read."
            yield _shared_selector(subject, count, sorted(possible_twins), "info", caveat)


def _in_effect(rule: Spread, pod: Pod) -> tuple[str, bool, int, frozenset[selectors.Requirement]]:
    """Returns what the rule asks of this pod, in a form that does not depend on how it was written."""
    return rule.key, rule.hard, rule.max_skew, frozenset(rule.selector_for(pod.labels) or ())


def _shared_selector(
    subject: Subject, count: Count, others: list[Key], severity: Severity, caveat: str = ""
) -> Finding:
    rule = count.rule
    # Empty nodes are too many to list.
    seen = dict(sorted(count.occupied.items())) if rule.key == labels.HOSTNAME else count.per_domain()
    own = _own_pods_by_domain(subject, rule)
    return Finding(
        code=FindingCode.SELECTOR_SHARED,
        severity=severity,
        message=f"{_named(rule)} also counts the pods of "
        f"{wording.listed(f'{other.kind} {other.name}' for other in others)}. "
        f"It sees {wording.counts(seen)}, while this workload has "
        f"{wording.counts({domain: own[domain] for domain in seen})}.{caveat}",
        fixes=(subject.rewrite(rule, "Count only the workload's own pods"),),
        fields=_rule_fields(rule, workloads=[str(other) for other in others]),
    )


def _own_pods_by_domain(subject: Subject, rule: Spread) -> Counter[str | None]:
    pods: Counter[str | None] = Counter()
    for pod in subject.bound:
        if node := subject.state.snapshot.nodes.get(("", pod.node)):
            pods[node.labels.get(rule.key)] += 1
    return pods


def exceeded_skew(subject: Subject) -> Iterator[Finding]:
    """Finds rules whose maxSkew the running pods exceed."""
    for count in subject.counts:
        rule = count.rule
        skew = subject.skew(count)
        if skew <= rule.max_skew:
            continue
        if rule.key == labels.HOSTNAME:
            pods = f"up to {max(count.occupied.values())} pods a node"
        else:
            pods = wording.counts(count.per_domain())
        severity, excuse = _skew_severity_and_excuse(subject, rule)
        yield Finding(
            code=FindingCode.SKEW_EXCEEDED,
            severity=severity,
            message=f"{_named(rule)} allows a skew of {rule.max_skew}, and it is {skew} ({pods}).{excuse}",
            fixes=(REBALANCE,),
            fields=_rule_fields(rule, skew=skew, max_skew=rule.max_skew),
        )


def _skew_severity_and_excuse(subject: Subject, rule: Spread) -> tuple[Severity, str]:
    if subject.rolling:
        return "info", " A rollout is under way."
    if not rule.hard and subject.rules.preferred_nodes:
        return "info", " The pods' node preference pulls against the rule."
    if not rule.hard and rule.key == labels.HOSTNAME:
        return "info", ""
    return "warning", ""


def unreachable_domains(subject: Subject) -> Iterator[Finding]:
    """Finds hard rules that cap the number of pods, because domains are too few or are closed to the pod."""
    for count in subject.counts:
        if not count.rule.hard:
            continue
        if len(count.domains) < count.rule.min_domains:
            yield _too_few_domains(subject, count)
        closed = subject.closed_domains(count)
        if closed and len(closed) < len(count.domains):
            yield _dead_domains(subject, count, closed)


def _too_few_domains(subject: Subject, count: Count) -> Finding:
    rule = count.rule
    wanted = subject.workload.replicas
    domains = len(count.domains)
    most_pods = domains * rule.max_skew
    reachable = max(domains, 1)
    line = f"min-domains={reachable}" if rule is subject.zone_rule else ""
    return Finding(
        code=FindingCode.MIN_DOMAINS_UNREACHABLE,
        severity="critical" if wanted > most_pods else "warning",
        message=f"{_named(rule)} wants minDomains {rule.min_domains} and finds {domains} "
        f"({wording.listed(count.domains)}), so at most {wording.plural(most_pods, 'pod')} can be placed; "
        f"the workload wants {wanted}.",
        fixes=(Fix(f"Lower minDomains to {reachable}", line),),
        fields=_rule_fields(rule, min_domains=rule.min_domains, domains=domains, most_pods=most_pods, replicas=wanted),
    )


def _dead_domains(subject: Subject, count: Count, closed: list[str]) -> Finding:
    rule = count.rule
    wanted = subject.workload.replicas
    # A closed domain gains no pod, so each open one stops at maxSkew above the emptiest of them.
    pods_in_closed = [count.occupied.get(domain, 0) for domain in closed]
    floor = 0 if len(count.domains) < rule.min_domains else min(pods_in_closed)
    open_domains = len(count.domains) - len(closed)
    most_pods = open_domains * (floor + rule.max_skew) + sum(pods_in_closed)
    fixes = []
    if not rule.honor_taints and not _kubernetes_is_older_than(subject, _TAINTS_POLICY_FROM):
        fixes.append(subject.rewrite(rule, "Count only nodes that can take the pod (nodeTaintsPolicy: Honor)"))
    fixes.append(Fix("Make the rule soft", mode_line(rule, subject.zone_rule, hard=False)))
    return Finding(
        code=FindingCode.DEAD_DOMAIN,
        severity="critical" if wanted > most_pods else "warning",
        message=f"{_named(rule)} counts {wording.listed(closed)}, where no node will take the pod. "
        f"At most {wording.plural(most_pods, 'pod')} can ever run; the workload wants {wanted}.",
        fixes=tuple(fixes),
        fields=_rule_fields(rule, closed_domains=closed, most_pods=most_pods, replicas=wanted),
    )


def rollout_skew(subject: Subject) -> Iterator[Finding]:
    """Finds hard rules that count old and new pods together, so that a rolling update can end skewed."""
    workload = subject.workload
    label = workload.traits.template_hash_label
    # A Rollout that is known only through its pods has the default strategy, and every strategy of Argo's overlaps.
    if not label or workload.strategy.type == "Recreate":
        return
    for count in subject.counts:
        rule = count.rule
        if not rule.hard or _tells_revisions_apart(rule, label) or len(count.domains) < 2:
            continue
        too_old = _kubernetes_is_older_than(subject, _MATCH_LABEL_KEYS_FROM)
        if too_old:
            fix = Fix("Rebalance after each rollout", rebalance=True)
        else:
            fix = subject.rewrite(rule, f"Count each revision by itself (matchLabelKeys: {label})")
        yield Finding(
            code=FindingCode.ROLLOUT_SKEW,
            severity="warning",
            message=f"{_named(rule)} counts old and new pods together, so a rolling update of the "
            f"{workload.replicas} pods can end over maxSkew {rule.max_skew}.",
            fixes=(fix,),
            fields=_rule_fields(rule, max_skew=rule.max_skew, replicas=workload.replicas),
        )
        if too_old:
            yield _match_label_keys_unsupported(subject, rule)


def _tells_revisions_apart(rule: Spread, hash_label: str) -> bool:
    """The scheduler ignores a key that the pod lacks, as a Rollout's pod lacks a Deployment's hash label."""
    selects_revision = any(requirement.key == hash_label for requirement in rule.selector or ())
    of_other_kinds = set(kinds.HASH_LABELS.values()) - {hash_label}
    return selects_revision or not of_other_kinds.issuperset(rule.match_label_keys)


def _match_label_keys_unsupported(subject: Subject, rule: Spread) -> Finding:
    minor = subject.state.snapshot.minor_version
    return Finding(
        code=FindingCode.UNSUPPORTED_FIELD,
        severity="info",
        message=f"Kubernetes 1.{minor} drops matchLabelKeys, which needs 1.{_MATCH_LABEL_KEYS_FROM}.",
        fixes=(Fix("Upgrade Kubernetes"),),
        fields=_rule_fields(rule, dropped=["matchLabelKeys"], minor_version=minor),
    )


def missing_host_rule(subject: Subject) -> Iterator[Finding]:
    """Finds that a spread rule has switched off the default spreading over nodes, with nothing in its place."""
    if not subject.rules.spread or present.host_mode(subject.pod) != "off" or subject.pod.spec.host_ports:
        return
    index = subject.state.index
    rule = subject.rules.spread[0]
    pods_on = Counter(pod.node for pod in subject.bound if pod.node in index.position)
    fullest = max(sorted(pods_on), key=lambda node: pods_on[node], default="")
    most_pods = pods_on[fullest]
    message = (
        f"The rule on {rule.key} switched off the scheduler's default spreading over nodes, and "
        "no host rule takes its place."
    )
    severity: Severity = "info"
    if most_pods > 1:
        message += f" Node {fullest} holds {most_pods} of the pods."
        unused_nodes = subject.open_nodes & ~index.named(pods_on)
        its_zone = index.zones[subject.state.snapshot.zone_of[fullest]]
        if unused_nodes & its_zone:
            severity = "warning"
    yield Finding(
        code=FindingCode.NO_HOST_SPREAD,
        severity=severity,
        message=message,
        fixes=(Fix("Add a soft host rule", "hosts=soft"),),
        fields=_rule_fields(rule, most_pods_on_a_node=most_pods),
    )
