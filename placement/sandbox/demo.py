"""A believable three-zone cluster in which every pod is ready, and which would not ride out the loss of zone a.

Four faults fail it: a quorum, a webhook, a rule that blocks recovery and an overloaded Service. Placement can mend each
of them. The other workloads meet their objectives, although many have a lesser trouble to find.
"""

from collections import Counter
from collections.abc import Iterator

from placement.engine.cluster import labels
from placement.engine.cluster.kinds import DEPLOYMENT, STATEFUL_SET
from placement.engine.cluster.rules import PREFERRED, Document
from placement.sandbox import manifests
from placement.sandbox.cluster import Sandbox, is_ready
from placement.sandbox.manifests import budget, deployment, spread, stateful_set
from placement.sandbox.processes import wait_for
from placement.sandbox.webhooks import PodWebhook

ZONES = ("a", "b", "c")
_NAMESPACES = ("shop", "payments", "data", "platform", "ml")
# The nodes are in groups, as a cloud's are. No autoscaler runs in the sandbox, so neither is stated to grow.
_GROUP = "kops.k8s.io/instancegroup"
_WEBHOOK = "policy-webhook"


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


def _rather_apart(app: str) -> Document:
    """Returns a wish for other zones, so that an app whose spread rule is broken does not fail by chance."""
    term = {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": labels.ZONE}
    return {"podAntiAffinity": {PREFERRED: [{"weight": 100, "podAffinityTerm": term}]}}


def _placed_while_only_a_was_up() -> list[Document]:
    """Three of the four faults. The zone pins outlast an outage, so that only a fix mends them."""
    return [
        # It grows to three voters in two zones, and the loss of one of those takes the majority.
        stateful_set("data", "zookeeper", 2, rules=_stateful_rules("zookeeper"), affinity=manifests.in_zones("a", "b")),
        # While it has no pod, no pod can be created in payments.
        deployment("platform", _WEBHOOK, 3, rules=_sound(_WEBHOOK), affinity=manifests.in_zones("a")),
        # It grows by one pod in each other zone, which then takes all the requests of its zone alone.
        _requiring("keep=4", deployment("shop", "catalog", 4, rules=_sound("catalog"), cpu="500m", memory="1Gi")),
    ]


def _placed_while_c_was_down() -> list[Document]:
    return [
        deployment("shop", "checkout", 4, affinity=_rather_apart("checkout"), cpu="500m", memory="1Gi"),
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
    ]


def _kafka() -> list[Document]:
    """Its storage class puts a disk in any zone. These three were lucky, which matters because no fix moves a disk."""
    claims = []
    for number, zone in enumerate(ZONES):
        claim = manifests.claim("data", f"data-kafka-{number}", "standard")
        claim["metadata"]["annotations"] = {"volume.kubernetes.io/selected-node": f"node-{zone}1"}
        claims.append(claim)
    return [*claims, stateful_set("data", "kafka", 3, storage="standard", cpu="500m", memory="4Gi")]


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
        manifests.service("shop", "catalog", trafficDistribution="PreferClose"),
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
    worker = {"tier": "worker"}
    by_tier = [spread("", hard=False, max_skew=2, labelSelector={"matchLabels": worker})]
    by_missing_key = [spread("webhook-relay", "zone", hard=False)]
    return [
        _requiring(
            "keep=50% recover=10m needs=deployment/cart",
            deployment("shop", "storefront", 6, rules=_sound("storefront"), cpu="750m", memory="2Gi"),
        ),
        budget("shop", "storefront", "storefront", maxUnavailable=1),
        manifests.autoscaler("shop", "storefront", 18),
        deployment("shop", "search", 3, rules=_sound("search"), cpu="1", memory="4Gi"),
        deployment("shop", "images", 3, rules=_sound("images", hard=False), cpu="250m"),
        # The fourth fault: this rule goes on counting a dead zone, and so keeps every replacement Pending.
        _requiring("recover=10m", deployment("shop", "cart", 6, rules=[spread("cart")], cpu="250m", memory="512Mi")),
        deployment("shop", "reviews", 3, rules=[spread("review-service")], affinity=_rather_apart("reviews")),
        deployment("shop", "admin", 1),
        deployment("shop", "black-friday", 0, rules=_sound("black-friday")),
        deployment("payments", "gateway", 3, affinity=manifests.apart("gateway"), cpu="500m", memory="1Gi"),
        _requiring(
            "recover=10m",
            deployment("payments", "fraud-check", 3, rules=_sound("fraud-check"), cpu="500m", memory="2Gi"),
        ),
        budget("payments", "fraud-check", "fraud-check", maxUnavailable=1),
        budget("payments", "fraud-check-legacy", "fraud-check", minAvailable=1),
        deployment("payments", "invoices", 2, rules=[manifests.sound_spread("invoices", minDomains=3)]),
        stateful_set("data", "postgres", 3, storage="zonal", rules=_stateful_rules("postgres"), cpu="1", memory="8Gi"),
        budget("data", "postgres", "postgres", minAvailable=2),
        *_kafka(),
        stateful_set("data", "redis", 3, rules=_stateful_rules("redis"), cpu="250m", memory="2Gi"),
        deployment("platform", "ingress", 3, rules=_sound("ingress"), cpu="500m"),
        deployment("platform", "mailer", 3, rules=by_tier, affinity=_rather_apart("mailer"), pod_labels=worker),
        _from_argo(deployment("platform", "exporter", 3, affinity=_rather_apart("exporter"), pod_labels=worker)),
        deployment("platform", "webhook-relay", 2, rules=by_missing_key, affinity=_rather_apart("webhook-relay")),
        *(stateful_set("data", f"ingester-zone-{zone}", 2, affinity=manifests.in_zones(zone)) for zone in ZONES),
        manifests.workload("DaemonSet", "platform", "log-agent", None, cpu="50m"),
        manifests.job("data", "nightly-backup"),
        *_services(),
        deployment("ml", "inference", 3, rules=_sound("inference"), cpu="2", memory="8Gi", **on_gpus),
    ]


def _wait_until_ready(sandbox: Sandbox) -> None:
    workloads = [*sandbox.api.items(DEPLOYMENT), *sandbox.api.items(STATEFUL_SET)]

    def all_ready() -> bool:
        ready_by_app = Counter(pod["metadata"]["labels"]["app"] for pod in sandbox.pods("") if is_ready(pod))
        return all(ready_by_app[workload["metadata"]["name"]] == workload["spec"]["replicas"] for workload in workloads)

    wait_for(all_ready, "the demo's pods to be ready", timeout=180, interval=0.3)


def populate(sandbox: Sandbox) -> None:
    """Fills the sandbox one zone at a time, so that skew arises as in life: pods are placed while zones are away."""
    sandbox.create(*({"kind": "Namespace", "metadata": {"name": name}} for name in _NAMESPACES))
    sandbox.create(manifests.storage_class("zonal"), manifests.storage_class("standard", waits=False))
    stages = (_placed_while_only_a_was_up(), _placed_while_c_was_down(), _placed_with_all_zones_up())
    for zone, objects in zip(ZONES, stages, strict=True):
        _wait_until_ready(sandbox)
        sandbox.create(*(node for node in _nodes() if node["metadata"]["labels"][labels.ZONE] == zone))
        sandbox.create(*objects)
    sandbox.scale(STATEFUL_SET, "data", "zookeeper", 3)
    sandbox.scale(DEPLOYMENT, "shop", "catalog", 6)
    _wait_until_ready(sandbox)
    PodWebhook(sandbox, "platform", _WEBHOOK, covered=["payments"]).install()
