"""Zones, their nodes and the pods on them, a page of nodes at a time however large the cluster is."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from django.db.models import QuerySet

from placement.engine.cluster import wording
from placement.engine.cluster.objects import Key
from placement.models import Cluster, Node, Pod, Workload
from placement.services.base import names
from placement.services.base.access import Actor
from placement.services.base.errors import Invalid

# Shared among the zones. Kubernetes' default of 110 pods a node keeps a page under 4,000 tiles.
NODES_A_PAGE = 36
_FEWEST_NODES_A_COLUMN = 4
MOST_PENDING = 300
_FINISHED = ("Succeeded", "Failed")


class Tile(NamedTuple):
    name: str
    owner: Key
    node: str
    status: str
    picked: bool


class Box(NamedTuple):
    name: str
    ready: bool
    cordoned: bool
    pods: int
    cpu_requested: int
    cpu_allocatable: int
    picked: int
    tiles: list[Tile]
    booting: bool = False


@dataclass
class Column:
    zone: str
    every_node: list[Box] = field(default_factory=list)
    shown: list[Box] = field(default_factory=list)

    @property
    def picked(self) -> int:
        return sum(box.picked for box in self.every_node)


@dataclass
class ZoneMap:
    columns: list[Column]
    pending: list[Tile]
    pending_count: int
    page: int
    pages: int
    # The node that was asked for.
    opened: Box | None
    # How many of the Pending pods are the picked workload's.
    picked_pending: int = 0


def find_workload(actor: Actor, cluster: Cluster, text: str) -> Key:
    """Returns the one workload that the text names, or raises Invalid."""
    name = text.rpartition("/")[2]
    rows = actor.visible(Workload).filter(cluster=cluster).order_by(*Key._fields)
    found = [Key(*row) for row in rows.filter(names.matching(text, whole=True)).values_list(*Key._fields)[:6]]
    if len(found) > 1:
        raise Invalid(f"Several workloads are called {name}: {wording.listed('/'.join(key) for key in found)}.")
    if not found:
        hint = wording.did_you_mean(name, set(rows.values_list("name", flat=True)))
        raise Invalid(f"There is no workload {text}.{hint}")
    return found[0]


def draw(actor: Actor, cluster: Cluster, picked: Key | None, node: str = "", page: int = 1) -> ZoneMap:
    """Returns one page of the map, with the pods of the `picked` workload marked.

    In each zone, the node asked for comes first, then those with picked pods, then those in trouble.
    """
    pods = actor.visible(Pod).filter(cluster=cluster).exclude(status__in=_FINISHED).order_by()
    columns = _columns(actor, cluster, _picked_pods_by_node(pods, picked))
    nodes_a_column = max(NODES_A_PAGE // max(len(columns), 1), _FEWEST_NODES_A_COLUMN)
    pages = max((math.ceil(len(column.every_node) / nodes_a_column) for column in columns), default=1)
    page = min(max(page, 1), pages)

    shown: dict[str, Box] = {}
    for column in columns:
        in_order = sorted(
            column.every_node, key=lambda box: (box.name != node, not box.picked, box.ready, not box.cordoned)
        )
        column.shown = in_order[(page - 1) * nodes_a_column : page * nodes_a_column]
        shown.update({box.name: box for box in column.shown})

    pending: list[Tile] = []
    for tile in _tiles(pods.filter(node__in=[*shown, ""]), picked):
        if tile.node:
            shown[tile.node].tiles.append(tile)
        else:
            pending.append(tile)
    return ZoneMap(
        columns=sorted(columns, key=lambda column: (not column.zone, column.zone)),
        pending=pending[:MOST_PENDING],
        pending_count=len(pending),
        page=page,
        pages=pages,
        opened=shown.get(node),
        picked_pending=sum(tile.picked for tile in pending),
    )


def _picked_pods_by_node(pods: QuerySet[Pod], picked: Key | None) -> Counter[str]:
    if picked is None:
        return Counter()
    picked_pods = pods.filter(namespace=picked.namespace, owner_kind=picked.kind, owner_name=picked.name)
    return Counter(picked_pods.values_list("node", flat=True))


def _columns(actor: Actor, cluster: Cluster, picked_by_node: Counter[str]) -> list[Column]:
    """Returns a column for each zone, with a box for each of its nodes and no tiles yet."""
    columns: dict[str, Column] = {}
    nodes = actor.visible(Node).filter(cluster=cluster).order_by("name")
    rows = nodes.values_list("zone", "name", "ready", "booting", "cordoned", "pods", "cpu_requested", "cpu_allocatable")
    for zone, name, ready, booting, cordoned, pods, cpu_requested, cpu_allocatable in rows:
        box = Box(
            name=name,
            ready=ready,
            booting=booting,
            cordoned=cordoned,
            pods=pods,
            cpu_requested=cpu_requested,
            cpu_allocatable=cpu_allocatable,
            picked=picked_by_node[name],
            tiles=[],
        )
        columns.setdefault(zone, Column(zone)).every_node.append(box)
    return list(columns.values())


def _tiles(pods: QuerySet[Pod], picked: Key | None) -> list[Tile]:
    """Returns a tile for each pod, the picked workload's first and the rest by owner."""
    tiles = []
    rows = pods.values_list("name", "node", "status", "namespace", "owner_kind", "owner_name")
    for name, node, status, namespace, owner_kind, owner_name in rows:
        owner = Key(namespace, owner_kind, owner_name)
        tiles.append(Tile(name=name, owner=owner, node=node, status=status, picked=owner == picked))
    return sorted(tiles, key=lambda tile: (not tile.picked, tile.owner, tile.name))
