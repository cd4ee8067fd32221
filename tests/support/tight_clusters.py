"""Seeded random clusters whose nodes have little room to spare."""

import random
from collections import Counter
from dataclasses import dataclass, field

from placement.engine.cluster import labels
from placement.sandbox import manifests as m
from tests.support import snapshots

POOL = "eks.amazonaws.com/nodegroup"
DAEMON_MILLICORES = 300
_BATCH_TAINT = {"key": "dedicated", "value": "batch", "effect": "NoSchedule"}


@dataclass
class App:
    name: str
    millicores: int
    # Arguments of `manifests.template`.
    pod: dict
    nodes: list[str] = field(default_factory=list)


class TightCluster:
    """In an even one all pods are of one size and have no hard rule, so that their order decides nothing."""

    def __init__(self, seed):
        self._chance = chance = random.Random(seed)
        self.is_even = seed % 4 == 0
        self.zones = chance.choice(["ab", "abc", "abc", "abc", "abcd"])
        self._cores = {"general": chance.choice([2, 4, 4]), "batch": 2}
        # By name: pool and zone.
        self.nodes = {}
        self.apps = []
        self._taken = Counter()
        for number in range(chance.randint(4, 7)):
            self._add_app(f"w{number}")

    def _add_app(self, name):
        chance, zones, honor = self._chance, self.zones, {"nodeTaintsPolicy": "Honor"}
        styles = {
            "plain": {},
            "soft": {"rules": [m.spread(name, hard=False)]},
            "hard": {"rules": [m.spread(name, **honor)]},
            "counts-dead-nodes": {"rules": [m.spread(name)]},
            "apart": {"affinity": m.apart(name, labels.HOSTNAME)},
            "two-zones": {"affinity": m.in_zones("a", "b")},
            "one-zone": {"affinity": m.in_zones("a")},
            "batch": {"nodeSelector": {POOL: "batch"}, "tolerations": [_BATCH_TAINT]},
        }
        style = chance.choice(["plain", "soft"] if self.is_even else ["plain", "hard", *styles])
        app = App(name, 800 if self.is_even else chance.choice([300, 500, 700, 1000, 1500]), styles[style])
        zones = {"two-zones": "ab", "one-zone": "a"}.get(style) or chance.sample(zones, len(zones))
        pool = "batch" if style == "batch" else "general"
        for number in range(chance.randint(2, 5)):
            zone = chance.choice(zones) if style == "plain" else zones[number % len(zones)]
            app.nodes.append(self._node_for(app, pool, zone, avoiding=app.nodes if style == "apart" else ()))
        self.apps.append(app)

    def _node_for(self, app, pool, zone, avoiding):
        room = 1000 * self._cores[pool] - DAEMON_MILLICORES - app.millicores
        fitting = [name for name, place in self.nodes.items() if place == (pool, zone) and self._taken[name] <= room]
        fitting = [name for name in fitting if name not in avoiding]
        name = self._chance.choice(fitting) if fitting else f"{zone}{len(self.nodes)}"
        self.nodes[name] = pool, zone
        self._taken[name] += app.millicores
        return name

    def node(self, name, like, zone=None, **more_labels):
        pool, own_zone = self.nodes[like]
        taints = [_BATCH_TAINT] if pool == "batch" else []
        extra = {POOL: pool, **more_labels}
        return m.node(name, zone or own_zone, cpu=str(self._cores[pool]), extra_labels=extra, taints=taints)

    def objects(self, added=()):
        """As a saved file has them, with a copy of a node for each (like, zone) in `added`."""
        nodes = [self.node(name, name) for name in self.nodes]
        nodes += [self.node(f"more-{number}", like, zone) for number, (like, zone) in enumerate(added)]
        names = " ".join(node["metadata"]["name"] for node in nodes)
        found = [*nodes, *snapshots.running(daemon_set(snapshots.NS), names)]
        for app in self.apps:
            found += snapshots.deployment(" ".join(app.nodes), app.name, cpu=f"{app.millicores}m", **app.pod)
        return found


def daemon_set(namespace, **pod):
    everywhere = [{"operator": "Exists"}]
    return m.workload("DaemonSet", namespace, "agent", None, cpu=f"{DAEMON_MILLICORES}m", tolerations=everywhere, **pod)


def one_by_one(capacity):
    """The nodes to add, each as (like, zone)."""
    return [(each.like, each.zone) for each in capacity.add for _ in range(each.nodes)]


def with_one_fewer(added):
    """Each node that could be left out, with the others."""
    return [(node, added[: added.index(node)] + added[added.index(node) + 1 :]) for node in dict.fromkeys(added)]
