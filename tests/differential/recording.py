"""Builds each random cluster in a sandbox and records what the real scheduler does with its newcomers."""

import json
from contextlib import closing, contextmanager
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
PACKING_SCHEDULER = "gke.io/optimize-utilization-scheduler"
_PACKING = {"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}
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


@contextmanager
def stage(version=None):
    """A sandbox for these tests alone, because no kubelet or controller may interfere."""
    with Sandbox(version, schedule=False) as sandbox, closing(Observer()) as observer:
        never_preempts = {"kind": "PriorityClass", "metadata": {"name": _BARRIER}, "preemptionPolicy": "Never"}
        sandbox.create(*lasting_objects(), {"kind": "Namespace", "metadata": {"name": _BARRIER}}, never_preempts)
        yield sandbox, observer


def record(sandbox, observer, cases, first_seed=0):
    """Yields one recording a cluster."""
    for seed, done in enumerate(range(0, cases, CASES_A_CLUSTER), first_seed):
        cluster = RandomCluster(seed, CASES_A_CLUSTER)
        yield Trial(sandbox, observer, seed, cluster).run(min(CASES_A_CLUSTER, cases - done))


class Trial:
    forced_cases = FORCED_A_CLUSTER
    resources = tuple(each for each in RESOURCES if not each.optional)
    passing_kinds = ("Pod", "PersistentVolumeClaim", "PersistentVolume", "Node")
    scheduler_flags = ()

    def __init__(self, sandbox, observer, seed, cluster):
        self.sandbox, self.api, self.observer, self.seed = sandbox, sandbox.api, observer, seed
        self.cluster = cluster

    def run(self, cases):
        self._build()
        query = {"limit": read.PAGE_SIZE}
        lists = {each.path(): self.api.call("GET", each.path(), **query) for each in self.resources}
        self._start_scheduler()
        newcomers = enumerate(self.cluster.newcomers[:cases], 1)
        found = [self.offer(pod, forced=number <= self.forced_cases) for number, pod in newcomers]
        self.sandbox.control_plane.processes.stop("kube-scheduler")
        self.clear()
        return Recording(self.seed, int(self.api.connection.version().split(".")[1]), lists, found)

    def _build(self):
        cluster = self.cluster
        spare = manifests.node(_BARRIER, None, cpu="100m", taints=[{"key": _BARRIER, "effect": "NoExecute"}])
        spare["metadata"]["labels"] = {"kubernetes.io/os": "linux"}
        self.sandbox.create(
            *cluster.nodes, spare, *cluster.storage, *bound_pair(_BARRIER, _BARRIER), *cluster.residents
        )
        self.set_statuses()

    def set_statuses(self):
        cluster = self.cluster
        for pod, fate in zip(cluster.residents, cluster.fates, strict=True):
            namespace, name = pod["metadata"]["namespace"], pod["metadata"]["name"]
            if fate == "Terminating":
                self.api.delete("Pod", namespace, name, gracePeriodSeconds=3600)
            elif fate != "Running":
                self.api.patch("Pod", namespace, f"{name}/status", {"status": {"phase": fate}})

    def _start_scheduler(self):
        """A new scheduler places nothing until it has taken in its lists, which come from the API server's cache."""
        for kind in (*self.passing_kinds, "Namespace", "StorageClass", "ReplicaSet"):
            wait_for(
                lambda kind=kind: self._versions(kind, resourceVersion=0) == self._versions(kind), f"cached {kind}s"
            )
        control_plane = self.sandbox.control_plane
        settings = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": str(control_plane.kubeconfig), "qps": 1000, "burst": 1000},
            "leaderElection": {"leaderElect": False},
            "profiles": [
                {"schedulerName": "default-scheduler"},
                {"schedulerName": PACKING_SCHEDULER, "pluginConfig": [_PACKING]},
            ],
            "extenders": [
                {"urlPrefix": self.observer.url, "filterVerb": "filter", "nodeCacheCapable": True, "httpTimeout": "60s"}
            ],
        }
        file = control_plane.folder / "scheduler.json"
        file.write_text(json.dumps(settings))
        command = [
            control_plane.programs["kube-scheduler"],
            f"--config={file}",
            "--secure-port=0",
            *self.scheduler_flags,
        ]
        control_plane.processes.start("kube-scheduler", command)
        attempts = count()
        wait_for(lambda: self._sees_last_volume(f"{_BARRIER}-{next(attempts)}"), "the scheduler to see the volumes")

    def _versions(self, kind, **query):
        return {each["metadata"]["resourceVersion"] for each in self.api.items(kind, **query)}

    def _sees_last_volume(self, name):
        """Volumes and claims go through a second cache, which the scheduler does not wait for."""
        volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": _BARRIER}}]
        self.observer.give_turn(name, lambda nodes: [])
        spec = {"volumes": volumes, "tolerations": [{"operator": "Exists"}], "priorityClassName": _BARRIER}
        self._outcome(self.api.create(manifests.pod(_BARRIER, name, **spec)))
        return name in self.observer.passed

    def offer(self, manifest, forced):
        name, draw = manifest["metadata"]["name"], self.cluster.random.randrange(10**6)
        self.observer.give_turn(name, lambda nodes: [nodes[draw % len(nodes)]] if forced else nodes)
        pod = self.api.create(manifest)
        landed = self._outcome(pod)
        return Case(pod, self.observer.passed.get(name, []), landed, forced)

    def node_of(self, pod):
        """Returns the pod's node, or a blank, and whether the scheduler has found it unschedulable."""
        self.sandbox.control_plane.processes.check()
        namespace, name = pod["metadata"]["namespace"], pod["metadata"]["name"]
        now = self.api.get("Pod", namespace, name)
        node = now["spec"].get("nodeName", "")
        claims = (each for each in self.cluster.storage if each["kind"] == "PersistentVolumeClaim")
        if not node and any(claim["metadata"]["name"] == name for claim in claims):
            # The scheduler holds the pod's place on the node that it names here, until a volume is made for it.
            annotations = self.api.get("PersistentVolumeClaim", namespace, name)["metadata"].get("annotations", {})
            node = annotations.get("volume.kubernetes.io/selected-node", "")
        return node, is_unschedulable(now)

    def _outcome(self, pod):
        def decided():
            node, unschedulable = self.node_of(pod)
            return [node] if node or unschedulable else None

        return wait_for(decided, f"a decision on {pod['metadata']['name']} of seed {self.seed}", interval=0.005)[0]

    def clear(self):
        for namespace in (*NAMESPACES, _BARRIER):
            self.api.delete("Pod", namespace)
            self.api.delete("PersistentVolumeClaim", namespace)
        self.api.delete("PersistentVolume")
        self.api.delete("Node")
        wait_for(lambda: not any(self.api.items(kind) for kind in self.passing_kinds), "the cluster to be empty")
