"""A cluster at one moment, and the lookups that follow from it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from typing import TypeVar

from placement.engine.cluster import groups, labels
from placement.engine.cluster.groups import Group
from placement.engine.cluster.objects import (
    BatchJob,
    Budget,
    Claim,
    HorizontalPodAutoscaler,
    Key,
    Namespace,
    Node,
    Object,
    Owner,
    Pod,
    ReplicaSet,
    StorageClass,
    Volume,
    Workload,
)
from placement.engine.cluster.rules import Spread

Name = tuple[str, str]
T = TypeVar("T", bound=Object)

# Kinds that a snapshot may lack, and what cannot be judged without each.
WITHOUT = {
    "nodes": "zones, room and every prediction",
    "pods": "where workloads run and how much room is left",
    "deployments": "rollouts and edits of Deployments",
    "stateful_sets": "rollouts and edits of StatefulSets",
    "replica_sets": "which revision a Deployment's pod belongs to, and pods of custom owners",
    "jobs": "which CronJob a Job belongs to",
    "namespaces": "pod affinity terms with a namespace selector",
    "volumes": "which zone a volume pins its pod to",
    "claims": "which zone a volume pins its pod to",
    "storage_classes": "where new volumes can be created, and their binding mode",
    "budgets": "disruption budgets",
    "autoscalers": "drills at the autoscalers' maximum",
}
# Few clusters have Argo Rollouts, so none is said to lack them.
KINDS = (*WITHOUT, "rollouts")


def by_name(objects: Iterable[T]) -> dict[Name, T]:
    return {(each.namespace, each.name): each for each in objects}


def is_real_zone(zone: str) -> bool:
    """Whether the zone is a failure domain of its own."""
    return zone not in (labels.NO_ZONE, labels.NON_ZONAL)


@dataclass(frozen=True)
class Snapshot:
    nodes: Mapping[Name, Node] = field(default_factory=dict)
    pods: Mapping[Name, Pod] = field(default_factory=dict)
    deployments: Mapping[Name, Workload] = field(default_factory=dict)
    stateful_sets: Mapping[Name, Workload] = field(default_factory=dict)
    rollouts: Mapping[Name, Workload] = field(default_factory=dict)
    replica_sets: Mapping[Name, ReplicaSet] = field(default_factory=dict)
    jobs: Mapping[Name, BatchJob] = field(default_factory=dict)
    namespaces: Mapping[Name, Namespace] = field(default_factory=dict)
    volumes: Mapping[Name, Volume] = field(default_factory=dict)
    claims: Mapping[Name, Claim] = field(default_factory=dict)
    storage_classes: Mapping[Name, StorageClass] = field(default_factory=dict)
    budgets: Mapping[Name, Budget] = field(default_factory=dict)
    autoscalers: Mapping[Name, HorizontalPodAutoscaler] = field(default_factory=dict)
    missing: frozenset[str] = frozenset()
    # The server's minor version; None for saved output, which does not say.
    minor_version: int | None = None
    can_grow: bool = False
    declared_zones: tuple[str, ...] = ()
    declared_groups: tuple[Group, ...] = ()
    # The scheduler's own default constraints; None for its built-in ones.
    default_spread: tuple[Spread, ...] | None = None

    @cached_property
    def zone_label(self) -> str:
        return self._label_in_use(labels.ZONE, labels.LEGACY_ZONE)

    @cached_property
    def region_label(self) -> str:
        return self._label_in_use(labels.REGION, labels.LEGACY_REGION)

    def _label_in_use(self, current: str, legacy: str) -> str:
        carrying = Counter(key for node in self.nodes.values() for key in (current, legacy) if key in node.labels)
        return legacy if carrying[legacy] > carrying[current] else current

    @cached_property
    def zone_of(self) -> dict[str, str]:
        return {node.name: node.zone for node in self.nodes.values()}

    @cached_property
    def zones(self) -> tuple[str, ...]:
        """Zones that have nodes or are declared to get some."""
        declared = self.declared_zones if self.can_grow else ()
        return tuple(sorted({*self.zone_of.values(), *declared} - {labels.NO_ZONE}))

    def distribution(self, pods: Iterable[Pod]) -> dict[str, int]:
        """Bound pods per zone."""
        zones = [self.zone_of.get(pod.node, labels.NO_ZONE) for pod in pods if pod.node]
        return {zone: zones.count(zone) for zone in sorted(set(zones))}

    def top_owner(self, pod: Pod) -> Key:
        """Follows owner references, never selectors, which may match other workloads' pods."""
        owner = pod.controller
        if owner is None:
            return Key(pod.namespace, "Pod", pod.name)
        parent: ReplicaSet | BatchJob | None = None
        if owner.kind == "ReplicaSet":
            parent = self.replica_sets.get((pod.namespace, owner.name))
            if parent is None:
                owner = self._deployment_named_by(pod, owner) or owner
        elif owner.kind == "Job":
            parent = self.jobs.get((pod.namespace, owner.name))
        if parent is not None and parent.owner is not None:
            owner = parent.owner
        return Key(pod.namespace, owner.kind, owner.name)

    def _deployment_named_by(self, pod: Pod, replica_set: Owner) -> Owner | None:
        # A ReplicaSet that we have not seen still tells its Deployment: it is named <deployment>-<hash>.
        name = replica_set.name.removesuffix(f"-{pod.labels.get(labels.TEMPLATE_HASH)}")
        found = name != replica_set.name and (pod.namespace, name) in self.deployments
        return Owner("Deployment", name) if found else None

    @cached_property
    def pods_by_name(self) -> list[Pod]:
        """No answer may depend on the order in which pods were listed, watched or loaded."""
        return [self.pods[name] for name in sorted(self.pods)]

    @cached_property
    def _pods_by_owner(self) -> dict[Key, list[Pod]]:
        owned: dict[Key, list[Pod]] = defaultdict(list)
        for (namespace, controller), run in groupby(self.pods_by_name, attrgetter("namespace", "controller")):
            active = [pod for pod in run if pod.active]
            # Only without a controller, or without its ReplicaSet, does the owner depend on the pod itself.
            if (
                active
                and controller
                and (controller.kind != "ReplicaSet" or (namespace, controller.name) in self.replica_sets)
            ):
                owned[self.top_owner(active[0])] += active
            else:
                for pod in active:
                    owned[self.top_owner(pod)].append(pod)
        return dict(owned)

    def pods_of(self, key: Key) -> list[Pod]:
        """The workload's pods that are neither terminating nor finished, by name."""
        return self._pods_by_owner.get(key, [])

    @cached_property
    def workloads(self) -> dict[Key, Workload]:
        found = {each.key: each for each in (*self.deployments.values(), *self.stateful_sets.values())}
        found |= {each.key: each for each in self.rollouts.values() if each.editable}
        for key, pods in self._pods_by_owner.items():
            if key not in found:
                found[key] = Workload(key.namespace, key.name, key.kind, replicas=len(pods))
        return dict(sorted(found.items()))

    @cached_property
    def groups(self) -> Mapping[Key, Group]:
        return groups.find(self.stateful_sets.values(), self.declared_groups)

    def siblings(self, key: Key) -> list[Workload]:
        """The other StatefulSets of the workload's group."""
        members = self.groups[key].members if key in self.groups else ()
        return [self.stateful_sets[key.namespace, name] for name in members if name != key.name]

    @cached_property
    def template_hashes(self) -> dict[tuple[Key, str], str]:
        """The pod-template-hash of each Deployment's revisions, by template digest."""
        hashes, newest = {}, {}
        for each in sorted(self.replica_sets.values(), key=attrgetter("revision", "replicas", "name")):
            if each.owner:
                key = Key(each.namespace, each.owner.kind, each.owner.name)
                hashes[key, each.template_digest] = newest[key] = each.template_hash
        # Saved output is often trimmed, and then templates that were equal no longer are.
        for deployment in self.deployments.values():
            if deployment.key in newest and deployment.status.observed and not deployment.strategy.paused:
                hashes.setdefault((deployment.key, deployment.template_digest), newest[deployment.key])
        return hashes

    @cached_property
    def autoscaler_of(self) -> dict[Key, HorizontalPodAutoscaler]:
        return {Key(each.namespace, each.target.kind, each.target.name): each for each in self.autoscalers.values()}

    @cached_property
    def default_storage_class(self) -> StorageClass | None:
        return next((each for _, each in sorted(self.storage_classes.items()) if each.default), None)

    def storage_class(self, name: str | None) -> StorageClass | None:
        return self.default_storage_class if name is None else self.storage_classes.get(("", name))
