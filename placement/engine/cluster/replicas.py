"""The pods that a workload's controller would create next."""

from operator import attrgetter

from msgspec.structs import replace

from placement.engine.cluster import admission, labels, wording
from placement.engine.cluster.objects import Owner, Pod, Workload
from placement.engine.cluster.snapshot import Snapshot

_UNSEEN_REVISION = "next"


def ordinal(pod: Pod) -> int:
    """The number at the end of a StatefulSet pod's name."""
    suffix = pod.name.rpartition("-")[2]
    return int(suffix) if suffix.isdecimal() else 0


def template_hash(snapshot: Snapshot, workload: Workload) -> str | None:
    """The hash of the ReplicaSet that has the workload's present template, if there is one yet."""
    return snapshot.template_hashes.get((workload.key, workload.template_digest))


def revision_of(workload: Workload, pod: Pod) -> str | None:
    """The pod's revision, by the label that the workload's kind uses. A custom kind may well use a Deployment's."""
    return pod.labels.get(workload.traits.revision_label or labels.TEMPLATE_HASH)


def is_current(snapshot: Snapshot, workload: Workload, pod: Pod) -> bool:
    """Whether the pod was made from the workload's present template."""
    traits = workload.traits
    if traits.has_ordinals and workload.status.revision:
        return pod.labels.get(traits.revision_label) == workload.status.revision
    if traits.template_hash_label:
        revision = template_hash(snapshot, workload)
        if revision is None:
            return workload.status.observed and not workload.strategy.paused
        return pod.labels.get(traits.revision_label, "") == revision
    return True


def is_rolling(snapshot: Snapshot, workload: Workload) -> bool:
    """Whether the controller is, or is about to be, replacing pods on its own."""
    if not workload.status.observed:
        return True
    pods = snapshot.pods_of(workload.key)
    if not workload.editable:
        # Pods of two controllers mean two revisions, except that a CronJob's runs may overlap.
        return len({pod.controller for pod in pods}) > 1 and not workload.traits.runs_to_completion
    label = workload.traits.revision_label
    one_of_each_revision = {pod.labels.get(label): pod for pod in pods}
    outdated = {revision for revision, pod in one_of_each_revision.items() if not is_current(snapshot, workload, pod)}
    return bool(outdated) and any(pod.labels.get(label) in outdated and will_restart(workload, pod) for pod in pods)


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
    return not workload.traits.has_ordinals or not _is_below_partition(workload, pod)


def _is_below_partition(workload: Workload, pod: Pod) -> bool:
    return ordinal(pod) - workload.strategy.first_ordinal < workload.strategy.partition


def unbound(pod: Pod) -> Pod:
    """A pod just like this one that has yet to be placed, with new generic ephemeral volumes of its own."""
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
        started=0,
    )


def replacement(snapshot: Snapshot, workload: Workload, pod: Pod) -> Pod:
    """The pod that takes this one's place when it is deleted."""
    # A ReplicaSet replaces a pod from its own template, however old. A StatefulSet uses the present one.
    gets_present_template = workload.traits.has_ordinals and not _is_below_partition(workload, pod)
    if gets_present_template and workload.editable and not is_current(snapshot, workload, pod):
        return new_pod(snapshot, workload, number=ordinal(pod))
    return unbound(pod)


def new_pod(snapshot: Snapshot, workload: Workload, *, number: int = 0, edited: Workload | None = None) -> Pod:
    """A pod of the workload's template, or of `edited`'s if given. `number` is a StatefulSet pod's ordinal."""
    target = edited or workload
    if workload.template is None or target.template is None:
        # With neither a template nor a pod nothing is known of its pods, and it is not judged.
        example = _current_pod(snapshot, workload) or next(iter(snapshot.pods_of(workload.key)), None)
        return unbound(example) if example else Pod(workload.namespace, f"{workload.name}-new")
    if workload.traits.has_ordinals:
        pod = _numbered_pod(snapshot, target, unbound(target.template), number)
    else:
        pod = _replica_set_pod(snapshot, workload, target, unbound(target.template))
    admitted = _last_admitted(snapshot, workload)
    if admitted is not None:
        pod = _as_admitted(workload, pod, admitted)
    rules = replace(pod.spec.rules, pod_terms=tuple(term.admitted(pod.labels) for term in pod.spec.rules.pod_terms))
    return replace(pod, spec=replace(pod.spec, rules=rules))


def _current_pod(snapshot: Snapshot, workload: Workload) -> Pod | None:
    return next((pod for pod in snapshot.pods_of(workload.key) if is_current(snapshot, workload, pod)), None)


def _last_admitted(snapshot: Snapshot, workload: Workload) -> Pod | None:
    """The newest pod of the present template, which best shows what admission does to pods today."""
    newest_first = sorted(snapshot.pods_of(workload.key), key=attrgetter("created"), reverse=True)
    return next((pod for pod in newest_first if is_current(snapshot, workload, pod)), None)


def _as_admitted(workload: Workload, pod: Pod, admitted: Pod) -> Pod:
    """The new pod as it would come out of admission, judging by a pod that went through it.

    Admission adds sidecars, default requests, tolerations, priority and placement rules that no template shows.
    """
    assert workload.template is not None
    rules = admission.predict(pod.spec.rules, template=workload.template.spec.rules, seen=admitted.spec.rules).rules
    rules = admission.relabelled(rules, workload.traits.revision_label, admitted.labels, pod.labels)
    spec = admission.predict_spec(pod.spec, template=workload.template.spec, seen=admitted.spec)
    spec = replace(spec, rules=rules, gated=admitted.spec.gated or pod.spec.gated)
    added_labels = {key: value for key, value in admitted.labels.items() if key not in workload.template.labels}
    # A numbered pod's labels name that one pod, so they are not handed on.
    pod_labels = pod.labels if workload.traits.has_ordinals else added_labels | pod.labels
    return replace(pod, spec=spec, labels=pod_labels)


def changed_at_admission(snapshot: Snapshot, workload: Workload) -> list[str]:
    """Names the placement fields in which the workload's pods differ from its template."""
    admitted = _last_admitted(snapshot, workload)
    return admission.differences(workload.template, admitted) if workload.template and admitted else []


def unlike_pods(snapshot: Snapshot, workload: Workload) -> list[str]:
    """Says so if admission gave pods of one template different rules, so that the next pod's cannot be known."""
    pods = snapshot.pods_of(workload.key)
    # Pods that are alike nearly always share one spec, which spares comparing them.
    if not workload.editable or all(pod.spec is pods[0].spec for pod in pods):
        return []
    one_of_each_spec = list({pod.spec: pod for pod in pods if is_current(snapshot, workload, pod)}.values())
    varying: set[str] = set()
    for pod in one_of_each_spec[1:]:
        varying.update(admission.differences(one_of_each_spec[0], pod))
    if not varying:
        return []
    return [f"pods of its template differ in their {wording.listed(sorted(varying), 6)}, so a new pod's are unknown"]


def admission_doubts(snapshot: Snapshot, workload: Workload, edited: Workload) -> list[str]:
    """Says why `new_pod` may be wrong about what admission does to a pod of `edited`'s template."""
    admitted = _last_admitted(snapshot, workload)
    if admitted is None or workload.template is None or edited.template is None:
        return []
    doubts = unlike_pods(snapshot, workload)
    wanted = edited.template.spec.rules
    for name in admission.predict(wanted, template=workload.template.spec.rules, seen=admitted.spec.rules).guessed:
        doubts.append(f"admission changes its pods' {name}, and what it makes of this edit cannot be told")
    return doubts


def _replica_set_pod(snapshot: Snapshot, workload: Workload, target: Workload, pod: Pod) -> Pod:
    label = workload.traits.revision_label
    pods = snapshot.pods_of(workload.key)
    revision = template_hash(snapshot, target) or _UNSEEN_REVISION
    if revision == _UNSEEN_REVISION and pods and target.template_digest == workload.template_digest:
        # The ReplicaSets were not read, so the newest pod is the best sign of the present revision.
        newest = max(pods, key=lambda existing: existing.created)
        revision = newest.labels.get(label, revision)
    return replace(
        pod,
        name=f"{workload.name}-new",
        labels={**pod.labels, label: revision},
        controller=Owner(workload.kind, workload.name),
    )


def _numbered_pod(snapshot: Snapshot, workload: Workload, pod: Pod, number: int) -> Pod:
    name = f"{workload.name}-{number}"
    claims = list(pod.claims)
    new_claims = list(pod.new_claims)
    for prefix, storage_class in workload.claim_templates:
        claim = workload.namespace, f"{prefix}-{name}"
        if claim in snapshot.claims or claim in snapshot.unreadable_of("claims") or "claims" in snapshot.missing:
            claims.append(f"{prefix}-{name}")
        else:
            new_claims.append(storage_class)
    identity = {
        "statefulset.kubernetes.io/pod-name": name,
        workload.traits.revision_label: workload.status.revision or _UNSEEN_REVISION,
    }
    return replace(
        pod,
        name=name,
        labels=pod.labels | identity,
        claims=tuple(claims),
        new_claims=tuple(new_claims),
        controller=Owner(workload.kind, workload.name),
    )


def specimen(snapshot: Snapshot, workload: Workload) -> Pod:
    """A pod that carries the workload's present rules and labels."""
    current = _current_pod(snapshot, workload)
    return unbound(current) if current else new_pod(snapshot, workload, number=workload.strategy.first_ordinal)
