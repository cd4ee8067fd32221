"""The sandbox as a whole, and the things that happen to a real cluster: cordons, outages, rollouts."""

import time
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from typing import Self

from placement.engine.cluster import labels
from placement.engine.cluster.rules import Document
from placement.kube.connection import Connection, Credentials
from placement.sandbox import heartbeats
from placement.sandbox.api import Api
from placement.sandbox.control_plane import ControlPlane, OutageTimes
from placement.sandbox.processes import wait_for
from placement.sandbox.stand_ins import StandIns
from placement.sandbox.stand_ins import is_ready as is_ready
from placement.sandbox.tools import SandboxError


def is_unschedulable(pod: Document) -> bool:
    if "nodeName" in pod["spec"]:
        return False
    return any(condition.get("reason") == "Unschedulable" for condition in pod["status"].get("conditions", []))


def _is_terminating(pod: Document) -> bool:
    return "deletionTimestamp" in pod["metadata"]


def _has_unreachable_taint(node: Document) -> bool:
    return any(taint["key"] == labels.UNREACHABLE_TAINT for taint in node["spec"].get("taints", []))


def _stays_when_unreachable(pod: Document) -> bool:
    """Whether the pod tolerates an unreachable node for ever, as a DaemonSet's does."""
    limits = []
    for toleration in pod["spec"].get("tolerations", []):
        same_key = toleration.get("key", "") in ("", labels.UNREACHABLE_TAINT)
        if same_key and toleration.get("effect", "") in ("", "NoExecute"):
            limits.append(toleration.get("tolerationSeconds"))
    return bool(limits) and limits[0] is None


def _zone_of(node: Document) -> str:
    for key in labels.ZONE_KEYS:
        if zone := node["metadata"]["labels"].get(key):
            return str(zone)
    return ""


def _registered_anew(node: Document) -> Document:
    """Returns the manifest with which the kubelet of a deleted Node would register it again."""
    taints = [taint for taint in node["spec"].get("taints", []) if not taint["key"].startswith("node.kubernetes.io/")]
    return {
        "kind": "Node",
        "metadata": {"name": node["metadata"]["name"], "labels": node["metadata"]["labels"]},
        "spec": {"taints": taints},
        "status": node["status"] | {"conditions": [{"type": "Ready", "status": "True"}]},
    }


class Sandbox:
    def __init__(
        self,
        version: str | None = None,
        *,
        start_delay: float = 0.2,
        stop_delay: float = 0.2,
        schedule: bool = True,
        outage_times: OutageTimes | None = None,
    ) -> None:
        """Without `schedule` there is only the API server: nothing is placed, started or reconciled.

        With `outage_times`, the real controllers watch over the nodes, and `silence` starts an outage. They then
        overrule conditions and taints that are set by hand.
        """
        self.outage_times = outage_times
        # For what serves the cluster from this process, such as a webhook, and has to end with it.
        self.on_close = ExitStack()
        self._deleted_nodes: dict[str, Document] = {}
        self.control_plane = ControlPlane(version, outage_times)
        self.kubeconfig = self.control_plane.kubeconfig
        try:
            self.control_plane.start(schedule=schedule)
        except BaseException:
            self.control_plane.close()
            raise
        self.api = Api(Connection(Credentials(str(self.kubeconfig)), timeout=120))
        heartbeat_seconds = outage_times.heartbeat_seconds if outage_times else None
        self.stand_ins = StandIns(self.api, start_delay, stop_delay, heartbeat_seconds)
        if schedule:
            self.stand_ins.start()

    def close(self) -> None:
        self.on_close.close()
        self.stand_ins.close()
        self.control_plane.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def create(self, *manifests: Document) -> None:
        for manifest in manifests:
            self.api.create(manifest)

    def zone_of_nodes(self) -> dict[str, str]:
        return {node["metadata"]["name"]: _zone_of(node) for node in self.api.items("Node")}

    def nodes_in(self, *zones: str) -> list[str]:
        return [name for name, zone in self.zone_of_nodes().items() if zone in zones]

    def dead_nodes_in(self, zone: str) -> list[str]:
        """Returns the zone's nodes that were killed, silenced or deleted, and can be revived."""
        deleted = {name for name, node in self._deleted_nodes.items() if _zone_of(node) == zone}
        return sorted(self.stand_ins.dead_nodes.intersection([*self.nodes_in(zone), *deleted]))

    def pods_on(self, nodes: Collection[str]) -> list[Document]:
        """Returns the pods that are bound to the nodes, including those that are terminating."""
        pods = []
        for name in nodes:
            pods += self.api.items("Pod", fieldSelector=f"spec.nodeName={name}")
        return pods

    def pods(self, namespace: str, app: str = "") -> list[Document]:
        """Returns the pods that are not terminating, of one app or of all."""
        query = {"labelSelector": f"app={app}"} if app else {}
        return [pod for pod in self.api.items("Pod", namespace, **query) if not _is_terminating(pod)]

    def distribution(self, namespace: str, app: str) -> dict[str, int]:
        zones = self.zone_of_nodes()
        nodes = [pod["spec"]["nodeName"] for pod in self.pods(namespace, app) if "nodeName" in pod["spec"]]
        return dict(sorted(Counter(zones[node] for node in nodes).items()))

    def settle(self, kind: str, namespace: str, name: str, pending: int = 0) -> None:
        """Waits until every replica is of the present template and ready, but for `pending` that find no node."""

        def settled() -> bool:
            workload = self.api.get(kind, namespace, name)
            status = workload["status"]
            wanted = workload["spec"]["replicas"]
            pods = self.api.items("Pod", namespace, labelSelector=f"app={name}")
            observed = status.get("observedGeneration") == workload["metadata"]["generation"]
            updated = status.get("updatedReplicas", 0) == status.get("replicas", 0) == len(pods) == wanted
            available = status.get("availableReplicas", 0) == sum(map(is_ready, pods)) == wanted - pending
            rest_unschedulable = sum(map(is_unschedulable, pods)) == pending
            none_terminating = not any(map(_is_terminating, pods))
            return all((observed, updated, available, rest_unschedulable, none_terminating))

        wait_for(settled, f"{kind} {namespace}/{name} to settle with {pending} Pending", interval=0.1)

    def scale(self, kind: str, namespace: str, name: str, replicas: int) -> None:
        self.api.patch(kind, namespace, name, {"spec": {"replicas": replicas}})

    def restart(self, kind: str, namespace: str, name: str) -> None:
        annotations = {"kubectl.kubernetes.io/restartedAt": str(time.time_ns())}
        self.api.patch(kind, namespace, name, {"spec": {"template": {"metadata": {"annotations": annotations}}}})

    def _set_taint(self, name: str, key: str, effects: Collection[str], **spec: object) -> None:
        node = self.api.get("Node", "", name)
        taints = [taint for taint in node["spec"].get("taints", []) if taint["key"] != key]
        taints += [{"key": key, "effect": effect} for effect in effects]
        self.api.patch("Node", "", name, {"spec": {"taints": taints, **spec}})

    def cordon(self, nodes: Collection[str], cordoned: bool = True) -> None:
        """Cordons or uncordons the nodes, with the taint that the node lifecycle controller would add."""
        effects = ["NoSchedule"] if cordoned else []
        for name in nodes:
            self._set_taint(name, labels.UNSCHEDULABLE_TAINT, effects, unschedulable=cordoned)

    @contextmanager
    def scheduler_held(self) -> Iterator[None]:
        self.control_plane.processes.stop("kube-scheduler")
        try:
            yield
        finally:
            self.control_plane.start_scheduler()

    def kill(self, nodes: Collection[str], *, delete_nodes: bool = False) -> None:
        """Takes the nodes down in the worst way: every pod on them is gone before a replacement is placed."""
        with self.scheduler_held():
            self.stand_ins.dead_nodes.update(nodes)
            for name in nodes:
                heartbeats.post_readiness(self.api, name, "Unknown")
                self._set_taint(name, labels.UNREACHABLE_TAINT, ["NoSchedule", "NoExecute"])
            self.remove_pods(nodes)
            if delete_nodes:
                self.delete_nodes(nodes)

    def silence(self, nodes: Collection[str]) -> None:
        """Stops the nodes' kubelets and returns at once. All that follows is the work of Kubernetes' controllers."""
        if self.outage_times is None:
            raise SandboxError("Nothing would notice a silent node. Start the sandbox with `outage_times`.")
        self.stand_ins.dead_nodes.update(nodes)

    def await_unreachable(self, nodes: Collection[str]) -> None:
        """Waits until the silent nodes are marked as unreachable, and their pods as not ready."""

        def marked() -> bool:
            tainted = all(_has_unreachable_taint(self.api.get("Node", "", name)) for name in nodes)
            return tainted and not any(map(is_ready, self.pods_on(nodes)))

        wait_for(marked, "the silent nodes to be marked as unreachable", interval=0.2)

    def await_evictions(self, nodes: Collection[str]) -> None:
        """Waits until the silent nodes' pods are Terminating, but for those that tolerate the outage for ever.

        Kubernetes evicts nothing while every zone is down, or from a small zone that is mostly but not wholly down.
        """

        def evicted() -> bool:
            return all(_is_terminating(pod) or _stays_when_unreachable(pod) for pod in self.pods_on(nodes))

        wait_for(evicted, "the pods of the silent nodes to be evicted", interval=0.2)

    def delete_nodes(self, nodes: Collection[str]) -> None:
        """Deletes the Nodes as a cloud would. Their pods stay for about a minute, until Kubernetes collects them."""
        self.stand_ins.dead_nodes.update(nodes)
        for name in nodes:
            self._deleted_nodes[name] = self.api.get("Node", "", name)
            self.api.delete("Node", "", name)

    def remove_pods(self, nodes: Collection[str]) -> None:
        """Removes the nodes' pods by force. After `delete_nodes`, this spares the wait for Kubernetes to do it."""
        for pod in self.pods_on(nodes):
            self.api.delete("Pod", pod["metadata"]["namespace"], pod["metadata"]["name"])

    def revive(self, nodes: Collection[str]) -> None:
        """Brings dead nodes back, and returns when they take pods again. A deleted Node registers anew."""
        present = self.zone_of_nodes()
        for name in nodes:
            if name not in present:
                self.api.create(_registered_anew(self._deleted_nodes.pop(name)))
            self.stand_ins.resume(name)
            if self.outage_times is None:
                self._set_taint(name, labels.UNREACHABLE_TAINT, [])

        def untainted() -> bool:
            return not any(_has_unreachable_taint(self.api.get("Node", "", name)) for name in nodes)

        wait_for(untainted, "the revived nodes to lose their taints", interval=0.1)
