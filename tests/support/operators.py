"""Custom resources with the shapes that the known operators give theirs, and the workloads made from them."""

from typing import NamedTuple

from placement.sandbox import manifests as m

RULES = "topologySpreadConstraints"
ANY = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
TEXT, NUMBER = {"type": "string"}, {"type": "integer"}


def having(**properties):
    return {"type": "object", "properties": properties}


def list_of(entry):
    return {"type": "array", "items": entry}


def below(dotted, schema):
    for step in reversed(dotted.split(".")):
        schema = having(**{step: schema})
    return schema


RULE = having(
    maxSkew=NUMBER,
    topologyKey=TEXT,
    whenUnsatisfiable=TEXT,
    labelSelector=ANY,
    nodeTaintsPolicy=TEXT,
    matchLabelKeys=list_of(TEXT),
)
AFFINITY = having(nodeAffinity=ANY, podAffinity=ANY, podAntiAffinity=ANY)
PLACEMENT = {"affinity": AFFINITY, RULES: list_of(RULE)}
POD_SPEC = having(**PLACEMENT, containers=list_of(ANY)) | {"required": ["containers"]}


class Operated(NamedTuple):
    """A resource named `main`. `rules_at` and `zones_at` lead to its spread rules and its node affinity."""

    api_version: str
    kind: str
    schema: dict
    spec: dict
    workload_kind: str
    workload_name: str
    rules_at: str
    zones_at: str
    pod_labels: dict = {}
    # The go-between that owns the workload or its pods, if the resource itself does not.
    owner: dict | None = None

    def resource(self):
        return {"apiVersion": self.api_version, "kind": self.kind, "metadata": {"name": "main"}, "spec": self.spec}

    def manifest(self, namespace, uid="1", **more):
        """Its workload with no replicas, or one pod where the operator creates pods itself."""
        if self.workload_kind in ("Deployment", "StatefulSet"):
            made = m.workload(self.workload_kind, namespace, self.workload_name, 0, pod_labels=self.pod_labels, **more)
            made["spec"]["selector"]["matchLabels"] |= self.pod_labels
        else:
            made = m.pod(namespace, f"{self.workload_name}-1", pod_labels=self.pod_labels, **more)
        owner = self.owner or {"apiVersion": self.api_version, "kind": self.kind, "name": "main"}
        made["metadata"]["ownerReferences"] = [owner | {"uid": uid, "controller": True}]
        return made


RABBITMQ = Operated(
    "rabbitmq.com/v1beta1",
    "RabbitmqCluster",
    having(affinity=AFFINITY, override=below("statefulSet.spec.template.spec", POD_SPEC)),
    {"override": {"statefulSet": {"spec": {"template": {"spec": {"containers": [{"name": "sidecar"}]}}}}}},
    "StatefulSet",
    "main-server",
    "override.statefulSet.spec.template.spec",
    "affinity",
)
STRIMZI = Operated(
    "kafka.strimzi.io/v1",
    "KafkaNodePool",
    having(replicas=NUMBER, roles=list_of(TEXT), storage=ANY, template=below("pod", having(**PLACEMENT))),
    {"replicas": 1, "roles": ["broker"], "storage": {"type": "ephemeral"}},
    "StrimziPodSet",
    "events-main",
    "template.pod",
    "template.pod.affinity",
    {
        "strimzi.io/cluster": "events",
        "strimzi.io/name": "events-kafka",
        "strimzi.io/pool-name": "main",
        "strimzi.io/component-type": "kafka",
    },
    {"apiVersion": "core.strimzi.io/v1", "kind": "StrimziPodSet", "name": "events-main"},
)
ECK = Operated(
    "elasticsearch.k8s.elastic.co/v1",
    "Elasticsearch",
    having(version=TEXT, nodeSets=list_of(having(name=TEXT, count=NUMBER, podTemplate=ANY))),
    {"version": "9.0.0", "nodeSets": [{"name": "cold", "count": 1}, {"name": "hot", "count": 3}]},
    "StatefulSet",
    "main-es-hot",
    "nodeSets.1.podTemplate.spec",
    "nodeSets.1.podTemplate.spec.affinity",
)
CLOUDNATIVE_PG = Operated(
    "postgresql.cnpg.io/v1",
    "Cluster",
    having(
        instances=NUMBER,
        affinity=having(nodeAffinity=having(requiredDuringSchedulingIgnoredDuringExecution=ANY)),
        **{RULES: list_of(RULE)},
    ),
    {"instances": 1},
    "Cluster",
    "main",
    "",
    "affinity",
    {"cnpg.io/cluster": "main", "cnpg.io/podRole": "instance"},
)
PROMETHEUS = Operated(
    "monitoring.coreos.com/v1",
    "Prometheus",
    having(shards=NUMBER, **PLACEMENT),
    {"shards": 2},
    "StatefulSet",
    "prometheus-main",
    "",
    "affinity",
    {"operator.prometheus.io/shard": "0"},
)
KNATIVE = Operated(
    "serving.knative.dev/v1",
    "Service",
    below("template.spec", having(containers=list_of(ANY), affinity=ANY, **{RULES: list_of(ANY)})),
    {"template": {"spec": {"containers": [{"image": "example.invalid/app:1"}]}}},
    "Deployment",
    "main-00001-deployment",
    "template.spec",
    "template.spec.affinity",
    {"serving.knative.dev/service": "main", "serving.knative.dev/revisionUID": "r1"},
    {"apiVersion": "serving.knative.dev/v1", "kind": "Revision", "name": "main-00001"},
)
UNKNOWN = Operated(
    "example.invalid/v1",
    "Store",
    having(proxy=having(**PLACEMENT), backend=having(size=NUMBER, **PLACEMENT)),
    {"backend": {"size": 3}},
    "StatefulSet",
    "main-backend",
    "backend",
    "backend.affinity",
)
EVERY = (RABBITMQ, STRIMZI, ECK, CLOUDNATIVE_PG, PROMETHEUS, KNATIVE, UNKNOWN)
