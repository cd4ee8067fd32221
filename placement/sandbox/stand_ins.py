"""Does what kubelets and a storage driver would: starts and stops bound pods, and makes volumes for claims."""

import heapq
import json
import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import count

from placement.engine.cluster import labels
from placement.engine.cluster.rules import Document
from placement.kube.errors import Conflict, KubeError, NotFound
from placement.sandbox import heartbeats, manifests
from placement.sandbox.api import Api, path

logger = logging.getLogger(__name__)

# On a pod or its template: seconds that override the sandbox's delays. "inf" never gets there.
START_DELAY = "sandbox.zonewise.io/start-delay"
STOP_DELAY = "sandbox.zonewise.io/stop-delay"


def is_ready(pod: Document) -> bool:
    conditions = pod["status"].get("conditions", [])
    return any(condition["type"] == "Ready" and condition["status"] == "True" for condition in conditions)


class StandIns:
    def __init__(self, api: Api, start_delay: float, stop_delay: float, heartbeat_seconds: float | None = None) -> None:
        """`heartbeat_seconds` is for a sandbox with a node lifecycle controller, which living nodes must answer."""
        self.heartbeat_seconds = heartbeat_seconds
        self.api = api
        self.start_delay = start_delay
        self.stop_delay = stop_delay
        # Their kubelets send no heartbeat, and start and stop nothing.
        self.dead_nodes: set[str] = set()
        self._closed = False
        self._wake = threading.Condition()
        self._due: list[tuple[float, int, Callable[[Document], None], Document]] = []
        self._order = count()
        self._planned: set[tuple[str, str]] = set()

    def start(self) -> None:
        for kind, handle in (("Pod", self._on_pod), ("PersistentVolumeClaim", self._on_claim)):
            threading.Thread(target=self._watch, args=(kind, handle), daemon=True).start()
        threading.Thread(target=self._work, daemon=True).start()
        if self.heartbeat_seconds:
            threading.Thread(target=self._beat, args=(self.heartbeat_seconds,), daemon=True).start()

    def close(self) -> None:
        with self._wake:
            self._closed = True
            self._wake.notify()

    def resume(self, node: str) -> None:
        """Brings a dead node's kubelet back. It posts Ready, and catches up with the pods that are bound to it."""
        self.dead_nodes.discard(node)
        heartbeats.post_readiness(self.api, node, "True")
        for pod in self.api.items("Pod", fieldSelector=f"spec.nodeName={node}"):
            self._on_pod(pod)

    def _beat(self, interval: float) -> None:
        while not self._closed:
            with suppress(KubeError):
                for node in self.api.items("Node"):
                    self._report_alive(node)
            time.sleep(interval)

    def _report_alive(self, node: Document) -> None:
        name = node["metadata"]["name"]
        if name in self.dead_nodes:
            return
        heartbeats.renew_lease(self.api, name)
        # A heartbeat came too late. A real kubelet, too, corrects what the controller made of that.
        if heartbeats.is_unreachable(node) and name not in self.dead_nodes:
            heartbeats.post_readiness(self.api, name, "True")

    def _watch(self, kind: str, handle: Callable[[Document], None]) -> None:
        while not self._closed:
            try:
                # With no resourceVersion, a watch begins with every object that exists.
                for line in self.api.connection.lines(path(kind), {"watch": "true"}):
                    event = json.loads(line)
                    if event["type"] in ("ADDED", "MODIFIED"):
                        handle(event["object"])
            except KubeError:
                time.sleep(0.2)

    def _plan(self, action: Callable[[Document], None], subject: Document, delay: float) -> None:
        """Queues an action on an object for after the delay, unless it is queued already."""
        with self._wake:
            identity = (action.__name__, subject["metadata"]["uid"])
            if identity not in self._planned:
                self._planned.add(identity)
                heapq.heappush(self._due, (time.monotonic() + delay, next(self._order), action, subject))
                self._wake.notify()

    def _work(self) -> None:
        while not self._closed:
            with self._wake:
                wait = self._due[0][0] - time.monotonic() if self._due else 60
                if wait > 0:
                    self._wake.wait(min(wait, 60))
                    continue
                _, _, action, subject = heapq.heappop(self._due)
                self._planned.discard((action.__name__, subject["metadata"]["uid"]))
            try:
                action(subject)
            except (NotFound, Conflict):
                continue
            except KubeError as error:
                # When the API server is back, a new watch brings the object up again.
                logger.debug("%s failed: %s", action.__name__, error)

    def _on_pod(self, pod: Document) -> None:
        annotations = pod["metadata"].get("annotations", {})
        if "nodeName" not in pod["spec"]:
            return
        # The init container that Zonewise adds waits for the annotation that names the pod's zone.
        waits_for_zone = labels.EXPOSE_ZONE in annotations and labels.POD_ZONE not in annotations
        if "deletionTimestamp" in pod["metadata"]:
            self._plan(self._stop_pod, pod, float(annotations.get(STOP_DELAY, self.stop_delay)))
        elif pod["status"]["phase"] == "Pending" and not waits_for_zone:
            self._plan(self._start_pod, pod, float(annotations.get(START_DELAY, self.start_delay)))
        elif self.heartbeat_seconds and pod["status"]["phase"] == "Running" and not is_ready(pod):
            # The controller marked it while its node was silent.
            self._plan(self._start_pod, pod, 0)

    def _start_pod(self, pod: Document) -> None:
        metadata = pod["metadata"]
        if pod["spec"]["nodeName"] not in self.dead_nodes:
            now = heartbeats.now()
            kinds = ("PodScheduled", "Initialized", "ContainersReady", "Ready")
            conditions = [{"type": kind, "status": "True", "lastTransitionTime": now} for kind in kinds]
            status = {"phase": "Running", "startTime": now, "conditions": conditions}
            body = {"metadata": {"uid": metadata["uid"]}, "status": status}
            self.api.patch("Pod", metadata["namespace"], f"{metadata['name']}/status", body)

    def _stop_pod(self, pod: Document) -> None:
        metadata = pod["metadata"]
        if pod["spec"]["nodeName"] not in self.dead_nodes:
            options = {"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}}
            self.api.call("DELETE", path("Pod", metadata["namespace"], metadata["name"]), options)

    def _on_claim(self, claim: Document) -> None:
        annotations = claim["metadata"].get("annotations", {})
        ours = annotations.get("volume.kubernetes.io/storage-provisioner") == manifests.PROVISIONER
        if ours and not claim["spec"].get("volumeName"):
            self._plan(self._provision, claim, 0)

    def _provision(self, claim: Document) -> None:
        metadata = claim["metadata"]
        if node := metadata["annotations"].get("volume.kubernetes.io/selected-node"):
            zone = self.api.get("Node", "", node)["metadata"]["labels"].get(labels.ZONE)
        else:
            # Immediate binding picks a zone with no regard for the pod.
            zones = {candidate["metadata"]["labels"].get(labels.ZONE) for candidate in self.api.items("Node")}
            zone = min(filter(None, zones), default=None)
        volume = manifests.volume(f"pvc-{metadata['uid']}", zone, claim["spec"]["storageClassName"])
        volume["spec"]["claimRef"] = {key: metadata[key] for key in ("namespace", "name", "uid")}
        volume["spec"]["accessModes"] = claim["spec"]["accessModes"]
        with suppress(Conflict):
            self.api.create(volume)
