"""Pods and pod templates as engine values. Environment, arguments and images are never decoded."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import lru_cache

import msgspec
from kubernetes.utils.quantity import parse_quantity
from msgspec.structs import replace

from placement.engine.cluster import labels, rules
from placement.engine.cluster.objects import DEFAULT_SCHEDULER, HostPort, Owner, Pod, PodSpec
from placement.engine.cluster.rules import Document
from placement.engine.constraints import fields
from placement.kube import wire

_KEPT_ANNOTATIONS = frozenset(
    (
        *labels.DO_NOT_EVICT,
        labels.DELETION_COST,
        labels.OWN_DELETION_COST,
        labels.MIRROR_POD,
        labels.SURGE,
        labels.EXPOSE_ZONE,
        labels.POD_ZONE,
        labels.ARGO_TRACKING,
        labels.HELM_RELEASE,
    )
)
_BUILT_IN_GROUPS = {
    "Deployment": "apps",
    "StatefulSet": "apps",
    "DaemonSet": "apps",
    "ReplicaSet": "apps",
    "Job": "batch",
    "CronJob": "batch",
}
_STAND_IN_REQUESTS = dict(zip(("cpu", "memory"), PodSpec().scored_requests, strict=True))
# Sums of amounts must stay within the engine's 64-bit integers.
_LARGEST_AMOUNT = 2**52


@lru_cache(maxsize=4096)
def _amount(resource: str, quantity: str | float) -> int:
    return min(math.ceil(parse_quantity(str(quantity)) * (1000 if resource == "cpu" else 1)), _LARGEST_AMOUNT)


def amounts(quantities: wire.Quantities | None) -> dict[str, int]:
    return {resource: _amount(resource, quantity) for resource, quantity in (quantities or {}).items()}


def kept_annotations(metadata: wire.Metadata) -> dict[str, str]:
    return {name: value for name, value in (metadata.annotations or {}).items() if name in _KEPT_ANNOTATIONS}


def owner(reference: wire.OwnerReference) -> Owner:
    group = reference.api_version.partition("/")[0]
    # Some operators reuse a built-in kind's name, such as OpenKruise's StatefulSet.
    impostor = group and _BUILT_IN_GROUPS.get(reference.kind, group) != group
    return Owner(f"{reference.kind}.{group}" if impostor else reference.kind, reference.name)


def controller(metadata: wire.Metadata) -> Owner | None:
    return next((owner(each) for each in metadata.owner_references or () if each.controller), None)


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
    containers = (*(spec.init_containers or ()), *(spec.containers or ()))
    stated = {resource for container in containers for resource in _own_requests(container.resources)}
    limits = {resource: amount for resource, amount in amounts(spec.resources.limits).items() if resource not in stated}
    return limits | amounts(spec.resources.requests)


def _total_requests(spec: wire.PodSpec, absent: Mapping[str, int]) -> Counter[str]:
    sidecars: Counter[str] = Counter()
    start_up_peak: Counter[str] = Counter()
    for container in spec.init_containers or ():
        running = sidecars + Counter({**absent, **_own_requests(container.resources)})
        start_up_peak |= running
        if container.restart_policy == "Always":
            sidecars = running
    total = sum((Counter({**absent, **_own_requests(each.resources)}) for each in spec.containers or ()), sidecars)
    total |= start_up_peak
    for resource, amount in _pod_level_requests(spec).items():
        total[resource] = amount
    return total + Counter(amounts(spec.overhead))


def _host_ports(spec: wire.PodSpec) -> Iterable[HostPort]:
    sidecars = [each for each in spec.init_containers or () if each.restart_policy == "Always"]
    for container in (*sidecars, *(spec.containers or ())):
        for port in container.ports or ():
            if number := port.host_port or (port.container_port if spec.host_network else 0):
                yield HostPort(number, port.protocol, port.host_ip or "0.0.0.0")


@lru_cache(maxsize=32768)
def _shared_spec(encoded: bytes) -> PodSpec:
    spec = msgspec.json.decode(encoded, type=wire.PodSpec)
    scored = _total_requests(spec, _STAND_IN_REQUESTS)
    volumes = spec.volumes or ()
    return PodSpec(
        rules=rules.from_manifest(template_placement(spec)),
        requests=tuple(sorted(_total_requests(spec, {}).items())),
        scored_requests=(scored["cpu"], scored["memory"]),
        tolerations=tuple(spec.tolerations or ()),
        host_ports=tuple(dict.fromkeys(_host_ports(spec))),
        priority=spec.priority,
        preempts=spec.preemption_policy != "Never",
        scheduler=spec.scheduler_name or DEFAULT_SCHEDULER,
        gated=bool(spec.scheduling_gates),
        resource_claims=bool(spec.resource_claims),
        local_storage=any(each.empty_dir is not None or each.host_path is not None for each in volumes),
        ephemeral_volumes=tuple(
            (each.name, each.ephemeral.volume_claim_template.spec.storage_class_name)
            for each in volumes
            if each.ephemeral
        ),
    )


def pod_from(namespace: str, metadata: wire.Metadata, spec: wire.PodSpec, status: wire.PodStatus) -> Pod:
    claims, shared_volumes = [], []
    for volume in spec.volumes or ():
        if volume.persistent_volume_claim:
            claims.append(volume.persistent_volume_claim.claim_name)
        elif volume.ephemeral or volume.empty_dir is not None or volume.host_path is not None:
            shared_volumes.append(volume)
            claims += [f"{metadata.name}-{volume.name}"] if volume.ephemeral else []
    ready, unschedulable = False, ""
    for condition in status.conditions or ():
        if condition.type == "Ready":
            ready = condition.status == "True"
        elif condition.type == "PodScheduled" and condition.reason == "Unschedulable" and not spec.node_name:
            unschedulable = condition.message or condition.reason
    return Pod(
        namespace=namespace,
        name=metadata.name,
        uid=metadata.uid,
        labels=metadata.labels or {},
        annotations=kept_annotations(metadata),
        # Pods of one template differ only in what is taken out here, so their spec is worked out once.
        spec=_shared_spec(msgspec.json.encode(replace(spec, node_name="", volumes=shared_volumes))),
        claims=tuple(claims),
        controller=controller(metadata),
        node=spec.node_name,
        phase=status.phase,
        ready=ready,
        terminating=metadata.deletion_timestamp is not None,
        unschedulable=unschedulable,
        created=metadata.creation_timestamp.timestamp() if metadata.creation_timestamp else 0,
    )


def pod(source: wire.Pod) -> Pod:
    return pod_from(source.metadata.namespace, source.metadata, source.spec, source.status)
