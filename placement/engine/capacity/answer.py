"""What `capacity` answers. The fields are public: the API and the command print these values."""

from placement.engine.cluster import wording
from placement.engine.cluster.objects import Key
from placement.engine.cluster.pools import NewNodes
from placement.engine.cluster.rules import Value
from placement.engine.predict.stranding import Failure


class Addition(Value, frozen=True, omit_defaults=False):
    pool: str
    zone: str
    nodes: int
    # A present node to copy, with its DaemonSets. Blank for a pool that has only a stated size.
    like: str
    # What one such node has left for other pods, in millicores and bytes.
    cpu: int
    memory: int


class Named(Value, frozen=True, omit_defaults=False):
    kind: str
    namespace: str
    name: str

    @property
    def key(self) -> Key:
        return Key(self.namespace, self.kind, self.name)


class Unfixable(Named, frozen=True, omit_defaults=False):
    """A workload of which some pod does not run again, whatever nodes are added."""

    causes: list[Failure]
    # The zones whose loss does that.
    zones: list[str]
    reason: str
    # False if its pods run once the dead Nodes are deleted. The nodes to add include their room.
    lasting: bool

    @property
    def why(self) -> str:
        return ", ".join(self.causes) + ("" if self.lasting else ", until the dead Nodes are deleted")


class Unsure(Named, frozen=True, omit_defaults=False):
    """A workload whose pods depend on something that is not modelled."""

    reasons: list[str]


class Short(Named, frozen=True, omit_defaults=False):
    """A workload with pods that stay Pending on the present nodes, and that a further node would take."""

    pods: int


class Use(Value, frozen=True, omit_defaults=False):
    """One resource on the usable nodes that outlast a zone. CPU is in millicores."""

    resource: str
    # By the pods that run there, and by the displaced ones that lack only room.
    requested: int
    allocatable: int
    allocatable_once_added: int

    @property
    def percent(self) -> int | None:
        return round(100 * self.requested / self.allocatable) if self.allocatable else None

    @property
    def figures(self) -> str:
        return f"{wording.amount(self.resource, self.requested)} of {wording.amount(self.resource, self.allocatable)}"


class ZoneLoss(Value, frozen=True, omit_defaults=False):
    """The headroom for one zone's loss, on the nodes that the cluster has now."""

    zone: str
    # Whether every pod that lacks only room is sure of it.
    enough: bool
    short: list[Short]
    resources: list[Use]
    # The resource that turns most of the short pods away, or else the one of which the least share is free.
    tightest: str
    # What the autoscalers would add during the outage, if no node is added before.
    autoscalers_add: tuple[NewNodes, ...]

    @property
    def pods_short(self) -> int:
        return sum(each.pods for each in self.short)

    @property
    def tightest_use(self) -> Use:
        return next(use for use in self.resources if use.resource == self.tightest)

    @property
    def summary(self) -> str:
        if self.enough:
            return "enough room"
        return f"{wording.plural(self.pods_short, 'pod')} without room" if self.short else "not sure of room"


class Capacity(Value, frozen=True, omit_defaults=False):
    add: list[Addition]
    unfixable: list[Unfixable]
    unknown: list[Unsure]
    losses: list[ZoneLoss]
    # Whether drills have shown that no node of `add` can go. That they suffice is always shown.
    minimal: bool
    pools: list[str]
    notes: list[str]

    @property
    def nodes(self) -> int:
        return sum(addition.nodes for addition in self.add)

    @property
    def headline(self) -> str:
        zones = [loss.zone for loss in self.losses]
        loss = f"the loss of zone {zones[0]}" if len(zones) == 1 else "the loss of any one zone"
        if self.add:
            return f"Add {wording.plural(self.nodes, 'node')}, and no pod lacks only room after {loss}."
        return f"No node needs adding: no pod lacks only room after {loss}."
