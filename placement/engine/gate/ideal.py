"""A cluster with no fault of its own: roomy zones, and whatever else the manifests ask for."""

import string
from collections.abc import Iterable, Iterator
from difflib import get_close_matches

from placement.engine.cluster import labels, selectors
from placement.engine.cluster.objects import (
    Claim,
    HorizontalPodAutoscaler,
    Namespace,
    Node,
    NodePool,
    PodSpec,
    StorageClass,
    Taint,
    Volume,
    Workload,
)
from placement.engine.cluster.selectors import Requirement, Selector
from placement.engine.cluster.snapshot import Snapshot, by_name
from placement.engine.gate.proposal import Manifest

_MINOR_VERSION = 34
# So much that no pod changes a node's score. The rules alone then decide where pods land, as they must to be sound.
_ROOM = 2**46
_FEWEST_NODES_A_ZONE = 4
_MOST_NODES = 3000
_USUAL_LABELS = {labels.OS: "linux", labels.ARCH: "amd64", labels.REGION: "ideal"}
_OF_ONE_NODE = (labels.HOSTNAME, labels.NODE_NAME)
_MISTAKEN_NAMES = ("zone", "zones", "hostname", "host", "node")
_DEFAULT_CLASS = "ideal"

# The labels that a pool's nodes have besides the usual ones.
_Labels = frozenset[tuple[str, str]]


def cluster(manifests: list[Manifest], zones: int) -> Snapshot:
    """It has more zones than `zones` only if the manifests name more."""
    workloads = [manifest.value for manifest in manifests if isinstance(manifest.value, Workload)]
    specs = [workload.template.spec for workload in workloads if workload.template]
    requirements = list(_requirements(manifests, specs))
    zone_names = _zone_names(requirements, zones)
    keys = {required.key for required in requirements if _names_a_zone(required.key)}
    keys.update(rule.key for spec in specs for rule in spec.rules.spread)
    keys.update(term.key for spec in specs for term in spec.rules.pod_terms)
    room = dict.fromkeys(("cpu", "memory", "pods", *(name for spec in specs for name, _ in spec.requests)), _ROOM)
    pools = _pools([manifest.workload for manifest in manifests if manifest.workload])
    a_zone = max(min(_nodes_needed_a_zone(manifests), _MOST_NODES // (len(pools) * len(zone_names))), 1)
    nodes = []
    for number, (own_labels, taints) in enumerate(pools.items()):
        own = dict(own_labels)
        named = next((own.pop(key) for key in _OF_ONE_NODE if key in own), "")
        for zone in zone_names[: 1 if named else None]:
            for position in range(1 if named else a_zone):
                name = named or f"{zone}-{number}-{position}"
                node_labels = _USUAL_LABELS | _topology(keys, zone, position) | own | {labels.HOSTNAME: name}
                nodes.append(Node("", name, labels=node_labels, taints=taints, allocatable=room))
    namespaces = {manifest.key.namespace for manifest in manifests} - {""}
    claims = _claims_from_elsewhere(manifests, workloads)
    return Snapshot(
        minor_version=_MINOR_VERSION,
        nodes=by_name(nodes),
        namespaces=by_name(Namespace("", name, labels={labels.NAMESPACE_NAME: name}) for name in namespaces),
        storage_classes=by_name(_storage_classes(manifests, workloads)),
        claims=by_name(claims),
        volumes=by_name(Volume("", claim.volume) for claim in claims),
    )


def _node_selectors(spec: PodSpec) -> Iterator[Selector]:
    yield spec.rules.node_selector
    yield from spec.rules.node_terms or ()
    yield from (term for _, term in spec.rules.preferred_nodes)


def _requirements(manifests: list[Manifest], specs: list[PodSpec]) -> Iterator[Requirement]:
    found = [selector for spec in specs for selector in _node_selectors(spec)]
    for manifest in manifests:
        match manifest.value:
            case NodePool(requirements=requirements):
                found.append(requirements)
            case StorageClass(allowed_topologies=terms) | Volume(node_terms=terms):
                found += terms or ()
    return (required for selector in found for required in selector)


def _names_a_zone(key: str) -> bool:
    """Storage drivers and clouds have labels of their own, such as topology.gke.io/zone."""
    is_a_providers = key.startswith("topology.") and key.endswith("/zone") and not _is_misspelt(key)
    return key in labels.ZONE_KEYS or is_a_providers


def _is_misspelt(key: str) -> bool:
    """A rule on a misspelt key protects nothing in a real cluster, so it must not here."""
    known = (*labels.ZONE_KEYS, *labels.REGION_KEYS, labels.HOSTNAME)
    if key in known or (key.startswith("topology.") and key.endswith("/zone") and "kube" not in key):
        return False
    name = key.rpartition("/")[2].lower()
    return name in _MISTAKEN_NAMES or bool(get_close_matches(key, known, cutoff=0.9))


def _zone_names(requirements: list[Requirement], count: int) -> list[str]:
    on_zones = [required for required in requirements if _names_a_zone(required.key)]
    names = {zone for required in on_zones if required.operator in ("In", "NotIn") for zone in required.values if zone}
    like = min(names, default="a")
    endings = string.digits[1:] if like[-1].isdigit() else string.ascii_lowercase
    for name in (*(like[:-1] + ending for ending in endings), *string.ascii_lowercase):
        if len(names) < count:
            names.add(name)
    return sorted(names)


def _topology(keys: Iterable[str], zone: str, position: int) -> dict[str, str]:
    found = {labels.ZONE: zone}
    for key in keys:
        if _names_a_zone(key) or key.endswith("/zone-id"):
            found[key] = zone
        elif key in labels.REGION_KEYS:
            found[key] = _USUAL_LABELS[labels.REGION]
        elif key not in _USUAL_LABELS and not _is_misspelt(key):
            # Its domains cross the zones, so that a rule on it is not taken for one on zones.
            found[key] = str(position)
    return found


def _pools(workloads: list[Workload]) -> dict[_Labels, tuple[Taint, ...]]:
    """Returns a pool for each set of labels that is asked for, with the taints that all who ask for it tolerate."""
    tolerated: dict[_Labels, list[set[Taint]]] = {frozenset(): [set()]}
    for spec in (workload.template.spec for workload in workloads if workload.template):
        own = [each for each in spec.tolerations if each.key and not each.key.startswith("node.kubernetes.io/")]
        taints = {Taint(each.key, each.effect or "NoSchedule", each.value) for each in own}
        first_term = next(iter(spec.rules.node_terms or ()), ())
        tolerated.setdefault(_labels_meeting((*spec.rules.node_selector, *first_term)), []).append(taints)
    return {own: tuple(sorted(set.intersection(*taints), key=str)) for own, taints in tolerated.items()}


def _labels_meeting(selector: Selector) -> _Labels:
    found: dict[str, str] = {}
    for required in selector:
        is_met = selectors.matches((required,), _USUAL_LABELS | found)
        if is_met or _names_a_zone(required.key) or _is_misspelt(required.key):
            continue
        bound = int(required.values[0]) if required.values and required.values[0].isdecimal() else 0
        choices = (*required.values, "true", str(bound + 1), str(bound - 1))
        on_key = [other for other in selector if other.key == required.key]
        for value in choices:
            if all(other.accepts(value) for other in on_key):
                found.setdefault(required.key, value)
    return frozenset(found.items())


def _nodes_needed_a_zone(manifests: list[Manifest]) -> int:
    """One zone must hold all the pods that allow no other on their node, and those that a rollout adds."""
    scalers = [manifest.value for manifest in manifests if isinstance(manifest.value, HorizontalPodAutoscaler)]
    least = {(scaler.namespace, scaler.target.name): scaler.min_replicas for scaler in scalers}
    counts = []
    for workload in (manifest.workload for manifest in manifests):
        if workload and workload.template:
            spec = workload.template.spec
            if spec.host_ports or any(term.anti and term.key == labels.HOSTNAME for term in spec.rules.pod_terms):
                counts.append(max(workload.replicas, least.get((workload.namespace, workload.name), 0)))
    return max(2 * sum(sorted(counts)[-3:]), _FEWEST_NODES_A_ZONE)


def _storage_classes(manifests: list[Manifest], workloads: list[Workload]) -> list[StorageClass]:
    stated = [manifest.value for manifest in manifests if isinstance(manifest.value, StorageClass)]
    names = {manifest.value.storage_class for manifest in manifests if isinstance(manifest.value, Claim)}
    for workload in workloads:
        ephemeral = workload.template.spec.ephemeral_volumes if workload.template else ()
        names.update(name or "" for _, name in (*workload.claim_templates, *ephemeral))
    names -= {"", *(storage_class.name for storage_class in stated)}
    found = [StorageClass("", name, "ideal", waits_for_consumer=True) for name in sorted(names)]
    if not any(storage_class.default for storage_class in stated):
        found.append(StorageClass("", _DEFAULT_CLASS, "ideal", waits_for_consumer=True, default=True))
    return found


def _claims_from_elsewhere(manifests: list[Manifest], workloads: list[Workload]) -> list[Claim]:
    """A claim that the manifests use and do not define is taken to be reachable from every zone."""
    used = {(each.namespace, name) for each in workloads if each.template for name in each.template.claims}
    used -= {(each.key.namespace, each.key.name) for each in manifests if isinstance(each.value, Claim)}
    return [Claim(namespace, name, f"{namespace}:{name}", single_node=False) for namespace, name in sorted(used)]
