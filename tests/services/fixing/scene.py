"""Fills the sandbox with a drawn cluster, and reads a cluster back without the mirror."""

import json
from collections import Counter

from placement.engine.cluster.snapshot import Snapshot
from placement.kube import saved
from placement.sandbox import manifests
from placement.sandbox.api import path
from placement.sandbox.cluster import is_ready, is_unschedulable
from placement.sandbox.processes import wait_for

_CLOSED = {"key": "test/arranging", "effect": "NoSchedule"}
_KINDS = ("Node", "Namespace", "Deployment", "StatefulSet", "ReplicaSet", "Job", "Pod", "PersistentVolume",
          "PersistentVolumeClaim", "StorageClass", "PodDisruptionBudget", "HorizontalPodAutoscaler",
          "Service")  # fmt: skip


def build(world, layout):
    """Binds the pods itself while the nodes are closed to the scheduler, so that no tie decides the start."""
    api = world.api
    budgets = [other for other in layout.others if other["kind"] == "PodDisruptionBudget"]
    world.sandbox.create(*({**node, "spec": {"taints": [_CLOSED]}} for node in layout.nodes))
    world.sandbox.create(*(other for other in layout.others if other not in budgets))
    for app in layout.apps:
        if app.manifest["spec"].get("volumeClaimTemplates"):
            _create_disks(world, app)
        api.create(app.manifest)
    wanted = sum(len(app.on) for app in layout.apps)
    wait_for(lambda: len(world.sandbox.pods(world.ns)) == wanted, "the pods to be created")
    for app in layout.apps:
        for pod, node in zip(world.sandbox.pods(world.ns, app.name), app.on, strict=True):
            name = pod["metadata"]["name"]
            binding = {"apiVersion": "v1", "kind": "Binding", "metadata": {"name": name}, "target": {"name": node}}
            if node != "-":
                api.call("POST", f"{path('Pod', world.ns, name)}/binding", binding)
    for node in layout.nodes:
        api.patch("Node", "", node["metadata"]["name"], {"spec": node["spec"]})
    wait_until_at_rest(api)
    # Of two budgets that cover a pod, its events wake only one. A new budget counts the pods that are there.
    world.sandbox.create(*budgets)
    wait_until_at_rest(api)


def _create_disks(world, app):
    for number, node in enumerate(app.on):
        name = f"{world.ns}-{app.name}-{number}"
        claim = manifests.claim(world.ns, f"data-{app.name}-{number}", "zonal", volumeName=name)
        world.sandbox.create(manifests.volume(name, node[0], "zonal"), claim)


def wait_until_at_rest(api, timeout=60):
    """Until each pod is ready or has been refused a node, and the controllers have counted them."""

    def at_rest():
        pods = api.items("Pod")
        if any("deletionTimestamp" in pod["metadata"] or not (is_ready(pod) or is_unschedulable(pod)) for pod in pods):
            return False
        ready = Counter(pod["metadata"]["labels"]["app"] for pod in pods if is_ready(pod))
        for workload in (*api.items("Deployment"), *api.items("StatefulSet")):
            metadata, status = workload["metadata"], workload["status"]
            is_counted = status.get("availableReplicas", 0) == ready[metadata["name"]]
            is_whole = status.get("replicas", 0) >= workload["spec"]["replicas"]
            if not (is_counted and is_whole and status.get("observedGeneration") == metadata["generation"]):
                return False
        budgets = [budget["status"] for budget in api.items("PodDisruptionBudget")]
        claims = [claim["status"] for claim in api.items("PersistentVolumeClaim")]
        return all(budget["expectedPods"] for budget in budgets) and all(claim["phase"] == "Bound" for claim in claims)

    wait_for(at_rest, "the cluster to come to rest", timeout=timeout, interval=0.1)


def listed(api):
    """Every object that placement depends on, as kubectl would save it."""
    objects = []
    for kind in _KINDS:
        answer = api.call("GET", path(kind))
        objects += [{"apiVersion": answer["apiVersion"], "kind": kind, **item} for item in answer["items"]]
    return objects


def snapshot_of(objects):
    return Snapshot(minor_version=34).with_objects(saved.read(json.dumps(objects).encode()).objects)
