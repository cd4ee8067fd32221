"""What the search gives for a workload. Plans store these values, and the API shows them."""

from enum import StrEnum
from typing import Any

from placement.engine.cluster.objects import Key
from placement.engine.cluster.pools import NewNodes
from placement.engine.cluster.rules import Document, Value
from placement.engine.rebalance.guards import Guards
from placement.engine.rebalance.plan import Move


class Action(StrEnum):
    EDIT = "edit"
    MOVE = "move"


class Step(Value, frozen=True, omit_defaults=False):
    action: Action
    description: str
    # Pods by zone once it is done. Unless it is `certain`, that is one of several likely outcomes.
    after: dict[str, int]
    certain: bool = True
    # Of an edit: its line, the placement that it was tried on, and how many pods it restarts.
    constraints: str = ""
    placement_before: Document | None = None
    restarts: int = 0
    # Whether a zone that is lost during its rollout could leave fewer pods than a met objective keeps.
    may_dip: bool = False
    # Of a move: the pods, and the guards under which they were planned.
    moves: list[Move] = []
    guards: Guards | None = None
    # The nodes that an autoscaler has to add for it.
    new_nodes: tuple[NewNodes, ...] = ()


class Delivery(Value, frozen=True, omit_defaults=False):
    """An edit that has been tried, and that only whoever owns the workload's manifest may make."""

    # Who that is, such as "Argo CD (shop)".
    to: str
    # The workload whose manifest takes it, which for an Argo Rollout may be a Deployment.
    kind: str
    name: str
    constraints: str
    restarts: int
    after: dict[str, int]
    clears: list[str]
    eases: list[str]
    # Why its rollout takes the workload down for a time, if it does.
    downtime: str = ""
    new_nodes: tuple[NewNodes, ...] = ()


class AdviceCode(StrEnum):
    DELIVER = "deliver"
    MORE_REPLICAS = "more-replicas"
    AUTOSCALER_MINIMUM = "autoscaler-minimum"
    MORE_ZONES = "more-zones"
    REBUILD_DISKS = "rebuild-disks"
    MORE_ROOM = "more-room"
    GROW_POOL = "grow-pool"
    FIX_DEPENDENCY = "fix-dependency"
    WITH_DOWNTIME = "with-downtime"
    OTHER_ROUTING = "other-routing"
    SPEED_UP = "speed-up"
    NOT_NOW = "not-now"
    CANNOT_MOVE = "cannot-move"
    EDIT_REFUSED = "edit-refused"
    BY_HAND = "by-hand"
    ACCEPT = "accept"


class Advice(Value, frozen=True, omit_defaults=False):
    """What would help where Zonewise cannot act. Any number in it has been checked on the model."""

    code: AdviceCode
    message: str
    fields: dict[str, Any] = {}


class Remainder(Value, frozen=True, omit_defaults=False):
    """A finding that the steps leave. It always has advice."""

    code: str
    severity: str
    message: str
    advice: list[Advice]


class Option(Value, frozen=True, omit_defaults=False):
    steps: list[Step]
    # The codes of the findings that go, and of those that stay only as information.
    clears: list[str]
    eases: list[str]


class Remedy(Value, frozen=True, omit_defaults=False):
    namespace: str
    kind: str
    name: str
    before: dict[str, int]
    # Its result against its objective, now and after the steps. Blank if it has no objective.
    result_before: str
    result_after: str
    steps: list[Step] = []
    clears: list[str] = []
    eases: list[str] = []
    remains: list[Remainder] = []
    delivery: Delivery | None = None
    # Other ways that have been tried too, each more disruptive or less complete than `steps`.
    alternatives: list[Option] = []

    @property
    def key(self) -> Key:
        return Key(self.namespace, self.kind, self.name)
