"""Small clusters that share one control plane: each has its own namespace, nodes and zone names."""

import random
from dataclasses import dataclass, field

from placement.engine.cluster import labels
from placement.engine.cluster.rules import REQUIRED
from placement.sandbox import manifests as m

CLUSTER_LABEL = "sandbox.zonewise.io/cluster"
# The app whose pods stand behind a scene's webhook.
GATE = "gate"
# Seconds on an unreachable node. Patient pods stay for another grace period, which is chosen to outlast any stall of
# the machine, so that the order of return shows on a busy one too.
USUAL_TOLERATION = 1
AMPLE_SECONDS = 600
_PRIORITIES = {"high": (100, "PreemptLowerPriority"), "polite": (50, "Never"), "low": (-10, "PreemptLowerPriority")}


@dataclass
class Demand:
    """An objective with every key filled in, kept apart from the engine's reading of the annotation."""

    keep: int | str
    recover: int | str
    needs: list[str] = field(default_factory=list)
    # The members of its group, if it is in one.
    members: list[str] = field(default_factory=list)


@dataclass
class Scene:
    name: str
    nodes: list[dict] = field(default_factory=list)
    claims: list[dict] = field(default_factory=list)
    workloads: dict[str, dict] = field(default_factory=dict)
    demands: dict[str, Demand] = field(default_factory=dict)
    # The nodes that die, all of them in zone a.
    dying: list[str] = field(default_factory=list)
    # The object selector of a webhook that GATE serves, if there is one.
    webhook_covers: dict | None = None

    def zone(self, letter):
        return f"{self.name}-{letter}"

    def add_zone(self, letter, cpus):
        for number, cpu in enumerate(cpus, 1):
            name = f"{self.zone(letter)}{number}"
            self.nodes.append(m.node(name, self.zone(letter), cpu=cpu, extra_labels={CLUSTER_LABEL: self.name}))
            if letter == "a":
                self.dying.append(name)

    def add(self, make, name, replicas, demand, line="", **pod):
        pod["nodeSelector"] = {CLUSTER_LABEL: self.name, **pod.get("nodeSelector", {})}
        manifest = make(self.name, name, replicas, **pod)
        if line:
            manifest["metadata"]["annotations"] = {labels.OBJECTIVE: line}
        self.workloads[name], self.demands[name] = manifest, demand
        return manifest

    def prefers(self, letter):
        (term,) = m.in_zones(self.zone(letter))["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]
        preferred = [{"weight": 100, "preference": term}]
        return {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}}


def shared_objects():
    classes = [
        {"kind": "PriorityClass", "metadata": {"name": name}, "value": value, "preemptionPolicy": policy}
        for name, (value, policy) in _PRIORITIES.items()
    ]
    return [*classes, m.storage_class("zonal")]


def _tolerating(seconds):
    toleration = {"key": labels.UNREACHABLE_TAINT, "operator": "Exists", "effect": "NoExecute"}
    return [toleration if seconds is None else toleration | {"tolerationSeconds": seconds}]


def behind_webhook(name, grace_seconds, *, covers_itself):
    """The webhook's one pod is in the zone that dies, and is evicted well after those that it covers."""
    scene = Scene(name)
    for letter in "abc":
        scene.add_zone(letter, ["4"])
    others = {"matchExpressions": [{"key": "app", "operator": "NotIn", "values": [GATE]}]}
    scene.webhook_covers = {} if covers_itself else others
    slow_in_a = {"affinity": scene.prefers("a"), "tolerations": _tolerating(grace_seconds)}
    scene.add(m.deployment, GATE, 1, Demand(0, "eventually"), **slow_in_a)
    in_time = Demand(1, AMPLE_SECONDS)
    scene.add(m.deployment, "web", 3, in_time, f"recover={AMPLE_SECONDS}s", rules=[m.sound_spread("web")])
    return scene


def mostly_dead(name):
    """Four of a zone's five nodes die, each with a pod."""
    scene = Scene(name)
    scene.add_zone("a", ["4"] * 5)
    scene.add_zone("b", ["4"])
    scene.dying.pop()
    rules = [m.sound_spread("web", labels.HOSTNAME)]
    scene.add(m.deployment, "web", 6, Demand(2, AMPLE_SECONDS), f"recover={AMPLE_SECONDS}s", rules=rules)
    return scene


def contested(name, grace_seconds):
    """Two pods want the last room. The one that a drill places first is evicted last."""
    scene = Scene(name)
    scene.add_zone("a", ["8"])
    scene.add_zone("b", ["3"])
    for app, seconds in (("first", grace_seconds), ("second", USUAL_TOLERATION)):
        pod = {"cpu": "2", "affinity": scene.prefers("a"), "tolerations": _tolerating(seconds)}
        scene.add(m.deployment, app, 1, Demand(0, "eventually"), **pod)
    return scene


def random_scene(seed, grace_seconds):
    return _Drawing(seed, grace_seconds).scene


class _Drawing:
    def __init__(self, seed, grace_seconds):
        self.chance = chance = random.Random(seed)
        self.scene = Scene(f"seed-{seed}")
        # Too short for any pod; enough only with the usual toleration; and enough for all that come back unaided.
        self.times = [grace_seconds - 1, 2 * grace_seconds - 1, *[AMPLE_SECONDS] * 3]
        self.grace_seconds = grace_seconds
        self.letters = chance.choice(["ab", "abc", "abc", "abc", "abcd"])
        sorts = [self.service] * 3 + [self.singleton] * 3 + [self.quorum, self.stateful, self.group, self.follower]
        for number in range(chance.randint(5, 8)):
            chance.choice(sorts)(f"w{number}")
        self.add_nodes()

    def add_nodes(self):
        """The room is drawn as a multiple of what the pods ask for, so that it is often tight without a zone."""
        chance, asked = self.chance, 0
        for manifest in self.scene.workloads.values():
            (container,) = manifest["spec"]["template"]["spec"]["containers"]
            asked += manifest["spec"]["replicas"] * int(container["resources"]["requests"]["cpu"].removesuffix("m"))
        counts = [chance.choice([1, 2, 2, 3]) for _ in self.letters]
        a_zone = asked * chance.choice([0.9, 1.05, 1.15, 1.3, 1.6, 3]) / (len(self.letters) - 1)
        for letter, count in zip(self.letters, counts, strict=True):
            sizes = [max(a_zone / count * chance.uniform(0.8, 1.2), 1000) for _ in range(count)]
            self.scene.add_zone(letter, [f"{round(size / 100) * 100}m" for size in sizes])

    def pod(self):
        chance = self.chance
        pod = {"cpu": chance.choice(["200m", "300m", "500m", "700m", "1000m"])}
        if chance.random() < 0.35:
            long = _tolerating(self.grace_seconds)
            pod["tolerations"] = chance.choice([long, long, long, _tolerating(0), _tolerating(None)])
        if chance.random() < 0.2:
            pod["priorityClassName"] = chance.choice(sorted(_PRIORITIES))
        return pod

    def rules(self, name):
        honor = {"nodeTaintsPolicy": "Honor"}
        return self.chance.choice(
            [
                {},
                {"affinity": self.scene.prefers("a")},
                {"rules": [m.spread(name, hard=False)]},
                {"rules": [m.spread(name)]},
                {"rules": [m.spread(name, max_skew=2)]},
                {"rules": [m.spread(name, **honor)]},
                {"rules": [m.spread(name, **honor), m.spread(name, labels.HOSTNAME, **honor)]},
                {"rules": [m.spread(name, minDomains=len(self.letters), **honor)]},
                {"rules": [m.spread(name, labels.HOSTNAME)]},
                {"affinity": m.apart(name)},
                {"affinity": m.apart(name, labels.HOSTNAME)},
                {"affinity": m.in_zones(self.scene.zone("a"), self.scene.zone("b"))},
            ]
        )

    def add(self, make, name, replicas, default, **pod):
        """Adds the workload, mostly with an annotation that replaces some keys of its default objective."""
        chance, stated = self.chance, {}
        if chance.random() < 0.35:
            stated["keep"] = chance.choice([0, 1, 2, "34%", "50%", "majority"] if replicas > 1 else [0, 0, 1])
        if chance.random() < 0.65:
            stated["recover"] = chance.choice(["no", "eventually", "eventually", "eventually", *self.times])
        words = [
            f"{key}={value}s" if key == "recover" and isinstance(value, int) else f"{key}={value}"
            for key, value in stated.items()
        ]
        if self.scene.workloads and chance.random() < 0.15:
            needed = chance.choice(sorted(self.scene.workloads))
            stated["needs"] = [needed]
            words.append(f"needs={self.scene.workloads[needed]['kind'].lower()}/{needed}")
        demand = Demand(**vars(default) | stated)
        return self.scene.add(make, name, replicas, demand, " ".join(words), **self.pod() | pod)

    def service(self, name):
        replicas = self.chance.randint(2, 6)
        self.add(m.deployment, name, replicas, Demand(max(replicas // 3, 1), "no"), **self.rules(name))

    def singleton(self, name):
        chance, scene = self.chance, self.scene
        make, pod = chance.choice([m.deployment, m.deployment, m.stateful_set]), {"affinity": scene.prefers("a")}
        if chance.random() < 0.15:
            scene.claims.append(m.claim(scene.name, name, "zonal"))
            pod["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]
        elif chance.random() < 0.1:
            pod["nodeSelector"] = {labels.ZONE: scene.zone(chance.choice("ab"))}
        self.add(make, name, 1, Demand(0, "eventually"), **pod)

    def stateful_options(self):
        policy = self.chance.choice(["OrderedReady", "Parallel"])
        return {"storage": self.chance.choice([None, "zonal"]), "spec": {"podManagementPolicy": policy}}

    def stateful(self, name):
        replicas = self.chance.randint(2, 4)
        self.add(m.stateful_set, name, replicas, Demand(1, "no"), **self.rules(name), **self.stateful_options())

    def quorum(self, name):
        replicas, pod = self.chance.choice([3, 3, 5]), self.rules(name) | self.stateful_options()
        manifest = self.add(m.stateful_set, name, replicas, Demand("majority", "no"), **pod)
        manifest["metadata"]["labels"]["app.kubernetes.io/name"] = "etcd"

    def group(self, name):
        members = [f"{name}-zone-{letter}" for letter in "abc"]
        replicas, is_pinned = self.chance.randint(1, 2), self.chance.random() < 0.7
        for member, letter in zip(members, self.letters * 2, strict=False):
            pin = {"nodeSelector": {labels.ZONE: self.scene.zone(letter)}} if is_pinned else {}
            default = Demand("majority", "no", members=members)
            manifest = self.add(m.stateful_set, member, replicas, default, cpu="200m", **pin)
            manifest["metadata"]["labels"]["rollout-group"] = name

    def follower(self, name):
        """A Deployment that must run beside, or away from, the pods of another workload."""
        if not self.scene.workloads:
            self.singleton(f"{name}-leader")
        chance = self.chance
        other = {"matchLabels": {"app": chance.choice(sorted(self.scene.workloads))}}
        term = {"labelSelector": other, "topologyKey": chance.choice([labels.ZONE, labels.HOSTNAME])}
        affinity = {chance.choice(["podAffinity", "podAntiAffinity"]): {REQUIRED: [term]}}
        replicas = chance.randint(1, 2)
        default = Demand(1, "no") if replicas > 1 else Demand(0, "eventually")
        self.add(m.deployment, name, replicas, default, affinity=affinity)
