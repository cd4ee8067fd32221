"""Draws a small cluster, a workload that runs on it, and a constraint line to apply."""

import random
from dataclasses import dataclass

from placement.engine.cluster import labels
from placement.sandbox import manifests

APP = "web"
POD_MILLICPU = 500


@dataclass
class Case:
    seed: int
    kind: str
    # How many of the workload's pods each node can hold. A node's name begins with its zone.
    room: dict[str, int]
    cordoned: list[str]
    # The node of each pod, by ordinal.
    placed: list[str]
    spec: dict
    pod_spec: dict
    zonal_volumes: bool
    paused: bool
    line: str

    @property
    def release(self):
        """The change of spec that lets held-back pods have the new rules, or None if none is held back."""
        if self.paused:
            return {"paused": False}
        if "updateStrategy" in self.spec:
            return {"updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"partition": 0}}}
        return None


def draw(seed):
    dice = random.Random(seed)
    zones = "abcd"[: dice.choice([2, 3, 3, 4])]
    nodes = [f"{zone}{number}" for zone in zones for number in range(1, dice.choice([1, 1, 2, 3]) + 1)]
    kind = dice.choice(["Deployment", "Deployment", "Deployment", "StatefulSet", "StatefulSet"])
    apart_by = dice.choice([None, None, None, None, labels.HOSTNAME, labels.ZONE])
    placed = _placed(dice, zones, nodes, apart_by)
    spare = dice.choice([[0, 0, 1], [0, 1, 2], [1, 2, 3], [6]])
    spec = _deployment_spec(dice) if kind == "Deployment" else _stateful_spec(dice, len(placed))
    pod_spec = {"rules": _present_rules(dice)}
    if apart_by:
        pod_spec["affinity"] = manifests.apart(APP, apart_by)
    return Case(
        seed=seed,
        kind=kind,
        room={node: placed.count(node) + dice.choice(spare) for node in nodes},
        cordoned=dice.sample(nodes, dice.choice([0, 0, 1])),
        placed=placed,
        spec=spec,
        pod_spec=pod_spec,
        zonal_volumes=kind == "StatefulSet" and dice.random() < 0.4,
        paused=kind == "Deployment" and dice.random() < 0.12,
        line=_line(dice, zones, apart_by, is_rolling_deployment="rollingUpdate" in spec.get("strategy", {})),
    )


def _placed(dice, zones, nodes, apart_by):
    replicas = dice.choice([1, 2, 3, 3, 4, 4, 5, 6, 6])
    if apart_by == labels.ZONE:
        nodes = [f"{zone}1" for zone in zones]
    if apart_by:
        return dice.sample(nodes, min(replicas, len(nodes)))
    return dice.choices(nodes, k=replicas)


def _deployment_spec(dice):
    if dice.random() < 0.15:
        return {"strategy": {"type": "Recreate"}}
    surge = dice.choice([0, 1, 2, "25%", "50%", "100%"])
    # The API server refuses two zeros, but takes a percentage that rounds down to zero.
    unavailable = dice.choice([1, 2, "10%", "25%", "50%", *([0, 0] if surge else [])])
    return {"strategy": {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}}


def _stateful_spec(dice, replicas):
    spec = {"podManagementPolicy": dice.choice(["OrderedReady", "Parallel"])}
    partitioned = {"rollingUpdate": {"partition": dice.randint(1, replicas)}}
    if strategy := dice.choice([None, None, None, partitioned, {"type": "OnDelete"}]):
        spec["updateStrategy"] = strategy
    return spec


def _present_rules(dice):
    zone_rule = manifests.spread(APP, hard=dice.random() < 0.5, max_skew=dice.choice([1, 2]))
    host_rule = manifests.spread(APP, labels.HOSTNAME, hard=dice.random() < 0.3, max_skew=dice.choice([1, 2]))
    return [rule for rule, chance in ((zone_rule, 0.4), (host_rule, 0.15)) if dice.random() < chance]


def _line(dice, zones, apart_by, is_rolling_deployment):
    """Always restates the zone rule, which Zonewise writes differently, so that the template changes."""
    hard = dice.random() < 0.7
    some_zones = ",".join(sorted(dice.sample(zones, dice.randint(1, len(zones)))))
    chances = {
        f"zones={some_zones}": 0.35,
        f"prefer-zones={dice.choice(zones)}": 0.12,
        f"max-skew={dice.choice([1, 1, 2])}": 0.4,
        f"min-domains={dice.randint(2, 4)}": 0.12 * hard,
        f"hosts={dice.choice(['hard', 'soft', 'anti-affinity', 'off'])}": 0.3,
        "zone-anti-affinity=remove": 0.5 * (apart_by == labels.ZONE),
        f"max-unavailable={dice.choice([1, 2, '50%'])}": 0.15 * is_rolling_deployment,
    }
    words = [word for word, chance in chances.items() if dice.random() < chance]
    return " ".join(["spread=hard" if hard else "spread=soft", *words])
