"""Lists a cluster's node pools, and keeps what an admin states of them. None of it changes the cluster."""

from collections import Counter
from collections.abc import Collection
from typing import Any

import msgspec
from django.db import transaction
from django.utils import timezone

from placement.engine.cluster import node_groups, pool_finding, wording
from placement.engine.cluster.declared import StatedPool
from placement.engine.cluster.pools import Autoscaler, NodeSize, Pool, nodes_in
from placement.engine.cluster.snapshot import Snapshot
from placement.models import Cluster, Role
from placement.services.base import audit
from placement.services.base.access import Actor
from placement.services.base.errors import Invalid, NotFound
from placement.services.fleet import pool_statements
from placement.services.fleet.pool_statements import Statement
from placement.services.mirroring import mirror, names, sync
from placement.services.mirroring.names import NameCheck

_MOST_POOLS = 500
# A NodePool has these itself.
NOT_FOR_KARPENTER = ("max_nodes", "max_per_zone", "per_zone", "labels", "taints")


class Size(msgspec.Struct, frozen=True):
    """A sort of node. CPU is in millicores, and memory in bytes."""

    like: str
    labels: dict[str, str]
    taints: list[str]
    # What is left for other pods once the DaemonSets have their overhead.
    room: dict[str, int]
    daemon_overhead: dict[str, int]


class Listed(msgspec.Struct, frozen=True):
    """A pool as it is shown. The fields are public: the API and the command print them."""

    cluster: str
    name: str
    kind: str
    autoscaler: Autoscaler
    grows: bool
    zones: tuple[str, ...]
    # Its present nodes, by zone.
    nodes: dict[str, int]
    limits: dict[str, int]
    used: dict[str, int]
    arrival_seconds: int | None
    sizes: list[Size]
    stopped: str
    doubt: str
    read: tuple[str, ...]
    assumed: tuple[str, ...]
    # The fields of its Statement, if it has one.
    stated: dict[str, Any] | None

    @property
    def is_karpenters(self) -> bool:
        return self.kind == node_groups.KARPENTER.kind

    @property
    def usage(self) -> list[str]:
        """For each limit, as in "12 of 40 cpu"."""
        return [
            f"{wording.amount(resource, self.used[resource])} of {wording.amount(resource, limit)} {resource}"
            for resource, limit in self.limits.items()
        ]

    @property
    def growth(self) -> str:
        """Whether it can be counted on, in a few words."""
        if not self.grows:
            return "does not grow"
        reached = {resource for resource, limit in self.limits.items() if self.used[resource] >= limit}
        by_zone = set(map(nodes_in, self.zones))
        if reached - by_zone or (reached and reached == by_zone):
            return "at its limit"
        return "may grow" if self.doubt or not self.sizes else "grows"

    @property
    def why(self) -> str:
        """A sentence on what keeps it from growing, or from being counted on. Blank if nothing does."""
        if self.stopped:
            return f"It adds no node: {self.stopped}."
        if self.doubt:
            return f"An answer that needs a new node of it is unknown: {self.doubt}."
        if not self.grows and not self.is_karpenters and not self.stated:
            return "If an autoscaler looks after it, an admin can state its zones and maximum."
        return ""


def _stated_by_name(cluster: Cluster) -> dict[str, StatedPool]:
    return {pool.name: pool for pool in msgspec.convert(cluster.stated_pools, list[StatedPool])}


def statements(actor: Actor, cluster: Cluster) -> list[Statement]:
    actor.require_somewhere(Role.VIEWER, cluster.name)
    return [pool_statements.of(stated) for stated in _stated_by_name(cluster).values()]


def listed(actor: Actor, cluster: Cluster) -> list[Listed]:
    """Pools are facts of the nodes, which anyone who sees a part of their cluster may see."""
    actor.require_somewhere(Role.VIEWER, cluster.name)
    snapshot = mirror.load(cluster)
    stated = _stated_by_name(cluster)
    return [_listed(cluster, snapshot, pool, stated.get(pool.name)) for pool in pool_finding.find(snapshot)]


def find(actor: Actor, cluster: Cluster, name: str) -> Listed:
    by_name = {pool.name: pool for pool in listed(actor, cluster)}
    if name not in by_name:
        raise NotFound(f"There is no pool {name[:80]} in {cluster.name}.{wording.did_you_mean(name[:80], by_name)}")
    return by_name[name]


def _listed(cluster: Cluster, snapshot: Snapshot, pool: Pool, stated: StatedPool | None) -> Listed:
    sizes: list[Size] = []
    for size in map(_size, pool.sizes):
        if size not in sizes:
            sizes.append(size)
    return Listed(
        cluster=cluster.name,
        name=pool.name,
        kind=pool.kind,
        autoscaler=pool.autoscaler,
        grows=pool.grows and not pool.stopped,
        zones=pool.zones,
        nodes=dict(sorted(Counter(snapshot.zone_of[node] for node in pool.members).items())),
        limits=pool.limits,
        used={resource: pool.used.get(resource, 0) for resource in pool.limits},
        arrival_seconds=pool.arrival_seconds if pool.grows else None,
        sizes=sizes,
        stopped=pool.stopped,
        doubt=pool.doubt,
        read=pool.read,
        assumed=pool.assumed,
        stated=msgspec.structs.asdict(pool_statements.of(stated)) if stated else None,
    )


def _size(size: NodeSize) -> Size:
    return Size(size.like, size.labels, [str(taint) for taint in size.taints], size.room, size.daemon_overhead)


def state(actor: Actor, cluster: Cluster, statement: Statement, name_check: NameCheck | None = None) -> Listed:
    """Stores the statement in place of any earlier one of that pool, and judges the cluster again."""
    actor.require(Role.ADMIN, cluster.name)
    if store(actor, cluster, mirror.load(cluster), statement, name_check or NameCheck()):
        sync.reanalyse(cluster)
    return find(actor, cluster, statement.name)


@transaction.atomic
def store(actor: Actor, cluster: Cluster, snapshot: Snapshot, statement: Statement, name_check: NameCheck) -> bool:
    """Returns whether anything changed. Only a change takes the admin role, so that anyone's export can be imported."""
    stated = pool_statements.parse(statement)
    others = _locked(cluster)
    earlier = others.pop(stated.name, None)
    if stated == earlier:
        return False
    actor.require(Role.ADMIN, cluster.name)
    if len(others) >= _MOST_POOLS:
        raise Invalid(f"Up to {_MOST_POOLS} pools can be stated for a cluster.", "name")
    _check_against_cluster(cluster, snapshot, stated, earlier, name_check)
    _save(cluster, [*others.values(), stated])
    before, after = _audited(earlier), _audited(stated)
    summary = f"Stated pool {stated.name}."
    audit.record(actor.name, "state-pool", cluster.name, audit.WHOLE_CLUSTER, summary, before=before, after=after)
    return True


def _audited(stated: StatedPool | None) -> dict[str, Any]:
    return dict(msgspec.to_builtins(pool_statements.of(stated))) if stated else {}


def _check_against_cluster(
    cluster: Cluster, snapshot: Snapshot, stated: StatedPool, earlier: StatedPool | None, name_check: NameCheck
) -> None:
    kinds = {pool.name: pool.kind for pool in pool_finding.find(snapshot)}
    if kinds.get(stated.name) == node_groups.KARPENTER.kind:
        for field in NOT_FOR_KARPENTER:
            if getattr(stated, field) != getattr(StatedPool(stated.name), field):
                message = f"Karpenter takes the limits, labels and taints of {stated.name} from its NodePool"
                raise Invalid(f"{message}, and picks zones itself. Only zones, a size and a time can be stated.", field)
    workers = [node.name for node in node_groups.workers(snapshot.nodes.values()) if node.allocatable]
    # The node may have been scaled away since, which must not stand in the way of another change.
    if stated.like and stated.like not in workers and not (earlier and earlier.like == stated.like):
        like = stated.like[:80]
        raise Invalid(f"There is no worker node {like!r} to copy.{wording.did_you_mean(like, workers)}", "like")
    doubts = names.of_pool(cluster, stated.name, kinds, "name") + names.of_zones(cluster, stated.zones, "zones")
    name_check.review(doubts)


def delete(actor: Actor, cluster: Cluster, name: str) -> None:
    """Withdraws what was stated of the pool, and judges the cluster again."""
    discard(actor, cluster, name)
    sync.reanalyse(cluster)


@transaction.atomic
def discard(actor: Actor, cluster: Cluster, name: str) -> None:
    actor.require(Role.ADMIN, cluster.name)
    stated = _locked(cluster)
    require_stated(cluster, name, stated)
    before = _audited(stated.pop(name))
    _save(cluster, stated.values())
    summary = f"Withdrew what was stated of pool {name}."
    audit.record(actor.name, "delete-pool", cluster.name, audit.WHOLE_CLUSTER, summary, before=before)


def require_stated(cluster: Cluster, name: str, stated: Collection[str]) -> None:
    if name not in stated:
        hint = wording.did_you_mean(name[:80], stated)
        raise NotFound(f"Nothing is stated of a pool {name[:80]} in {cluster.name}.{hint}")


def _locked(cluster: Cluster) -> dict[str, StatedPool]:
    """Returns the stated pools as they are now, and keeps others from changing them until the transaction ends."""
    row = Cluster.objects.select_for_update().filter(name=cluster.name).first()
    if row is None:
        raise NotFound(f"Cluster {cluster.name} has been removed.")
    return _stated_by_name(row)


def _save(cluster: Cluster, stated: Collection[StatedPool]) -> None:
    stored = msgspec.to_builtins(sorted(stated, key=lambda pool: pool.name))
    # A large cluster's recovery is judged by its forecast, which must not rest any longer.
    Cluster.objects.filter(name=cluster.name).update(
        stated_pools=stored, analysis_due=True, next_forecast_at=timezone.now()
    )
