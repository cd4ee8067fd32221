"""The pods that a workload's controller would create next."""

from msgspec.structs import replace

from placement.engine.cluster import labels
from placement.engine.cluster.kinds import HASH_LABELS, STATEFUL_SET
from placement.engine.cluster.objects import Owner, Pod, Workload
from placement.engine.cluster.snapshot import Snapshot

_UNSEEN_REVISION = "next"


def ordinal(pod: Pod) -> int:
    suffix = pod.name.rpartition("-")[2]
    return int(suffix) if suffix.isdecimal() else 0


def template_hash(snapshot: Snapshot, workload: Workload) -> str | None:
    return snapshot.template_hashes.get((workload.key, workload.template_digest))


def is_current(snapshot: Snapshot, workload: Workload, pod: Pod) -> bool:
    """Whether the pod was made from the workload's present template."""
    if workload.kind == STATEFUL_SET and workload.status.revision:
        return pod.labels.get(labels.REVISION_HASH) == workload.status.revision
    if workload.kind in HASH_LABELS and workload.editable:
        revision = template_hash(snapshot, workload)
        if revision is None:
            return workload.status.observed and not workload.strategy.paused
        return pod.labels.get(HASH_LABELS[workload.kind], "") == revision
    return True


def is_rolling(snapshot: Snapshot, workload: Workload) -> bool:
    """Whether the controller is, or is about to be, replacing pods on its own."""
    if not workload.status.observed:
        return True
    pods = snapshot.pods_of(workload.key)
    if not workload.editable:
        return len({pod.controller for pod in pods}) > 1 and workload.kind != "CronJob"
    return any(not is_current(snapshot, workload, pod) and will_restart(workload, pod) for pod in pods)


def disrupted_sibling(snapshot: Snapshot, workload: Workload) -> str | None:
    """The name of another StatefulSet of the workload's group that is rolling, or short of ready pods."""
    for sibling in snapshot.siblings(workload.key):
        ready = sum(pod.ready for pod in snapshot.pods_of(sibling.key))
        if min(ready, sibling.status.available) < sibling.replicas or is_rolling(snapshot, sibling):
            return sibling.name
    return None


def will_restart(workload: Workload, pod: Pod) -> bool:
    """Whether a change of template makes the controller replace this pod."""
    strategy = workload.strategy
    if strategy.paused or strategy.type == "OnDelete":
        return False
    return workload.kind != STATEFUL_SET or ordinal(pod) - strategy.first_ordinal >= strategy.partition


def unbound(pod: Pod) -> Pod:
    """A new pod just like this one, with generic ephemeral volumes of its own."""
    own_claims = {f"{pod.name}-{volume}" for volume, _ in pod.spec.ephemeral_volumes}
    return replace(
        pod,
        uid="",
        annotations={},
        claims=tuple(claim for claim in pod.claims if claim not in own_claims),
        new_claims=tuple(storage_class for _, storage_class in pod.spec.ephemeral_volumes),
        node="",
        phase="Pending",
        ready=False,
        terminating=False,
        unschedulable="",
    )


def replacement(snapshot: Snapshot, workload: Workload, pod: Pod) -> Pod:
    """The pod that takes this one's place when it is deleted."""
    strategy = workload.strategy
    upgraded = workload.kind == STATEFUL_SET and ordinal(pod) - strategy.first_ordinal >= strategy.partition
    if upgraded and workload.editable and not is_current(snapshot, workload, pod):
        return new_pod(snapshot, workload, number=ordinal(pod))
    return unbound(pod)


def new_pod(snapshot: Snapshot, workload: Workload, *, number: int = 0, edited: Workload | None = None) -> Pod:
    """A pod of the workload's template, or of `edited`'s; `number` is a StatefulSet pod's ordinal."""
    pods = snapshot.pods_of(workload.key)
    target = edited or workload
    if workload.template is None or target.template is None:
        return unbound(pods[0])
    pod = unbound(target.template)
    if workload.kind == STATEFUL_SET:
        pod = _stateful_pod(snapshot, target, pod, number)
    else:
        revision = template_hash(snapshot, target) or _UNSEEN_REVISION
        if revision == _UNSEEN_REVISION and pods and target.template_digest == workload.template_digest:
            revision = max(pods, key=lambda each: each.created).labels.get(HASH_LABELS[workload.kind], revision)
        pod_labels = {**pod.labels, HASH_LABELS[workload.kind]: revision}
        pod = replace(
            pod, name=f"{workload.name}-new", labels=pod_labels, controller=Owner(workload.kind, workload.name)
        )
    rules = replace(pod.spec.rules, pod_terms=tuple(term.admitted(pod.labels) for term in pod.spec.rules.pod_terms))
    # Admission adds sidecars, default requests, tolerations, priority and node selectors that no template
    # shows, so everything but the edited rules is taken from a pod that went through it.
    admitted = next((each for each in pods if is_current(snapshot, workload, each)), None)
    if admitted is None:
        return replace(pod, spec=replace(pod.spec, rules=rules))
    own_selector = workload.template.spec.rules.node_selector
    injected = tuple(each for each in admitted.spec.rules.node_selector if each not in own_selector)
    rules = replace(rules, node_selector=rules.node_selector + injected)
    spec = replace(admitted.spec, rules=rules, gated=admitted.spec.gated or pod.spec.gated)
    return replace(pod, spec=spec, labels=pod.labels if workload.kind == STATEFUL_SET else admitted.labels | pod.labels)


def _stateful_pod(snapshot: Snapshot, workload: Workload, pod: Pod, number: int) -> Pod:
    name = f"{workload.name}-{number}"
    claims, new_claims = list(pod.claims), list(pod.new_claims)
    for prefix, storage_class in workload.claim_templates:
        if (workload.namespace, f"{prefix}-{name}") in snapshot.claims or "claims" in snapshot.missing:
            claims.append(f"{prefix}-{name}")
        else:
            new_claims.append(storage_class)
    identity = {
        "statefulset.kubernetes.io/pod-name": name,
        labels.REVISION_HASH: workload.status.revision or _UNSEEN_REVISION,
    }
    return replace(
        pod,
        name=name,
        labels=pod.labels | identity,
        claims=tuple(claims),
        new_claims=tuple(new_claims),
        controller=Owner(STATEFUL_SET, workload.name),
    )


def specimen(snapshot: Snapshot, workload: Workload) -> Pod:
    """A pod that carries the workload's present rules and labels."""
    pods = snapshot.pods_of(workload.key)
    current = next((pod for pod in pods if is_current(snapshot, workload, pod)), None)
    return unbound(current) if current else new_pod(snapshot, workload, number=workload.strategy.first_ordinal)
