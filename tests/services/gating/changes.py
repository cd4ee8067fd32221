"""Draws a small cluster's manifests, and changes to them such as pull requests make."""

import copy
import random

from placement.engine.cluster import labels
from placement.sandbox import manifests as m

STORAGE = "gate-disk"
_OBJECTIVES = ("keep=1", "keep=2", "keep=50%", "keep=majority", "keep=1 recover=eventually", "recover=10m")
_CPUS = ("100m", "250m", "500m", "1", "1500m")


class Repository:
    """The manifests of one namespace, by kind and name."""

    def __init__(self, seed, namespace, urgent_class):
        self.dice, self.namespace, self.urgent_class = random.Random(seed), namespace, urgent_class
        zones = self.dice.choice(["abc", "abc", "abc", "ab", "abcd"])
        self.nodes = [m.node(f"{zone}{n}", zone) for zone in zones for n in range(1, self.dice.randint(1, 2) + 1)]
        self.zones = zones
        self.manifests = {}
        for _ in range(self.dice.randint(2, 4)):
            self._add_workload()

    def _put(self, manifest):
        self.manifests[manifest["kind"], manifest["metadata"]["name"]] = manifest

    @property
    def workloads(self):
        return [manifest for (kind, _), manifest in self.manifests.items() if kind in ("Deployment", "StatefulSet")]

    def change(self):
        """Makes one or two changes, and returns their names."""
        self.manifests = copy.deepcopy(self.manifests)
        kinds = {
            self._new_image: 4, self._new_replicas: 4, self._new_placement: 5, self._new_requests: 3, self._new_pace: 1,
            self._new_objective: 2, self._new_budget: 2, self._new_autoscaler: 1, self._new_priority: 1,
            self._add_workload: 2, self._add_daemon_set: 1,
        }  # fmt: skip
        chosen = self.dice.choices(list(kinds), list(kinds.values()), k=self.dice.choice([1, 1, 2]))
        for change in chosen:
            change(self.dice.choice(self.workloads))
        return [change.__name__.strip("_") for change in chosen]

    def _add_workload(self, _=None):
        name, replicas = f"w{len(self.workloads)}", self.dice.choice([1, 2, 2, 3, 3, 4, 6])
        cpu = self.dice.choice(_CPUS[:4])
        if self.dice.random() < 0.25:
            manifest = m.stateful_set(
                self.namespace, name, replicas, cpu=cpu, storage=self.dice.choice([STORAGE, None])
            )
        else:
            manifest = m.deployment(self.namespace, name, replicas, cpu=cpu)
        self._new_placement(manifest, may_harm=False)
        if self.dice.random() < 0.3:
            self._new_objective(manifest)
        self._put(manifest)

    def _new_placement(self, workload, may_harm=True):
        name, spec = workload["metadata"]["name"], workload["spec"]["template"]["spec"]
        sound = m.sound_spread if workload["kind"] == "Deployment" else m.spread
        hosts = sound(name, labels.HOSTNAME, hard=False)
        styles = [([], {}), ([sound(name), hosts], {}), ([sound(name, hard=False), hosts], {}), ([m.spread(name)], {})]
        if may_harm:
            some_zones = self.dice.sample(self.zones, self.dice.randint(1, 2))
            styles += [([], m.in_zones(*some_zones)), ([sound(name)], m.in_zones(*some_zones)), ([], m.apart(name))]
            styles += [
                ([], m.apart(name, labels.HOSTNAME)),
                ([m.spread("another")], {}),
                ([sound(name, max_skew=3)], {}),
            ]
        spec["topologySpreadConstraints"], spec["affinity"] = self.dice.choice(styles)

    def _new_image(self, workload):
        workload["spec"]["template"]["spec"]["containers"][0]["image"] += "1"

    def _new_replicas(self, workload):
        workload["spec"]["replicas"] = max(workload["spec"]["replicas"] + self.dice.choice([-3, -2, -1, 1, 2, 4]), 1)

    def _new_requests(self, workload):
        container = workload["spec"]["template"]["spec"]["containers"][0]
        container["resources"]["requests"]["cpu"] = self.dice.choice([*_CPUS, "2", "3"])

    def _new_priority(self, workload):
        workload["spec"]["template"]["spec"]["priorityClassName"] = self.urgent_class
        self._new_requests(workload)

    def _new_pace(self, workload):
        if workload["kind"] == "Deployment":
            pace = {"maxSurge": self.dice.choice([1, "100%"]), "maxUnavailable": self.dice.choice([0, 1])}
            workload["spec"]["strategy"] = {"rollingUpdate": pace}
        self._new_image(workload)

    def _new_objective(self, workload):
        line = self.dice.choice([*_OBJECTIVES, None])
        workload["metadata"]["annotations"] = {labels.OBJECTIVE: line} if line else {}

    def _new_budget(self, workload):
        name = workload["metadata"]["name"]
        self._put(m.budget(self.namespace, name, name, minAvailable=self.dice.choice([1, 2, "100%"])))

    def _new_autoscaler(self, workload):
        """Its range holds every count that is drawn, since the sandbox runs no autoscaler to enforce one."""
        if workload["kind"] == "Deployment":
            self._put(m.autoscaler(self.namespace, workload["metadata"]["name"], 100))

    def _add_daemon_set(self, _):
        self._put(m.workload("DaemonSet", self.namespace, "agent", None, cpu=self.dice.choice(["200m", "500m", "1"])))
