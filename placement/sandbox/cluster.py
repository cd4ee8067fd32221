"""The sandbox as a whole, and the things that happen to a real cluster: cordons, outages, rollouts."""

import time
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Self

from placement.engine.cluster import labels
from placement.engine.cluster.rules import Document
from placement.kube.connection import Connection, Credentials
from placement.sandbox.api import Api
from placement.sandbox.control_plane import ControlPlane
from placement.sandbox.processes import wait_for
from placement.sandbox.stand_ins import StandIns


def is_ready(pod: Document) -> bool:
    conditions = pod["status"].get("conditions", [])
    return any(condition["type"] == "Ready" and condition["status"] == "True" for condition in conditions)


def is_unschedulable(pod: Document) -> bool:
    if "nodeName" in pod["spec"]:
        return False
    return any(condition.get("reason") == "Unschedulable" for condition in pod["status"].get("conditions", []))


def _is_terminating(pod: Document) -> bool:
    return "deletionTimestamp" in pod["metadata"]


def _zone_of(node: Document) -> str:
    for key in labels.ZONE_KEYS:
        if zone := node["metadata"]["labels"].get(key):
            return str(zone)
    return ""


class Sandbox:
    def __init__(
        self,
        version: str | None = None,
        *,
        start_delay: float = 0.2,
        stop_delay: float = 0.2,
        schedule: bool = True,
    ) -> None:
        """Without `schedule` there is only the API server: nothing is placed, started or reconciled."""
        self.control_plane = ControlPlane(version)
        self.kubeconfig = self.control_plane.kubeconfig
        try:
            self.control_plane.start(schedule=schedule)
        except BaseException:
            self.control_plane.close()
            raise
        self.api = Api(Connection(Credentials(str(self.kubeconfig)), timeout=120))
        self.stand_ins = StandIns(self.api, start_delay, stop_delay)
        if schedule:
            self.stand_ins.start()

    def close(self) -> None:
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

    def _set_reachable(self, nodes: Collection[str], reachable: bool) -> None:
        for name in nodes:
            if reachable:
                self.stand_ins.dead_nodes.discard(name)
            else:
                self.stand_ins.dead_nodes.add(name)
            self._set_taint(name, labels.UNREACHABLE_TAINT, [] if reachable else ["NoSchedule", "NoExecute"])
            condition = {"type": "Ready", "status": "True" if reachable else "Unknown"}
            self.api.patch("Node", "", f"{name}/status", {"status": {"conditions": [condition]}})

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
            self._set_reachable(nodes, False)
            for name in nodes:
                for pod in self.api.items("Pod", fieldSelector=f"spec.nodeName={name}"):
                    self.api.delete("Pod", pod["metadata"]["namespace"], pod["metadata"]["name"])
                if delete_nodes:
                    self.api.delete("Node", "", name)

    def revive(self, nodes: Collection[str]) -> None:
        self._set_reachable(nodes, True)
