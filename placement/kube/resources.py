"""The kinds that are mirrored: where each is served and how it is decoded."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import quote

import msgspec

from placement.engine.cluster.objects import Object
from placement.kube import argo, decode, decode_pods, wire


@dataclass(frozen=True)
class Resource:
    # The attribute of Snapshot that holds this kind.
    field: str
    kind: str
    api_version: str
    plural: str
    wire_type: type[wire.Object]
    convert: Callable[[Any], Object]
    namespaced: bool = True
    # A custom kind, which a cluster may not have or may not let us read.
    optional: bool = False

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    def path(self, namespace: str = "", name: str = "") -> str:
        parts = ["namespaces", namespace] if namespace else []
        parts += [self.plural, name] if name else [self.plural]
        return f"/{'apis' if self.group else 'api'}/{self.api_version}/" + "/".join(
            quote(part, safe="") for part in parts
        )

    @cached_property
    def object_decoder(self) -> msgspec.json.Decoder[wire.Object]:
        return msgspec.json.Decoder(self.wire_type)

    @cached_property
    def page_decoder(self) -> msgspec.json.Decoder[wire.Page[wire.Object]]:
        page: Any = wire.Page
        return msgspec.json.Decoder(page[self.wire_type])


NODES = Resource("nodes", "Node", "v1", "nodes", wire.Node, decode.node, namespaced=False)
PODS = Resource("pods", "Pod", "v1", "pods", wire.Pod, decode_pods.pod)
DEPLOYMENTS = Resource("deployments", "Deployment", "apps/v1", "deployments", wire.Workload, decode.deployment)
STATEFUL_SETS = Resource("stateful_sets", "StatefulSet", "apps/v1", "statefulsets", wire.Workload, decode.stateful_set)
REPLICA_SETS = Resource("replica_sets", "ReplicaSet", "apps/v1", "replicasets", wire.ReplicaSet, decode.replica_set)
RESOURCES = (
    PODS,
    NODES,
    DEPLOYMENTS,
    STATEFUL_SETS,
    REPLICA_SETS,
    Resource("rollouts", "Rollout", "argoproj.io/v1alpha1", "rollouts", argo.Rollout, argo.rollout, optional=True),
    Resource("jobs", "Job", "batch/v1", "jobs", wire.Object, decode.job),
    Resource("namespaces", "Namespace", "v1", "namespaces", wire.Object, decode.namespace, namespaced=False),
    Resource("volumes", "PersistentVolume", "v1", "persistentvolumes", wire.Volume, decode.volume, namespaced=False),
    Resource("claims", "PersistentVolumeClaim", "v1", "persistentvolumeclaims", wire.PersistentClaim, decode.claim),
    Resource(
        "storage_classes",
        "StorageClass",
        "storage.k8s.io/v1",
        "storageclasses",
        wire.StorageClass,
        decode.storage_class,
        namespaced=False,
    ),
    Resource("budgets", "PodDisruptionBudget", "policy/v1", "poddisruptionbudgets", wire.Budget, decode.budget),
    Resource(
        "autoscalers",
        "HorizontalPodAutoscaler",
        "autoscaling/v1",
        "horizontalpodautoscalers",
        wire.Autoscaler,
        decode.autoscaler,
    ),
)
BY_KIND = {resource.kind: resource for resource in RESOURCES}
