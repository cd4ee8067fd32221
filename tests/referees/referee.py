"""What the real programs have in common: where they are, how they start, and what a recording asks of them."""

import http.client
import os
from contextlib import closing, suppress
from pathlib import Path

import yaml

from placement.engine.cluster import labels
from placement.kube.errors import Conflict, NotFound
from placement.sandbox import heartbeats, manifests
from placement.sandbox.processes import free_port, wait_for
from tests.referees.cases import CASE

# A node has this label once a stand-in kubelet has taken it over. Until then the taint keeps pods off it.
BOOTED = "example.com/booted"
# Cluster Autoscaler knows a startup taint by this prefix.
BOOTING = {"key": "startup-taint.cluster-autoscaler.kubernetes.io/booting", "effect": "NoSchedule"}
PATIENCE_SECONDS = 300


def room(cpus):
    """Returns a node's capacity and allocatable resources. The difference is what Karpenter's kwok provider keeps."""
    capacity = {"cpu": str(cpus), "memory": f"{4 * cpus}Gi", "pods": "110"}
    allocatable = capacity | {"cpu": f"{1000 * cpus - 100}m", "memory": f"{4096 * cpus - 10}Mi"}
    return {"capacity": capacity, "allocatable": allocatable}


def node(name, zone, node_labels, cpus=4, taints=()):
    machine = {"kubernetes.io/os": "linux", labels.ARCH: "amd64", BOOTED: "true"}
    manifest = manifests.node(name, zone, extra_labels=machine | node_labels, taints=list(taints))
    manifest["status"] |= room(cpus)
    return manifest


class Referee:
    name = ""
    # The variable with the program's path, and the one with its source folder if it needs definitions from there.
    settings: tuple[str, ...] = ()
    # Within the source folder.
    definitions: tuple[str, ...] = ()

    def __init__(self, sandbox, cases):
        self.sandbox, self.api, self.cases = sandbox, sandbox.api, cases
        self.processes = sandbox.control_plane.processes
        self.metrics_port = free_port()

    @classmethod
    def unset(cls):
        return [setting for setting in cls.settings if not os.environ.get(setting)]

    @staticmethod
    def company(case):
        """Only cases for which this is equal can share a control plane without changing each other's outcome."""
        return ()

    def nodes_of(self, case):
        return [
            node(f"{case.name}-{zone}{number}", zone, {CASE: case.name}) for number, zone in enumerate(case.fixed_nodes)
        ]

    def stated_pools(self, case):
        return []

    def before_workloads(self):
        """Starts the program, if the workloads need it."""

    def before_events(self):
        """Starts the program, if it would otherwise have added nodes to the clusters as they were drawn."""

    def look_again(self, pending):
        """Returns once the program has looked at all that is there now, and done what it would."""
        raise NotImplementedError

    def under_way(self):
        """Returns, by case, what the program has begun, each with whether it has yet to end."""
        return {}

    def boot_nodes(self):
        for found in self.api.items("Node", labelSelector=f"{CASE},!{BOOTED}"):
            with suppress(Conflict, NotFound):
                self.boot(found)

    def boot(self, found):
        """Does what the cloud and the kubelet would for a Node that the provider has made."""
        raise NotImplementedError

    def take_over(self, found, cpus, new_labels):
        name = found["metadata"]["name"]
        ready = {"type": "Ready", "status": "True", "lastTransitionTime": heartbeats.now()}
        now = self.api.patch("Node", "", f"{name}/status", {"status": room(cpus) | {"conditions": [ready]}})
        metadata = {"labels": new_labels | {BOOTED: "true"}, "resourceVersion": now["metadata"]["resourceVersion"]}
        taints = [taint for taint in now["spec"].get("taints", []) if taint["key"] != BOOTING["key"]]
        self.api.patch("Node", "", name, {"metadata": metadata, "spec": {"taints": taints}})

    def define_kinds(self):
        source = Path(os.environ[self.settings[1]])
        for file in [file for pattern in self.definitions for file in sorted(source.glob(pattern))]:
            name = self.api.create(yaml.load(file.read_text(), yaml.CSafeLoader))["metadata"]["name"]
            self.wait(lambda name=name: self._is_established(name), f"{name} to be served")

    def _is_established(self, name):
        conditions = self.api.get("CustomResourceDefinition", "", name)["status"].get("conditions") or []
        return any((each["type"], each["status"]) == ("Established", "True") for each in conditions)

    def run(self, *flags, **variables):
        """The program gets no variable of ours, and so knows of no cluster, cloud or proxy but the sandbox."""
        known = {"KUBECONFIG": str(self.sandbox.kubeconfig), "HOME": str(self.processes.folder)}
        program = Path(os.environ[self.settings[0]]).resolve()
        self.processes.start(self.name, [program, *flags], known | {"POD_NAMESPACE": "kube-system"} | variables)

    @property
    def is_running(self):
        return self.name in self.processes.running

    def wait(self, condition, what):
        return wait_for(lambda: self.processes.check() or condition(), what, PATIENCE_SECONDS, interval=0.4)

    def counters(self, *prefixes):
        """Returns for each prefix the sum of the program's metrics that begin with it."""
        lines = []
        connection = http.client.HTTPConnection("127.0.0.1", self.metrics_port, timeout=60)
        with suppress(ConnectionError), closing(connection):
            connection.request("GET", "/metrics")
            lines = connection.getresponse().read().decode().splitlines()
        return [sum(float(line.split()[-1]) for line in lines if line.startswith(prefix)) for prefix in prefixes]
