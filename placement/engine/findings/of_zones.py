"""Finds faults in which zones the pods are in, and in what their volumes and budgets let happen to them."""

from collections import Counter
from collections.abc import Iterator

from placement.engine.cluster import labels, wording
from placement.engine.cluster.objects import StorageClass
from placement.engine.constraints import present
from placement.engine.findings.subject import REBALANCE, Finding, FindingCode, Subject
from placement.engine.predict.explain import Fix
from placement.engine.scheduler import budgets, spread, volumes

_EVEN = Fix("Spread evenly across zones", "spread=hard")
_BEST_EFFORT = Fix("Spread where there is room", "spread=soft")


def _open_zones(subject: Subject) -> list[str]:
    state = subject.state
    return [zone for zone in state.index.zones_within(subject.open_nodes) if state.snapshot.is_real_zone(zone)]


def single_zone(subject: Subject) -> Iterator[Finding]:
    """Finds that the pods of the workload, or of its group, are in no more than one availability zone."""
    pods = len(subject.together)
    snapshot = subject.state.snapshot
    distribution = snapshot.distribution(subject.together)
    zones = [zone for zone in distribution if snapshot.is_real_zone(zone)]
    if len(zones) > 1 or pods < 2:
        return
    zone = zones[0] if zones else None
    outside = pods - distribution[zone] if zone else pods
    if zone is None:
        message = f"All {outside} pods are on nodes in no availability zone, so one failure may take them all."
    elif outside:
        message = f"{zone} is the only zone with pods; {outside} more are on nodes in no availability zone."
    else:
        whose = " of the group" if subject.siblings else ""
        message = f"All {pods} pods{whose} are in {zone}. If it fails, none is left."
    if not snapshot.fault_domains.isdisjoint(distribution):
        message += f" {wording.one_place(snapshot.fault_domains)}"
    cluster_has_two_zones = sum(snapshot.is_real_zone(name) for name in subject.state.index.zones) > 1
    if zone and not cluster_has_two_zones:
        message += " The cluster has no nodes in another zone."
    yield Finding(
        code=FindingCode.SINGLE_ZONE,
        severity="critical" if cluster_has_two_zones else "warning",
        message=message,
        fixes=_ways_into_a_second_zone(subject) if cluster_has_two_zones else (Fix("Add nodes in a second zone"),),
        fields={"zone": zone, "pods": pods, "pods_in_no_zone": outside},
    )


def _ways_into_a_second_zone(subject: Subject) -> tuple[Fix, ...]:
    if all(volumes.pinned_zone(subject.state, pod) for pod in subject.bound):
        return (Fix("Recreate some of the volumes in another zone"),)
    if len(_open_zones(subject)) < 2:
        if present.policy_of(subject.state, subject.workload, subject.pod).zones:
            return (Fix("Allow every zone", "zones=all"),)
        return (Fix("Open nodes in a second zone to these pods"),)
    snapshot = subject.state.snapshot
    if not snapshot.fault_domains.isdisjoint(subject.state.index.zones_within(subject.open_nodes)):
        # A spread rule takes fault domains for zones, and so can be met with no pod in a second zone.
        return (
            Fix("Spread evenly across the availability zones", f"zones={','.join(_open_zones(subject))} spread=hard"),
        )
    if subject.zone_count is not None:
        return (REBALANCE,)
    return (_EVEN, _BEST_EFFORT)


def missing_zone_rule(subject: Subject) -> Iterator[Finding]:
    """Finds that nothing keeps the pods across zones: no group, rule or anti-affinity, and no hard default."""
    if subject.siblings or subject.zone_rule or present.self_repelling_terms(subject.pod, labels.ZONE_KEYS):
        return
    if any(rule.key in labels.ZONE_KEYS and rule.hard for rule in spread.rules_of(subject.state, subject.pod)):
        return
    replicas = subject.workload.replicas
    counts = [subject.distribution.get(zone, 0) for zone in _open_zones(subject)]
    has_a_choice = len(counts) > 1
    uneven = has_a_choice and max(counts) - min(counts) > 1
    yield Finding(
        code=FindingCode.NO_SPREAD,
        severity="warning" if uneven and not subject.rolling else "info",
        message=f"No rule keeps the {replicas} pods across zones ({wording.counts(subject.distribution)}).",
        fixes=(_EVEN, _BEST_EFFORT) if has_a_choice else (_BEST_EFFORT,),
        fields={"replicas": replicas, "zones": subject.distribution},
    )


def pinned_volumes(subject: Subject) -> Iterator[Finding]:
    """Finds pods that a volume holds in one zone, and warns if they are held unevenly."""
    pins = []
    for pod in subject.pods:
        pin = volumes.pinned_zone(subject.state, pod) if pod.claims else None
        if pin:
            pins.append(pin)
    if not pins:
        return
    pinned_in = Counter(zone for _, zone in pins)
    counts = [pinned_in[zone] for zone in {*_open_zones(subject), *pinned_in}]
    allowed_skew = subject.zone_rule.max_skew if subject.zone_rule else 1
    claims = wording.listed(f"{claim} in {zone}" for claim, zone in dict.fromkeys(pins))
    yield Finding(
        code=FindingCode.VOLUME_PINNED,
        # A member of a group is meant to have all its disks in one zone.
        severity="warning" if max(counts) - min(counts) > allowed_skew and not subject.siblings else "info",
        message=f"Volumes hold {wording.plural(len(pins), 'pod')} in place ({claims}). "
        "Such a pod cannot be moved, and waits for its zone after an outage.",
        fixes=(Fix("To move a pod, replace its claim and let the application copy the data"),),
        fields={"pods": len(pins), "zones": dict(pinned_in)},
    )


def immediate_binding(subject: Subject) -> Iterator[Finding]:
    """Finds claim templates whose storage class picks a volume's zone before the pod is placed."""
    snapshot = subject.state.snapshot
    # Volumes that every zone can reach, such as network file systems, come to no harm by binding early.
    harmless_classes = _classes_of_zoneless_volumes(subject)
    for claim_template, class_name in subject.workload.claim_templates:
        used = snapshot.storage_class(class_name)
        if used is None or used.waits_for_consumer:
            continue
        twins = [
            other.name
            for other in snapshot.storage_classes.values()
            if other.waits_for_consumer and other.provisioner == used.provisioner
        ]
        twin = min(twins, default=f"{used.name}-wait")
        yield Finding(
            code=FindingCode.VOLUME_BINDING_IMMEDIATE,
            severity="info" if used.name in harmless_classes else "warning",
            message=f"Claim template {claim_template} uses storage class {used.name}, which picks a volume's zone "
            "before the pod is placed, blind to spread rules. "
            f"Use the WaitForFirstConsumer class {twin}{'' if twins else ', to be created'}.",
            fixes=(Fix(f"Use storage class {twin} for new claims", manifest="" if twins else _waiting_twin(used)),),
            fields={"claim_template": claim_template, "storage_class": used.name},
        )


def _classes_of_zoneless_volumes(subject: Subject) -> set[str | None]:
    """Returns the storage classes that gave one of the workload's pods a volume that is tied to no zone."""
    snapshot = subject.state.snapshot
    classes: set[str | None] = set()
    for pod in subject.pods:
        for name in pod.claims:
            claim = snapshot.claims.get((pod.namespace, name))
            if claim is None:
                continue
            volume = snapshot.volumes.get(("", claim.volume))
            if volume and volume.node_terms is None and not volume.zone_labels:
                classes.add(claim.storage_class)
    return classes


def _waiting_twin(storage_class: StorageClass) -> str:
    """Returns the manifest of a storage class like this one, but which waits for the pod to be placed."""
    return (
        "apiVersion: storage.k8s.io/v1\nkind: StorageClass\n"
        f"metadata:\n  name: {storage_class.name}-wait\nprovisioner: {storage_class.provisioner}\n"
        f"volumeBindingMode: WaitForFirstConsumer\n# Copy parameters and reclaimPolicy from {storage_class.name}.\n"
    )


def blocking_budgets(subject: Subject) -> Iterator[Finding]:
    """Finds disruption budgets under which none of the pods can ever be evicted."""
    covering = subject.state.budgets_of(subject.pod)
    if len(covering) > 1:
        names = [budget.name for budget in covering]
        yield Finding(
            code=FindingCode.BUDGET_OVERLAP,
            severity="warning",
            message=f"{len(names)} disruption budgets cover these pods ({wording.listed(names)}). "
            "Kubernetes refuses every eviction of such a pod, so node drains hang.",
            fixes=(Fix("Delete or narrow all but one of the budgets"),),
            fields={"budgets": names},
        )
    for budget in covering:
        status = budgets.status(subject.state, budget)
        if status.never_allows:
            needs = "sets no limit" if status.sets_no_limit else f"needs {status.required} of {status.expected} pods"
            other_way = "" if status.sets_no_limit else ", or add a replica"
            yield Finding(
                code=FindingCode.BUDGET_BLOCKS,
                severity="warning",
                message=f"Disruption budget {budgets.describe(budget)} {needs}, "
                "so it never allows an eviction: node drains and rebalancing hang.",
                fixes=(Fix(f"Set maxUnavailable: 1 on {budget.name}{other_way}"),),
                fields={"budget": budget.name, "required": status.required, "expected": status.expected},
            )
