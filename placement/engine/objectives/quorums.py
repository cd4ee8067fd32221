"""Recognises the workloads that stop working once they have lost a majority."""

from collections.abc import Mapping

from placement.engine.cluster.objects import Pod, Workload
from placement.engine.scheduler import budgets
from placement.engine.scheduler.state import ClusterState

SMALLEST = 3
_NAMING_LABELS = ("app.kubernetes.io/name", "app", "k8s-app", "name", "application")
_ROLE_LABELS = ("app.kubernetes.io/component", "component")
# By the value of one of those labels.
_PRODUCTS = {
    "clickhouse-keeper": "ClickHouse Keeper",
    "cockroachdb": "CockroachDB",
    "consul": "Consul",
    "cp-zookeeper": "ZooKeeper",
    "etcd": "etcd",
    "galera": "Galera",
    "kafka": "Kafka",
    "mariadb-galera": "Galera",
    "minio": "MinIO",
    "mongod": "MongoDB",
    "mongodb": "MongoDB",
    "nats": "NATS",
    "openbao": "OpenBao",
    "pxc": "Galera",
    "rabbitmq": "RabbitMQ",
    "rabbitmq-ha": "RabbitMQ",
    "redis-ha": "Redis Sentinel",
    "redis-sentinel": "Redis Sentinel",
    "redpanda": "Redpanda",
    "tikv": "TiKV",
    "vault": "Vault",
    "yb-master": "YugabyteDB",
    "zk": "ZooKeeper",
    "zookeeper": "ZooKeeper",
}
# By the kind of the workload's owner.
_OPERATORS = {
    "CrdbCluster": "CockroachDB",
    "Etcd": "etcd",
    "EtcdCluster": "etcd",
    "InnoDBCluster": "MySQL Group Replication",
    "Kafka": "Kafka",
    "MongoDBCommunity": "MongoDB",
    "NatsCluster": "NATS",
    "RabbitmqCluster": "RabbitMQ",
    "Vault": "Vault",
    "ZookeeperCluster": "ZooKeeper",
}
# By a label that an operator puts on the pods.
_OPERATORS_LABELS = {
    ("elasticsearch.k8s.elastic.co/node-master", "true"): "Elasticsearch",
    ("strimzi.io/kind", "Kafka"): "Kafka",
    ("strimzi.io/controller-role", "true"): "Kafka",
}
# Charts give the product's name to these too, which run beside its voters.
_HELPERS = frozenset(
    ("agent", "backup", "box", "client", "console", "controller", "csi", "exporter", "gateway", "haproxy", "injector",
     "metrics", "mongos", "operator", "provisioning", "proxy", "sync", "ui", "webhook")
)  # fmt: skip


def why(state: ClusterState, workload: Workload, labels: Mapping[str, str], example: Pod | None) -> str:
    """Says how the workload is known to be a quorum, or returns a blank."""
    if workload.replicas < SMALLEST:
        return ""
    if product := _product(workload, labels):
        return f"It is {product}, which needs a majority."
    if workload.traits.has_ordinals and example:
        for budget in state.budgets_of(example):
            status = budgets.status(state, budget)
            if status.workloads == (workload.key,) and workload.replicas // 2 < status.required:
                return f"Its disruption budget {budgets.describe(budget)} asks for a majority."
    return ""


def _product(workload: Workload, labels: Mapping[str, str]) -> str | None:
    # Helpers run as Deployments. Of other kinds, the name proves nothing: Kafka's voters are called controllers.
    if workload.traits.template_hash_label:
        words = "-".join((workload.name, *(labels.get(label, "") for label in _ROLE_LABELS))).split("-")
        if not _HELPERS.isdisjoint(words):
            return None
    for label in (*_NAMING_LABELS, *_ROLE_LABELS):
        if product := _PRODUCTS.get(labels.get(label, "").lower()):
            return product
    for (label, value), product in _OPERATORS_LABELS.items():
        if labels.get(label) == value:
            return product
    owner_kind = workload.owner.kind if workload.owner else workload.kind
    return _OPERATORS.get(owner_kind) or _PRODUCTS.get(workload.name)
