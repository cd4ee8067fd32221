"""What a drill predicts. The fields are public: the API and the command print these values."""

from placement.engine.cluster.objects import Key, Workload
from placement.engine.cluster.pools import NewNodes
from placement.engine.cluster.rules import Value
from placement.engine.predict.comeback import Comeback
from placement.engine.predict.headroom import Headroom
from placement.engine.predict.stranding import Failure
from placement.engine.predict.timing import Pace


class Loss(Value, frozen=True, omit_defaults=False):
    """What an outage does to one workload."""

    namespace: str
    kind: str
    name: str
    replicas: int
    lost: int
    rescheduled: int
    pending: int
    reason: str
    # Whether it, or its group, loses every ready pod.
    goes_dark: bool
    # The budget that the surviving ready pods do not meet, if any.
    under_budget: str
    # None when the dead pods are not replaced until someone removes them or their Nodes.
    replaced_after_seconds: int | None
    pending_if_nodes_deleted: int
    # With the workload at its HorizontalPodAutoscaler's maximum; None if it has none.
    pending_at_max: int | None
    unknown: list[str]
    # Whether a Job gives up, and so never completes.
    job_fails: bool = False
    # False if `replicas` is only the number of pods that it has.
    replicas_known: bool = True
    comeback: Comeback = Comeback()
    # Of the rescheduled pods, those that wait for an autoscaler's node.
    on_new_nodes: int = 0
    # The collateral: its pods on surviving nodes that pods of a higher priority evict. They are not among the lost.
    preempted: int = 0
    # Of those, how many have a successor that runs, and how many one that stays Pending. The rest get none.
    preempted_back: int = 0
    preempted_pending: int = 0

    @classmethod
    def uncounted(cls, workload: Workload, lost: int) -> "Loss":
        """For a workload that loses no pod, or whose loss could not be worked out."""
        return cls(
            **workload.key._asdict(),
            replicas=workload.replicas,
            lost=lost,
            rescheduled=0,
            pending=0,
            reason="",
            goes_dark=False,
            under_budget="",
            replaced_after_seconds=None,
            pending_if_nodes_deleted=0,
            pending_at_max=None,
            unknown=[],
            replicas_known=workload.replicas_known,
        )

    @property
    def is_refused(self) -> bool:
        """Whether a webhook that stays dark keeps its replacements from being created."""
        return Failure.DEPENDENCY in self.comeback.causes and not self.rescheduled and not self.pending

    @property
    def unreplaced(self) -> int:
        """The lost pods that get no successor at all, whether placed or Pending."""
        return self.lost - self.rescheduled - self.pending

    @property
    def collateral(self) -> str:
        """A sentence on its preempted pods, or a blank if it has none."""
        if not self.preempted:
            return ""
        unreplaced = self.preempted - self.preempted_back - self.preempted_pending
        fates = (
            (self.preempted_back, "back elsewhere"),
            (self.preempted_pending, "Pending"),
            (unreplaced, "not replaced"),
        )
        outcome = ", ".join(f"{pods} {fate}" for pods, fate in fates if pods)
        return f"Pods of a higher priority preempt {self.preempted} of its own: {outcome}."

    @property
    def key(self) -> Key:
        return Key(self.namespace, self.kind, self.name)


class Drill(Value, frozen=True, omit_defaults=False):
    nodes: int
    workloads: list[Loss]
    headroom: list[Headroom]
    notes: list[str]
    # How the node controller works through the dead nodes of each zone.
    paces: list[Pace] = []
    # What the autoscalers add for the replacements.
    new_nodes: tuple[NewNodes, ...] = ()
