"""The decoding that all kinds of workload share."""

import hashlib
from collections.abc import Iterator

import msgspec

from placement.engine.cluster import kinds, objects, rules
from placement.engine.constraints import fields
from placement.kube import decode_pods, shapes, templates, wire

# Tools that put a whole manifest back on each run, although they do not use server-side apply.
_REAPPLYING_MANAGERS = ("argocd", "helm", "kustomize-controller", "juju")
# In its other mode, EnsureExists, the addon manager leaves edits alone.
_ADDON_MODE = "addonmanager.kubernetes.io/mode"
_ADDON_MANAGER = objects.Owner("AddonManager", "kube-addon-manager")
_CLASS_ANNOTATION = "volume.beta.kubernetes.io/storage-class"


def template_digest(template: wire.Template) -> str:
    """A digest of the pod template, which is equal for a Deployment and the ReplicaSet of its present revision."""
    own_labels = {
        key: value for key, value in (template.metadata.labels or {}).items() if key not in kinds.HASH_LABELS.values()
    }
    metadata = msgspec.json.encode([own_labels, template.metadata.annotations or {}], order="sorted")
    return hashlib.blake2b(metadata + bytes(template.spec), digest_size=10).hexdigest()


def _leaves(tree: object, path: str) -> Iterator[str]:
    """The paths to the leaves of a managedFields tree."""
    if not tree or not isinstance(tree, dict):
        yield path
        return
    for name, below in tree.items():
        yield from _leaves(below, f"{path}/{name}")


def _field_owners(metadata: wire.ManagedMetadata) -> Iterator[objects.FieldOwner]:
    """Each field manager, with the paths that it holds within the placement fields."""
    for entry in metadata.managed_fields or ():
        if entry.subresource:
            continue
        spec = entry.fields_v1.spec
        trees = {
            fields.NODE_SELECTOR: spec.template.spec.node_selector,
            fields.AFFINITY: spec.template.spec.affinity,
            fields.CONSTRAINTS: spec.template.spec.topology_spread_constraints,
            fields.MAX_UNAVAILABLE: (spec.strategy.rolling_update or {}).get("f:maxUnavailable"),
        }
        paths: list[str] = []
        for name, tree in trees.items():
            if tree is not None:
                paths += _leaves(tree, name)
        yield objects.FieldOwner(entry.manager, entry.operation == "Apply", entry.time, tuple(paths))


def _replica_managers(metadata: wire.ManagedMetadata) -> Iterator[str]:
    """Field managers that will put the replica count back when they next run."""
    for entry in metadata.managed_fields or ():
        reapplies = entry.operation == "Apply" or entry.manager.startswith(_REAPPLYING_MANAGERS)
        if reapplies and entry.fields_v1.spec.replicas is not None:
            yield entry.manager


def _placement(source: wire.Workload, pod_spec: wire.PodSpec, rolling: wire.RollingUpdate) -> rules.Document:
    """The fields that Zonewise may patch."""
    placement = decode_pods.template_placement(pod_spec)
    if rolling.max_unavailable is not None:
        placement[fields.MAX_UNAVAILABLE] = rolling.max_unavailable
    for name, value in (source.metadata.annotations or {}).items():
        if name in fields.ANNOTATIONS:
            placement[name] = value
    for name in fields.TEMPLATE_ANNOTATIONS:
        if stated := (source.spec.template.metadata.annotations or {}).get(name):
            placement[name] = stated
    return placement


def _owner(metadata: wire.Metadata) -> objects.Owner | None:
    """Whatever keeps putting the workload back as it wants it, and so would undo an edit."""
    is_reconciled_addon = (metadata.labels or {}).get(_ADDON_MODE) == "Reconcile"
    return decode_pods.manager(metadata) or (_ADDON_MANAGER if is_reconciled_addon else None)


def workload(kind: str, source: wire.Workload) -> objects.Workload:
    metadata, spec, status = source.metadata, source.spec, source.status
    pod_spec = msgspec.json.decode(spec.template.spec, type=wire.PodSpec)
    strategy = spec.strategy or spec.update_strategy or wire.Strategy()
    rolling = strategy.rolling_update or wire.RollingUpdate()
    shapes.check_amount(rolling.max_surge)
    shapes.check_amount(rolling.max_unavailable)
    shapes.require(spec.selector, shapes.LabelSelector)
    return objects.Workload(
        namespace=metadata.namespace,
        name=metadata.name,
        kind=kind,
        uid=metadata.uid,
        generation=metadata.generation,
        labels=metadata.labels or {},
        annotations=decode_pods.kept_annotations(metadata),
        replicas=spec.replicas,
        selector=spec.selector,
        template=decode_pods.pod_from(metadata.namespace, spec.template.metadata, pod_spec, wire.PodStatus()),
        template_digest=template_digest(spec.template),
        content_digest=templates.content_digest(spec.template),
        placement=_placement(source, pod_spec, rolling),
        claim_templates=tuple(
            (claim.metadata.name, storage_class_of(claim.metadata, claim.spec))
            for claim in spec.volume_claim_templates or ()
        ),
        strategy=objects.Strategy(
            type=strategy.type,
            max_surge=rolling.max_surge,
            max_unavailable="25%" if rolling.max_unavailable is None else rolling.max_unavailable,
            paused=spec.paused,
            partition=rolling.partition,
            ordered=kinds.of(kind).has_ordinals and spec.pod_management_policy != "Parallel",
            first_ordinal=spec.ordinals.start,
            min_ready_seconds=spec.min_ready_seconds,
        ),
        status=objects.Status(
            observed=status.observed_generation >= metadata.generation,
            total=status.replicas,
            available=status.available_replicas,
            revision=status.update_revision,
        ),
        owner=_owner(metadata),
        containers=tuple(container.name for container in pod_spec.containers or ()),
        field_owners=tuple(_field_owners(metadata)),
        replica_managers=tuple(_replica_managers(metadata)),
        run_as_user=pod_spec.security_context.run_as_user if pod_spec.security_context else None,
    )


def storage_class_of(metadata: wire.Metadata, spec: wire.ClaimSpec) -> str | None:
    """The class that a claim asks for, in the old annotation or else in its spec. None is the default class."""
    return (metadata.annotations or {}).get(_CLASS_ANNOTATION, spec.storage_class_name)
