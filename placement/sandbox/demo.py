"""A believable three-zone cluster: some workloads are well placed, and the rest each have a known trouble."""

from collections import Counter
from collections.abc import Iterator

from placement.engine.cluster import labels
from placement.engine.cluster.rules import Document
from placement.sandbox import manifests
from placement.sandbox.cluster import Sandbox, is_ready, is_unschedulable
from placement.sandbox.manifests import budget, deployment, spread, stateful_set
from placement.sandbox.processes import wait_for

ZONES = ("a", "b", "c")
_NAMESPACES = ("shop", "payments", "data", "platform", "ml")
# The nodes are in groups, as a cloud's are. No autoscaler runs in the sandbox, so neither is stated to grow.
_GROUP = "kops.k8s.io/instancegroup"


def _nodes() -> Iterator[Document]:
    for zone in ZONES:
        for number in (1, 2, 3):
            extra = {labels.REGION: "demo-1", "pool": "general", _GROUP: "general"}
            yield manifests.node(f"node-{zone}{number}", zone, cpu="8", memory="32Gi", extra_labels=extra)
        extra = {labels.REGION: "demo-1", "pool": "gpu", _GROUP: "gpu"}
        taints = [{"key": "pool", "value": "gpu", "effect": "NoSchedule"}]
        yield manifests.node(f"gpu-{zone}1", zone, cpu="4", memory="32Gi", extra_labels=extra, taints=taints)


def _sound(app: str, *, hard: bool = True) -> list[Document]:
    return [manifests.sound_spread(app, hard=hard), manifests.sound_spread(app, labels.HOSTNAME, hard=False)]


def _stateful_rules(app: str) -> list[Document]:
    return [spread(app, nodeTaintsPolicy="Honor"), spread(app, labels.HOSTNAME, hard=False)]


def _placed_while_only_a_was_up() -> list[Document]:
    return [
        deployment("shop", "checkout", 4, cpu="500m", memory="1Gi"),
        deployment("platform", "webhook-relay", 2, rules=[spread("webhook-relay", "zone", hard=False)]),
    ]


def _placed_while_c_was_down() -> list[Document]:
    return [
        deployment("shop", "catalog", 6, rules=_sound("catalog"), cpu="500m", memory="1Gi"),
        deployment(
            "shop",
            "recommendations",
            6,
            rules=_sound("recommendations", hard=False),
            cpu="250m",
            memory="2Gi",
        ),
        deployment("payments", "ledger", 4, rules=_sound("ledger"), cpu="500m", memory="1Gi"),
        budget("payments", "ledger", "ledger", maxUnavailable=0),
        # Three voters in two zones: the loss of one of them takes the majority.
        stateful_set("data", "zookeeper", 3, rules=_stateful_rules("zookeeper"), cpu="100m"),
    ]


def _from_argo(manifest: Document) -> Document:
    name = manifest["metadata"]["name"]
    manifest["metadata"]["annotations"] = {labels.ARGO_TRACKING: f"platform:apps/Deployment:platform/{name}"}
    return manifest


def _requiring(objective: str, manifest: Document) -> Document:
    manifest["metadata"]["annotations"] = {labels.OBJECTIVE: objective}
    return manifest


def _services() -> list[Document]:
    by_hints = {labels.TOPOLOGY_MODE: "Auto"}
    return [
        manifests.service("shop", "search", trafficDistribution="PreferClose"),
        # Its six pods are in two zones, and all its callers in one of them.
        manifests.service("shop", "catalog", {labels.CALLER: "deployment/checkout"}, trafficDistribution="PreferClose"),
        # Four pods cannot be shared among three zones.
        manifests.service("payments", "ledger", by_hints),
        manifests.service("shop", "cart"),
        manifests.service("shop", "storefront"),
        manifests.service("platform", "ingress", type="NodePort", externalTrafficPolicy="Local"),
    ]


def _placed_with_all_zones_up() -> list[Document]:
    on_gpus: Document = {
        "nodeSelector": {"pool": "gpu"},
        "tolerations": [{"key": "pool", "operator": "Exists"}],
    }
    by_tier = [spread("", hard=False, max_skew=2, labelSelector={"matchLabels": {"tier": "worker"}})]
    return [
        _requiring(
            "keep=50% recover=10m",
            deployment("shop", "storefront", 6, rules=_sound("storefront"), cpu="750m", memory="2Gi"),
        ),
        budget("shop", "storefront", "storefront", maxUnavailable=1),
        manifests.autoscaler("shop", "storefront", 18),
        deployment("shop", "search", 3, rules=_sound("search"), cpu="1", memory="4Gi"),
        deployment("shop", "images", 3, rules=_sound("images", hard=False), cpu="250m"),
        _requiring(
            "needs=deployment/checkout",
            deployment("shop", "cart", 6, rules=[spread("cart")], cpu="250m", memory="512Mi"),
        ),
        deployment("shop", "reviews", 3, rules=[spread("review-service")]),
        deployment("shop", "admin", 1),
        deployment("shop", "black-friday", 0, rules=_sound("black-friday")),
        deployment("payments", "gateway", 3, affinity=manifests.apart("gateway"), cpu="500m", memory="1Gi"),
        deployment("payments", "fraud-check", 3, rules=_sound("fraud-check"), cpu="500m", memory="2Gi"),
        budget("payments", "fraud-check", "fraud-check", maxUnavailable=1),
        budget("payments", "fraud-check-legacy", "fraud-check", minAvailable=1),
        deployment(
            "payments",
            "invoices",
            3,
            affinity=manifests.in_zones("a", "b"),
            rules=[manifests.sound_spread("invoices", minDomains=3)],
        ),
        stateful_set("data", "postgres", 3, storage="zonal", rules=_stateful_rules("postgres"), cpu="1", memory="8Gi"),
        budget("data", "postgres", "postgres", minAvailable=2),
        stateful_set("data", "kafka", 3, storage="standard", cpu="500m", memory="4Gi"),
        stateful_set("data", "redis", 3, rules=_stateful_rules("redis"), cpu="250m", memory="2Gi"),
        deployment("platform", "ingress", 3, rules=_sound("ingress"), cpu="500m"),
        deployment("platform", "mailer", 3, rules=by_tier, pod_labels={"tier": "worker"}),
        _from_argo(deployment("platform", "exporter", 3, pod_labels={"tier": "worker"})),
        *(stateful_set("data", f"ingester-zone-{zone}", 2, affinity=manifests.in_zones(zone)) for zone in ZONES),
        manifests.workload("DaemonSet", "platform", "log-agent", None, cpu="50m"),
        manifests.job("data", "nightly-backup"),
        *_services(),
        deployment("ml", "inference", 3, rules=_sound("inference"), cpu="2", memory="8Gi", **on_gpus),
    ]


def _create_and_wait(sandbox: Sandbox, objects: list[Document]) -> None:
    sandbox.create(*objects)
    workloads = [manifest for manifest in objects if "replicas" in manifest["spec"]]

    def placed() -> bool:
        settled = [pod for pod in sandbox.pods("") if is_ready(pod) or is_unschedulable(pod)]
        pods_by_app = Counter(pod["metadata"]["labels"]["app"] for pod in settled)
        return all(pods_by_app[workload["metadata"]["name"]] == workload["spec"]["replicas"] for workload in workloads)

    wait_for(placed, "the demo's pods to be placed", timeout=180, interval=0.3)


def populate(sandbox: Sandbox) -> None:
    """Fills the sandbox one zone at a time, so that skew arises as in life: pods are placed while zones are away."""
    sandbox.create(*({"kind": "Namespace", "metadata": {"name": name}} for name in _NAMESPACES))
    sandbox.create(manifests.storage_class("zonal"), manifests.storage_class("standard", waits=False))
    stages = (_placed_while_only_a_was_up(), _placed_while_c_was_down(), _placed_with_all_zones_up())
    for zone, objects in zip(ZONES, stages, strict=True):
        sandbox.create(*(node for node in _nodes() if node["metadata"]["labels"][labels.ZONE] == zone))
        _create_and_wait(sandbox, objects)
