"""A test's own namespace and nodes in the shared sandbox."""

import subprocess
import uuid

from placement.engine.cluster.objects import Key
from placement.sandbox import manifests
from placement.sandbox.processes import wait_for

NAMESPACED = ("Deployment", "StatefulSet", "DaemonSet", "CronJob", "Job", "ReplicaSet", "PodDisruptionBudget",
              "HorizontalPodAutoscaler", "LimitRange", "Pod", "Service", "PersistentVolumeClaim")  # fmt: skip


class World:
    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.api = sandbox.api
        self.namespaces = []
        self.ns = self.namespace()

    def namespace(self, prefix="t", /, **labels):
        name = f"{prefix}-{uuid.uuid4().hex[:8]}"
        self.api.create({"kind": "Namespace", "metadata": {"name": name, "labels": labels}})
        self.namespaces.append(name)
        return name

    def nodes(self, zones="abc", per_zone=2, **more):
        """Named a1, a2, b1 and so on."""
        self.sandbox.create(*(manifests.node(f"{z}{n}", z, **more) for z in zones for n in range(1, per_zone + 1)))

    def run(self, manifest, pending=0):
        """Creates a Deployment or StatefulSet and waits for its pods."""
        self.api.create(manifest)
        key = Key(manifest["metadata"]["namespace"], manifest["kind"], manifest["metadata"]["name"])
        self.settle(key, pending)
        return key

    def deploy(self, name, replicas, pending=0, **more):
        return self.run(manifests.deployment(self.ns, name, replicas, **more), pending)

    def stateful(self, name, replicas, pending=0, **more):
        return self.run(manifests.stateful_set(self.ns, name, replicas, **more), pending)

    def settle(self, key, pending=0):
        self.sandbox.settle(key.kind, key.namespace, key.name, pending)

    def get(self, key):
        return self.api.get(key.kind, key.namespace, key.name)

    def pod_spec(self, key):
        return self.get(key)["spec"]["template"]["spec"]

    def patch_pod_spec(self, key, **fields):
        self.api.patch(key.kind, key.namespace, key.name, {"spec": {"template": {"spec": fields}}})

    def zones(self, key):
        return self.sandbox.distribution(key.namespace, key.name)

    def uids(self, key):
        return {pod["metadata"]["uid"] for pod in self.sandbox.pods(key.namespace, key.name)}

    def kubectl(self, *arguments):
        plane = self.sandbox.control_plane
        command = [plane.programs["kubectl"], "--kubeconfig", plane.kubeconfig, "--cache-dir", plane.folder / "cache"]
        return subprocess.run([*command, *arguments], check=True, capture_output=True).stdout

    def clear(self):
        self.sandbox.stand_ins.dead_nodes.clear()

        def emptied():
            for namespace in self.namespaces:
                for kind in NAMESPACED:
                    self.api.delete(kind, namespace)
            return not self.api.items("ReplicaSet") and not self.api.items("Pod")

        self.api.delete("ValidatingWebhookConfiguration")
        wait_for(emptied, "the test's pods to go")
        for kind in ("Node", "CSINode", "PersistentVolume", "StorageClass"):
            self.api.delete(kind)
