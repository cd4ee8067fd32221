"""Seeded random clusters in need of fixes, as manifests from which a snapshot or a sandbox can be filled."""

import random
from collections import Counter
from dataclasses import dataclass, field

from placement.engine.cluster import labels
from placement.engine.cluster.objects import SYSTEM_PRIORITY
from placement.sandbox import manifests as m
from tests.support.snapshots import NS, running, state_of

CRITICAL = {"priorityClassName": "system-cluster-critical", "priority": SYSTEM_PRIORITY}
_TAINT = {"key": "dedicated", "effect": "NoSchedule"}
_OBJECTIVES = ["keep=50%", "keep=majority", "keep=2", "keep=1 recover=eventually", "keep=1 recover=10m"]


@dataclass
class App:
    manifest: dict
    # The node of each pod, or "-" for one that is Pending. A node's zone is the first letter of its name.
    on: list[str]

    @property
    def name(self):
        return self.manifest["metadata"]["name"]

    @property
    def pod_spec(self):
        return self.manifest["spec"]["template"]["spec"]


@dataclass
class Layout:
    nodes: list[dict] = field(default_factory=list)
    apps: list[App] = field(default_factory=list)
    # Budgets, autoscalers and storage classes.
    others: list[dict] = field(default_factory=list)

    def snapshot(self):
        objects = [*self.nodes, *self.others]
        for app in self.apps:
            wanted, ready = len(app.on), len(app.on) - app.on.count("-")
            status = {"replicas": wanted, "updatedReplicas": wanted, "availableReplicas": ready}
            objects += running(app.manifest | {"status": status}, " ".join(app.on))
        return state_of(*objects).snapshot


def from_git(manifest):
    name = manifest["metadata"]["name"]
    annotations = manifest["metadata"].setdefault("annotations", {})
    annotations[labels.ARGO_TRACKING] = f"shop:apps/{manifest['kind']}:shop/{name}"


def from_an_operator(manifest):
    owner = {"apiVersion": "example.invalid/v1", "kind": "Database", "name": "main", "uid": "1", "controller": True}
    manifest["metadata"]["ownerReferences"] = [owner]


class _Drawing:
    """Each of the AILMENTS is a method that adds a workload, or a few that belong together."""

    def __init__(self, seed, namespace):
        self.chance = chance = random.Random(seed)
        self.namespace = namespace
        self.zones = list("abcd"[: chance.choice([2, 3, 3, 3, 3, 3, 4])])
        self.nodes = [f"{zone}{n}" for zone in self.zones for n in range(1, chance.choice([1, 2, 2]) + 1)]
        self.closed_zone = self.zones[-1] if len(self.zones) > 2 and chance.random() < 0.12 else ""
        self.open_zones = [zone for zone in self.zones if zone != self.closed_zone]
        self.layout = Layout()

    def _node_in(self, zone):
        return self.chance.choice([node for node in self.nodes if node[0] == zone])

    def _evenly(self, count):
        return [self._node_in(self.open_zones[n % len(self.open_zones)]) for n in range(count)]

    def _unevenly(self, count):
        zones = self.chance.sample(self.open_zones, 2)
        return [self._node_in(zone) for zone in self.chance.choices(zones, [4, 1], k=count)]

    def _anyhow(self):
        return self.chance.choice([self._evenly, self._unevenly])(self.chance.randint(2, 4))

    def _add(self, name, on, *, stateful=False, **more):
        more["cpu"] = self.chance.choice(["100m", "100m", "200m", "300m"])
        if stateful:
            more["spec"] = {"podManagementPolicy": "Parallel"}
        else:
            strategy = self.chance.choice([{"maxUnavailable": "25%"}] * 4 + [{"maxUnavailable": 1}, {"maxSurge": 0}])
            more["spec"] = {"strategy": {"rollingUpdate": strategy}}
        manifest = (m.stateful_set if stateful else m.deployment)(self.namespace, name, len(on), **more)
        manifest["metadata"]["annotations"] = {}
        self.layout.apps.append(App(manifest, on))
        return self.layout.apps[-1]

    def _sometimes(self, share=0.5):
        return self.chance.random() < share

    def sound(self, name):
        rules = [m.sound_spread(name), m.sound_spread(name, labels.HOSTNAME, hard=False)]
        self._add(name, self._evenly(self.chance.randint(2, 3)), rules=rules)

    def no_rule(self, name):
        self._add(name, self._unevenly(self.chance.randint(2, 5)), stateful=self._sometimes(0.25))

    def skewed(self, name):
        rule = m.sound_spread(name, hard=self._sometimes(), max_skew=self.chance.choice([1, 1, 2]))
        host_rules = [m.sound_spread(name, labels.HOSTNAME, hard=False)] * self._sometimes()
        self._add(name, self._unevenly(self.chance.randint(2, 5)), rules=[rule, *host_rules])

    def as_charts_write_it(self, name):
        self._add(name, self._anyhow(), rules=[m.spread(name)], stateful=self._sometimes(0.3))

    def wrong_selector(self, name):
        self._add(name, self._anyhow(), rules=[m.spread("nobody", hard=self._sometimes())])

    def wrong_key(self, name):
        hard = self._sometimes(0.3)
        self._add(name, ["-", "-"] if hard else self._anyhow(), rules=[m.spread(name, "zone", hard=hard)])

    def shared_selector(self, name):
        rule = m.spread("", hard=self._sometimes(), labelSelector={"matchLabels": {"tier": name}})
        self._add(f"{name}-twin", self._unevenly(2), pod_labels={"tier": name})
        self._add(name, self._anyhow(), rules=[rule], pod_labels={"tier": name})

    def too_many_domains(self, name):
        on = self._evenly(len(self.open_zones)) + ["-"] * self._sometimes()
        self._add(name, on, rules=[m.sound_spread(name, minDomains=5)])

    def one_a_zone(self, name):
        on = self._evenly(len(self.open_zones)) + ["-"] * self._sometimes(0.3)
        self._add(name, on, affinity=m.apart(name), stateful=self._sometimes(0.2))

    def one_a_node(self, name):
        on = [node for node in self.nodes if node[0] in self.open_zones][: self.chance.randint(2, 4)]
        self._add(name, on, affinity=m.apart(name, labels.HOSTNAME))

    def pinned(self, name):
        on = self._evenly(3) if self._sometimes() else [self._node_in("a") for _ in range(self.chance.randint(1, 3))]
        self._add(name, on, affinity=m.in_zones("a"))

    def on_disks(self, name):
        on = self._anyhow()[: self.chance.randint(1, 3)]
        rules = [m.spread(name, hard=self._sometimes())] * self._sometimes()
        self._add(name, on, stateful=True, storage="zonal", rules=rules)
        if not any(other["kind"] == "StorageClass" for other in self.layout.others):
            self.layout.others.append(m.storage_class("zonal", waits=self._sometimes(0.7)))

    def critical(self, name):
        self._add(name, self._unevenly(2), rules=[m.sound_spread(name, hard=False)], **CRITICAL)

    def needed(self, name):
        self._add(f"{name}-db", self._unevenly(2))
        app = self._add(name, self._evenly(2))
        app.manifest["metadata"]["annotations"][labels.OBJECTIVE] = f"needs=deployment/{name}-db"

    def group(self, name):
        pinned = self._sometimes()
        for number, zone in enumerate(self.chance.choice(["aab", "aba", "aaa"])):
            affinity = m.in_zones(zone) if pinned else {}
            member = self._add(f"{name}-{number}", [self._node_in(zone)], stateful=True, affinity=affinity)
            member.manifest["metadata"]["labels"][labels.GROUP] = name

    def complicate(self, app):
        chance, manifest, name = self.chance, app.manifest, app.name
        if self._sometimes(0.15):
            chance.choice([from_git, from_git, from_an_operator])(manifest)
        if self._sometimes(0.25) and labels.GROUP not in manifest["metadata"]["labels"]:
            manifest["metadata"]["annotations"].setdefault(labels.OBJECTIVE, chance.choice(_OBJECTIVES))
        if self._sometimes(0.1):
            app.pod_spec["volumes"] = [{"name": "scratch", "emptyDir": {}}]
        for number in range(chance.choice([0] * 12 + [1] * 3 + [2])):
            limit = chance.choice([0, 1, 1])
            self.layout.others.append(m.budget(self.namespace, f"{name}-{number}", name, maxUnavailable=limit))
        if manifest["kind"] == "Deployment" and self._sometimes(0.08):
            self.layout.others.append(m.autoscaler(self.namespace, name, 9))
        if manifest["kind"] == "Deployment" and self._sometimes(0.05):
            manifest["spec"]["strategy"] = {"type": "Recreate"}

    def add_nodes(self):
        used = Counter()
        for app in self.layout.apps:
            for node in app.on:
                used[node] += int(app.pod_spec["containers"][0]["resources"]["requests"]["cpu"].removesuffix("m"))
        spare = self.chance.choice([[0, 100, 300, 600], [300, 600, 1000], [4000], [4000]])
        for name in self.nodes:
            cpu = used[name] + self.chance.choice(spare) + 50
            taints = [_TAINT] * (name[0] == self.closed_zone)
            self.layout.nodes.append(m.node(name, name[0], cpu=f"{cpu}m", taints=taints))


AILMENTS = (
    *(_Drawing.no_rule, _Drawing.skewed, _Drawing.as_charts_write_it) * 2,
    *(_Drawing.wrong_selector, _Drawing.wrong_key, _Drawing.shared_selector, _Drawing.too_many_domains),
    *(_Drawing.one_a_zone, _Drawing.one_a_node, _Drawing.pinned, _Drawing.on_disks),
    *(_Drawing.critical, _Drawing.needed, _Drawing.group),
)


def draw(seed, namespace=NS):
    """Two or three ailments, and in half of the clusters a sound workload that has something to lose."""
    drawing = _Drawing(seed, namespace)
    for number in range(drawing.chance.randint(2, 3)):
        drawing.chance.choice(AILMENTS)(drawing, f"app{number}")
    if drawing.chance.random() < 0.5:
        drawing.sound("sound")
    for app in drawing.layout.apps:
        drawing.complicate(app)
    drawing.add_nodes()
    return drawing.layout
