"""Zones, their nodes and the pods on them, a page of nodes at a time however large the cluster is."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from placement.engine.cluster import wording
from placement.engine.cluster.objects import Key
from placement.models import Cluster, Node, Pod, Workload
from placement.services.base.access import Actor
from placement.services.base.errors import Invalid

# Shared among the zones. Kubernetes' default of 110 pods a node keeps a page under 4,000 tiles.
NODES_A_PAGE = 36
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


def find_workload(actor: Actor, cluster: Cluster, text: str) -> Key:
    """From NAME, NAMESPACE/NAME or NAMESPACE/KIND/NAME."""
    *outer, name = text.split("/")
    rows = actor.visible(Workload).filter(cluster=cluster).order_by(*Key._fields)
    narrowed = rows.filter(name=name, **dict(zip(("namespace", "kind__iexact"), outer, strict=False)))
    found = [Key(*each) for each in narrowed.values_list(*Key._fields)[:6]] if len(outer) < 3 else []
    if len(found) > 1:
        raise Invalid(f"Several workloads are called {name}: {wording.listed('/'.join(key) for key in found)}.")
    if not found:
        hint = wording.did_you_mean(name, set(rows.values_list("name", flat=True)))
        raise Invalid(f"There is no workload {text}.{hint}")
    return found[0]


def draw(actor: Actor, cluster: Cluster, picked: Key | None, node: str = "", page: int = 1) -> ZoneMap:
    """In each zone, the node asked for comes first, then those with picked pods, then those in trouble."""
    pods = actor.visible(Pod).filter(cluster=cluster).exclude(status__in=_FINISHED).order_by()
    own = pods.filter(namespace=picked.namespace, owner_kind=picked.kind, owner_name=picked.name) if picked else None
    lit = Counter(own.values_list("node", flat=True) if own is not None else ())
    columns: dict[str, Column] = {}
    nodes = actor.visible(Node).filter(cluster=cluster).order_by("name")
    facts = nodes.values_list("zone", "name", "ready", "cordoned", "pods", "cpu_requested", "cpu_allocatable")
    for zone, name, ready, cordoned, count, requested, allocatable in facts:
        box = Box(name, ready, cordoned, count, requested, allocatable, lit[name], [])
        columns.setdefault(zone, Column(zone)).every_node.append(box)
    size = max(NODES_A_PAGE // max(len(columns), 1), 4)
    pages = max((-(-len(each.every_node) // size) for each in columns.values()), default=1)
    page = min(max(page, 1), pages)
    for column in columns.values():
        in_order = sorted(
            column.every_node, key=lambda box: (box.name != node, not box.picked, box.ready, not box.cordoned)
        )
        column.shown = in_order[(page - 1) * size : page * size]
    boxes = {box.name: box for column in columns.values() for box in column.shown}
    tiles: dict[str, list[Tile]] = defaultdict(list, {name: box.tiles for name, box in boxes.items()})
    wanted = pods.filter(node__in=[*boxes, ""])
    for name, where, status, *owner in wanted.values_list(
        "name", "node", "status", "namespace", "owner_kind", "owner_name"
    ):
        tiles[where].append(Tile(name, Key(*owner), where, status, Key(*owner) == picked))
    for each in tiles.values():
        each.sort(key=lambda tile: (not tile.picked, tile.owner, tile.name))
    return ZoneMap(
        sorted(columns.values(), key=lambda column: (not column.zone, column.zone)),
        tiles[""][:MOST_PENDING],
        len(tiles[""]),
        page,
        pages,
        boxes.get(node),
    )
