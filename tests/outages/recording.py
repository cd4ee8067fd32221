"""Kills a zone in each of several scenes at once, and records what Kubernetes does. The engine has no part in it."""

import base64
import sys
import time
from collections import Counter
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from datetime import datetime

from placement.engine.cluster import labels
from placement.kube.errors import WebhookFailed
from placement.sandbox import heartbeats, manifests, self_signed, webhooks
from placement.sandbox.api import path
from placement.sandbox.cluster import Sandbox, is_ready, is_unschedulable
from placement.sandbox.control_plane import OutageTimes
from placement.sandbox.processes import wait_for
from tests.outages import scenes
from tests.outages.scenes import GATE, Scene
from tests.outages.watching import Watcher

_NAMESPACED_KINDS = ("Pod", "Deployment", "ReplicaSet", "StatefulSet", "PersistentVolumeClaim", "Service")
_PATIENCE_SECONDS = 600
_ATTEMPTS = 4


@dataclass
class Seen:
    """What became of one workload."""

    # Its pods on the nodes that the controller marked, and its ready pods on the others.
    lost: int
    left: int
    # Its ready pods once nothing changes any more: while the dead Nodes stay, and after their deletion.
    ready_unaided: int = 0
    ready_in_the_end: int = 0
    # When each new pod turned ready while the dead Nodes stayed, in seconds from their last heartbeat.
    returns: list[float] = field(default_factory=list)
    # Whether the webhook was asked about one of its pods, and did not answer.
    refused: bool = False


@dataclass
class Recording:
    scene: Scene
    times: OutageTimes
    minor_version: int
    # The scene's objects as the API server listed them before the outage.
    objects: list[dict]
    seen: dict[str, Seen]
    # How long before the dead nodes' last heartbeat the first of them fell silent.
    stagger_seconds: float
    # From that last heartbeat until all were seen to be marked as unreachable.
    noticed_seconds: float
    # The dead nodes that got the taint which evicts pods.
    evicting_nodes: int
    # How many runs were thrown away before this one.
    repeats: int = 0


def outage_times(grace_seconds):
    return OutageTimes(grace_seconds, scenes.USUAL_TOLERATION, eviction_rate=1)


def record(wanted, times, together):
    """Yields a recording of each scene. One in which a living node missed its heartbeats is run again later."""
    queue, repeats = list(wanted), Counter()
    while queue:
        batch, queue = queue[:together], queue[together:]
        done = record_once(batch, times)
        for recording in done.values():
            recording.repeats = repeats[recording.scene.name]
            yield recording
        disturbed = [scene for scene in batch if scene.name not in done]
        queue += disturbed
        repeats.update(scene.name for scene in disturbed)
        if _ATTEMPTS in repeats.values():
            raise AssertionError(f"The machine is too busy: living nodes were taken for dead in {_ATTEMPTS} runs.")


def record_once(wanted, times):
    """Returns the recordings by name, leaving out each scene in which a living node missed its heartbeats."""
    with Sandbox(start_delay=0, stop_delay=0, outage_times=times) as sandbox, ExitStack() as stack:
        watcher = stack.enter_context(closing(Watcher(sandbox.api)))
        sandbox.create(*scenes.shared_objects())
        trials = [_Trial(sandbox, watcher, scene) for scene in wanted]
        _run(sandbox, trials, stack)
        return {trial.scene.name: trial.recording() for trial in _undisturbed(trials)}


def _undisturbed(trials):
    return (trial for trial in trials if not trial.is_disturbed())


def _run(sandbox, trials, stack):
    for trial in trials:
        trial.create_nodes()
    # By now the scheduler has heard of the nodes, so that a preference for a zone holds.
    for trial in trials:
        sandbox.create(*trial.scene.claims, *trial.scene.workloads.values())
    _await_all(trials, _Trial.is_at_rest, "their pods to start")
    for trial in _undisturbed(trials):
        if trial.scene.webhook_covers is not None:
            trial.serve_webhook(stack)
        trial.save_objects()
    for trial in _undisturbed(trials):
        sandbox.silence(trial.scene.dying)
    _await_all(trials, _Trial.is_evicted, "the evictions")
    _await_all(trials, _Trial.is_at_rest, "the replacements")
    for trial in _undisturbed(trials):
        trial.note_outage()
    for trial in _undisturbed(trials):
        sandbox.delete_nodes(trial.scene.dying)
    for trial in _undisturbed(trials):
        sandbox.remove_pods(trial.scene.dying)
    _await_all(trials, _Trial.is_cleared, "the dead nodes' pods to go")
    _await_all(trials, _Trial.is_at_rest, "the replacements after the deletion")


def _await_all(trials, condition, what):
    waiting = list(trials)
    undisturbed = sum(not trial.is_disturbed() for trial in trials)
    print(f"{time.strftime('%X')} {undisturbed} of {len(trials)} clusters wait for {what}", file=sys.stderr)

    def all_done():
        waiting[:] = [trial for trial in waiting if not trial.is_disturbed() and not condition(trial)]
        return not waiting

    try:
        wait_for(all_done, what, _PATIENCE_SECONDS, interval=0.2)
    except Exception as error:
        error.add_note(f"Still waiting for {[trial.scene.name for trial in waiting]}")
        raise


def _app(pod):
    return pod["metadata"]["labels"]["app"]


def _uid(pod):
    return pod["metadata"]["uid"]


def _is_terminating(pod):
    return "deletionTimestamp" in pod["metadata"]


def _stays_for_ever(pod):
    tolerations = pod["spec"]["tolerations"]
    return any(each["key"] == labels.UNREACHABLE_TAINT and "tolerationSeconds" not in each for each in tolerations)


class _Trial:
    def __init__(self, sandbox, watcher, scene):
        self.sandbox, self.api, self.watcher, self.scene = sandbox, sandbox.api, watcher, scene
        self.node_names = {node["metadata"]["name"] for node in scene.nodes}
        self.objects, self.seen, self.refused = [], {}, set()
        self.stagger_seconds = self.noticed_seconds = self.evicting_nodes = 0
        # The Pending pods that were deleted for another try, and the pods that were ready then.
        self._retried, self._ready_at_retry = set(), None

    def pods(self, app=None):
        return [pod for pod in self.watcher.pods(self.scene.name) if app in (None, _app(pod))]

    def ready_pods(self, app=None):
        return [pod for pod in self.pods(app) if is_ready(pod) and not _is_terminating(pod)]

    def _is_on_dead_node(self, pod):
        return pod["spec"].get("nodeName") in self.sandbox.stand_ins.dead_nodes

    def is_disturbed(self):
        return bool((self.node_names & set(self.watcher.marked)) - self.sandbox.stand_ins.dead_nodes)

    def create_nodes(self):
        for name in self.node_names:
            heartbeats.renew_lease(self.api, name)
        self.sandbox.create({"kind": "Namespace", "metadata": {"name": self.scene.name}}, *self.scene.nodes)

    def _zone_a(self):
        return [name for name in self.node_names if name.startswith(self.scene.zone("a"))]

    def _heartbeats(self):
        leases = self.api.items("Lease", "kube-node-lease")
        return {lease["metadata"]["name"]: datetime.fromisoformat(lease["spec"]["renewTime"]) for lease in leases}

    def serve_webhook(self, stack):
        """The API server calls the webhook through its Service, and gets an answer only while GATE has a ready pod."""
        scene, asked = self.scene, []

        def answer(request):
            asked.append(request)
            if any(not self._is_on_dead_node(pod) for pod in self.ready_pods(GATE)):
                return {"allowed": True}
            self.refused.add(_app(request["object"]))
            return None

        certificate, key = self_signed.certificate_for(f"{GATE}.{scene.name}.svc", self.sandbox.control_plane.folder)
        port = stack.enter_context(webhooks.serving(certificate, key, answer))
        # With no network between pods, the Service leads to loopback. Its selector names the pods that it stands for.
        spec = {"type": "ExternalName", "externalName": "127.0.0.1", "selector": {"app": GATE}}
        webhook = {
            "name": "gate.example.invalid",
            "clientConfig": {
                "service": {"namespace": scene.name, "name": GATE, "port": port},
                "caBundle": base64.b64encode(certificate.read_bytes()).decode(),
            },
            "rules": [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": scene.name}},
            "objectSelector": scene.webhook_covers,
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }
        self.api.create({"kind": "Service", "metadata": {"namespace": scene.name, "name": GATE}, "spec": spec})
        self.api.create(
            {"kind": "ValidatingWebhookConfiguration", "metadata": {"name": scene.name}, "webhooks": [webhook]}
        )
        probe = {"apiVersion": "v1", **manifests.pod(scene.name, "probe")}

        def takes_effect():
            # GATE has no ready pod while its node is taken for dead.
            with suppress(WebhookFailed):
                return self.api.call("POST", path("Pod", scene.name), probe, dryRun="All") and asked

        wait_for(lambda: self.is_disturbed() or takes_effect(), "the webhook to take effect")

    def save_objects(self):
        name = self.scene.name
        lists = [self.api.call("GET", path(kind, name)) for kind in _NAMESPACED_KINDS]
        lists.append(self.api.call("GET", path("Node"), labelSelector=f"{scenes.CLUSTER_LABEL}={name}"))
        for kind in ("Namespace", "ValidatingWebhookConfiguration"):
            lists.append(self.api.call("GET", path(kind), fieldSelector=f"metadata.name={name}"))
        volumes = self.api.call("GET", path("PersistentVolume"))
        volumes["items"] = [each for each in volumes["items"] if each["spec"]["claimRef"]["namespace"] == name]
        self.objects = [*lists, volumes, self.api.call("GET", path("StorageClass"))]

    def _tainted(self, effect):
        def has_taint(name):
            taints = self.watcher.nodes[name]["spec"].get("taints", [])
            return any((taint["key"], taint["effect"]) == (labels.UNREACHABLE_TAINT, effect) for taint in taints)

        return set(filter(has_taint, self.scene.dying))

    def is_evicted(self):
        """Whether the node controller has done all that it will. In a zone that is partly alive, it may stop early."""
        evicting, dying = self._tainted("NoExecute"), set(self.scene.dying)
        if self._tainted("NoSchedule") != dying or (dying == set(self._zone_a()) and evicting != dying):
            return False
        for pod in filter(self._is_on_dead_node, self.pods()):
            is_due = pod["spec"]["nodeName"] in evicting and not _stays_for_ever(pod)
            if is_ready(pod) or (is_due and not _is_terminating(pod)):
                return False
        return True

    def is_cleared(self):
        return not any(map(self._is_on_dead_node, self.pods()))

    def is_at_rest(self):
        """Whether nothing more will start.

        A Pending pod may only be waiting for its next turn, so each is deleted, until their successors are all
        refused as well and no other pod has started meanwhile.
        """
        pods = self.pods()
        if any(_uid(pod) in self._retried for pod in pods):
            return False
        if not all(
            self._has_settled(name, [pod for pod in pods if _app(pod) == name]) for name in self.scene.workloads
        ):
            return False
        pending = list(filter(is_unschedulable, pods))
        ready = {_uid(pod) for pod in pods if is_ready(pod)}
        if not pending or ready == self._ready_at_retry:
            self._ready_at_retry = None
            return True
        self._retried, self._ready_at_retry = set(map(_uid, pending)), ready
        for pod in pending:
            self.api.delete("Pod", self.scene.name, pod["metadata"]["name"])
        return False

    def _has_settled(self, name, pods):
        """Whether its controller has made every pod that it will, and each is ready, unschedulable or dead."""
        for pod in pods:
            is_refused_a_node = is_unschedulable(pod) and not pod["status"].get("nominatedNodeName")
            is_running = is_ready(pod) and not _is_terminating(pod)
            if not (is_running or is_refused_a_node or self._is_on_dead_node(pod)):
                return False
        spec = self.scene.workloads[name]["spec"]
        if self.scene.workloads[name]["kind"] == "Deployment":
            is_shut_out = name in self.refused and not self.ready_pods(GATE)
            return is_shut_out or sum(not _is_terminating(pod) for pod in pods) == spec["replicas"]
        by_name = {pod["metadata"]["name"]: pod for pod in pods}
        for ordinal in range(spec["replicas"]):
            pod = by_name.get(f"{name}-{ordinal}")
            if pod is None:
                return False
            if not is_ready(pod) and spec.get("podManagementPolicy") != "Parallel":
                break
        return True

    def note_outage(self):
        last_heartbeats = [at.timestamp() for name, at in self._heartbeats().items() if name in self.scene.dying]
        failed_at = max(last_heartbeats)
        self.stagger_seconds = failed_at - min(last_heartbeats)
        self.noticed_seconds = max(self.watcher.marked[name] for name in self.scene.dying) - failed_at
        self.evicting_nodes = len(self._tainted("NoExecute"))
        before = self.objects[_NAMESPACED_KINDS.index("Pod")]["items"]
        were_ready = {_uid(pod) for pod in before if is_ready(pod)}
        for name in self.scene.workloads:
            own = [pod for pod in before if _app(pod) == name and not _is_terminating(pod)]
            lost = [pod for pod in own if pod["spec"].get("nodeName") in self.watcher.marked]
            ready = self.ready_pods(name)
            self.seen[name] = Seen(
                lost=len(lost),
                left=sum(is_ready(pod) and pod not in lost for pod in own),
                ready_unaided=len(ready),
                returns=sorted(self.watcher.ready_at[uid] - failed_at for uid in set(map(_uid, ready)) - were_ready),
                refused=name in self.refused,
            )

    def recording(self):
        for name, seen in self.seen.items():
            seen.ready_in_the_end = len(self.ready_pods(name))
        minor_version = int(self.api.connection.version().split(".")[1])
        return Recording(
            self.scene,
            self.sandbox.outage_times,
            minor_version,
            self.objects,
            self.seen,
            self.stagger_seconds,
            self.noticed_seconds,
            self.evicting_nodes,
        )
