"""Each kind of workload, described once. Other code asks what a kind does, and never which kind it is."""

from dataclasses import dataclass
from enum import Enum, auto

from placement.engine.cluster import labels

DEPLOYMENT = "Deployment"
STATEFUL_SET = "StatefulSet"
ROLLOUT = "Rollout"
REPLICA_SET = "ReplicaSet"
JOB = "Job"
BARE_POD = "Pod"


class Update(Enum):
    """How a kind's pods get a changed template."""

    # A new ReplicaSet grows while the old one shrinks, within maxSurge and maxUnavailable.
    BY_REPLICA_SETS = auto()
    # Pods are numbered and keep their names and volumes. Each stops before its successor starts.
    BY_ORDINAL = auto()
    # Through ReplicaSets too, but in steps and pauses that Zonewise neither follows nor rolls back.
    BY_CANARY = auto()
    NOT_MODELLED = auto()


class Replacement(Enum):
    """When a pod that is lost or evicted gets a successor on another node."""

    # As soon as it is terminating, and so while it still holds its room.
    AT_ONCE = auto()
    # Only once the pod object is gone, which on a dead node takes deleting the pod or the Node.
    AFTER_DELETION = auto()
    NEVER = auto()


@dataclass(frozen=True)
class WorkloadKind:
    """The defaults describe a custom kind, of which nothing is known but that it owns pods."""

    name: str
    # The API group, for kinds that Kubernetes itself serves. An owner of the same name in another group is not this.
    built_in_group: str | None = None
    # kubectl's short name.
    abbreviation: str = ""
    # What a sentence calls one of its pods, if not "A <kind>'s pod".
    pod_noun: str = ""
    # The mirrored kind that holds its manifests. Without one, it is known only through its pods.
    mirrored_as: str = ""

    # How it rolls, and how its revisions are told apart.
    update: Update = Update.NOT_MODELLED
    revision_label: str = ""

    # How it scales. With this, a scale-down sheds the pod of the lowest deletion cost, and Zonewise may set the costs.
    scales_down_by_cost: bool = False

    # How it is patched. Custom kinds take no strategic merge, which is the only way to add to a container.
    strategy_field: str = "updateStrategy"
    takes_strategic_merge: bool = False

    # How it replaces a lost pod.
    replacement: Replacement = Replacement.AT_ONCE
    runs_to_completion: bool = False
    runs_on_every_node: bool = False

    # Whether the scheduler's default spread rules cover the pods that it controls.
    gets_default_spread: bool = False
    # Whether its distribution over time is worth keeping.
    has_history: bool = True
    # Whether its workloads come and go under new names, each of which would be a new series for Prometheus.
    has_fleeting_names: bool = False

    @property
    def is_replaced(self) -> bool:
        return self.replacement is not Replacement.NEVER

    @property
    def keeps_replicas_running(self) -> bool:
        """Whether it keeps a number of pods running on any nodes, so that spreading and moving them makes sense."""
        return self.is_replaced and not self.runs_to_completion

    @property
    def can_go_dark(self) -> bool:
        """Whether losing all of its pods counts against the cluster.

        A static, bare or DaemonSet pod belongs to its node and goes with it, and a Job serves nobody.
        """
        return self.keeps_replicas_running

    @property
    def has_ordinals(self) -> bool:
        return self.update is Update.BY_ORDINAL

    @property
    def template_hash_label(self) -> str:
        """The label that names a pod's ReplicaSet revision; blank for kinds that roll without ReplicaSets."""
        return self.revision_label if self.update in (Update.BY_REPLICA_SETS, Update.BY_CANARY) else ""


WORKLOAD_KINDS = (
    WorkloadKind(
        DEPLOYMENT,
        built_in_group="apps",
        abbreviation="deploy",
        mirrored_as="deployments",
        update=Update.BY_REPLICA_SETS,
        revision_label=labels.TEMPLATE_HASH,
        scales_down_by_cost=True,
        strategy_field="strategy",
        takes_strategic_merge=True,
        gets_default_spread=True,
    ),
    WorkloadKind(
        STATEFUL_SET,
        built_in_group="apps",
        abbreviation="sts",
        mirrored_as="stateful_sets",
        update=Update.BY_ORDINAL,
        revision_label=labels.REVISION_HASH,
        takes_strategic_merge=True,
        replacement=Replacement.AFTER_DELETION,
        gets_default_spread=True,
    ),
    WorkloadKind(
        ROLLOUT,
        abbreviation="ro",
        mirrored_as="rollouts",
        update=Update.BY_CANARY,
        revision_label=labels.ROLLOUT_HASH,
        gets_default_spread=True,
    ),
    WorkloadKind(REPLICA_SET, built_in_group="apps", abbreviation="rs", gets_default_spread=True),
    WorkloadKind("ReplicationController", built_in_group="", gets_default_spread=True),
    WorkloadKind(
        "DaemonSet", built_in_group="apps", abbreviation="ds", replacement=Replacement.NEVER, runs_on_every_node=True
    ),
    WorkloadKind(JOB, built_in_group="batch", runs_to_completion=True, has_history=False, has_fleeting_names=True),
    WorkloadKind("CronJob", built_in_group="batch", runs_to_completion=True, has_history=False),
    # A static pod's owner is the Node whose kubelet runs it.
    WorkloadKind("Node", built_in_group="", pod_noun="A static pod", replacement=Replacement.NEVER, has_history=False),
    WorkloadKind(
        BARE_POD,
        built_in_group="",
        pod_noun="A bare pod",
        replacement=Replacement.NEVER,
        has_history=False,
        has_fleeting_names=True,
    ),
)
_BY_NAME = {kind.name: kind for kind in WORKLOAD_KINDS}
_CUSTOM = WorkloadKind("")

MIRRORED_WORKLOAD_KINDS = tuple(kind for kind in WORKLOAD_KINDS if kind.mirrored_as)
HASH_LABELS = {kind.name: kind.template_hash_label for kind in WORKLOAD_KINDS if kind.template_hash_label}
UNREPLACED_KINDS = tuple(kind.name for kind in WORKLOAD_KINDS if not kind.is_replaced)
BATCH_KINDS = tuple(kind.name for kind in WORKLOAD_KINDS if kind.runs_to_completion)


def of(name: str) -> WorkloadKind:
    """The description of the kind with this name, or that of a custom kind."""
    return _BY_NAME.get(name, _CUSTOM)


def from_spelling(typed: str) -> str:
    """The kind that kubectl would take `deploy` or `statefulsets.apps` for. Any other text is returned as it is."""
    word = typed.lower().removesuffix(".apps").removesuffix(".argoproj.io").removesuffix(".v1")
    for kind in WORKLOAD_KINDS:
        if kind.abbreviation and word in (kind.abbreviation, kind.name.lower(), f"{kind.name.lower()}s"):
            return kind.name
    return typed
