"""A cluster at one moment, and the lookups that follow from it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

from placement.engine.cluster import doubts, groups, karpenter_pools, kinds, labels, pool_finding, pools, profiles
from placement.engine.cluster.declared import DeclaredObjective, Exemption, NodeController, StatedPool
from placement.engine.cluster.groups import Group
from placement.engine.cluster.objects import (
    BatchJob,
    Budget,
    Claim,
    CustomOwner,
    HorizontalPodAutoscaler,
    Key,
    Namespace,
    Node,
    Object,
    Owner,
    Pod,
    ReplicaSet,
    StorageClass,
    UnreadableObject,
    Volume,
    Workload,
)
from placement.engine.cluster.patched import Patched
from placement.engine.cluster.pools import Pool
from placement.engine.cluster.profiles import Profile
from placement.engine.cluster.rules import Spread

# An object's namespace, blank for cluster-wide kinds, and its name.
Name = tuple[str, str]
T = TypeVar("T", bound=Object)
_NAME_OF = attrgetter("namespace", "name")

# The mirrored kinds that have a field of their own in a Snapshot. Any other kind is kept in `other_kinds`.
KINDS = (
    "nodes", "pods", "deployments", "stateful_sets", "replica_sets", "jobs", "namespaces", "volumes", "claims",
    "storage_classes", "budgets", "autoscalers", "rollouts",
)  # fmt: skip


# Each custom kind that owns pods is among the other kinds, under a name that begins with this.
CUSTOM_OWNERS = "owners/"


def by_name(objects: Iterable[T]) -> dict[Name, T]:
    return {(value.namespace, value.name): value for value in objects}


def is_real_zone(zone: str, fault_domains: Collection[str] = ()) -> bool:
    """Whether the zone can be counted on to fail by itself. `fault_domains` are those of its cluster."""
    return zone not in (labels.NO_ZONE, labels.NON_ZONAL) and zone not in fault_domains


class _ZoneOfNode(dict[str, str]):
    """Also answers for a node that is yet to be added."""

    def __missing__(self, name: str) -> str:
        if not pools.is_new(name):
            raise KeyError(name)
        return pools.offer_of(name).zone


class Restatement(NamedTuple):
    """One workload as a what-if leaves it: its manifest, all of its active pods, and the ReplicaSets that change."""

    workload: Workload
    pods: list[Pod]
    replica_sets: Mapping[Name, ReplicaSet] = {}

    def after(self, earlier: "Restatement | None") -> "Restatement":
        """This and an earlier restatement of the same workload, as one."""
        return self._replace(replica_sets={**earlier.replica_sets, **self.replica_sets}) if earlier else self


# What a snapshot has worked out, and that no restatement of a workload changes.
_LOOKUPS_THAT_STAY = (
    "doubts", "zone_label", "region_label", "zone_of", "unready_nodes", "zones", "fault_domains", "autoscaler_of",
    "default_storage_class", "owners_of_unreadable_pods", "mentions_needs", "growing_pools",
)  # fmt: skip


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
    # Kinds that were not read. Answers that need one of them say so, and do not take it for empty.
    missing: frozenset[str] = frozenset()
    # The server's minor version; None for saved output, which does not say.
    minor_version: int | None = None
    can_grow: bool = False
    declared_zones: tuple[str, ...] = ()
    declared_groups: tuple[Group, ...] = ()
    # The scheduler's own default constraints; None for its built-in ones.
    default_spread: tuple[Spread, ...] | None = None
    other_kinds: Mapping[str, Mapping[Name, Object]] = field(default_factory=dict)
    # By mirrored kind, the objects that could not be decoded. A kind that has none has no entry.
    unreadable: Mapping[str, Mapping[Name, UnreadableObject]] = field(default_factory=dict)
    objectives: tuple[DeclaredObjective, ...] = ()
    exemptions: tuple[Exemption, ...] = ()
    node_controller: NodeController = field(default_factory=NodeController)
    stated_pools: tuple[StatedPool, ...] = ()
    # In a what-if that changes the nodes: the pools as they were found before, and the zones that give no new node.
    found_pools: tuple[Pool, ...] | None = None
    lost_zones: frozenset[str] = frozenset()
    # The scheduler names that an admin has declared equal to a profile.
    scheduler_profiles: Mapping[str, Profile] = field(default_factory=dict)

    @property
    def kind_names(self) -> tuple[str, ...]:
        return (*KINDS, *self.other_kinds)

    def objects(self, kind: str) -> Mapping[Name, Any]:
        """The objects of a mirrored kind, such as "pods"."""
        found: Mapping[Name, Any] = getattr(self, kind) if kind in KINDS else self.other_kinds.get(kind, {})
        return found

    @property
    def custom_owner_kinds(self) -> list[str]:
        return [kind for kind in self.other_kinds if kind.startswith(CUSTOM_OWNERS)]

    def profile_of(self, pod: Pod) -> Profile | None:
        """The profile of the pod's scheduler, or None if that is not modelled."""
        return self.scheduler_profiles.get(pod.spec.scheduler) or profiles.BUILT_IN.get(pod.spec.scheduler)

    def unreadable_of(self, kind: str) -> Mapping[Name, UnreadableObject]:
        return self.unreadable.get(kind, {})

    def with_objects(self, by_kind: Mapping[str, Mapping[Name, Any]]) -> "Snapshot":
        """A copy in which each of the given kinds holds the given objects, and no others.

        Any UnreadableObject among them goes to `unreadable`.
        """
        own_fields: dict[str, Any] = {}
        others = dict(self.other_kinds)
        unreadable = {kind: found for kind, found in self.unreadable.items() if kind not in by_kind}
        for kind, found in by_kind.items():
            readable = found
            if UnreadableObject in map(type, found.values()):
                unreadable[kind] = by_name(value for value in found.values() if isinstance(value, UnreadableObject))
                readable = {name: value for name, value in found.items() if name not in unreadable[kind]}
            (own_fields if kind in KINDS else others)[kind] = readable
        return replace(self, **own_fields, other_kinds=others, unreadable=unreadable)

    def with_more(self, by_kind: Mapping[str, Mapping[Name, Any]]) -> "Snapshot":
        """A copy that has these objects too, each in the place of any of its name. This one if there are none."""
        if not by_kind:
            return self
        return self.with_objects(
            {kind: {**self.unreadable_of(kind), **self.objects(kind), **more} for kind, more in by_kind.items()}
        )

    def restated(self, change: Restatement) -> "Snapshot":
        """A copy with one workload changed. It takes over the lookups, whose cost follows the size of the cluster."""
        return self.with_nodes_of(change.pods)._restated(change)

    def _restated(self, change: Restatement) -> "Snapshot":
        workload, key = change.workload, change.workload.key
        replaced = set(map(_NAME_OF, self.pods_of(key)))
        unplaced = [
            pod for pod in self.unplaced_pods if pod.namespace != key.namespace or _NAME_OF(pod) not in replaced
        ]
        changed: dict[str, Any] = {"pods": Patched(self.pods, replaced, by_name(change.pods))}
        if change.replica_sets:
            changed["replica_sets"] = {**self.replica_sets, **change.replica_sets}
        manifests = workload.traits.mirrored_as
        # A move leaves the manifest as it is, and then so are the lookups that follow from manifests.
        is_edited = workload is not self.workloads[key]
        if is_edited and (key.namespace, key.name) in self.objects(manifests):
            changed[manifests] = {**self.objects(manifests), **by_name([workload])}
        copy = replace(self, **changed)
        lookups = vars(copy)
        lookups |= {name: getattr(self, name) for name in _LOOKUPS_THAT_STAY}
        lookups["_pods_by_owner"] = self._pods_by_owner | {key: sorted(change.pods, key=attrgetter("name"))}
        lookups["unplaced_pods"] = sorted([*unplaced, *(pod for pod in change.pods if not pod.node)], key=_NAME_OF)
        lookups |= {name: getattr(self, name) for name in ("workloads", "template_hashes", "_replica_sets_by_owner")}
        if is_edited:
            lookups["workloads"] = self.workloads | {key: workload}
        if is_edited and workload.traits.template_hash_label and workload.status.revision:
            revision = {(key, workload.template_digest): workload.status.revision}
            lookups["template_hashes"] = self.template_hashes | revision
        if change.replica_sets:
            own = by_name(self.replica_sets_of(key)) | dict(change.replica_sets)
            lookups["_replica_sets_by_owner"] = self._replica_sets_by_owner | {key: list(own.values())}
        if not (is_edited and workload.traits.has_ordinals):
            lookups["groups"] = self.groups
        return copy

    def with_nodes_of(self, pods: Iterable[Pod]) -> "Snapshot":
        """A copy that also has the new nodes on which these pods were placed, or this one if it lacks none."""
        names = {pod.node for pod in pods if pools.is_new(pod.node) and ("", pod.node) not in self.nodes}
        if not names:
            return self
        added = by_name(pools.new_node(self.growing_pools, name) for name in sorted(names))
        copy = replace(self, nodes={**self.nodes, **added}, found_pools=self.growing_pools)
        vars(copy).update({name: value for name, value in vars(self).items() if name not in (*vars(copy), "zone_of")})
        return copy

    @cached_property
    def growing_pools(self) -> tuple[Pool, ...]:
        if self.found_pools is not None:
            return self.found_pools
        return tuple(pool for pool in pool_finding.find(self) if pool.grows) if pool_finding.any_may_grow(self) else ()

    @cached_property
    def mentions_needs(self) -> bool:
        """Whether any objective may name what it needs. Most name nothing, which spares choosing each workload's."""
        lines = [declared.line for declared in self.objectives]
        lines += [namespace.objective for namespace in self.namespaces.values() if namespace.objective]
        for workload in self.workloads.values():
            for holder in (workload, workload.template, *self.pods_of(workload.key)[:1]):
                lines.append(holder.annotations.get(labels.OBJECTIVE, "") if holder else "")
        return "needs" in " ".join(lines).lower()

    @cached_property
    def doubts(self) -> dict[Key, str]:
        """The workloads that an unreadable object keeps from being judged, edited or moved, each with the cause."""
        return doubts.find(self)

    @cached_property
    def zone_label(self) -> str:
        return self._label_in_use(labels.ZONE, labels.LEGACY_ZONE)

    @cached_property
    def region_label(self) -> str:
        return self._label_in_use(labels.REGION, labels.LEGACY_REGION)

    def _label_in_use(self, current: str, legacy: str) -> str:
        """The legacy label only if more nodes carry it than the current one."""
        with_current = sum(current in node.labels for node in self.nodes.values())
        with_legacy = sum(legacy in node.labels for node in self.nodes.values())
        return legacy if with_legacy > with_current else current

    @cached_property
    def zone_of(self) -> dict[str, str]:
        """Each node's zone, by the node's name."""
        return _ZoneOfNode((node.name, node.zone) for node in self.nodes.values())

    @cached_property
    def unready_nodes(self) -> frozenset[str]:
        return frozenset(node.name for node in self.nodes.values() if not node.ready)

    @cached_property
    def zones(self) -> tuple[str, ...]:
        """Zones that have nodes, or that are declared to get some, or that a pool names."""
        named = [zone for pool in self.stated_pools for zone in pool.zones]
        for node_pool in self.objects(pools.NODE_POOLS).values():
            named += karpenter_pools.named_zones(node_pool.requirements)
        return tuple(sorted({*self.zone_of.values(), *self.zones_declared, *named} - {labels.NO_ZONE}))

    @property
    def zones_declared(self) -> tuple[str, ...]:
        return self.declared_zones if self.can_grow else ()

    @cached_property
    def fault_domains(self) -> frozenset[str]:
        """Zones that are only racks. The scheduler tells them apart, but for resilience they are all one place."""
        return frozenset(node.zone for node in self.nodes.values() if node.in_fault_domain)

    def is_real_zone(self, zone: str) -> bool:
        return is_real_zone(zone, self.fault_domains)

    def distribution(self, pods: Iterable[Pod]) -> dict[str, int]:
        """Bound pods per zone."""
        zones = [self.zone_of.get(pod.node) or self._zone_if_new(pod.node) for pod in pods if pod.node]
        return {zone: zones.count(zone) for zone in sorted(set(zones))}

    def _zone_if_new(self, node: str) -> str:
        return self.zone_of[node] if pools.is_new(node) else labels.NO_ZONE

    def top_owner(self, pod: Pod) -> Key:
        """The workload that a pod belongs to, by owner references. Selectors may match other workloads' pods."""
        owner = pod.controller
        if owner is None:
            return Key(pod.namespace, kinds.BARE_POD, pod.name)
        name = pod.namespace, owner.name
        if owner.kind == kinds.REPLICA_SET:
            if replica_set := self.replica_sets.get(name):
                owner = replica_set.owner or owner
            else:
                owner = self._owner_of_unreadable("replica_sets", name) or self._owner_named_by(pod, owner) or owner
        elif owner.kind == kinds.JOB:
            job = self.jobs.get(name)
            owner = (job.owner if job else self._owner_of_unreadable("jobs", name)) or owner
        return Key(pod.namespace, owner.kind, owner.name)

    def _owner_of_unreadable(self, kind: str, name: Name) -> Owner | None:
        unreadable = self.unreadable_of(kind).get(name)
        return unreadable.owners[0] if unreadable and unreadable.owners else None

    def _owner_named_by(self, pod: Pod, replica_set: Owner) -> Owner | None:
        # A ReplicaSet that we have not seen still tells its owner: it is named <owner>-<hash>.
        rollout = replica_set.name.removesuffix(f"-{pod.labels.get(labels.ROLLOUT_HASH)}")
        if rollout and rollout != replica_set.name:
            return Owner(kinds.ROLLOUT, rollout)
        name = replica_set.name.removesuffix(f"-{pod.labels.get(labels.TEMPLATE_HASH)}")
        exists = (pod.namespace, name) in self.deployments or (pod.namespace, name) in self.unreadable_of("deployments")
        return Owner(kinds.DEPLOYMENT, name) if exists and name != replica_set.name else None

    @cached_property
    def owners_of_unreadable_pods(self) -> dict[Key, UnreadableObject]:
        """Each workload that is known to own an unreadable pod, with the first such pod."""
        found: dict[Key, UnreadableObject] = {}
        for _, pod in sorted(self.unreadable_of("pods").items()):
            for owner in pod.owners or ():
                stand_in = Pod(pod.namespace, pod.name, labels=pod.labels or {}, controller=owner)
                found.setdefault(self.top_owner(stand_in), pod)
        return found

    @cached_property
    def pods_by_name(self) -> list[Pod]:
        """Every pod in a fixed order, so that no answer depends on how pods were listed, watched or loaded."""
        return [self.pods[name] for name in sorted(self.pods)]

    @cached_property
    def unplaced_pods(self) -> list[Pod]:
        """The active pods that have no node, by name."""
        return sorted((pod for pod in self.pods.values() if not pod.node and pod.active), key=_NAME_OF)

    @cached_property
    def _pods_by_owner(self) -> dict[Key, list[Pod]]:
        owned: dict[Key, list[Pod]] = defaultdict(list)
        for (namespace, controller), siblings in groupby(self.pods_by_name, attrgetter("namespace", "controller")):
            active = [pod for pod in siblings if pod.active]
            if active and self._decides_owner(namespace, controller):
                owned[self.top_owner(active[0])] += active
            else:
                for pod in active:
                    owned[self.top_owner(pod)].append(pod)
        return dict(owned)

    def _decides_owner(self, namespace: str, controller: Owner | None) -> bool:
        """Whether all pods of this controller have the same top owner, which then need be looked up only once."""
        if controller is None:
            return False
        return controller.kind != kinds.REPLICA_SET or (namespace, controller.name) in self.replica_sets

    def pods_of(self, key: Key) -> list[Pod]:
        """The workload's pods that are neither terminating nor finished, by name."""
        return self._pods_by_owner.get(key, [])

    @cached_property
    def workloads(self) -> dict[Key, Workload]:
        """Every top owner in order: those whose manifests were read, and those known only through their pods."""
        found: dict[Key, Workload] = {}
        for kind in kinds.MIRRORED_WORKLOAD_KINDS:
            for workload in self.objects(kind.mirrored_as).values():
                found[workload.key] = workload
            for namespace, name in self.unreadable_of(kind.mirrored_as):
                key = Key(namespace, kind.name, name)
                found[key] = self._known_through_pods(key)
        for key in (*self._pods_by_owner, *self.owners_of_unreadable_pods):
            if key not in found:
                found[key] = self._known_through_pods(key)
        return dict(sorted(found.items()))

    def _known_through_pods(self, key: Key) -> Workload:
        present = len(self.pods_of(key))
        wanted = self._wanted_counts.get(key) if kinds.of(key.kind).keeps_replicas_running else present
        replicas = present if wanted is None else wanted
        return Workload(key.namespace, key.name, key.kind, replicas=replicas, replicas_known=wanted is not None)

    @cached_property
    def _wanted_counts(self) -> dict[Key, int]:
        """How many pods each owner wants, by its own object if that was read, or else by its ReplicaSet."""
        asked: dict[Key, list[int]] = defaultdict(list)
        for replica_set in self.replica_sets.values():
            owner = replica_set.owner or Owner(kinds.REPLICA_SET, replica_set.name)
            if replica_set.replicas:
                asked[Key(replica_set.namespace, owner.kind, owner.name)].append(replica_set.replicas)
        # During an update, the ReplicaSets together may ask for more or fewer than their owner wants.
        counts = {key: replicas[0] for key, replicas in asked.items() if len(replicas) == 1}
        for kind in self.custom_owner_kinds:
            for custom in self.other_kinds[kind].values():
                if isinstance(custom, CustomOwner) and custom.replicas is not None:
                    counts[Key(custom.namespace, custom.kind, custom.name)] = custom.replicas
        return counts

    @cached_property
    def groups(self) -> Mapping[Key, Group]:
        return groups.find(self.stateful_sets.values(), self.declared_groups)

    def siblings(self, key: Key) -> list[Workload]:
        """The other StatefulSets of the workload's group."""
        members = self.groups[key].members if key in self.groups else ()
        return [self.stateful_sets[key.namespace, name] for name in members if name != key.name]

    def replica_sets_of(self, key: Key) -> list[ReplicaSet]:
        return self._replica_sets_by_owner.get(key, [])

    @cached_property
    def _replica_sets_by_owner(self) -> dict[Key, list[ReplicaSet]]:
        owned: dict[Key, list[ReplicaSet]] = defaultdict(list)
        for replica_set in self.replica_sets.values():
            if replica_set.owner:
                owned[Key(replica_set.namespace, replica_set.owner.kind, replica_set.owner.name)].append(replica_set)
        return dict(owned)

    @cached_property
    def template_hashes(self) -> dict[tuple[Key, str], str]:
        """The value of the hash label for each revision of a Deployment or Rollout, by template digest."""
        hashes: dict[tuple[Key, str], str] = {}
        newest: dict[Key, str] = {}
        for replica_set in sorted(self.replica_sets.values(), key=attrgetter("revision", "replicas", "name")):
            if replica_set.owner:
                key = Key(replica_set.namespace, replica_set.owner.kind, replica_set.owner.name)
                hashes[key, replica_set.template_digest] = newest[key] = replica_set.template_hash
        # Saved output is often trimmed, and then templates that were equal no longer are.
        for deployment in self.deployments.values():
            if deployment.key in newest and deployment.status.observed and not deployment.strategy.paused:
                hashes.setdefault((deployment.key, deployment.template_digest), newest[deployment.key])
        # Argo adds to a Rollout's template, which therefore equals none of its ReplicaSets'. Others have no template.
        for key, workload in self.workloads.items():
            traits = workload.traits
            has_no_match = traits.update is kinds.Update.BY_CANARY or not workload.editable
            if traits.template_hash_label and has_no_match and workload.status.observed:
                revision = workload.status.revision or newest.get(key) or self._newest_pod_label(workload)
                if revision:
                    hashes[key, workload.template_digest] = revision
        return hashes

    def _newest_pod_label(self, workload: Workload) -> str | None:
        newest = max(self.pods_of(workload.key), key=attrgetter("created"), default=None)
        return newest.labels.get(workload.traits.template_hash_label) if newest else None

    @cached_property
    def borrowers(self) -> dict[Key, list[Workload]]:
        """The Argo Rollouts that run each Deployment's template."""
        found: dict[Key, list[Workload]] = defaultdict(list)
        for _, rollout in sorted(self.rollouts.items()):
            if rollout.template_from:
                found[Key(rollout.namespace, kinds.DEPLOYMENT, rollout.template_from)].append(rollout)
        return dict(found)

    def template_holder(self, key: Key) -> Key:
        """The workload whose manifest has this one's pod template."""
        workload = self.workloads.get(key)
        if workload and workload.template_from:
            return Key(key.namespace, kinds.DEPLOYMENT, workload.template_from)
        return key

    def pods_of_template(self, key: Key) -> list[Pod]:
        """The workload's pods, and those of the Argo Rollouts that run its template."""
        pods = list(self.pods_of(key))
        for borrower in self.borrowers.get(key, ()):
            pods += self.pods_of(borrower.key)
        return pods

    @cached_property
    def autoscaler_of(self) -> dict[Key, HorizontalPodAutoscaler]:
        """The autoscaler of each workload that has one."""
        return {
            Key(autoscaler.namespace, autoscaler.target.kind, autoscaler.target.name): autoscaler
            for autoscaler in self.autoscalers.values()
        }

    @cached_property
    def default_storage_class(self) -> StorageClass | None:
        """The newest class that is marked as the default. None too if one that cannot be read may be that class."""
        if self.unreadable_of("storage_classes"):
            return None
        marked = [storage_class for storage_class in self.storage_classes.values() if storage_class.default]
        return min(marked, key=lambda storage_class: (-storage_class.created, storage_class.name), default=None)

    def storage_class(self, name: str | None) -> StorageClass | None:
        """The class of this name. None stands for the default class, as it does in a claim."""
        return self.default_storage_class if name is None else self.storage_classes.get(("", name))
