"""Where each known operator reads its pods' placement. To add an operator, add an entry to OPERATORS."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from placement.engine.cluster.objects import Owner, Workload
from placement.engine.constraints.fields import AFFINITY, CONSTRAINTS, NODE_SELECTOR, TEMPLATE_FIELDS


class Item(NamedTuple):
    """A step of a path that picks, from a list, the entry with this `name`."""

    name: str


Path = tuple[str | Item, ...]

# Whoever creates a workload chooses its owner references and labels, and these end up in addresses and commands.
_CUSTOM_API_VERSION = re.compile(r"[a-z0-9][a-z0-9-]*(\.[a-z0-9-]+)+/[a-z0-9]+")
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9.-]*")


def path(dotted: str) -> Path:
    """Parses a path such as `spec.nodeSets.*.podTemplate`, in which `*` is the workload's entry of the list."""
    return tuple(Item("") if step == "*" else step for step in dotted.split("."))


def spelled(steps: Path) -> str:
    return "".join(f"[{step.name}]" if isinstance(step, Item) else f".{step}" for step in steps).removeprefix(".")


@dataclass(frozen=True)
class Field:
    """One part of a pod spec, and the field of the custom resource from which the operator fills it."""

    in_pod: Path
    at: Path
    # A setting that goes with it, to stop the operator from adding rules of its own.
    along_with: tuple[Path, object] | None = None
    # A field that the operator lays over this one. Where it is set, it gets the same value.
    overridden_at: Path = ()
    # Whether the field's parent is a pod spec whose schema demands a list of containers, be it empty.
    needs_containers: bool = False
    note: str = ""


@dataclass(frozen=True)
class Operator:
    """One kind of custom resource, and how to get to it from a workload."""

    title: str
    # The workload's owner, as Kind.group.
    owner: str
    fields: tuple[Field, ...]
    # The labels that the workload's pods must have. A blank value stands for any.
    when: Mapping[str, str] = field(default_factory=dict)
    # Where the owner is only a go-between: the Kind.group that holds the setting, and the pod label that names it.
    holder: str = ""
    name_label: str = ""
    # A workload is named <resource><infix><entry of the list>.
    item_infix: str = "-"
    # For an operator that creates pods itself: the labels that select them.
    selects_by: tuple[str, ...] = ()
    # Labels that differ between the workloads of one resource, so that no selector in it may name their values.
    varying_labels: tuple[str, ...] = ()
    # Until this is set, the operator takes the whole of it from the next entry that fits the workload.
    inherits: Path = ()
    note: str = ""
    # What to tell of the resource's other fields, if they are set or the resource could not be read.
    cautions: Mapping[str, str] = field(default_factory=dict)


def _pod_spec(dotted: str, *names: str, needs_containers: bool = False) -> tuple[Field, ...]:
    """Returns fields that have their usual names, below one parent."""
    parent = path(dotted)
    return tuple(
        Field((name,), (*parent, name), needs_containers=needs_containers) for name in names or TEMPLATE_FIELDS
    )


_RABBITMQ_OVERRIDE = path("spec.override.statefulSet.spec.template.spec")
_RABBITMQ = Operator(
    "RabbitMQ's cluster operator",
    "RabbitmqCluster.rabbitmq.com",
    (
        Field((AFFINITY,), path("spec.affinity"), overridden_at=(*_RABBITMQ_OVERRIDE, AFFINITY)),
        Field((NODE_SELECTOR,), (*_RABBITMQ_OVERRIDE, NODE_SELECTOR), needs_containers=True),
        Field(
            (CONSTRAINTS,),
            (*_RABBITMQ_OVERRIDE, CONSTRAINTS),
            along_with=(
                ("metadata", "annotations", "rabbitmq.com/disable-default-topology-spread-constraints"),
                "true",
            ),
            needs_containers=True,
        ),
    ),
)

_POD_SET = "StrimziPodSet.core.strimzi.io"
_KAFKA = "Kafka.kafka.strimzi.io"
_POOL_LABEL = "strimzi.io/pool-name"
_COMPONENT = "strimzi.io/component-type"


def _strimzi(owner: str, holder: str, template: str, when: Mapping[str, str]) -> Operator:
    return Operator(
        "Strimzi",
        owner,
        # Its pod template has no nodeSelector.
        _pod_spec(template, AFFINITY, CONSTRAINTS),
        when=when,
        holder=f"{holder}.kafka.strimzi.io",
        name_label="strimzi.io/cluster",
        selects_by=("strimzi.io/cluster", "strimzi.io/name", _POOL_LABEL) if owner == _POD_SET else (),
    )


_STRIMZI = (
    replace(
        _strimzi(_POD_SET, "KafkaNodePool", "spec.template.pod", {_POOL_LABEL: ""}),
        name_label=_POOL_LABEL,
        inherits=path("spec.template.pod"),
    ),
    replace(
        _strimzi(_POD_SET, "Kafka", "spec.kafka.template.pod", {_COMPONENT: "kafka"}),
        varying_labels=(_POOL_LABEL,),
        note="This applies to every node pool that has no template.pod of its own. The preview covers only this one.",
    ),
    _strimzi(_POD_SET, "Kafka", "spec.zookeeper.template.pod", {_COMPONENT: "zookeeper"}),
    _strimzi(_POD_SET, "KafkaConnect", "spec.template.pod", {"strimzi.io/kind": "KafkaConnect"}),
    _strimzi(_POD_SET, "KafkaMirrorMaker2", "spec.template.pod", {"strimzi.io/kind": "KafkaMirrorMaker2"}),
    _strimzi("KafkaBridge.kafka.strimzi.io", "KafkaBridge", "spec.template.pod", {}),
    _strimzi(_KAFKA, "Kafka", "spec.entityOperator.template.pod", {_COMPONENT: "entity-operator"}),
    _strimzi(_KAFKA, "Kafka", "spec.cruiseControl.template.pod", {_COMPONENT: "cruise-control"}),
    _strimzi(_KAFKA, "Kafka", "spec.kafkaExporter.template.pod", {_COMPONENT: "kafka-exporter"}),
)

_ECK = (
    Operator(
        "ECK",
        "Elasticsearch.elasticsearch.k8s.elastic.co",
        _pod_spec("spec.nodeSets.*.podTemplate.spec"),
        item_infix="-es-",
        cautions={"spec.nodeSets.*.zoneAwareness": "ECK adds its own zone limit, and a zone rule if there is none."},
    ),
    Operator("ECK", "Kibana.kibana.k8s.elastic.co", _pod_spec("spec.podTemplate.spec")),
)

_CLOUDNATIVE_PG = (
    Operator(
        "CloudNativePG",
        "Cluster.postgresql.cnpg.io",
        (
            Field((NODE_SELECTOR,), path("spec.affinity.nodeSelector")),
            Field((AFFINITY, "nodeAffinity"), path("spec.affinity.nodeAffinity")),
            Field((AFFINITY, "podAffinity"), path("spec.affinity.additionalPodAffinity")),
            Field(
                (AFFINITY, "podAntiAffinity"),
                path("spec.affinity.additionalPodAntiAffinity"),
                along_with=(path("spec.affinity.enablePodAntiAffinity"), False),
            ),
            *_pod_spec("spec", CONSTRAINTS),
        ),
        # Without the role, a rule would count the cluster's poolers and jobs too.
        selects_by=("cnpg.io/cluster", "cnpg.io/podRole"),
    ),
    Operator("CloudNativePG", "Pooler.postgresql.cnpg.io", _pod_spec("spec.template.spec", needs_containers=True)),
)

_OF_SHARDS = {
    "spec.shards": "every shard gets this. The preview covers only this one.",
    "spec.shardingStrategy": "the operator may pin each shard to a zone, so keep every shard's zone.",
}
_PROMETHEUS = tuple(
    Operator(
        "the Prometheus operator",
        f"{kind}.monitoring.coreos.com",
        _pod_spec("spec"),
        varying_labels=("operator.prometheus.io/shard",),
        cautions=_OF_SHARDS if kind.startswith("Prometheus") else {},
    )
    for kind in ("Prometheus", "PrometheusAgent", "Alertmanager", "ThanosRuler")
)

_KNATIVE = tuple(
    Operator(
        "Knative",
        "Revision.serving.knative.dev",
        tuple(
            replace(usual, note=f"Knative refuses this unless config-features enables kubernetes.podspec-{flag}.")
            for usual, flag in zip(_pod_spec("spec.template.spec"), map(str.lower, TEMPLATE_FIELDS), strict=True)
        ),
        when={f"serving.knative.dev/{kind.lower()}": ""},
        holder=f"{kind}.serving.knative.dev",
        name_label=f"serving.knative.dev/{kind.lower()}",
        varying_labels=("serving.knative.dev/revisionUID", "serving.knative.dev/revision"),
        note="This makes a new Revision. Those that exist keep their placement.",
        cautions={"spec.template.metadata.name": "give it a new value too, or Knative refuses the change."},
    )
    for kind in ("Service", "Configuration")
)

# Of the entries that fit a workload, the first counts.
OPERATORS = (_RABBITMQ, *_STRIMZI, *_ECK, *_CLOUDNATIVE_PG, *_PROMETHEUS, *_KNATIVE)
# The kinds of workload that are known only through their pods, and can be previewed all the same.
POD_CREATING_KINDS = frozenset(entry.owner.partition(".")[0] for entry in OPERATORS if entry.selects_by)


class Target(NamedTuple):
    """A custom resource that may hold a workload's placement. `operator` is None if its kind has no entry."""

    api_version: str
    kind: str
    namespace: str
    name: str
    operator: Operator | None

    @property
    def kubectl_arguments(self) -> list[str]:
        group, _, version = self.api_version.partition("/")
        return [f"{self.kind.lower()}.{version}.{group}", self.name, "--namespace", self.namespace]


def targets(workload: Workload) -> list[Target]:
    """Returns the resources that may hold the workload's placement, the likeliest first."""
    owner = workload.owner
    if owner is None or workload.template is None or not _CUSTOM_API_VERSION.fullmatch(owner.api_version):
        return []
    pod_labels = workload.template.labels
    version = owner.api_version.partition("/")[2]
    found = []
    for entry in entries_for(owner, pod_labels):
        kind, _, group = (entry.holder or entry.owner).partition(".")
        name = pod_labels.get(entry.name_label, "") if entry.name_label else owner.name
        found.append(Target(f"{group}/{version}", kind, workload.namespace, name, entry))
    if not found:
        found.append(Target(owner.api_version, owner.kind.partition(".")[0], workload.namespace, owner.name, None))
    return [target for target in found if _NAME.fullmatch(target.kind) and _NAME.fullmatch(target.name)]


def entries_for(owner: Owner, pod_labels: Mapping[str, str]) -> list[Operator]:
    """Returns the entries that fit pods with this owner and these labels."""
    kind_and_group = f"{owner.kind}.{owner.api_version.partition('/')[0]}"
    return [entry for entry in OPERATORS if entry.owner == kind_and_group and _has_labels(pod_labels, entry.when)]


def _has_labels(pod_labels: Mapping[str, str], wanted: Mapping[str, str]) -> bool:
    return all(key in pod_labels and value in ("", pod_labels[key]) for key, value in wanted.items())
