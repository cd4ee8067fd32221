"""The few fields of Kubernetes' objects that are read. The decoders skip everything else without building it."""

from datetime import datetime
from typing import Annotated, Any, Generic, TypeVar

from msgspec import Meta, Raw, Struct, field

from placement.engine.cluster.objects import Toleration
from placement.engine.cluster.rules import Natural
from placement.kube import shapes
from placement.kube.numbering import numbered
from placement.kube.shapes import Shaped

T = TypeVar("T")
Json = dict[str, Any]
Quantities = dict[str, shapes.Quantity]
LabelSelector = Annotated[Json, Shaped(shapes.LabelSelector)]

numbered(key=1, operator=2, value=3, effect=4, toleration_seconds=5)(Toleration)


@numbered()
class Wire(Struct, rename="camel", omit_defaults=True, frozen=True, gc=False):
    pass


@numbered(kind=1, name=3, api_version=5, controller=6)
class OwnerReference(Wire, frozen=True):
    kind: shapes.OwnerKind
    name: shapes.OwnerName
    api_version: shapes.Name = ""
    controller: bool | None = None


@numbered(
    ("name", "uid", "resource_version", "creation_timestamp"),
    name=1,
    namespace=3,
    uid=5,
    resource_version=6,
    generation=7,
    creation_timestamp=8,
    deletion_timestamp=9,
    labels=11,
    annotations=12,
    owner_references=13,
)
class Metadata(Wire, frozen=True):
    name: shapes.Name = ""
    namespace: shapes.NamespaceName = ""
    uid: Annotated[str, Meta(max_length=64)] = ""
    resource_version: str = ""
    generation: shapes.Generation = 0
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    labels: shapes.Labels | None = None
    annotations: dict[str, str] | None = None
    owner_references: list[OwnerReference] | None = None


@numbered(metadata=1)
class Object(Wire, frozen=True):
    metadata: Metadata


@numbered(type=1, status=2, last_transition_time=4, reason=5, message=6)
class Condition(Wire, frozen=True):
    type: str
    status: str
    reason: str = ""
    message: str = ""
    last_transition_time: datetime | None = None


@numbered(limits=1, requests=2)
class Resources(Wire, frozen=True):
    requests: Quantities | None = None
    limits: Quantities | None = None


@numbered(host_port=2, container_port=3, protocol=4, host_ip=5)
class Port(Wire, frozen=True):
    container_port: Natural = 0
    host_port: Natural = 0
    protocol: str = "TCP"
    host_ip: str = field(default="", name="hostIP")


@numbered(name=1, ports=6, resources=8, restart_policy=24)
class Container(Wire, frozen=True):
    name: str = ""
    resources: Resources | None = None
    ports: list[Port] | None = None
    restart_policy: str = ""


@numbered(access_modes=1, volume_name=3, storage_class_name=5)
class ClaimSpec(Wire, frozen=True):
    storage_class_name: str | None = None
    volume_name: str = ""
    access_modes: list[str] | None = None


@numbered(metadata=1, spec=2)
class Claim(Wire, frozen=True):
    metadata: Metadata = Metadata()
    spec: ClaimSpec = ClaimSpec()


@numbered(claim_name=1)
class ClaimReference(Wire, frozen=True):
    claim_name: str


@numbered(volume_claim_template=1)
class Ephemeral(Wire, frozen=True):
    volume_claim_template: Claim = Claim()


@numbered(("name",), name=1, host_path=(2, 1), empty_dir=(2, 2), persistent_volume_claim=(2, 10), ephemeral=(2, 29))
class PodVolume(Wire, frozen=True):
    name: str = ""
    persistent_volume_claim: ClaimReference | None = None
    ephemeral: Ephemeral | None = None
    empty_dir: Wire | None = None
    host_path: Wire | None = None


@numbered(run_as_user=2)
class SecurityContext(Wire, frozen=True):
    run_as_user: int | None = None


@numbered(
    ("node_name", "volumes"),
    volumes=1,
    containers=2,
    termination_grace_period_seconds=4,
    dns_policy=6,
    node_selector=7,
    node_name=10,
    host_network=11,
    security_context=14,
    affinity=18,
    scheduler_name=19,
    init_containers=20,
    tolerations=22,
    priority_class_name=24,
    priority=25,
    preemption_policy=31,
    overhead=32,
    topology_spread_constraints=33,
    scheduling_gates=38,
    resource_claims=39,
    resources=40,
)
class PodSpec(Wire, frozen=True):
    node_name: shapes.Name = ""
    node_selector: dict[str, str] | None = None
    affinity: Annotated[Json, Shaped(shapes.Affinity)] | None = None
    topology_spread_constraints: list[Annotated[Json, Shaped(shapes.SpreadConstraint)]] | None = None
    tolerations: list[Toleration] | None = None
    containers: list[Container] | None = None
    init_containers: list[Container] | None = None
    resources: Resources | None = None
    overhead: Quantities | None = None
    volumes: list[PodVolume] | None = None
    host_network: bool = False
    priority: shapes.Int32 = 0
    preemption_policy: str = ""
    scheduler_name: str = ""
    scheduling_gates: list[Wire] | None = None
    resource_claims: list[Wire] | None = None
    security_context: SecurityContext | None = None
    dns_policy: str = ""
    termination_grace_period_seconds: int | None = None
    priority_class_name: str = ""


@numbered(phase=1, conditions=2, start_time=7)
class PodStatus(Wire, frozen=True):
    phase: str = "Pending"
    conditions: list[Condition] | None = None
    start_time: datetime | None = None


@numbered(spec=2, status=3)
class Pod(Object, frozen=True):
    spec: PodSpec = PodSpec()
    status: PodStatus = PodStatus()


class Template(Wire, frozen=True):
    """It has no numbers, and so the kinds that hold one are read as JSON.

    Revisions, stored history and the gate compare digests of the whole spec, with the fields that we do not know. Those
    digests must also be had from a manifest, which protobuf's numbers cannot be matched with.
    """

    metadata: Metadata = Metadata()
    spec: Annotated[Raw, Shaped(PodSpec)] = Raw(b"{}")


class RollingUpdate(Wire, frozen=True):
    max_surge: shapes.Amount = "25%"
    max_unavailable: shapes.Amount | None = None
    partition: Natural = 0


class Strategy(Wire, frozen=True):
    type: str = "RollingUpdate"
    rolling_update: RollingUpdate | None = None


class Ordinals(Wire, frozen=True):
    start: Natural = 0


class WorkloadSpec(Wire, frozen=True):
    replicas: Natural = 1
    selector: LabelSelector | None = None
    template: Template = Template()
    strategy: Strategy | None = None
    update_strategy: Strategy | None = None
    paused: bool = False
    min_ready_seconds: Natural = 0
    pod_management_policy: str = ""
    ordinals: Ordinals = Ordinals()
    volume_claim_templates: list[Claim] | None = None


class WorkloadStatus(Wire, frozen=True):
    observed_generation: int = 0
    replicas: shapes.Int32 = 0
    available_replicas: shapes.Int32 = 0
    update_revision: str = ""


class ManagedPodSpec(Wire, frozen=True):
    node_selector: Json | None = field(default=None, name="f:nodeSelector")
    affinity: Json | None = field(default=None, name="f:affinity")
    topology_spread_constraints: Json | None = field(default=None, name="f:topologySpreadConstraints")


class ManagedTemplate(Wire, frozen=True):
    spec: ManagedPodSpec = field(default=ManagedPodSpec(), name="f:spec")


class ManagedStrategy(Wire, frozen=True):
    rolling_update: Json | None = field(default=None, name="f:rollingUpdate")


class ManagedSpec(Wire, frozen=True):
    template: ManagedTemplate = field(default=ManagedTemplate(), name="f:template")
    strategy: ManagedStrategy = field(default=ManagedStrategy(), name="f:strategy")
    replicas: Wire | None = field(default=None, name="f:replicas")


class ManagedTree(Wire, frozen=True):
    spec: ManagedSpec = field(default=ManagedSpec(), name="f:spec")


class ManagedFields(Wire, frozen=True):
    manager: str = ""
    operation: str = ""
    subresource: str = ""
    time: Annotated[str, Meta(max_length=40)] = ""
    fields_v1: ManagedTree = ManagedTree()


class ManagedMetadata(Metadata, frozen=True):
    managed_fields: list[ManagedFields] | None = None


class Workload(Object, frozen=True):
    metadata: ManagedMetadata
    spec: WorkloadSpec = WorkloadSpec()
    status: WorkloadStatus = WorkloadStatus()


@numbered(resource_version=2, next_page=3, remaining_item_count=4)
class ListMetadata(Wire, frozen=True):
    resource_version: str = ""
    next_page: str = field(default="", name="continue")
    remaining_item_count: int = 0


class Page(Wire, Generic[T], frozen=True):
    metadata: ListMetadata
    items: list[T] | None = None


@numbered(resource_version=6)
class Version(Wire, frozen=True):
    resource_version: str = ""


@numbered(metadata=1)
class Versioned(Wire, frozen=True):
    """The one thing that the API server sets on every object, however malformed the rest."""

    metadata: Version


class Event(Wire, frozen=True):
    type: str
    object: Raw
