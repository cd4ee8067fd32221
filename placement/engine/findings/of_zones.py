"""Where the pods are, and what their volumes and budgets let happen to them."""

from collections import Counter
from collections.abc import Iterator

from placement.engine.cluster import labels, wording
from placement.engine.cluster.objects import StorageClass
from placement.engine.cluster.snapshot import is_real_zone
from placement.engine.constraints import present
from placement.engine.findings.subject import REBALANCE, Finding, Subject
from placement.engine.predict.explain import Fix
from placement.engine.scheduler import budgets, spread, volumes

_EVEN = Fix("Spread evenly across zones", "spread=hard")
_BEST_EFFORT = Fix("Spread where there is room", "spread=soft")


def _open_zones(subject: Subject) -> list[str]:
    return [zone for zone in subject.state.index.zones_within(subject.open_nodes) if is_real_zone(zone)]


def single_zone(subject: Subject) -> Iterator[Finding]:
    distribution = subject.state.snapshot.distribution(subject.together)
    real = [zone for zone in distribution if is_real_zone(zone)]
    if len(real) > 1 or len(subject.together) < 2:
        return
    cluster_zones = [zone for zone in subject.state.index.zones if is_real_zone(zone)]
    outside = len(subject.together) - sum(distribution[zone] for zone in real)
    if not real:
        message = f"All {outside} pods are on nodes in no availability zone, so one failure may take them all."
    elif outside:
        message = f"{real[0]} is the only zone with pods; {outside} more are on nodes in no availability zone."
    else:
        message = (
            f"All {len(subject.together)} pods{' of the group' if subject.siblings else ''} are in {real[0]}. "
            "If it fails, none is left."
        )
    fixes: tuple[Fix, ...] = (_EVEN, _BEST_EFFORT)
    if len(cluster_zones) < 2:
        message += " The cluster has no nodes in another zone." if real else ""
        fixes = (Fix("Add nodes in a second zone"),)
    elif all(volumes.pinned_zone(subject.state, pod) for pod in subject.bound):
        fixes = (Fix("Recreate some of the volumes in another zone"),)
    elif len(_open_zones(subject)) < 2:
        limited = present.policy_of(subject.state, subject.workload, subject.pod).zones
        fixes = (Fix("Allow every zone", "zones=all") if limited else Fix("Open nodes in a second zone to these pods"),)
    elif any(tally.rule is subject.zone_rule for tally in subject.counts):
        fixes = (REBALANCE,)
    yield Finding("single-zone", "critical" if len(cluster_zones) > 1 else "warning", message, fixes)


def missing_zone_rule(subject: Subject) -> Iterator[Finding]:
    if subject.siblings or subject.zone_rule or present.self_repelling_terms(subject.pod, labels.ZONE_KEYS):
        return
    if any(rule.key in labels.ZONE_KEYS and rule.hard for rule in spread.rules_of(subject.state, subject.pod)):
        return
    counts = [subject.distribution.get(zone, 0) for zone in _open_zones(subject)]
    uneven = len(counts) > 1 and max(counts) - min(counts) > 1 and not subject.rolling
    yield Finding(
        "no-spread",
        "warning" if uneven else "info",
        f"No rule keeps the {subject.workload.replicas} pods across zones ({wording.counts(subject.distribution)}).",
        (_EVEN, _BEST_EFFORT) if len(counts) > 1 else (_BEST_EFFORT,),
    )


def pinned_volumes(subject: Subject) -> Iterator[Finding]:
    pins = [pin for pod in subject.pods if pod.claims and (pin := volumes.pinned_zone(subject.state, pod))]
    if not pins:
        return
    per_zone = Counter(zone for _, zone in pins)
    counts = [per_zone[zone] for zone in {*_open_zones(subject), *per_zone}]
    allowed = subject.zone_rule.max_skew if subject.zone_rule else 1
    yield Finding(
        "volume-pinned",
        "warning" if max(counts) - min(counts) > allowed else "info",
        f"Volumes hold {wording.plural(len(pins), 'pod')} in place "
        f"({wording.listed(f'{claim} in {zone}' for claim, zone in dict.fromkeys(pins))}). "
        "Such a pod cannot be moved, and waits for its zone after an outage.",
        (Fix("To move a pod, replace its claim and let the application copy the data"),),
    )


def _waiting_twin(storage_class: StorageClass) -> str:
    return (
        "apiVersion: storage.k8s.io/v1\nkind: StorageClass\n"
        f"metadata:\n  name: {storage_class.name}-wait\nprovisioner: {storage_class.provisioner}\n"
        f"volumeBindingMode: WaitForFirstConsumer\n# Copy parameters and reclaimPolicy from {storage_class.name}.\n"
    )


def immediate_binding(subject: Subject) -> Iterator[Finding]:
    snapshot = subject.state.snapshot
    # Volumes that every zone can reach, such as network file systems, come to no harm by binding early.
    claims = [snapshot.claims.get((pod.namespace, name)) for pod in subject.pods for name in pod.claims]
    made = [(claim.storage_class, snapshot.volumes.get(("", claim.volume))) for claim in claims if claim]
    zoneless = {name for name, volume in made if volume and volume.node_terms is None and not volume.zone_labels}
    for prefix, class_name in subject.workload.claim_templates:
        used = snapshot.storage_class(class_name)
        if used is None or used.waits_for_consumer:
            continue
        twins = [
            each.name
            for each in snapshot.storage_classes.values()
            if each.waits_for_consumer and each.provisioner == used.provisioner
        ]
        twin = min(twins, default=f"{used.name}-wait")
        yield Finding(
            "volume-binding-immediate",
            "info" if used.name in zoneless else "warning",
            f"Claim template {prefix} uses storage class {used.name}, which picks a volume's zone before the pod is "
            f"placed, blind to spread rules. "
            f"Use the WaitForFirstConsumer class {twin}{'' if twins else ', to be created'}.",
            (Fix(f"Use storage class {twin} for new claims", manifest="" if twins else _waiting_twin(used)),),
        )


def blocking_budgets(subject: Subject) -> Iterator[Finding]:
    covering = subject.state.budgets_of(subject.pod)
    if len(covering) > 1:
        yield Finding(
            "budget-overlap",
            "warning",
            f"{len(covering)} disruption budgets cover these pods ({wording.listed(each.name for each in covering)}). "
            "Kubernetes refuses every eviction of such a pod, so node drains hang.",
            (Fix("Delete or narrow all but one of the budgets"),),
        )
    for budget in covering:
        status = budgets.status(subject.state, budget)
        if status.never_allows:
            yield Finding(
                "budget-blocks",
                "warning",
                f"Disruption budget {budgets.describe(budget)} needs {status.required} of {status.expected} pods, "
                "so it never allows an eviction: node drains and rebalancing hang.",
                (Fix(f"Set maxUnavailable: 1 on {budget.name}, or add a replica"),),
            )
