"""Spread rules that are broken, exceeded, or protect nothing."""

from collections import Counter
from collections.abc import Iterator

from placement.engine.cluster import labels, selectors, wording
from placement.engine.cluster.kinds import DEPLOYMENT
from placement.engine.constraints import present
from placement.engine.findings.subject import REBALANCE, Finding, Severity, Subject
from placement.engine.predict.explain import Fix
from placement.engine.scheduler.spread import Count

# The first minor versions in which these fields are on by default.
_MATCH_LABEL_KEYS_FROM = 27
_TAINTS_POLICY_FROM = 26


def _named(tally: Count) -> str:
    return f"The {'hard' if tally.rule.hard else 'soft'} rule on {tally.rule.key}"


def _older_than(subject: Subject, minor: int) -> bool:
    return (subject.state.snapshot.minor_version or minor) < minor


def ineffective_rules(subject: Subject) -> Iterator[Finding]:
    index, pod = subject.state.index, subject.pod
    for rule in subject.rules.spread:
        if not index.carrying(rule.key) and (subject.replicated or (rule.hard and subject.workload.replicas)):
            is_zone = rule is subject.zone_rule
            meant = subject.state.snapshot.zone_label if is_zone else wording.nearest(rule.key, index.label_keys)
            meant = meant if meant and index.carrying(meant) else None
            effect = "no new pod can be placed" if rule.hard else "the rule does nothing"
            fix = Fix(f"Spread on {meant}", f"topology-key={meant}" if is_zone else "")
            yield Finding(
                "topology-key-missing",
                "critical" if rule.hard else "warning",
                f"No node has the label {rule.key}, so {effect}." + (f" Nodes have {meant}." if meant else ""),
                (fix if meant else Fix(f"Label the nodes with {rule.key}, or remove the rule"),),
            )
        selector = rule.selector_for(pod.labels)
        if subject.replicated and not (selector and selectors.matches(selector, pod.labels)):
            fault = (
                f"selects {selectors.describe(selector)}, which matches"
                if selector
                else "has no selector, so it counts"
            )
            yield Finding(
                "selector-mismatch",
                "warning",
                f"The rule on {rule.key} {fault} none of the workload's own {subject.workload.replicas} pods. "
                f"It spreads nothing ({wording.counts(subject.distribution)}).",
                (subject.rewrite(rule, "Count the workload's own pods"),),
            )


def shared_selectors(subject: Subject) -> Iterator[Finding]:
    state, pod = subject.state, subject.pod
    for tally in subject.counts:
        groups = state.groups(pod.namespace, tally.rule.selector_for(pod.labels))
        owners = {state.snapshot.top_owner(group.example) for group in groups if group.counted}
        if others := sorted(owners - {subject.workload.key}):
            nodes = state.snapshot.nodes
            own = Counter(
                nodes["", each.node].labels.get(tally.rule.key) for each in subject.bound if ("", each.node) in nodes
            )
            shown = tally.per_domain() if tally.rule.key != labels.HOSTNAME else dict(sorted(tally.occupied.items()))
            yield Finding(
                "selector-shared",
                "warning",
                f"{_named(tally)} also counts the pods of "
                f"{wording.listed(f'{each.kind} {each.name}' for each in others)}. "
                f"It sees {wording.counts(shown)}, while this workload has "
                f"{wording.counts({domain: own[domain] for domain in shown})}.",
                (subject.rewrite(tally.rule, "Count only the workload's own pods"),),
            )


def exceeded_skew(subject: Subject) -> Iterator[Finding]:
    for tally in subject.counts:
        rule, skew = tally.rule, subject.skew(tally)
        if skew <= rule.max_skew:
            continue
        on_hosts = rule.key == labels.HOSTNAME
        severity: Severity = "warning"
        excuse = ""
        if subject.rolling:
            severity, excuse = "info", " A rollout is under way."
        elif not rule.hard and subject.rules.preferred_nodes:
            severity, excuse = "info", " The pods' node preference pulls against the rule."
        elif not rule.hard and on_hosts:
            severity = "info"
        pods = f"up to {max(tally.occupied.values())} pods a node" if on_hosts else wording.counts(tally.per_domain())
        yield Finding(
            "skew-exceeded",
            severity,
            f"{_named(tally)} allows a skew of {rule.max_skew}, and it is {skew} ({pods}).{excuse}",
            (REBALANCE,),
        )


def unreachable_domains(subject: Subject) -> Iterator[Finding]:
    wanted = subject.workload.replicas
    for tally in (each for each in subject.counts if each.rule.hard):
        rule, domains = tally.rule, len(tally.domains)
        if domains < rule.min_domains:
            most = domains * rule.max_skew
            line = f"min-domains={max(domains, 1)}" if rule is subject.zone_rule else ""
            yield Finding(
                "min-domains-unreachable",
                "critical" if wanted > most else "warning",
                f"{_named(tally)} wants minDomains {rule.min_domains} and finds {domains} "
                f"({wording.listed(tally.domains)}), so at most {wording.plural(most, 'pod')} can be placed; "
                f"the workload wants {wanted}.",
                (Fix(f"Lower minDomains to {max(domains, 1)}", line),),
            )
        closed = subject.closed_domains(tally)
        if closed and len(closed) < domains:
            held = [tally.occupied.get(domain, 0) for domain in closed]
            floor = 0 if domains < rule.min_domains else min(held)
            most = (domains - len(closed)) * (floor + rule.max_skew) + sum(held)
            honor = subject.rewrite(rule, "Count only nodes that can take the pod (nodeTaintsPolicy: Honor)")
            soften = Fix("Make the rule soft", honor.constraints.replace("hard", "soft"))
            yield Finding(
                "dead-domain",
                "critical" if wanted > most else "warning",
                f"{_named(tally)} counts {wording.listed(closed)}, where no node will take the pod. "
                f"At most {wording.plural(most, 'pod')} can ever run; the workload wants {wanted}.",
                (soften,) if rule.honor_taints or _older_than(subject, _TAINTS_POLICY_FROM) else (honor, soften),
            )


def rollout_skew(subject: Subject) -> Iterator[Finding]:
    workload = subject.workload
    if workload.kind != DEPLOYMENT or workload.strategy.type != "RollingUpdate":
        return
    for tally in subject.counts:
        rule = tally.rule
        revision_keys = {*rule.match_label_keys, *(each.key for each in rule.selector or ())}
        if not rule.hard or rule.match_label_keys or labels.TEMPLATE_HASH in revision_keys or len(tally.domains) < 2:
            continue
        cause = (
            f"{_named(tally)} counts old and new pods together, so a rolling update of the "
            f"{workload.replicas} pods can end over maxSkew {rule.max_skew}."
        )
        if _older_than(subject, _MATCH_LABEL_KEYS_FROM):
            yield Finding("rollout-skew", "warning", cause, (Fix("Rebalance after each rollout", rebalance=True),))
            message = f"Kubernetes 1.{subject.state.snapshot.minor_version} drops matchLabelKeys, which needs 1.27."
            yield Finding("unsupported-field", "info", message, (Fix("Upgrade Kubernetes"),))
        else:
            fix = subject.rewrite(rule, "Count each revision by itself (matchLabelKeys: pod-template-hash)")
            yield Finding("rollout-skew", "warning", cause, (fix,))


def missing_host_rule(subject: Subject) -> Iterator[Finding]:
    if not subject.rules.spread or present.host_mode(subject.pod) != "off" or subject.pod.spec.host_ports:
        return
    index = subject.state.index
    per_node = Counter(pod.node for pod in subject.bound if pod.node in index.position)
    node, most = max(sorted(per_node.items()), key=lambda item: item[1], default=("", 0))
    unused = subject.open_nodes & ~index.named(per_node)
    crowded = most > 1 and bool(unused & index.zones[subject.state.snapshot.zone_of[node]])
    yield Finding(
        "no-host-spread",
        "warning" if crowded else "info",
        f"The rule on {subject.rules.spread[0].key} switched off the scheduler's default spreading over nodes, and "
        "no host rule takes its place." + (f" Node {node} holds {most} of the pods." if most > 1 else ""),
        (Fix("Add a soft host rule", "hosts=soft"),),
    )
