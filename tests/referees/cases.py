"""Draws a small, nearly full cluster, its pools and workloads, and what happens to it: an outage or an edit."""

import random
from dataclasses import dataclass, field

from placement.engine.cluster import labels
from placement.sandbox import manifests as m

# Every node of a case has this label, and every pod selects it, so that cases can share a control plane.
CASE = "example.com/case"
TIER = "example.com/tier"
LOST_ZONE = "a"
STORAGE = "disk"
# How a cloud's group lies over the zones: in one, as one group of machines for each, or as one group for all.
ZONAL, PER_ZONE, SPANNING = "zonal", "per-zone", "spanning"


@dataclass
class PoolPlan:
    name: str
    zones: str
    # The zone of each node that it begins with.
    nodes: str
    cpus: int = 4
    # How many more such nodes its limit allows, and None for no limit. With a group for each zone: in the largest.
    more: int | None = None
    is_dedicated: bool = False
    # For Karpenter.
    limit_on: str = "cpu"
    weight: int = 0
    has_one_size: bool = False
    # For Cluster Autoscaler.
    shape: str = ZONAL


@dataclass
class Case:
    name: str
    dice: random.Random
    pools: list[PoolPlan] = field(default_factory=list)
    # The zone of each node that is in no pool.
    fixed_nodes: str = ""
    workloads: list[dict] = field(default_factory=list)
    # DaemonSets, Services, and Deployments that only lend their template.
    others: list[dict] = field(default_factory=list)
    # The millicores that may be left free on a node.
    slack: tuple[int, ...] = (0, 0, 0, 0, 500, 1000, 2000)
    # The constraint line that is applied to the first workload. Blank if the zone is lost instead.
    line: str = ""

    @property
    def node_zones(self):
        return self.fixed_nodes + "".join(pool.nodes for pool in self.pools)

    def labels_of(self, pool):
        return {CASE: self.name} | ({TIER: "dedicated"} if pool.is_dedicated else {})

    def taints_of(self, pool):
        return [{"key": TIER, "value": self.name, "effect": "NoSchedule"}] if pool.is_dedicated else []

    @property
    def toleration(self):
        return {"key": TIER, "value": self.name}


def for_karpenter(seed):
    case = _with_one_pool(f"k{seed}")
    dice, general = case.dice, case.pools[0]
    if dice.random() < 0.2:
        case.pools.append(PoolPlan("dedicated", "abc", dice.choice(["", "ab", "abc"]), is_dedicated=True))
    elif dice.random() < 0.2:
        case.pools.append(PoolPlan("first", dice.choice(general.zones), "", weight=10))
    for pool in case.pools:
        pool.more = dice.choice([None, None, None, None, 0, 1, 2, 4])
        pool.limit_on = dice.choice(["cpu", "cpu", "nodes"])
        pool.has_one_size = dice.random() < 0.3
    return _with_workloads(case)


def for_cluster_autoscaler(seed):
    case = _with_one_pool(f"c{seed}")
    dice, general = case.dice, case.pools[0]
    if dice.random() < 0.08:
        # Its loss leaves most of the cluster unready.
        general.zones, general.nodes, case.fixed_nodes = "abc", "aaaabc", ""
    general.shape = dice.choice([ZONAL, ZONAL, PER_ZONE, PER_ZONE, SPANNING])
    if general.shape == ZONAL:
        case.pools = [
            PoolPlan(f"general-{zone}", zone, zone * general.nodes.count(zone), more=dice.choice([0, 1, 2, 6, 6, 6]))
            for zone in general.zones
        ]
    else:
        general.more = dice.choice([0, 1, 6, 6])
    if dice.random() < 0.3:
        zone = dice.choice("bc")
        nodes, cpus = zone * dice.randint(0, 1), dice.choice([2, 8])
        case.pools.append(PoolPlan("dedicated", zone, nodes, cpus, more=dice.choice([1, 4]), is_dedicated=True))
    return _with_workloads(case)


def for_argo_rollouts(seed):
    case = Case(f"r{seed}", random.Random(f"r{seed}"), slack=(0, 0, 0, 500, 1000, 4000))
    dice = case.dice
    case.fixed_nodes = "".join(zone * dice.randint(1, 2) for zone in "abc")
    pod = _pod(case, "w0", is_plain=False, hash_label=labels.ROLLOUT_HASH) | {"cpu": dice.choice(["500m", "1"])}
    rollout = m.workload("Rollout", case.name, "w0", dice.randint(2, 6), spec={"strategy": _update(dice)}, **pod)
    if "blueGreen" in rollout["spec"]["strategy"]:
        spec = {"selector": {"app": "w0"}, "ports": [{"port": 80}]}
        case.others.append({"kind": "Service", "metadata": {"namespace": case.name, "name": "w0"}, "spec": spec})
    if dice.random() < 0.4:
        case.others.append(m.deployment(case.name, "w0", 0, **pod))
        del rollout["spec"]["template"]
        rollout["spec"]["workloadRef"] = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "w0"}
    case.workloads = [rollout]
    case.line = _line(dice) if dice.random() < 0.75 else ""
    return case


def _update(dice):
    if dice.random() < 0.25:
        return {"blueGreen": {"activeService": "w0", "scaleDownDelaySeconds": 1}}
    pace = dice.choice([{}, {}, {"maxSurge": 1, "maxUnavailable": 0}, {"maxSurge": 0, "maxUnavailable": 1}])
    weights = dice.choice([[], [10], [20, 60], [50], [25, 50, 75]])
    return {"canary": pace | {"steps": [{"setWeight": weight} for weight in weights]}}


def _with_one_pool(name):
    dice = random.Random(name)
    zones = dice.choice(["abc"] * 4 + ["ab", "bc"])
    with_nodes = "ab" if zones == "abc" and dice.random() < 0.15 else zones
    pool = PoolPlan("general", zones, "".join(zone * dice.randint(1, 2) for zone in with_nodes))
    fixed = "".join(zone for zone in "abc" if zone not in zones and (zone == LOST_ZONE or dice.random() < 0.6))
    return Case(name, dice, [pool], fixed)


def _with_workloads(case):
    dice = case.dice
    case.line = _line(dice) if dice.random() < 0.4 else ""
    # One pod that waits for the lost zone casts doubt on the others' nodes, so some cases have none.
    is_plain = dice.random() < 0.3
    for number in range(dice.randint(1, 2 if case.line else 3)):
        name, replicas = f"w{number}", dice.randint(2, 4)
        pod = _pod(case, name, is_plain, labels.TEMPLATE_HASH)
        if dice.random() < 0.2:
            case.workloads.append(m.stateful_set(case.name, name, replicas, storage=STORAGE, **pod))
        else:
            pace = {"maxSurge": dice.choice([1, 2, "100%"]), "maxUnavailable": dice.choice([0, 0, 1])}
            spec = {"strategy": {"rollingUpdate": pace}}
            case.workloads.append(m.deployment(case.name, name, replicas, spec=spec, **pod))
    if dice.random() < 0.4:
        pod = {"cpu": "300m", "nodeSelector": {CASE: case.name}, "tolerations": [case.toleration]}
        case.others.append(m.workload("DaemonSet", case.name, "agent", None, **pod))
    return case


def _pod(case, name, is_plain, hash_label):
    dice = case.dice
    pod = {"cpu": dice.choice(["500m", "1", "1", "1500m", "2"]), "nodeSelector": {CASE: case.name}, "affinity": {}}
    honoring = {"nodeTaintsPolicy": "Honor", "matchLabelKeys": [hash_label]}
    rules = {
        "none": [],
        "soft": [m.spread(name, hard=False)],
        "hard": [m.spread(name)],
        "honor": [m.spread(name, max_skew=dice.choice([1, 1, 2]), **honoring)],
        "apart": [],
    }
    (zone_rule,) = ["none"] if is_plain else dice.choices(list(rules), [3, 2, 1, 4, 1])
    pod["rules"] = rules[zone_rule]
    if zone_rule == "apart":
        pod["affinity"] |= m.apart(name)
    elif dice.random() < 0.2:
        pod["affinity"] |= m.apart(name, labels.HOSTNAME)
    elif dice.random() < 0.1:
        pod["rules"].append(m.spread(name, labels.HOSTNAME, **honoring))
    if dice.random() < 0.2:
        pod["affinity"] |= m.in_zones(*dice.choice(["a", "ab", "ab", "ac"]))
    for pool in case.pools:
        if pool.is_dedicated and dice.random() < 0.6:
            pod["tolerations"] = [case.toleration]
            if pool.nodes and "nodeAffinity" not in pod["affinity"] and dice.random() < 0.5:
                pod["nodeSelector"][TIER] = "dedicated"
    return pod


def _line(dice):
    words = [dice.choice(["spread=hard", "spread=hard", "spread=soft"])]
    if dice.random() < 0.5:
        words.append(f"zones={dice.choice(['a,b', 'b,c', 'c', 'a,b,c'])}")
    if dice.random() < 0.2:
        words.append(f"hosts={dice.choice(['hard', 'anti-affinity'])}")
    return " ".join(words)
