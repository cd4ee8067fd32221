"""Every kind but pods, as engine values."""

import hashlib
from collections.abc import Iterator

import msgspec

from placement.engine.cluster import kinds, labels, objects, rules, selectors
from placement.engine.cluster.selectors import Requirement, Selector
from placement.engine.constraints import fields
from placement.kube import decode_pods, wire

# Tools that put a whole manifest back on each run, although they do not use server-side apply.
_REAPPLYING_MANAGERS = ("argocd", "helm", "kustomize-controller", "juju")
_CLASS_ANNOTATION = "volume.beta.kubernetes.io/storage-class"
_ANY_NODE = Requirement(labels.NODE_NAME, "Exists")


def node(source: wire.Node) -> objects.Node:
    return objects.Node(
        namespace="",
        name=source.metadata.name,
        labels=source.metadata.labels or {},
        taints=tuple(objects.Taint(each.key, each.effect, each.value) for each in source.spec.taints or ()),
        allocatable=decode_pods.amounts(source.status.allocatable),
        cordoned=source.spec.unschedulable,
        ready=any(each.type == "Ready" and each.status == "True" for each in source.status.conditions or ()),
    )


def _digest(template: wire.Template) -> str:
    """Equal for a Deployment and the ReplicaSet of its present revision."""
    own_labels = {
        key: value for key, value in (template.metadata.labels or {}).items() if key not in kinds.HASH_LABELS.values()
    }
    metadata = msgspec.json.encode([own_labels, template.metadata.annotations or {}], order="sorted")
    return hashlib.blake2b(metadata + bytes(template.spec), digest_size=10).hexdigest()


def _check_amounts(*amounts: int | str | None) -> None:
    for amount in amounts:
        if isinstance(amount, str) and not amount.removesuffix("%").isdecimal():
            raise ValueError(f"{amount!r} is neither a number nor a percentage")


def _leaves(tree: wire.Json, path: str) -> Iterator[str]:
    if not tree:
        yield path
    for name, below in tree.items():
        yield from _leaves(below, f"{path}/{name}")


def _field_owners(metadata: wire.ManagedMetadata) -> Iterator[objects.FieldOwner]:
    for entry in (each for each in metadata.managed_fields or () if not each.subresource):
        spec = entry.fields_v1.spec
        pod = spec.template.spec
        trees = (
            pod.node_selector,
            pod.affinity,
            pod.topology_spread_constraints,
            (spec.strategy.rolling_update or {}).get("f:maxUnavailable"),
        )
        named = zip((*fields.TEMPLATE_FIELDS, fields.MAX_UNAVAILABLE), trees, strict=True)
        paths = tuple(path for name, tree in named if tree is not None for path in _leaves(tree, name))
        yield objects.FieldOwner(entry.manager, entry.operation == "Apply", entry.time, paths)


def workload(kind: str, source: wire.Workload) -> objects.Workload:
    metadata, spec, status = source.metadata, source.spec, source.status
    pod_spec = msgspec.json.decode(spec.template.spec, type=wire.PodSpec)
    strategy = spec.strategy or spec.update_strategy or wire.Strategy()
    rolling = strategy.rolling_update or wire.RollingUpdate()
    _check_amounts(rolling.max_surge, rolling.max_unavailable)
    placement = decode_pods.template_placement(pod_spec)
    if rolling.max_unavailable is not None:
        placement[fields.MAX_UNAVAILABLE] = rolling.max_unavailable
    placement |= {name: value for name, value in (metadata.annotations or {}).items() if name in fields.ANNOTATIONS}
    if image := (spec.template.metadata.annotations or {}).get(labels.EXPOSE_ZONE):
        placement[labels.EXPOSE_ZONE] = image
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
        template_digest=_digest(spec.template),
        placement=placement,
        claim_templates=tuple((each.metadata.name, _class_of(each)) for each in spec.volume_claim_templates or ()),
        strategy=objects.Strategy(
            type=strategy.type,
            max_surge=rolling.max_surge,
            max_unavailable="25%" if rolling.max_unavailable is None else rolling.max_unavailable,
            paused=spec.paused,
            partition=rolling.partition,
            ordered=kind == kinds.STATEFUL_SET and spec.pod_management_policy != "Parallel",
            first_ordinal=spec.ordinals.start,
            min_ready_seconds=spec.min_ready_seconds,
        ),
        status=objects.Status(
            observed=status.observed_generation >= metadata.generation,
            total=status.replicas,
            available=status.available_replicas,
            revision=status.update_revision,
        ),
        owner=decode_pods.controller(metadata),
        containers=tuple(each.name for each in pod_spec.containers or ()),
        field_owners=tuple(_field_owners(metadata)),
        replica_managers=tuple(
            each.manager
            for each in metadata.managed_fields or ()
            if each.fields_v1.spec.replicas is not None
            and (each.operation == "Apply" or each.manager.startswith(_REAPPLYING_MANAGERS))
        ),
    )


def deployment(source: wire.Workload) -> objects.Workload:
    return workload(kinds.DEPLOYMENT, source)


def stateful_set(source: wire.Workload) -> objects.Workload:
    return workload(kinds.STATEFUL_SET, source)


def replica_set(source: wire.ReplicaSet) -> objects.ReplicaSet:
    metadata, template = source.metadata, source.spec.template
    revision = (metadata.annotations or {}).get("deployment.kubernetes.io/revision", "")
    own_labels = (metadata.labels or {}) | (template.metadata.labels or {})
    return objects.ReplicaSet(
        namespace=metadata.namespace,
        name=metadata.name,
        owner=decode_pods.controller(metadata),
        replicas=source.spec.replicas,
        revision=int(revision) if revision.isdecimal() else 0,
        template_digest=_digest(template),
        template_hash=next(filter(None, map(own_labels.get, kinds.HASH_LABELS.values())), ""),
    )


def job(source: wire.Object) -> objects.BatchJob:
    return objects.BatchJob(source.metadata.namespace, source.metadata.name, decode_pods.controller(source.metadata))


def namespace(source: wire.Object) -> objects.Namespace:
    return objects.Namespace("", source.metadata.name, source.metadata.labels or {})


def _volume_terms(source: wire.Volume) -> tuple[Selector, ...] | None:
    """The scheduler holds a volume's terms against a node's labels alone, so any node meets their matchFields."""
    terms = rules.node_terms((source.spec.node_affinity or {}).get("required"))
    if terms is None:
        return None
    return tuple(tuple(_ANY_NODE if each.key == labels.NODE_NAME else each for each in term) for term in terms)


def volume(source: wire.Volume) -> objects.Volume:
    return objects.Volume(
        namespace="",
        name=source.metadata.name,
        node_terms=_volume_terms(source),
        zone_labels=tuple(
            # A regional disk's label joins its zones with two underscores.
            Requirement(key, "In", tuple(value.split("__")))
            for key, value in sorted((source.metadata.labels or {}).items())
            if key in (*labels.ZONE_KEYS, *labels.REGION_KEYS)
        ),
    )


def _class_of(source: wire.Claim | wire.PersistentClaim) -> str | None:
    return (source.metadata.annotations or {}).get(_CLASS_ANNOTATION, source.spec.storage_class_name)


def claim(source: wire.PersistentClaim) -> objects.Claim:
    return objects.Claim(
        namespace=source.metadata.namespace,
        name=source.metadata.name,
        volume=source.spec.volume_name,
        storage_class=_class_of(source) or "",
        selected_node=(source.metadata.annotations or {}).get("volume.kubernetes.io/selected-node", ""),
        single_pod="ReadWriteOncePod" in (source.spec.access_modes or ()),
        single_node=not {"ReadWriteMany", "ReadOnlyMany"} & set(source.spec.access_modes or ()),
        deleting=source.metadata.deletion_timestamp is not None,
    )


def storage_class(source: wire.StorageClass) -> objects.StorageClass:
    topologies = tuple(
        tuple(Requirement(each["key"], "In", tuple(each["values"])) for each in term.get("matchLabelExpressions") or ())
        for term in source.allowed_topologies or ()
    )
    return objects.StorageClass(
        namespace="",
        name=source.metadata.name,
        provisioner=source.provisioner,
        waits_for_consumer=source.volume_binding_mode == "WaitForFirstConsumer",
        allowed_topologies=topologies or None,
        default=(source.metadata.annotations or {}).get("storageclass.kubernetes.io/is-default-class") == "true",
    )


def budget(source: wire.Budget) -> objects.Budget:
    spec = source.spec
    _check_amounts(spec.min_available, spec.max_unavailable)
    return objects.Budget(
        namespace=source.metadata.namespace,
        name=source.metadata.name,
        selector=selectors.from_manifest(spec.selector),
        min_available=spec.min_available,
        max_unavailable=spec.max_unavailable,
    )


def autoscaler(source: wire.Autoscaler) -> objects.HorizontalPodAutoscaler:
    return objects.HorizontalPodAutoscaler(
        namespace=source.metadata.namespace,
        name=source.metadata.name,
        target=decode_pods.owner(source.spec.scale_target_ref),
        min_replicas=source.spec.min_replicas,
        max_replicas=source.spec.max_replicas,
    )
