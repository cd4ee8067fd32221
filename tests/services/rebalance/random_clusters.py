"""Seeded random skewed clusters, as plain descriptions that both the sandbox and the judge can read."""

import random
from dataclasses import dataclass, field
from typing import NamedTuple

from placement.engine.cluster import labels
from placement.sandbox import manifests
from tests.services.rebalance import scene

_TAINT = {"key": "dedicated", "effect": "NoSchedule"}


class Rule(NamedTuple):
    key: str
    hard: bool
    max_skew: int
    honors_taints: bool


@dataclass
class App:
    name: str
    on: list[str]
    cpu: int
    rules: list[Rule]
    zones: list[str]
    tolerates: bool
    stateful: bool
    prefers: str


@dataclass
class Layout:
    """A node's zone is the first letter of its name."""

    cpu: dict[str, int] = field(default_factory=dict)
    tainted: set[str] = field(default_factory=set)
    apps: list[App] = field(default_factory=list)
    # The workloads that each budget covers, and how many of their pods it lets be unavailable.
    budgets: list[tuple[list[str], int]] = field(default_factory=list)


def draw(seed):
    chance = random.Random(seed)
    zones = list("abcd"[: chance.choice([2, 3, 3, 3, 4])])
    nodes = [f"{zone}{n}" for zone in zones for n in range(1, chance.randint(1, 3) + 1)]
    layout = Layout(tainted={node for node in nodes if chance.random() < 0.1})
    layout.apps = [_app(chance, f"app{n}", zones, nodes) for n in range(chance.randint(2, 3))]
    spare = chance.choice([[0, 100, 200, 300], [0, 200, 400, 600], [300, 1000, 4000]])
    for node in nodes:
        layout.cpu[node] = sum(app.cpu * app.on.count(node) for app in layout.apps) + chance.choice(spare) + 50
    names = [app.name for app in layout.apps]
    if chance.random() < 0.2:
        layout.budgets = [(names, 1)]
    else:
        layout.budgets = [([name], chance.choice([0, 1, 1, 1, 2])) for name in names if chance.random() < 0.4]
    return layout


def _app(chance, name, zones, nodes):
    rules = [Rule(labels.ZONE, chance.random() < 0.6, chance.choice([1, 1, 1, 2]), chance.random() < 0.6)]
    if chance.random() < 0.4:
        rules.append(Rule(labels.HOSTNAME, chance.random() < 0.4, chance.choice([1, 2]), chance.random() < 0.6))
    weight = dict(zip(chance.sample(zones, len(zones)), [8, 3, 0.5, 0.5], strict=False))
    return App(
        name,
        on=chance.choices(nodes, [weight[node[0]] for node in nodes], k=chance.randint(3, 7)),
        cpu=chance.choice([100, 100, 200, 300]),
        rules=rules,
        zones=sorted(chance.sample(zones, 2)) if chance.random() < 0.15 else zones,
        tolerates=chance.random() < 0.3,
        stateful=chance.random() < 0.2,
        prefers=chance.choice(zones) if chance.random() < 0.15 else "",
    )


def _manifest(world, app):
    rules = [
        manifests.spread(
            app.name,
            rule.key,
            hard=rule.hard,
            max_skew=rule.max_skew,
            nodeTaintsPolicy="Honor" if rule.honors_taints else "Ignore",
        )
        for rule in app.rules
    ]
    affinity = manifests.in_zones(*app.zones)
    if app.prefers:
        affinity["nodeAffinity"] |= scene.preferring(app.prefers)["nodeAffinity"]
    tolerations = [{"key": _TAINT["key"], "operator": "Exists"}] * app.tolerates
    pod = {"rules": rules, "cpu": f"{app.cpu}m", "affinity": affinity, "tolerations": tolerations}
    return scene.app(world, app.name, app.on, stateful=app.stateful, **pod)


def build(world, layout):
    nodes = [
        manifests.node(name, name[0], cpu=f"{cpu}m", taints=[_TAINT] * (name in layout.tainted))
        for name, cpu in layout.cpu.items()
    ]
    keys = scene.arrange(world, nodes, *(_manifest(world, app) for app in layout.apps))
    for names, unavailable in layout.budgets:
        selector = {"matchExpressions": [{"key": "app", "operator": "In", "values": names}]}
        scene.add_budget(world, names[0], names[0], selector, maxUnavailable=unavailable)
    return keys
