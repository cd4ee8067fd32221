"""ReplicaSets, which tie a pod to its workload and its revision."""

from placement.engine.cluster import kinds, objects
from placement.engine.cluster.rules import Natural
from placement.kube import decode, decode_pods, wire
from placement.kube.mirrored import Resource


class ReplicaSetSpec(wire.Wire, frozen=True):
    replicas: Natural = 1
    template: wire.Template = wire.Template()


class ReplicaSet(wire.Object, frozen=True):
    spec: ReplicaSetSpec = ReplicaSetSpec()


def replica_set(source: ReplicaSet) -> objects.ReplicaSet:
    metadata, template = source.metadata, source.spec.template
    annotations = metadata.annotations or {}
    revision = annotations.get("deployment.kubernetes.io/revision") or annotations.get(
        "rollout.argoproj.io/revision", ""
    )
    own_labels = (metadata.labels or {}) | (template.metadata.labels or {})
    hashes = [own_labels[label] for label in kinds.HASH_LABELS.values() if own_labels.get(label)]
    return objects.ReplicaSet(
        namespace=metadata.namespace,
        name=metadata.name,
        owner=decode_pods.manager(metadata),
        replicas=source.spec.replicas,
        revision=int(revision) if revision.isdecimal() and len(revision) < 19 else 0,
        template_digest=decode.template_digest(template),
        template_hash=hashes[0] if hashes else "",
    )


RESOURCE = Resource(
    field="replica_sets",
    kind=kinds.REPLICA_SET,
    api_version="apps/v1",
    plural="replicasets",
    wire_type=ReplicaSet,
    convert=replica_set,
    needed_for="which revision a Deployment's pod belongs to, and pods of custom owners",
)
