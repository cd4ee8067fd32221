"""What placement needs to know of each kind of Kubernetes object."""

from enum import StrEnum
from typing import NamedTuple

from placement.engine.cluster import kinds
from placement.engine.cluster import labels as known
from placement.engine.cluster.rules import Document, Natural, PodTerm, Rules, Value
from placement.engine.cluster.selectors import Selector

DEFAULT_SCHEDULER = "default-scheduler"
SYSTEM_PRIORITY = 2_000_000_000


class Key(NamedTuple):
    """A workload's identity within its cluster."""

    namespace: str
    kind: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.kind.lower()}/{self.name}"


class Object(Value, frozen=True):
    namespace: str
    name: str


class Owner(Value, frozen=True):
    kind: str
    name: str
    # Only for a custom kind, whose objects cannot be found without it.
    api_version: str = ""


class Taint(Value, frozen=True):
    key: str
    effect: str
    value: str = ""

    def __str__(self) -> str:
        return f"{self.key}={self.value}:{self.effect}" if self.value else f"{self.key}:{self.effect}"


class Toleration(Value, frozen=True, rename="camel"):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""
    toleration_seconds: int | None = None

    def tolerates(self, taint: Taint) -> bool:
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        return self.operator == "Exists" or self.value == taint.value


class HostPort(Value, frozen=True):
    port: int
    protocol: str = "TCP"
    ip: str = "0.0.0.0"


class Node(Object, frozen=True):
    labels: dict[str, str] = {}
    taints: tuple[Taint, ...] = ()
    allocatable: dict[str, int] = {}
    cordoned: bool = False
    ready: bool = True
    # The scheme of its provider ID, such as "azure".
    provider: str = ""
    uid: str = ""
    # It is not ready, and its status shows no sign that it ever was.
    looks_new: bool = False
    # For a node that is yet to be added: a present one that it will be like.
    like: str = ""

    @property
    def zone(self) -> str:
        return self.labels.get(known.ZONE) or self.labels.get(known.LEGACY_ZONE) or known.NO_ZONE

    @property
    def region(self) -> str:
        return self.labels.get(known.REGION) or self.labels.get(known.LEGACY_REGION) or ""

    @property
    def in_fault_domain(self) -> bool:
        """Whether its zone label names only a rack. Azure numbers those, and calls real zones `<region>-<number>`."""
        if not self.zone.isdecimal():
            return False
        return self.provider == "azure" or any(key.startswith(known.AKS_PREFIX) for key in self.labels)


class NodePool(Object, frozen=True):
    """Karpenter's. In `limits` and `used`, CPU is in millicores, and "nodes" counts the nodes."""

    requirements: Selector = ()
    labels: dict[str, str] = {}
    taints: tuple[Taint, ...] = ()
    limits: dict[str, int] = {}
    used: dict[str, int] = {}
    weight: int = 0
    # Why Karpenter adds no node to it for a Pending pod: it is not ready, is being deleted, or has fixed replicas.
    stopped: str = ""


class PodSpec(Value, frozen=True, cache_hash=True):
    """Shared by all pods of one template. CPU is in millicores, every other resource in its own unit."""

    rules: Rules = Rules()
    requests: tuple[tuple[str, int], ...] = ()
    # CPU and memory as the scheduler scores them, with its stand-in amounts for absent requests.
    scored_requests: tuple[int, int] = (100, 200 * 2**20)
    tolerations: tuple[Toleration, ...] = ()
    host_ports: tuple[HostPort, ...] = ()
    priority: int = 0
    preempts: bool = True
    scheduler: str = DEFAULT_SCHEDULER
    gated: bool = False
    resource_claims: bool = False
    local_storage: bool = False
    # (volume name, storage class) of each generic ephemeral volume; None is the default class.
    ephemeral_volumes: tuple[tuple[str, str | None], ...] = ()
    uses_cluster_dns: bool = True
    # How long it may take to stop, and so keep a pod that has preempted it waiting.
    grace_seconds: int = 30
    priority_class: str = ""


class Pod(Object, frozen=True):
    uid: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    spec: PodSpec = PodSpec()
    claims: tuple[str, ...] = ()
    # Storage classes of claims that will be created together with this pod, which does not exist yet.
    new_claims: tuple[str | None, ...] = ()
    controller: Owner | None = None
    node: str = ""
    phase: str = "Pending"
    ready: bool = False
    terminating: bool = False
    # The scheduler's own message while it cannot place the pod.
    unschedulable: str = ""
    created: float = 0
    # From being placed until it last turned ready, if it is ready and its conditions say when.
    start_seconds: int | None = None
    # When its kubelet took it on; 0 if none has.
    started: float = 0

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def active(self) -> bool:
        return not (self.terminating or self.finished)


class Strategy(Value, frozen=True):
    type: str = "RollingUpdate"
    max_surge: int | str = "25%"
    max_unavailable: int | str = "25%"
    paused: bool = False
    partition: int = 0
    ordered: bool = False
    first_ordinal: int = 0
    min_ready_seconds: int = 0
    # Of an Argo Rollout: each step's share of new pods in percent, or else that all old pods outlast all the steps.
    canary_weights: tuple[int, ...] = ()
    keeps_old_pods: bool = False


class Status(Value, frozen=True):
    observed: bool = True
    total: int = 0
    available: int = 0
    revision: str = ""


class FieldOwner(Value, frozen=True):
    """One entry of managedFields, with the paths that it holds within the placement fields."""

    manager: str
    applies: bool = False
    time: str = ""
    paths: tuple[str, ...] = ()


class Workload(Object, frozen=True):
    """A Deployment, StatefulSet or Argo Rollout, or any other top owner, known only through its pods."""

    kind: str = kinds.DEPLOYMENT
    uid: str = ""
    generation: int = 0
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    replicas: Natural = 0
    selector: Document | None = None
    template: Pod | None = None
    template_digest: str = ""
    # The fields that Zonewise may change, as a partial manifest.
    placement: Document = {}
    claim_templates: tuple[tuple[str, str | None], ...] = ()
    strategy: Strategy = Strategy()
    status: Status = Status()
    owner: Owner | None = None
    containers: tuple[str, ...] = ()
    field_owners: tuple[FieldOwner, ...] = ()
    # Field managers that will put the replica count back when they next run.
    replica_managers: tuple[str, ...] = ()
    # The user that the template's own security context gives to every container.
    run_as_user: int | None = None
    # False if how many pods it wants could not be read. `replicas` is then the number that it has.
    replicas_known: bool = True
    # The Deployment whose template it runs, having none of its own.
    template_from: str = ""
    # Unlike `template_digest`, this is equal for a manifest and for the server's copy of it, which has defaults added.
    content_digest: str = ""

    @property
    def key(self) -> Key:
        return Key(self.namespace, self.kind, self.name)

    @property
    def traits(self) -> kinds.WorkloadKind:
        """What workloads of its kind do."""
        return kinds.of(self.kind)

    @property
    def editable(self) -> bool:
        return self.template is not None


class ReplicaSet(Object, frozen=True):
    owner: Owner | None = None
    replicas: int = 0
    revision: int = 0
    template_digest: str = ""
    template_hash: str = ""


class CustomOwner(Object, frozen=True):
    """An object of a custom kind that owns pods, of which only the wanted count is read."""

    kind: str
    uid: str = ""
    generation: int = 0
    replicas: Natural | None = None
    # Whether the count has been looked for in its scale subresource, at this generation.
    scale_asked: bool = False


class BatchJob(Object, frozen=True):
    owner: Owner | None = None
    # How many more pods may fail before the Job does. None is no limit.
    retries_left: int | None = None
    retries_per_index: int | None = None
    # How many more indexes may fail before the others are stopped too.
    index_failures_left: int | None = None
    # What its pod failure policy does about a disrupted pod: Count, Ignore, FailIndex or FailJob.
    on_disruption: str = "Count"
    # Whether a pod is replaced only once it has ended, and not as soon as it is terminating.
    waits_for_pods_to_end: bool = False


class Namespace(Object, frozen=True):
    labels: dict[str, str] = {}
    # Whether OpenShift has given it a range of users, from which its containers get theirs.
    assigns_users: bool = False
    # The line in its objective annotation, if it has one.
    objective: str | None = None


class Routing(StrEnum):
    """How a Service asks for its requests to be kept close."""

    NONE = "none"
    PREFER_CLOSE = "PreferClose"
    PREFER_SAME_ZONE = "PreferSameZone"
    PREFER_SAME_NODE = "PreferSameNode"
    AUTO = "Auto"
    # The internal traffic policy, and the external one.
    LOCAL = "Local"
    EXTERNAL_LOCAL = "ExternalLocal"
    # A value that Kubernetes leaves to a network plugin.
    OTHER = "other"

    @property
    def is_by_zone(self) -> bool:
        return self in _BY_ZONE

    @property
    def setting(self) -> str:
        """How a manifest asks for a routing by zone."""
        return f"{known.TOPOLOGY_MODE}: Auto" if self is Routing.AUTO else f"trafficDistribution: {self}"


_BY_ZONE = {Routing.PREFER_CLOSE, Routing.PREFER_SAME_ZONE, Routing.PREFER_SAME_NODE, Routing.AUTO}


class Service(Object, frozen=True):
    selector: Selector | None = None
    routing: Routing = Routing.NONE
    headless: bool = False
    external_local: bool = False
    # With `publishNotReadyAddresses`, every pod that it selects gets requests.
    serves_unready: bool = False
    # The workload that its annotation names as the one that calls it, as typed.
    caller: str = ""
    # Of the type ExternalName, which is only a name in DNS.
    is_alias: bool = False

    @property
    def sends_to_pods(self) -> bool:
        """Without a selector its endpoints are kept by someone else, and are not read."""
        return bool(self.selector) and not self.is_alias


class PodWebhook(Value, frozen=True):
    """An admission webhook that is asked about new pods, and refuses them while its Service does not answer."""

    name: str
    service_namespace: str
    service_name: str
    namespace_selector: Selector = ()
    object_selector: Selector = ()
    # Whether it has match conditions, which are not evaluated.
    conditional: bool = False


class WebhookConfiguration(Object, frozen=True):
    webhooks: tuple[PodWebhook, ...] = ()


class CSINode(Object, frozen=True):
    # The in-tree volume plugins whose work CSI drivers have taken over on the node of this name.
    migrated_plugins: tuple[str, ...] = ()
    # Each CSI driver that limits the volumes attached to the node, with that limit.
    attach_limits: tuple[tuple[str, int], ...] = ()


class Volume(Object, frozen=True):
    node_terms: tuple[Selector, ...] | None = None
    zone_labels: Selector = ()
    # Its in-tree plugin, if `migrated_terms` take the place of `node_terms` on nodes where that is migrated to CSI.
    plugin: str = ""
    migrated_terms: tuple[Selector, ...] | None = None
    # The CSI driver toward whose attach limit it counts, if any, and what that driver calls it.
    driver: str = ""
    handle: str = ""


class Claim(Object, frozen=True):
    volume: str = ""
    storage_class: str = ""
    selected_node: str = ""
    single_pod: bool = False
    # ReadWriteOnce: the scheduler ignores it, yet only one node at a time can mount the volume.
    single_node: bool = True
    deleting: bool = False


class StorageClass(Object, frozen=True):
    provisioner: str = ""
    waits_for_consumer: bool = False
    allowed_topologies: tuple[Selector, ...] | None = None
    default: bool = False
    created: float = 0


class Budget(Object, frozen=True):
    selector: Selector | None = None
    min_available: int | str | None = None
    max_unavailable: int | str | None = None


class HorizontalPodAutoscaler(Object, frozen=True):
    target: Owner = Owner("", "")
    min_replicas: int = 1
    max_replicas: int = 1


class UnreadableObject(Object, frozen=True):
    """An object that exists, but could not be decoded. It is kept apart from the others of its kind."""

    kind: str
    # Its kind's name in a snapshot.
    mirrored_as: str
    # The path of the field at fault, and what is wrong with it.
    cause: str
    # The parts that tell which workloads it can concern. Each is None if it could not be read either.
    labels: dict[str, str] | None = None
    # Its controller, if it has one.
    owners: tuple[Owner, ...] | None = None
    # The node on which a pod takes up room; blank for none.
    node: str | None = None
    pod_terms: tuple[PodTerm, ...] | None = None
    selector: Selector | None = None

    def __str__(self) -> str:
        return f"{self.kind} {self.name} cannot be read ({self.cause})"


def scaled(amount: int | str, total: int, *, round_up: bool) -> int:
    """A number or a percentage of `total`, as Kubernetes resolves it."""
    if isinstance(amount, int):
        return amount
    share = int(amount.rstrip("%")) * total
    return -(-share // 100) if round_up else share // 100
