"""Binds the claims that a change creates, each to a volume in the zone where its first pod lands."""

from msgspec.structs import replace

from placement.engine.cluster import replicas
from placement.engine.cluster.objects import Claim, Key, Pod, Volume, Workload
from placement.engine.cluster.selectors import equal_to
from placement.engine.cluster.snapshot import Name, Snapshot, by_name
from placement.engine.scheduler import placing
from placement.engine.scheduler.state import ClusterState


def as_created(snapshot: Snapshot, claim: Claim) -> Claim:
    default = snapshot.default_storage_class
    return claim if claim.storage_class or claim.volume or not default else replace(claim, storage_class=default.name)


def _volume_for(snapshot: Snapshot, claim: Claim, node: str) -> Volume:
    """A volume that several nodes can mount is taken to be reachable from every zone."""
    zone = snapshot.zone_of.get(node) if node else None
    terms = (equal_to({snapshot.zone_label: zone}),) if zone and claim.single_node else None
    return Volume("", f"new:{claim.namespace}:{claim.name}", node_terms=terms)


def _with_bound(snapshot: Snapshot, bound: list[tuple[Claim, str]]) -> Snapshot:
    """Each claim comes with the node of its first pod."""
    volumes = [_volume_for(snapshot, claim, node) for claim, node in bound]
    claims = [replace(claim, volume=volume.name) for (claim, _), volume in zip(bound, volumes, strict=True)]
    return snapshot.with_more({"claims": by_name(claims), "volumes": by_name(volumes)})


def with_shared_claims_bound(snapshot: Snapshot, new_claims: set[Name], workloads: list[Workload]) -> Snapshot:
    """A claim that a template names holds all of its pods to the zone of the first, so that comes before a rollout."""
    waiting = {name: snapshot.claims[name] for name in new_claims if not snapshot.claims[name].volume}
    if not waiting:
        return snapshot
    state = ClusterState(snapshot)
    bound = []
    for workload in workloads:
        names = [(workload.namespace, name) for name in (workload.template.claims if workload.template else ())]
        if claims := [waiting.pop(name) for name in names if name in waiting]:
            first = replicas.new_pod(snapshot, workload)
            classes = tuple(claim.storage_class for claim in claims)
            others = tuple(name for name in first.claims if all(name != claim.name for claim in claims))
            if placed := placing.place(state, replace(first, claims=others, new_claims=classes), preempts=False):
                bound += [(claim, placed.pod.node) for claim in claims]
    return _with_bound(snapshot, bound)


def with_own_claims_bound(snapshot: Snapshot, keys: list[Key]) -> Snapshot:
    """Gives the new pods of these StatefulSets their disks, without which they would seem free to change zone."""
    bound: list[tuple[Claim, str]] = []
    pods: list[Pod] = []
    for key in keys:
        templates = snapshot.workloads[key].claim_templates
        for pod in snapshot.pods_of(key) if templates else ():
            own = [Claim(pod.namespace, f"{prefix}-{pod.name}", storage_class=name or "") for prefix, name in templates]
            new = [as_created(snapshot, claim) for claim in own if (claim.namespace, claim.name) not in snapshot.claims]
            if pod.node and new:
                bound += [(claim, pod.node) for claim in new]
                claims = tuple(dict.fromkeys((*pod.claims, *(claim.name for claim in new))))
                pods.append(replace(pod, claims=claims, new_claims=replicas.unbound(pod).new_claims))
    return _with_bound(snapshot, bound).with_more({"pods": by_name(pods)}) if bound else snapshot
