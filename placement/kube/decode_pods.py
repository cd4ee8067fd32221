"""Pods and pod templates as engine values. Environment, arguments and images are never decoded."""

import math
import sys
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from operator import add

import msgspec
from msgspec.structs import replace

from placement.engine.cluster import kinds, labels, rules
from placement.engine.cluster.objects import DEFAULT_SCHEDULER, HostPort, Owner, Pod, PodSpec, Toleration
from placement.engine.cluster.rules import Document
from placement.engine.constraints import fields
from placement.kube import shapes, wire

_KEPT_ANNOTATIONS = frozenset(
    (
        *labels.DO_NOT_EVICT,
        labels.DELETION_COST,
        labels.OWN_DELETION_COST,
        labels.MIRROR_POD,
        labels.OBJECTIVE,
        labels.SURGE,
        labels.SURGED_BY,
        labels.KEPT_BY,
        labels.EXPOSE_ZONE,
        labels.POD_ZONE,
        labels.ARGO_TRACKING,
        labels.HELM_RELEASE,
        labels.INDEX_FAILURES,
        labels.OPENSHIFT_CONSTRAINT,
    )
)
_STAND_IN_REQUESTS = dict(zip(("cpu", "memory"), PodSpec().scored_requests, strict=True))
# Sums of amounts must stay within the engine's 64-bit integers.
_LARGEST_AMOUNT = 2**52


@lru_cache(maxsize=4096)
def _amount(resource: str, quantity: str | float) -> int:
    return min(math.ceil(shapes.quantity(quantity) * (1000 if resource == "cpu" else 1)), _LARGEST_AMOUNT)


def amounts(quantities: wire.Quantities | None) -> dict[str, int]:
    return {resource: _amount(resource, quantity) for resource, quantity in (quantities or {}).items()}


def kept_annotations(metadata: wire.Metadata) -> dict[str, str]:
    return {name: value for name, value in (metadata.annotations or {}).items() if name in _KEPT_ANNOTATIONS}


@lru_cache(maxsize=1024)
def owner(reference: wire.OwnerReference) -> Owner:
    group = reference.api_version.partition("/")[0]
    built_in_group = kinds.of(reference.kind).built_in_group
    # Some operators reuse a built-in kind's name, such as OpenKruise's StatefulSet.
    impostor = bool(group and built_in_group) and group != built_in_group
    is_custom = impostor or built_in_group is None
    return Owner(
        kind=f"{reference.kind}.{group}" if impostor else reference.kind,
        name=reference.name,
        api_version=reference.api_version if is_custom else "",
    )


def controller(metadata: wire.Metadata) -> Owner | None:
    for reference in metadata.owner_references or ():
        if reference.controller:
            return owner(reference)
    return None


def manager(metadata: wire.Metadata) -> Owner | None:
    """The object's controller or, failing that, a custom resource that owns it without saying that it controls it.

    OLM and Strimzi write such references. One to a built-in kind, such as a ConfigMap or a Node, only has the object
    deleted along with that one.
    """
    if found := controller(metadata):
        return found
    for reference in metadata.owner_references or ():
        group = reference.api_version.rpartition("/")[0]
        if "." in group and not group.endswith(".k8s.io"):
            return owner(reference)
    return None


def template_placement(spec: wire.PodSpec) -> Document:
    values = (spec.node_selector, spec.affinity, spec.topology_spread_constraints)
    return {name: value for name, value in zip(fields.TEMPLATE_FIELDS, values, strict=True) if value is not None}


def _own_requests(resources: wire.Resources | None) -> dict[str, int]:
    """In a template, a limit stands for the request that the API server will give the pod."""
    return amounts(resources.limits) | amounts(resources.requests) if resources else {}


def _pod_level_requests(spec: wire.PodSpec) -> dict[str, int]:
    """In a template, a pod-level limit stands for the request where no container states one."""
    if spec.resources is None:
        return {}
    stated: set[str] = set()
    for container in (*(spec.init_containers or ()), *(spec.containers or ())):
        stated.update(_own_requests(container.resources))
    limits = {resource: amount for resource, amount in amounts(spec.resources.limits).items() if resource not in stated}
    return limits | amounts(spec.resources.requests)


def _combined(first: Mapping[str, int], second: Mapping[str, int], by: Callable[[int, int], int]) -> dict[str, int]:
    return {**first, **{resource: by(first.get(resource, 0), amount) for resource, amount in second.items()}}


def _total_requests(spec: wire.PodSpec, absent: Mapping[str, int]) -> dict[str, int]:
    """What the scheduler reserves for the pod. `absent` stands in for requests that a container leaves out."""
    sidecars: dict[str, int] = {}
    start_up_peak: dict[str, int] = {}
    for container in spec.init_containers or ():
        running = _combined(sidecars, {**absent, **_own_requests(container.resources)}, add)
        start_up_peak = _combined(start_up_peak, running, max)
        if container.restart_policy == "Always":
            sidecars = running
    total = sidecars
    for container in spec.containers or ():
        total = _combined(total, {**absent, **_own_requests(container.resources)}, add)
    total = _combined(total, start_up_peak, max) | _pod_level_requests(spec)
    total = _combined(total, amounts(spec.overhead), add)
    return {resource: amount for resource, amount in total.items() if amount}


def _host_ports(spec: wire.PodSpec) -> Iterable[HostPort]:
    sidecars = [container for container in spec.init_containers or () if container.restart_policy == "Always"]
    for container in (*sidecars, *(spec.containers or ())):
        for port in container.ports or ():
            if number := port.host_port or (port.container_port if spec.host_network else 0):
                yield HostPort(number, port.protocol, port.host_ip or "0.0.0.0")


def _what_requests_rest_on(spec: wire.PodSpec) -> wire.PodSpec:
    """Leaves out the names and ports, in which workloads of one size differ."""
    return wire.PodSpec(
        containers=[replace(container, name="", ports=None) for container in spec.containers or ()],
        init_containers=[replace(container, name="", ports=None) for container in spec.init_containers or ()],
        resources=spec.resources,
        overhead=spec.overhead,
    )


# The functions named `_shared_…` give one object for equal values, which saves both working it out and keeping it.


@lru_cache(maxsize=4096)
def _shared_requests(encoded: bytes) -> tuple[tuple[tuple[str, int], ...], tuple[int, int]]:
    """A PodSpec's `requests` and `scored_requests`."""
    spec = msgspec.json.decode(encoded, type=wire.PodSpec)
    scored = _total_requests(spec, _STAND_IN_REQUESTS)
    return tuple(sorted(_total_requests(spec, {}).items())), (scored.get("cpu", 0), scored.get("memory", 0))


@lru_cache(maxsize=1024)
def _shared_tolerations(*tolerations: Toleration) -> tuple[Toleration, ...]:
    return tolerations


@lru_cache(maxsize=1024)
def _shared_mapping(*entries: tuple[str, str]) -> dict[str, str]:
    return dict(entries)


@lru_cache(maxsize=4096)
def _shared_spec(encoded: bytes) -> PodSpec:
    spec = msgspec.json.decode(encoded, type=wire.PodSpec)
    shapes.require(spec.affinity, shapes.Affinity)
    shapes.require(spec.topology_spread_constraints, list[shapes.SpreadConstraint])
    requests, scored_requests = _shared_requests(msgspec.json.encode(_what_requests_rest_on(spec)))
    volumes = spec.volumes or ()
    return PodSpec(
        rules=rules.from_manifest(template_placement(spec)),
        requests=requests,
        scored_requests=scored_requests,
        tolerations=_shared_tolerations(*spec.tolerations or ()),
        host_ports=tuple(dict.fromkeys(_host_ports(spec))),
        priority=spec.priority,
        preempts=spec.preemption_policy != "Never",
        scheduler=spec.scheduler_name or DEFAULT_SCHEDULER,
        gated=bool(spec.scheduling_gates),
        resource_claims=bool(spec.resource_claims),
        local_storage=any(volume.empty_dir is not None or volume.host_path is not None for volume in volumes),
        ephemeral_volumes=tuple(
            (volume.name, volume.ephemeral.volume_claim_template.spec.storage_class_name)
            for volume in volumes
            if volume.ephemeral
        ),
        uses_cluster_dns=_uses_cluster_dns(spec),
        grace_seconds=_grace_seconds(spec),
        priority_class=spec.priority_class_name,
    )


def _grace_seconds(spec: wire.PodSpec) -> int:
    stated = spec.termination_grace_period_seconds
    return PodSpec().grace_seconds if stated is None else min(max(stated, 0), _LARGEST_AMOUNT)


def _uses_cluster_dns(spec: wire.PodSpec) -> bool:
    if spec.host_network:
        return spec.dns_policy == "ClusterFirstWithHostNet"
    return spec.dns_policy not in ("Default", "None")


def pod_from(namespace: str, metadata: wire.Metadata, spec: wire.PodSpec, status: wire.PodStatus) -> Pod:
    claims = []
    shared_volumes = []
    for volume in spec.volumes or ():
        if volume.persistent_volume_claim:
            claims.append(volume.persistent_volume_claim.claim_name)
        elif volume.ephemeral or volume.empty_dir is not None or volume.host_path is not None:
            shared_volumes.append(volume)
            if volume.ephemeral:
                claims.append(f"{metadata.name}-{volume.name}")
    ready = False
    unschedulable = ""
    ready_at = placed_at = None
    for condition in status.conditions or ():
        if condition.type == "Ready":
            ready = condition.status == "True"
            ready_at = condition.last_transition_time
        elif condition.type == "PodScheduled":
            placed_at = condition.last_transition_time
            if condition.reason == "Unschedulable" and not spec.node_name:
                unschedulable = condition.message or condition.reason
    start_seconds = None
    if ready and ready_at and placed_at:
        start_seconds = max(round(ready_at.timestamp() - placed_at.timestamp()), 0)
    return Pod(
        namespace=sys.intern(namespace),
        name=metadata.name,
        uid=metadata.uid,
        labels=_shared_mapping(*(metadata.labels or {}).items()),
        annotations=_shared_mapping(*kept_annotations(metadata).items()),
        # Pods of one template differ only in what is taken out here, so their spec is worked out once.
        spec=_shared_spec(msgspec.json.encode(replace(spec, node_name="", volumes=shared_volumes))),
        claims=tuple(claims),
        controller=manager(metadata),
        node=sys.intern(spec.node_name),
        phase=sys.intern(status.phase),
        ready=ready,
        terminating=metadata.deletion_timestamp is not None,
        unschedulable=unschedulable,
        created=metadata.creation_timestamp.timestamp() if metadata.creation_timestamp else 0,
        start_seconds=start_seconds,
        started=status.start_time.timestamp() if status.start_time else 0,
    )


def pod(source: wire.Pod) -> Pod:
    return pod_from(source.metadata.namespace, source.metadata, source.spec, source.status)
