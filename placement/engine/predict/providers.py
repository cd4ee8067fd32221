"""The services that other pods cannot do without: fail-closed admission webhooks, and cluster DNS."""

from collections.abc import Collection
from dataclasses import dataclass

from placement.engine.cluster import labels, selectors
from placement.engine.cluster.objects import Key, Pod, PodWebhook
from placement.engine.cluster.selectors import Requirement, Selector
from placement.engine.cluster.snapshot import Snapshot
from placement.engine.scheduler.state import ClusterState

WEBHOOK_KINDS = ("mutating_webhooks", "validating_webhooks")
# Each distribution's DNS Service, and the labels of its pods for when Services were not read.
_CLUSTER_DNS = (
    ("kube-system", "kube-dns", Requirement("k8s-app", "In", ("kube-dns", "coredns"))),
    ("openshift-dns", "dns-default", Requirement("dns.operator.openshift.io/daemonset-dns", "Exists")),
)


@dataclass(frozen=True)
class Provider:
    # As a sentence calls it, such as "cluster DNS".
    name: str
    workloads: tuple[Key, ...] = ()
    # The node of each pod that serves it now.
    serving_nodes: tuple[str, ...] = ()
    # Why its pods are unknown, if they are.
    doubt: str = ""
    webhook: PodWebhook | None = None

    def goes_dark(self, dying: Collection[str]) -> bool:
        return not self.doubt and all(node in dying for node in self.serving_nodes)


def is_serving(snapshot: Snapshot, pod: Pod) -> bool:
    """Whether the pod is ready. On a node that is down, its own status may be older than the node's."""
    return pod.ready and pod.node not in snapshot.unready_nodes


def _behind(state: ClusterState, name: str, namespace: str, selector: Selector, webhook: PodWebhook | None) -> Provider:
    snapshot = state.snapshot
    owners = sorted({snapshot.top_owner(group.example) for group in state.groups(namespace, selector)})
    nodes = []
    doubt = ""
    for key in owners:
        if key in snapshot.doubts:
            # Its own result gives the cause, which names objects that the readers of other namespaces may not see.
            doubt = doubt or f"{key} rests on an object that cannot be read"
        for pod in snapshot.pods_of(key):
            if is_serving(snapshot, pod) and selectors.matches(selector, pod.labels):
                nodes.append(pod.node)
    return Provider(name, tuple(key for key in owners if key in snapshot.workloads), tuple(nodes), doubt, webhook)


def cluster_dns(state: ClusterState) -> Provider | None:
    """Returns cluster DNS, or None if it has no pod here, as where the cloud runs it."""
    for namespace, service_name, usual_label in _CLUSTER_DNS:
        service = state.snapshot.objects("services").get((namespace, service_name))
        selector = service.selector if service and service.selector else (usual_label,)
        found = _behind(state, "cluster DNS", namespace, selector, None)
        if found.workloads:
            return found
    return None


def webhooks(state: ClusterState) -> list[Provider]:
    """Returns the webhooks that refuse new pods while their Service has no ready pod."""
    found = []
    for kind in WEBHOOK_KINDS:
        for _, configuration in sorted(state.snapshot.objects(kind).items()):
            found += [_webhook(state, webhook) for webhook in configuration.webhooks]
        for _, unreadable in sorted(state.snapshot.unreadable_of(kind).items()):
            covering_all = PodWebhook(unreadable.name, "", "")
            found.append(Provider(f"webhook {unreadable.name}", doubt=str(unreadable), webhook=covering_all))
    return found


def _webhook(state: ClusterState, webhook: PodWebhook) -> Provider:
    name = f"webhook {webhook.name}"
    service = state.snapshot.objects("services").get((webhook.service_namespace, webhook.service_name))
    if service is None or service.selector is None:
        lack = "was not read" if service is None else "has no selector"
        return Provider(
            name, doubt=f"Service {webhook.service_namespace}/{webhook.service_name} {lack}", webhook=webhook
        )
    return _behind(state, name, service.namespace, service.selector, webhook)


def covers(snapshot: Snapshot, provider: Provider, pod: Pod) -> bool | None:
    """Whether the API server asks the webhook about this new pod. None if that cannot be told."""
    webhook = provider.webhook
    if webhook is None or not selectors.matches(webhook.object_selector, pod.labels):
        return False
    namespace = snapshot.namespaces.get(("", pod.namespace))
    if namespace is None and any(required.key != labels.NAMESPACE_NAME for required in webhook.namespace_selector):
        return None
    namespace_labels = {labels.NAMESPACE_NAME: pod.namespace, **(namespace.labels if namespace else {})}
    if not selectors.matches(webhook.namespace_selector, namespace_labels):
        return False
    return None if webhook.conditional else True
