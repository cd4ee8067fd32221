"""Builds each random cluster in a sandbox and records what the real scheduler does with its newcomers."""

import json
from contextlib import closing
from dataclasses import dataclass
from itertools import count

from placement.kube import read
from placement.kube.resources import RESOURCES
from placement.sandbox import manifests
from placement.sandbox.cluster import Sandbox, is_unschedulable
from placement.sandbox.processes import wait_for
from tests.differential.observer import Observer
from tests.differential.random_cluster import RandomCluster, bound_pair, lasting_objects
from tests.differential.random_rules import NAMESPACES

CASES_A_CLUSTER = 40
# The scheduler breaks ties at random. A cluster's first pods are each sent to a node that the seed picks from those
# that passed, which shows that such a node accepts the pod and makes these cases the same in every run.
FORCED_A_CLUSTER = 20
_PASSING_KINDS = ("Pod", "PersistentVolumeClaim", "PersistentVolume", "Node")
# Sorts after every other name, so the scheduler hears of these objects last.
_BARRIER = "zz-barrier"


@dataclass
class Case:
    pod: dict
    # The nodes that passed the scheduler's filters.
    passed: list[str]
    # Empty when the pod stayed Pending.
    landed: str
    forced: bool


@dataclass
class Recording:
    seed: int
    minor_version: int
    # The API server's lists, by path, from before the first case. Pods that land stay for the later cases.
    lists: dict[str, dict]
    cases: list[Case]


def record(cases, first_seed=0, version=None):
    """Yields one recording a cluster. It has a sandbox to itself, because no kubelet or controller may interfere."""
    with Sandbox(version, schedule=False) as sandbox, closing(Observer()) as observer:
        sandbox.create(*lasting_objects(), {"kind": "Namespace", "metadata": {"name": _BARRIER}})
        for seed, done in enumerate(range(0, cases, CASES_A_CLUSTER), first_seed):
            yield _Trial(sandbox, observer, seed).run(min(CASES_A_CLUSTER, cases - done))


class _Trial:
    def __init__(self, sandbox, observer, seed):
        self.sandbox, self.api, self.observer, self.seed = sandbox, sandbox.api, observer, seed
        self.cluster = RandomCluster(seed, CASES_A_CLUSTER)

    def run(self, cases):
        self._build()
        query = {"limit": read.PAGE_SIZE}
        lists = {each.path(): self.api.call("GET", each.path(), **query) for each in RESOURCES if not each.optional}
        self._start_scheduler()
        newcomers = enumerate(self.cluster.newcomers[:cases], 1)
        found = [self._offer(pod, forced=number <= FORCED_A_CLUSTER) for number, pod in newcomers]
        self.sandbox.control_plane.processes.stop("kube-scheduler")
        self._clear()
        return Recording(self.seed, int(self.api.connection.version().split(".")[1]), lists, found)

    def _build(self):
        cluster = self.cluster
        spare = manifests.node(_BARRIER, None, cpu="100m", taints=[{"key": _BARRIER, "effect": "NoExecute"}])
        spare["metadata"]["labels"] = {"kubernetes.io/os": "linux"}
        self.sandbox.create(
            *cluster.nodes, spare, *cluster.storage, *bound_pair(_BARRIER, _BARRIER), *cluster.residents
        )
        for pod, fate in zip(cluster.residents, cluster.fates, strict=True):
            namespace, name = pod["metadata"]["namespace"], pod["metadata"]["name"]
            if fate == "Terminating":
                self.api.delete("Pod", namespace, name, gracePeriodSeconds=3600)
            elif fate != "Running":
                self.api.patch("Pod", namespace, f"{name}/status", {"status": {"phase": fate}})

    def _start_scheduler(self):
        """A new scheduler places nothing until it has taken in its lists, which come from the API server's cache."""
        for kind in (*_PASSING_KINDS, "Namespace", "StorageClass", "ReplicaSet"):
            wait_for(
                lambda kind=kind: self._versions(kind, resourceVersion=0) == self._versions(kind), f"cached {kind}s"
            )
        control_plane = self.sandbox.control_plane
        settings = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": str(control_plane.kubeconfig), "qps": 1000, "burst": 1000},
            "leaderElection": {"leaderElect": False},
            "extenders": [
                {"urlPrefix": self.observer.url, "filterVerb": "filter", "nodeCacheCapable": True, "httpTimeout": "60s"}
            ],
        }
        file = control_plane.folder / "scheduler.json"
        file.write_text(json.dumps(settings))
        command = [control_plane.programs["kube-scheduler"], f"--config={file}", "--secure-port=0"]
        control_plane.processes.start("kube-scheduler", command)
        attempts = count()
        wait_for(lambda: self._sees_last_volume(f"{_BARRIER}-{next(attempts)}"), "the scheduler to see the volumes")

    def _versions(self, kind, **query):
        return {each["metadata"]["resourceVersion"] for each in self.api.items(kind, **query)}

    def _sees_last_volume(self, name):
        """Volumes and claims go through a second cache, which the scheduler does not wait for."""
        volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": _BARRIER}}]
        self.observer.give_turn(name, lambda nodes: [])
        self._outcome(
            self.api.create(manifests.pod(_BARRIER, name, volumes=volumes, tolerations=[{"operator": "Exists"}]))
        )
        return name in self.observer.passed

    def _offer(self, manifest, forced):
        name, draw = manifest["metadata"]["name"], self.cluster.random.randrange(10**6)
        self.observer.give_turn(name, lambda nodes: [nodes[draw % len(nodes)]] if forced else nodes)
        pod = self.api.create(manifest)
        landed = self._outcome(pod)
        return Case(pod, self.observer.passed.get(name, []), landed, forced)

    def _outcome(self, pod):
        namespace, name = pod["metadata"]["namespace"], pod["metadata"]["name"]
        own_claim = any(
            each["kind"] == "PersistentVolumeClaim" and each["metadata"]["name"] == name
            for each in self.cluster.storage
        )

        def decided():
            self.sandbox.control_plane.processes.check()
            now = self.api.get("Pod", namespace, name)
            node = now["spec"].get("nodeName", "")
            if own_claim and not node:
                # The scheduler holds the pod's place on the node that it names here, until a volume is made for it.
                annotations = self.api.get("PersistentVolumeClaim", namespace, name)["metadata"].get("annotations", {})
                node = annotations.get("volume.kubernetes.io/selected-node", "")
            return [node] if node or is_unschedulable(now) else None

        return wait_for(decided, f"a decision on {name} of seed {self.seed}", interval=0.005)[0]

    def _clear(self):
        for namespace in (*NAMESPACES, _BARRIER):
            self.api.delete("Pod", namespace)
            self.api.delete("PersistentVolumeClaim", namespace)
        self.api.delete("PersistentVolume")
        self.api.delete("Node")
        wait_for(lambda: not any(self.api.items(kind) for kind in _PASSING_KINDS), "the cluster to be empty")
